"""The names of rows' outcomes, the stages, the kinds of batch, and the statuses of batches, runs and rejections."""

from collections.abc import Iterable, Mapping

OUTCOMES = ("filtered", "rejected", "created", "updated", "deleted", "unchanged", "stale")
COUNTS = ("read", *OUTCOMES, "removed")
WITHOUT_ENTITY = "without_entity"
"""Counts the records that landed although their MDM input named nobody."""
ENTITY_COUNTS = (
    *("entities_created", "entities_matched", "entities_merged", "identifiers_shared", "links_refused"),
    WITHOUT_ENTITY,
)
DELIVER = "deliver"
STAGES = ("read", "filter", "enrich", "transform", "validate", "mdm", "resolve", "upsert", DELIVER)

RETRY_EXHAUSTED, PAYLOAD_REFUSED = "retry_exhausted", "payload_refused"
ENDPOINT_REFUSED, ADAPTER_REMOVED = "endpoint_refused", "adapter_removed"

INGEST, BACKFILL, REPLAY = "ingest", "backfill", "replay"
REVERT, RESTORE = "revert", "restore"
RELOAD, COPY, REGROUP = "reload", "copy", "regroup"
"""The kinds of batch that have no one source, file or revision."""
COMPLETED, WITH_REJECTIONS, FAILED = "completed", "completed_with_rejections", "failed"
WITH_WARNINGS = "completed_with_warnings"
"""Not a status: what alerts call a completed run that has warnings."""
PASSED, WARNED, FORCED, SKIPPED = "passed", "warned", "forced", "skipped"
"""With `failed`, the results of a check on a file."""
OPEN, REPLAYED, SUPERSEDED, DISCARDED, REVERTED = "open", "replayed", "superseded", "discarded", "reverted"
REJECTION_STATES = (OPEN, REPLAYED, SUPERSEDED, DISCARDED, REVERTED)
CHANGE_COUNTS = ("added", "changed", "removed")


def status_of(mappings: Iterable[Mapping[str, int]]) -> str:
    """A batch's status, from its mappings' counts. It is `failed` if a mapping rejected some rows and loaded none."""
    rejecting = [counts for counts in mappings if counts["rejected"]]
    if any(counts["rejected"] + counts["filtered"] == counts["read"] for counts in rejecting):
        return FAILED
    return WITH_REJECTIONS if rejecting else COMPLETED


def worst(statuses: Iterable[str]) -> str:
    return max(statuses, key=[COMPLETED, WITH_REJECTIONS, FAILED].index, default=COMPLETED)
