"""The runs by name, as plain functions that send their alerts. `tracked` wraps these same ones."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rowcall.connectors.notifications import notify
from rowcall.contracts.definitions.loading import load_settings
from rowcall.contracts.errors import RowcallError
from rowcall.contracts.outcomes import FAILED
from rowcall.flows import ingest, maintain, replay, summary
from rowcall.tasks.stage import unexpected

RUNS: dict[str, Callable[..., Any]] = {
    "ingest": ingest.ingest,
    "backfill": ingest.backfill,
    "replay": replay.replay,
    "rebuild": maintain.rebuild,
}


def perform(
    name: str, parameters: dict[str, Any], attempt: Callable[[Callable[[], Any]], Any] = lambda work: work()
) -> Any:
    """`attempt` may try the run more than once; only its last result is announced."""
    try:
        report = attempt(lambda: RUNS[name](**parameters))
    except Exception as error:
        _announce(name, parameters, FAILED, str(error if isinstance(error, RowcallError) else unexpected(error)))
        raise
    if report.get("batches") or report.get("errors"):
        reasons = (
            f"{each['count']:,} rejected by {each['mapping']}: {each['message']}"
            for each in summary.top_reasons(report["batches"])
        )
        _announce(name, parameters, report["status"], "\n".join([summary.headline(report), *reasons]))
    return report


def _announce(name: str, parameters: dict[str, Any], status: str, body: str) -> None:
    root = Path(parameters["workspace"]).resolve()
    with suppress(RowcallError):
        settings = load_settings(root)
        if status in settings.notify_on and not parameters.get("dry_run"):
            notify(settings.notify, f"Rowcall {name} in {root.name}: {status.replace('_', ' ')}", body)
