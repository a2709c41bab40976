"""Tells people what a run did: by an alert, and on its page if it is tracked.

A run does this under the writer's lock, and then marks its batches. So whoever next holds the lock, and finds a batch
with no mark whose run has ended, knows that it died, and tells of it.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from rowcall.connectors.http.alerts import notify
from rowcall.connectors.warehouse import open_warehouse
from rowcall.connectors.warehouse.base import VISIT, Access, Warehouse
from rowcall.connectors.warehouse.stores import announcements, batch_log, rejection_log
from rowcall.connectors.workspace_files.definitions import load_settings
from rowcall.contracts.errors import Problem, RowcallError, WarehouseError
from rowcall.contracts.messages import as_plain
from rowcall.contracts.outcomes import COMPLETED, FAILED, WITH_WARNINGS, worst
from rowcall.contracts.reports import BatchReport, RejectionSample, RunReport
from rowcall.flows import summary
from rowcall.flows.options import Options

log = logging.getLogger("rowcall")

INTERRUPTED = Problem("interrupted", "The run was stopped before its end.")
_UNREPORTED = Problem("batches_unreported", "If it committed anything, the next run reports that.")
_OUTPUTS_BEHIND = Problem(
    summary.OUTPUTS_BEHIND,
    "What it committed stays. The outputs may lack that, and a CSV file may be ahead of the analytics file,"
    " until the next load or `rowcall rebuild` writes them.",
)
_SAMPLED_REJECTIONS = 50
_LOCK_WAIT = timedelta(seconds=3)
_current: ContextVar["Announcer | None"] = ContextVar("announcer", default=None)


class Page(Protocol):
    """Where a tracked run shows its report."""

    def show(self, report: RunReport, rejections: RejectionSample | None = None) -> None: ...


@dataclass
class Announcer:
    root: Path
    options: Options
    page: Page | None = None
    report: RunReport | None = None
    """What it has announced."""
    _opened: tuple[str, int] | None = None
    """The run's id, and the number of the last batch before it."""

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Makes this the announcer of the run that is opened inside a `with` block."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def opened(self, warehouse: Warehouse, run_id: str) -> None:
        """Notes where in the log the run's own batches begin."""
        if not self.options.dry_run:
            self._opened = run_id, batch_log.last_number(warehouse)

    def earlier(self, warehouse: Warehouse) -> list[BatchReport]:
        """What runs that died had committed, with the rejections that are still open. The caller holds the lock."""
        return announcements.unannounced(warehouse, *self._opened) if self._opened else []

    def announce(self, warehouse: Warehouse, report: RunReport) -> None:
        """Shows the report, sends its alerts, and marks its batches. The caller holds the writer's lock."""
        self._show(warehouse, report)
        if earlier := report.get("earlier"):
            self._alert("an earlier run was cut short", [FAILED, *_results(earlier)], summary.earlier_lines(earlier))
        if report["batches"] or report.get("errors"):
            # Its changes are yet to be sent to the webhooks.
            self.alert(report | {"webhooks": {}})
        self.report = report
        if self._opened:
            announcements.mark_all(warehouse, *self._opened, report.get("earlier", []))

    def announce_stop(self, problems: Sequence[Problem]) -> None:
        """Tells of the error or the interruption that ended the run, and of what it had committed by then."""
        report = RunReport(status=FAILED, batches=[], errors=[problem.as_dict() for problem in problems])
        if self.report:
            # Its batches have had their alert.
            self.alert(report)
            self._show_only(self.report | {"status": FAILED, "errors": report["errors"]})
            return
        if self._opened:
            try:
                self._announce_committed(report, *self._opened)
            except Exception:
                # The error that ended the run matters more, and is likely the cause of this one.
                report["errors"].append(_UNREPORTED.as_dict())
        if not self.report:
            if INTERRUPTED not in problems:
                self.alert(report)
            self._show_only(report)

    def _announce_committed(self, stop: RunReport, run_id: str, after: int) -> None:
        """Asks the warehouse, since a stop may have come just before a commit or just after it."""
        settings = load_settings(self.root).model_copy(update={"wait_for_run": _LOCK_WAIT})
        with ExitStack() as stack:
            try:
                warehouse, has_lock = (
                    stack.enter_context(open_warehouse(self.root, settings, Access.WRITE, VISIT)),
                    True,
                )
            except WarehouseError:
                warehouse, has_lock = stack.enter_context(open_warehouse(self.root, settings, Access.READ)), False
            report = stop | {"batches": announcements.of_run(warehouse, run_id, after)}
            if earlier := self.earlier(warehouse) if has_lock else []:
                report["earlier"] = earlier
            if earlier or any(batch["is_committed"] for batch in report["batches"]):
                report["errors"] = [*report["errors"], _OUTPUTS_BEHIND.as_dict()]
                log.warning("%s", summary.headline(report | {"errors": [_OUTPUTS_BEHIND.as_dict()]}))
                if has_lock and (earlier or announcements.has_unannounced(warehouse, run_id, after)):
                    self.announce(warehouse, report)
                else:
                    # Another run finds these batches unmarked and sends their alert, or has done so.
                    self._show(warehouse, report)
                    self.alert(stop)
                    self.report = report

    def _show(self, warehouse: Warehouse, report: RunReport) -> None:
        if self.page:
            batches = [*report.get("earlier", []), *report["batches"]]
            self.page.show(report, rejection_log.sample(warehouse, batches, _SAMPLED_REJECTIONS))

    def _show_only(self, report: RunReport) -> None:
        self.report = report
        if self.page:
            with suppress(Exception):
                self.page.show(report)

    def alert(self, report: RunReport) -> None:
        """Sends the alert on a run's own batches, errors and webhooks."""
        batches = report["batches"]
        results = _results(batches) if batches else []
        if report.get("errors"):
            results.insert(0, FAILED)
        results = results or [report["status"]]
        status = results[-1] if results[0] == COMPLETED else results[0]
        lines = [summary.headline(report | {"earlier": []}), *summary.reason_lines(batches)]
        self._alert(status.replace("_", " "), results, lines + summary.warnings(batches))

    def _alert(self, title: str, results: list[str], lines: list[str]) -> None:
        """Sends an alert if `notify_on` lists any of the results."""
        with suppress(RowcallError):
            settings = load_settings(self.root)
            if not set(results).isdisjoint(settings.notify_on) and not self.options.dry_run:
                heading = f"Rowcall {self.options.name} in {self.root.name}: {title}"
                notify(settings.notify, heading, as_plain("\n".join(lines)))


def current_announcer() -> Announcer | None:
    """None in a command that only administers the warehouse, which leaves unreported batches to the next load."""
    return _current.get()


def _results(batches: Sequence[BatchReport]) -> list[str]:
    """The batches' results as `notify_on` names them. The first is their status."""
    status = worst(batch["status"] for batch in batches)
    return [status, WITH_WARNINGS] if any(batch["warnings"] for batch in batches) else [status]
