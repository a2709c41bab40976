"""Deliver: take a page from the outbox, send it with the warehouse closed, and record what became of it."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from rowcall.connectors.warehouse import open_warehouse
from rowcall.connectors.warehouse.engines.base import Access, Warehouse
from rowcall.connectors.warehouse.stores import metadata, outbox
from rowcall.connectors.workspace_files.definitions import load_definitions, load_settings
from rowcall.contracts.envelopes import Envelopes
from rowcall.contracts.errors import Problem, UsageError
from rowcall.contracts.outcomes import COMPLETED, FAILED, WITH_REJECTIONS, worst
from rowcall.contracts.reports import RunReport
from rowcall.flows.admin.options import duration_option
from rowcall.flows.run import webhook_reports, writing
from rowcall.tasks.webhooks import deliveries
from rowcall.tasks.webhooks.outbox import declared_webhooks
from rowcall.tasks.webhooks.sending import VERDICT, Sender, Sent

log = logging.getLogger("rowcall")

_REQUESTS_PER_PAGE, _CHANGES_PER_PAGE = 2_000, 50_000
_LONGEST_NAP = 5


def deliver(workspace: str, wait: str | None = None, now: bool = False) -> RunReport:
    patience = duration_option("--wait", wait or 0)
    courier = _Courier(Path(workspace).resolve(), datetime.now(UTC) + patience, is_hurried=now)
    return courier.run(RunReport(status=COMPLETED, batches=[]))


def after_load(workspace: str, report: RunReport) -> RunReport:
    """For when a run's records and outputs are in place and its lock is free. It waits for no retry."""
    return _Courier(Path(workspace).resolve(), datetime.now(UTC), is_after_load=True).run(report)


@dataclass
class _Courier:
    root: Path
    until: datetime
    is_hurried: bool = False
    is_after_load: bool = False
    counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unusable: dict[str, Problem] = field(default_factory=dict)
    troubled: set[str] = field(default_factory=set)
    """Those that were paused in this run, which a run that does not wait leaves alone from then on."""
    log_changed: bool = False

    def run(self, report: RunReport) -> RunReport:
        self._send_all(report)
        if self.log_changed:
            with writing(load_definitions(self.root)):
                pass
        statuses = [report["status"], *(WITH_REJECTIONS for each in self.counts.values() if each["rejected"])]
        if self.unusable:
            report["errors"] = [*report.get("errors", []), *(each.as_dict() for each in self.unusable.values())]
        report["status"] = FAILED if self.unusable else worst(statuses)
        return report

    def _send_all(self, report: RunReport) -> None:
        settings, sent = load_settings(self.root), list[Sent]()
        take_turn: Callable[[], bool] | None = None
        with ExitStack() as turn:
            while True:
                with open_warehouse(self.root, settings, Access.WRITE) as warehouse:
                    take_turn = take_turn or turn.enter_context(warehouse.delivery_lock())
                    with warehouse.transaction():
                        self._record(warehouse, sent)
                    # Each time, since a run that waits may outlast an edit of the definitions.
                    definitions = load_definitions(self.root)
                    salt, is_ours = metadata.read_all(warehouse)[metadata.SALT], take_turn()
                    hooks = {name: Envelopes(*pair, salt) for name, pair in declared_webhooks(definitions).items()}
                    senders, due_at = self._next(warehouse, hooks, salt) if is_ours else ([], datetime.now(UTC))
                    if not senders and not self._waits_for(due_at):
                        report["webhooks"] = webhook_reports(warehouse, definitions, self.counts, not is_ours)
                        # Under the writer's lock, so that no load can queue a change and then find us still here.
                        turn.close()
                        return
                sent = [each for sender in senders if (each := self._send(sender))]
                if due_at and not senders:
                    time.sleep(
                        min(max((due_at - datetime.now(UTC)).total_seconds(), 0 if is_ours else 1), _LONGEST_NAP)
                    )

    def _waits_for(self, due_at: datetime | None) -> bool:
        return due_at is not None and max(due_at, datetime.now(UTC)) < self.until

    def _next(
        self, warehouse: Warehouse, hooks: dict[str, Envelopes], salt: str
    ) -> tuple[list[Sender], datetime | None]:
        """The pages to send now, and the time at which more is due."""
        if self.is_hurried:
            with warehouse.transaction():
                outbox.make_due(warehouse)
            self.is_hurried = False
        senders, times, now = [], [], datetime.now(UTC)
        for name, backlog in outbox.backlogs(warehouse).items():
            if name not in hooks:
                with warehouse.transaction():
                    self.counts[name]["rejected"] += deliveries.reject_stranded(warehouse, name)
                self.log_changed = True
            elif self._is_served(name, hooks[name]):
                times.append(backlog.due_at)
                if backlog.due_at <= now:
                    webhook = hooks[name].webhook
                    limit = min((webhook.batch_size or 1) * _REQUESTS_PER_PAGE, _CHANGES_PER_PAGE)
                    page = outbox.page(warehouse, name, limit, now)
                    page = page.with_columns(envelope=hooks[name].narrowed(page))
                    senders.append(Sender(name, webhook, page, salt, deliveries.gone_address(warehouse, name)))
        return senders, min(times, default=None)

    def _is_served(self, name: str, hook: Envelopes) -> bool:
        is_given_up = name in self.unusable or (name in self.troubled and datetime.now(UTC) > self.until)
        return hook.webhook.enabled and not is_given_up and (hook.webhook.after_load or not self.is_after_load)

    def _send(self, sender: Sender) -> Sent | None:
        name = sender.sent.adapter
        log.debug("%s: sending, with %s delivered so far", name, f"{self.counts[name]['delivered']:,}")
        try:
            sent = sender.send()
        except UsageError as error:
            self.unusable[name] = Problem(error.problems[0].code, f"Nothing is sent to {name}. {error}")
            return None
        if sender.is_over and sent.trouble:
            self.troubled.add(name)
        return sent

    def _record(self, warehouse: Warehouse, results: list[Sent]) -> None:
        for sent in results:
            closed = deliveries.record_delivered(warehouse, sent.adapter, pl.Series(sent.delivered, dtype=pl.Int64))
            rejected = deliveries.record_failed(warehouse, pl.DataFrame(sent.failed, VERDICT, orient="row"))
            outbox.note_trouble(warehouse, sent.adapter, sent.trouble)
            deliveries.record_gone_address(warehouse, sent.adapter, sent.gone_address)
            self.counts[sent.adapter].update(delivered=len(sent.delivered), rejected=rejected)
            self.log_changed |= bool(closed or rejected)
