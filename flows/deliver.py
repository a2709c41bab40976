"""Deliver: take a page from the outbox, send it with the warehouse closed, and record what became of it."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from rowcall.connectors.outputs.folder import OutputFolder
from rowcall.connectors.warehouse import open_warehouse
from rowcall.connectors.warehouse.base import VISIT, Access, Warehouse
from rowcall.connectors.warehouse.stores import deliveries, metadata, outbox
from rowcall.connectors.workspace_files.definitions import load_definitions, load_settings
from rowcall.contracts.datasets.envelopes import Envelopes
from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.errors import Problem, UsageError
from rowcall.contracts.outcomes import COMPLETED, FAILED, WITH_REJECTIONS, worst
from rowcall.contracts.reports import RunReport
from rowcall.flows.options import DeliverOptions
from rowcall.flows.run import duration_option, finish, open_run, webhook_reports
from rowcall.tasks.webhooks.outbox import declared_webhooks
from rowcall.tasks.webhooks.sending import FAILED_CHANGE, Sender, SendResult

log = logging.getLogger("rowcall")

_REQUESTS_PER_PAGE, _CHANGES_PER_PAGE = 2_000, 50_000
_LONGEST_SLEEP_SECONDS = 5


def deliver(root: Path, options: DeliverOptions) -> RunReport:
    """Send the changes that wait for webhooks."""
    until = datetime.now(UTC) + duration_option("--wait", options.wait or 0)
    return _DeliveryRun(root, until, makes_all_due=options.now).run(RunReport(status=COMPLETED, batches=[]))


def deliver_after_load(root: Path, report: RunReport) -> RunReport:
    """Send what is due once a load has freed the warehouse, without waiting for retries, and extend its report."""
    return _DeliveryRun(root, datetime.now(UTC), is_after_load=True).run(report)


@dataclass
class _DeliveryRun:
    """Sends page after page to every webhook, and waits for retries that come due before `until`."""

    root: Path
    until: datetime
    makes_all_due: bool = False
    is_after_load: bool = False
    counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unusable: dict[str, Problem] = field(default_factory=dict)
    """The webhooks whose settings cannot be used, with the reason."""
    paused: set[str] = field(default_factory=set)
    """The webhooks that were paused in this run. Past `until`, they are not tried again."""
    outputs_are_behind: bool = False

    def run(self, report: RunReport) -> RunReport:
        self._send_all(report)
        if self.outputs_are_behind:
            definitions = load_definitions(self.root)
            with open_run(replace(definitions, settings=definitions.settings.once_begun()), loads=[]) as run:
                finish(run)
        if self.unusable:
            report["errors"] = [*report.get("errors", []), *(problem.as_dict() for problem in self.unusable.values())]
            report["status"] = FAILED
        elif any(counts["rejected"] for counts in self.counts.values()):
            report["status"] = worst([report["status"], WITH_REJECTIONS])
        return report

    def _send_all(self, report: RunReport) -> None:
        """Record the last results, take the next pages and send them, until nothing is left to wait for."""
        settings, results = load_settings(self.root), list[SendResult]()
        settings = settings.once_begun() if self.is_after_load else settings
        try_lock: Callable[[], bool] | None = None
        with ExitStack() as delivery_lock:
            while True:
                with open_warehouse(self.root, settings, Access.WRITE, VISIT) as warehouse:
                    try_lock = try_lock or delivery_lock.enter_context(warehouse.delivery_lock())
                    with warehouse.transaction():
                        self._record(warehouse, results)
                    # A warehouse that a copy has replaced still holds the changes that the copy is sending.
                    folder = OutputFolder(self.root, settings)
                    folder.follow_copies(metadata.ID.read(warehouse), metadata.COPIES.read(warehouse), is_dry=False)
                    # Each time, since a run that waits may outlast an edit of the definitions.
                    definitions = load_definitions(self.root)
                    salt, has_lock = metadata.HASH_SALT.read(warehouse), try_lock()
                    webhooks = {name: Envelopes(*pair, salt) for name, pair in declared_webhooks(definitions).items()}
                    senders, due_at = self._pages(warehouse, webhooks, salt) if has_lock else ([], datetime.now(UTC))
                    if not senders and not self._waits_for(due_at):
                        report["webhooks"] = webhook_reports(warehouse, definitions, self.counts, not has_lock)
                        # Under the writer's lock, so that no load can queue a change and then find us still here.
                        delivery_lock.close()
                        return
                settings = settings.once_begun()
                results = [result for sender in senders if (result := self._send(sender))]
                if due_at and not senders:
                    seconds = (due_at - datetime.now(UTC)).total_seconds()
                    time.sleep(min(max(seconds, 0 if has_lock else 1), _LONGEST_SLEEP_SECONDS))

    def _waits_for(self, due_at: datetime | None) -> bool:
        return due_at is not None and max(due_at, datetime.now(UTC)) < self.until

    def _pages(
        self, warehouse: Warehouse, webhooks: dict[str, Envelopes], salt: str
    ) -> tuple[list[Sender], datetime | None]:
        """A sender for each webhook that has changes due now, and the earliest time at which any is due."""
        if self.makes_all_due:
            with warehouse.transaction():
                outbox.make_due(warehouse)
            self.makes_all_due = False
        senders, times, now = [], [], datetime.now(UTC)
        for name, backlog in outbox.backlogs(warehouse).items():
            if name not in webhooks:
                with warehouse.transaction():
                    self.counts[name]["rejected"] += deliveries.reject_stranded(warehouse, name)
                self.outputs_are_behind = True
            elif self._may_send_to(name, webhooks[name].webhook):
                times.append(backlog.due_at)
                if backlog.due_at <= now:
                    webhook = webhooks[name].webhook
                    limit = min((webhook.batch_size or 1) * _REQUESTS_PER_PAGE, _CHANGES_PER_PAGE)
                    page = outbox.page(warehouse, name, limit, now)
                    page = page.with_columns(envelope=webhooks[name].narrowed(page))
                    senders.append(Sender(name, webhook, page, salt, deliveries.gone_address(warehouse, name)))
        return senders, min(times, default=None)

    def _may_send_to(self, name: str, webhook: Webhook) -> bool:
        is_given_up = name in self.unusable or (name in self.paused and datetime.now(UTC) > self.until)
        return webhook.enabled and not is_given_up and (webhook.after_load or not self.is_after_load)

    def _send(self, sender: Sender) -> SendResult | None:
        name = sender.result.adapter
        log.debug("%s: sending, with %s delivered so far", name, f"{self.counts[name]['delivered']:,}")
        try:
            result = sender.send()
        except UsageError as error:
            self.unusable[name] = Problem(error.problems[0].code, f"Nothing is sent to {name}. {error}")
            return None
        if sender.is_stopped and result.failure:
            self.paused.add(name)
        return result

    def _record(self, warehouse: Warehouse, results: list[SendResult]) -> None:
        for result in results:
            closed = deliveries.record_delivered(warehouse, result.adapter, pl.Series(result.delivered, dtype=pl.Int64))
            rejected = deliveries.record_failed(warehouse, pl.DataFrame(result.failed, FAILED_CHANGE, orient="row"))
            outbox.record_failure(warehouse, result.adapter, result.failure)
            deliveries.record_gone_address(warehouse, result.adapter, result.gone_address)
            self.counts[result.adapter].update(delivered=len(result.delivered), rejected=rejected)
            self.outputs_are_behind |= bool(closed or rejected)
