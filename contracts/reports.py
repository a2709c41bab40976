"""The reports that commands print with `--json`, and that the matching `Workspace` methods return."""

from datetime import UTC, datetime
from typing import Any, NotRequired, TypedDict

from rowcall.contracts.outcomes import COMPLETED


class Reason(TypedDict):
    """Rejections that share a message."""

    mapping: str
    stage: str
    code: str
    message: str
    count: int
    file: str
    line: int


class RejectionSample(TypedDict):
    """Some of a run's rejections, without their values."""

    rows: list[dict[str, Any]]
    total: int


class BatchWarning(TypedDict):
    """A warning about a batch. It does not change the batch's status."""

    code: str
    message: str
    count: int
    """How many cells, rows or fields it is about, as its message says."""


class CheckResult(TypedDict):
    """What one check found in a file."""

    code: str | None
    """The code of the refusal or the warning that it gave, if any."""
    measure: str
    subject: str | None
    """The dataset or the field that was measured."""
    measured: float | None
    """None if it is restricted, or was not measured."""
    exact: str | None
    """The same figure with every digit."""
    result: str
    """`passed`, `failed`, `warned`, `forced` or `skipped`."""
    message: str


class BatchReport(TypedDict):
    batch_id: str
    source: str
    file: str
    status: str
    mappings: dict[str, dict[str, int]]
    errors: NotRequired[list[dict[str, Any]]]
    kind: str
    run_id: str
    revision: int
    is_committed: bool
    started_at: str
    finished_at: str
    entities: dict[str, int]
    changes: dict[str, dict[str, int]]
    """For a batch that takes something back: each dataset's live records that it `added`, `changed` and `removed`."""
    filter_reasons: dict[str, dict[str, int]]
    rejected_by_stage: dict[str, dict[str, int]]
    rejection_reasons: list[Reason]
    notes: list[str]
    warnings: list[BatchWarning]
    checks: NotRequired[list[CheckResult]]
    """Each of the source's checks, and the default ones that found something."""
    enrichment: dict[str, dict[str, int]]
    """For each agent, counts of its calls, cached answers and tokens."""
    definitions: list[dict[str, Any]]
    """The `kind`, `id`, `version` and `digest` of each definition that it used."""


class WebhookReport(TypedDict):
    delivered: int
    rejected: int
    waiting: int
    next_attempt_at: str | None
    reason: str | None
    """Why changes are still waiting to be sent."""


class WaitingFile(TypedDict):
    """A file that a run left for the next one, since it may still be on its way in."""

    source: str
    file: str
    code: str
    message: str


class RunReport(TypedDict):
    status: str
    batches: list[BatchReport]
    errors: NotRequired[list[dict[str, Any]]]
    """What failed the run apart from any one file, such as an overdue source."""
    earlier: NotRequired[list[BatchReport]]
    """What earlier runs committed, but died before they could report."""
    waiting: NotRequired[list[WaitingFile]]
    dry_run: NotRequired[bool]
    regrouping: NotRequired[BatchReport]
    """What an upgrade or new `identity` settings changed in the stored entities, before anything was loaded."""
    webhooks: NotRequired[dict[str, WebhookReport]]
    """The webhooks that were sent something or have changes waiting, by `dataset/name`."""
    requeued: NotRequired[dict[str, dict[str, int]]]
    """For a replay: each webhook's rejections that were `replayed`, and `superseded` by a newer change."""


class Attention(TypedDict):
    """Something that needs attention now."""

    code: str
    source: str | None
    count: int
    """How many files, rows, changes or identifiers it is about, as its message says."""
    message: str
    next: str
    """The command that shows more of it, or deals with it."""


class Status(TypedDict):
    status: str
    """`ok` or `needs_attention`."""
    attention: list[Attention]


class WrittenReport(Status):
    file: str
    bytes: int


def blank_report(batch_id: str, run_id: str, kind: str, started_at: datetime) -> BatchReport:
    """The report of a batch that ends now, completed, and has no file and no rows."""
    return BatchReport(
        batch_id=batch_id,
        source="",
        file="",
        status=COMPLETED,
        mappings={},
        kind=kind,
        run_id=run_id,
        revision=0,
        is_committed=True,
        started_at=started_at.isoformat(),
        finished_at=datetime.now(UTC).isoformat(),
        entities={},
        changes={},
        filter_reasons={},
        rejected_by_stage={},
        rejection_reasons=[],
        notes=[],
        warnings=[],
        definitions=[],
        enrichment={},
    )
