"""What follows every run, with or without Prefect: delivering its changes to webhooks, and sending its alert."""

from collections.abc import Callable
from contextlib import suppress
from operator import call
from pathlib import Path
from typing import Any, TypeVar

from rowcall.connectors.http.alerts import notify
from rowcall.connectors.workspace_files.definitions import load_settings
from rowcall.contracts.errors import RowcallError
from rowcall.contracts.outcomes import COMPLETED, FAILED, WITH_WARNINGS
from rowcall.flows import summary
from rowcall.flows.options import DeliverOptions, Options
from rowcall.tasks.stage import unexpected

Report = TypeVar("Report")


def run_and_follow_up(
    run: Callable[[], Report], root: Path, options: Options, attempt: Callable[[Callable[[], Any]], Any] = call
) -> Report:
    """Do a run, deliver the changes that it queued, and send its alert.

    `attempt` calls each of the first two steps, and may try it again. Only the last result makes an alert.
    """
    try:
        report = attempt(run)
        if not isinstance(options, DeliverOptions):
            report = attempt(lambda: deliver_queued(root, report))
    except Exception as error:
        _alert(root, options, [FAILED], str(error if isinstance(error, RowcallError) else unexpected(error)))
        raise
    if report.get("batches") or report.get("errors") or summary.rejected_changes(report):
        reasons = (
            f"{reason['count']:,} rejected by {reason['mapping']}: {reason['message']}"
            for reason in summary.top_reasons(report["batches"])
        )
        warnings = summary.warnings(report["batches"])
        results = [report["status"], WITH_WARNINGS] if warnings else [report["status"]]
        _alert(root, options, results, "\n".join([summary.headline(report), *reasons, *warnings]))
    return report  # type: ignore[no-any-return]


def deliver_queued(root: Path, report: Any) -> Any:
    """Send the changes that a finished run left for webhooks, and return its report with what became of them."""
    if not report.get("webhooks") or report.get("dry_run"):
        return report
    # Imported late, so that a workspace with nothing to send never loads the HTTP client.
    from rowcall.flows.deliver import deliver_after_load

    return deliver_after_load(root, report)


def _alert(root: Path, options: Options, results: list[str], body: str) -> None:
    """Send an alert if `notify_on` lists any of the results, of which the first is the run's status."""
    with suppress(RowcallError):
        settings = load_settings(root)
        status = results[-1] if results[0] == COMPLETED else results[0]
        if not set(results).isdisjoint(settings.notify_on) and not options.dry_run:
            notify(settings.notify, f"Rowcall {options.name} in {root.name}: {status.replace('_', ' ')}", body)
