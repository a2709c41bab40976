"""What surrounds every run, with or without Prefect: announcing it however it ends, and delivering its changes."""

import logging
from collections.abc import Callable
from operator import call
from pathlib import Path
from typing import Any, TypeVar

from rowcall.connectors.stopping import noticing_stops
from rowcall.contracts.errors import RowcallError, is_panic
from rowcall.contracts.outcomes import WITH_REJECTIONS
from rowcall.contracts.reports import RunReport
from rowcall.flows import summary
from rowcall.flows.announce import INTERRUPTED, Announcer
from rowcall.flows.options import DeliverOptions, Options
from rowcall.tasks.stage import unexpected

log = logging.getLogger("rowcall")

Report = TypeVar("Report")
Attempt = Callable[[Callable[[], Any]], Any]


def run_and_follow_up(run: Callable[[], Report], root: Path, options: Options) -> Report:
    """Does a run that is not tracked."""
    return run_announced(run, Announcer(root, options))


def run_announced(run: Callable[[], Report], announcer: Announcer, attempt: Attempt = call) -> Report:
    """Does a run, and delivers the changes that it queued. `attempt` calls each of the two, and may try it again."""
    try:
        with noticing_stops():
            if isinstance(announcer.options, DeliverOptions):
                report = attempt(run)
                _announce_deliveries(announcer, report, 0)
            else:
                with announcer.listening():
                    report = attempt(run)
                report = _deliver_queued(announcer, report, attempt)
    except RowcallError as error:
        announcer.announce_stop(error.problems)
        raise
    except BaseException as error:
        is_fault = isinstance(error, Exception) or is_panic(error)
        announcer.announce_stop(unexpected(error).problems if is_fault else [INTERRUPTED])
        raise
    return report  # type: ignore[no-any-return]


def _deliver_queued(announcer: Announcer, report: Any, attempt: Attempt) -> Any:
    if not report.get("webhooks") or report.get("dry_run"):
        return report
    if report["batches"] and not announcer.page:
        # Sending may take long, and the terminal gets its summary only afterwards.
        log.info("%s", summary.loaded(report["batches"]))
    known_errors = len(report.get("errors", []))
    delivered = attempt(lambda: deliver_queued(announcer.root, report))
    _announce_deliveries(announcer, delivered, known_errors)
    return delivered


def deliver_queued(root: Path, report: Any) -> Any:
    """Send the changes that a finished run left for webhooks, and return its report with what became of them."""
    if not report.get("webhooks") or report.get("dry_run"):
        return report
    # Imported late, so that a workspace with nothing to send never loads the HTTP client.
    from rowcall.flows.deliver import deliver_after_load

    return deliver_after_load(root, report)


def _announce_deliveries(announcer: Announcer, report: RunReport, known_errors: int) -> None:
    """Brings the page up to date. Trouble with a webhook has an alert of its own, as the load's has been sent."""
    errors = report.get("errors", [])[known_errors:]
    if errors or summary.rejected_changes(report):
        announcer.alert(RunReport(status=WITH_REJECTIONS, batches=[], errors=errors, webhooks=report["webhooks"]))
    if announcer.page:
        announcer.page.show(report)
