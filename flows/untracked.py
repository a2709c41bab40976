"""The runs by name, as plain functions that send their alerts. `tracked` wraps these same ones."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from rowcall.connectors.http.alerts import notify
from rowcall.connectors.workspace_files.definitions import load_settings
from rowcall.contracts.errors import RowcallError
from rowcall.contracts.outcomes import COMPLETED, FAILED, WITH_WARNINGS
from rowcall.contracts.reports import RunReport
from rowcall.flows import ingest, replay, summary
from rowcall.flows.admin import entities
from rowcall.tasks.stage import unexpected


def _deliver(**parameters: Any) -> RunReport:
    from rowcall.flows.deliver import deliver

    return deliver(**parameters)


def then_deliver(workspace: str, report: Any) -> Any:
    """Imported late, so that a workspace with nothing to send never loads the HTTP client."""
    if not report.get("webhooks") or report.get("dry_run"):
        return report
    from rowcall.flows.deliver import after_load

    return after_load(workspace, report)


RUNS: dict[str, Callable[..., Any]] = {
    "ingest": ingest.ingest,
    "backfill": ingest.backfill,
    "replay": replay.replay,
    "rebuild": entities.rebuild,
    "deliver": _deliver,
}


def perform(
    name: str, parameters: dict[str, Any], attempt: Callable[[Callable[[], Any]], Any] = lambda work: work()
) -> Any:
    """`attempt` may try the run more than once; only its last result is announced."""
    try:
        report = attempt(lambda: RUNS[name](**parameters))
        if name != "deliver":
            report = attempt(partial(then_deliver, parameters["workspace"], report))
    except Exception as error:
        _announce(name, parameters, [FAILED], str(error if isinstance(error, RowcallError) else unexpected(error)))
        raise
    if report.get("batches") or report.get("errors") or summary.rejected_changes(report):
        reasons = (
            f"{each['count']:,} rejected by {each['mapping']}: {each['message']}"
            for each in summary.top_reasons(report["batches"])
        )
        warnings = summary.warnings(report["batches"])
        results = [report["status"], *[WITH_WARNINGS] * bool(warnings)]
        _announce(name, parameters, results, "\n".join([summary.headline(report), *reasons, *warnings]))
    return report


def _announce(name: str, parameters: dict[str, Any], results: list[str], body: str) -> None:
    """Sends an alert if `notify_on` lists any of the results, of which the first is the run's status."""
    root = Path(parameters["workspace"]).resolve()
    with suppress(RowcallError):
        settings = load_settings(root)
        status = results[-1] if results[0] == COMPLETED else results[0]
        if not set(results).isdisjoint(settings.notify_on) and not parameters.get("dry_run"):
            notify(settings.notify, f"Rowcall {name} in {root.name}: {status.replace('_', ' ')}", body)
