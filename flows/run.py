"""A run that writes: what it holds, and what it does before and after its own work."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from rowcall.connectors.outputs.folder import OutputFolder
from rowcall.connectors.scratch import remove_abandoned
from rowcall.connectors.sources.archive import Archive
from rowcall.connectors.warehouse import open_warehouse
from rowcall.connectors.warehouse.base import Access, Sharing, Warehouse
from rowcall.connectors.warehouse.capacity import Capacity
from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import erasures, metadata, outbox, publications
from rowcall.connectors.warehouse.stores.revisions import Revision, Revisions
from rowcall.connectors.workspace_files.definitions import load_settings
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.source import Source, duration
from rowcall.contracts.digests import digest
from rowcall.contracts.errors import Problem, UsageError
from rowcall.contracts.liquid.options import Clock
from rowcall.contracts.mappings.former import FormerMapping, former_mappings
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.outcomes import FAILED, WITH_REJECTIONS, worst
from rowcall.contracts.reports import BatchReport, RunReport, WaitingFile, WebhookReport
from rowcall.contracts.workspace.children import children_elsewhere
from rowcall.contracts.workspace.loading import Definitions
from rowcall.contracts.workspace.relations import Reference, references
from rowcall.flows.announce import current_announcer
from rowcall.flows.workers import Workers, open_workers
from rowcall.tasks.batch import Batch, Mode
from rowcall.tasks.entities import countries
from rowcall.tasks.entities.preference import follow_preference
from rowcall.tasks.entities.settings import follow_settings
from rowcall.tasks.outputs import write_outputs
from rowcall.tasks.records.lookup_tables import LookupTable, read_tables
from rowcall.tasks.stage import flow_run_id
from rowcall.tasks.webhooks.entities import follow_entity_webhooks, queue_entity_changes
from rowcall.tasks.webhooks.outbox import declared_webhooks, queue_restated

log = logging.getLogger("rowcall")

Result = TypeVar("Result")

PROGRESS = "progress"
"""The attribute of a log record that says how far a run is, from 0 to 1."""


@dataclass
class Run:
    definitions: Definitions
    warehouse: Warehouse
    output_folder: OutputFolder
    revisions: Revisions
    salt: str
    workers: Workers
    is_dry: bool
    applied: list[migration.Step]
    id: str
    batches: list[BatchReport] = field(default_factory=list)
    earlier: list[BatchReport] = field(default_factory=list)
    """What runs that died had committed, and this one reports for them."""
    errors: list[Problem] = field(default_factory=list)
    waiting: list[WaitingFile] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    webhooks: dict[str, WebhookReport] = field(default_factory=dict)
    requeued: dict[str, dict[str, int]] = field(default_factory=dict)
    regrouping: BatchReport | None = None
    owed_scrub: Problem | None = None
    """Why erased rows are still in the warehouse's files when the run ends."""

    calls: Counter[str] = field(default_factory=Counter)
    """Made so far, by agent."""
    _archives: dict[str, Archive] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)
    """The sources whose files it has listed."""
    _lookups: dict[str, dict[str, LookupTable]] = field(default_factory=dict)
    _former_mappings: dict[tuple[str, str], list[FormerMapping]] = field(default_factory=dict)

    def references(self, children: Iterable[str]) -> list[Reference]:
        """The relations of these datasets to their parents. Raises for one that cannot be held."""
        return references(self.definitions, sorted(children), self._read_contracts)

    def check_relations(self, sources: Sequence[Source]) -> None:
        """Stops the run, before any file is loaded, if these sources write a dataset whose relation cannot be held."""
        sources = [
            *sources,
            *(other for source in sources for other in self.definitions.load_order.looked_up_by(source)),
        ]
        self.references({dataset for source in sources for dataset in self.definitions.written_by(source)})

    def parents_first(self, sources: Sequence[Source]) -> list[Source]:
        """The sources in an order that loads each dataset before those that refer to it or look it up."""
        return self.definitions.load_order.sorted(sources)

    def batch(
        self, mode: Mode, source: Source, revision: Revision, force: bool = False, mappings: Sequence[str] = ()
    ) -> Batch:
        """A new batch of this run, through the named mappings or else all the source's."""
        chosen = [
            replace(mapping, former_names=self.former_names.get(mapping.dataset.id, {}))
            for mapping in map(self.definitions.mapping, mappings or source.mappings)
        ]
        now, clock = datetime.now(UTC), Clock(revision.arrived_at)
        batch = Batch(mode, self.id, source, chosen, revision, self.definitions.settings, self.salt, now, clock)
        former = {mapping.id: self._former(source, mapping) for mapping in chosen if self.erased.fingerprints.len()}
        batch = replace(batch, children=children_elsewhere(self.definitions, source), former=former)
        return replace(batch, force=force, erased=self.erased, capacity=self.capacity, lookups=self._looked_up(source))

    def _former(self, source: Source, mapping: Mapping) -> list[FormerMapping]:
        """The mapping's versions that erased rows are known by, and those of any mapping whose place it took."""
        if (source.id, mapping.id) not in self._former_mappings:
            dropped = [name for name in self.erased.source_mappings.get(source.id, ()) if name not in source.mappings]
            versions = erasures.mapping_versions(self.warehouse, [mapping.id, *dropped], mapping.dataset.id)
            known_by = self.erased.fields_of(mapping.dataset.id)
            self._former_mappings[source.id, mapping.id] = former_mappings(mapping, versions, known_by)
        return self._former_mappings[source.id, mapping.id]

    def _looked_up(self, source: Source) -> dict[str, LookupTable]:
        """The records that a source looks up. It writes none of them, so they hold until another source's turn."""
        if source.id not in self._lookups:
            self._lookups = {source.id: read_tables(self.warehouse, map(self.definitions.mapping, source.mappings))}
        return self._lookups[source.id]

    def source_of(self, revision: Revision) -> Source | None:
        try:
            return self.definitions.source(revision.source)
        except UsageError:
            return None

    def archive(self, source: Source) -> Archive | None:
        if source.archive and source.id not in self._archives:
            self._archives[source.id] = Archive(self.definitions.root, source)
        return self._archives.get(source.id)

    @cached_property
    def _read_contracts(self) -> dict[str, list[ReadContract]]:
        return publications.published(self.warehouse)

    @cached_property
    def erased(self) -> erasures.Erased:
        return erasures.read(self.warehouse)

    @cached_property
    def capacity(self) -> Capacity:
        return self.warehouse.capacity()

    @cached_property
    def former_names(self) -> dict[str, dict[str, list[str]]]:
        return migration.former_names(self.warehouse)

    def leave_for_next_run(self, source: Source, file: str, code: str, reason: str) -> None:
        """Notes a file that may still be on its way in. That is no failure."""
        message = f"{file} waits for the next run, since {reason}."
        self.waiting.append(WaitingFile(source=source.id, file=file, code=code, message=message))

    def has_waiting_files(self, source: Source) -> bool:
        return any(file["source"] == source.id for file in self.waiting)

    def report(self) -> RunReport:
        status = FAILED if self.errors else worst(batch["status"] for batch in self.batches)
        report = RunReport(status=status, batches=self.batches)
        if self.earlier:
            report["earlier"] = self.earlier
            if any(batch["rejection_reasons"] for batch in self.earlier):
                report["status"] = worst([status, WITH_REJECTIONS])
        if self.regrouping:
            report["regrouping"] = self.regrouping
        if self.errors:
            report["errors"] = [problem.as_dict() for problem in self.errors]
        if self.waiting:
            report["waiting"] = self.waiting
        if self.is_dry:
            report["dry_run"] = True
        if self.requeued:
            report["requeued"] = self.requeued
        if self.webhooks:
            report["webhooks"] = self.webhooks
        return report


def webhook_reports(
    warehouse: Warehouse, definitions: Definitions, counts: dict[str, Counter[str]], is_busy: bool = False
) -> dict[str, WebhookReport]:
    backlogs, declared, reports = outbox.backlogs(warehouse), declared_webhooks(definitions), {}
    for name in sorted({*backlogs, *counts}):
        sent, backlog = counts.get(name, Counter()), backlogs.get(name)
        reports[name] = report = WebhookReport(
            delivered=sent["delivered"], rejected=sent["rejected"], waiting=0, next_attempt_at=None, reason=None
        )
        if backlog is None:
            continue
        report["waiting"] = backlog.waiting
        if name not in declared or not declared[name][1].enabled:
            report["reason"] = "it is not enabled"
        elif is_busy:
            report["reason"] = "another run is delivering"
        else:
            report["reason"] = backlog.failure.reason if backlog.failure else None
            report["next_attempt_at"] = backlog.due_at.isoformat()
    return reports


def reading(root: Path) -> AbstractContextManager[Warehouse]:
    """Opens the warehouse to read. That works during a load, and needs no sound definitions."""
    return open_warehouse(root, load_settings(root), Access.READ)


@contextmanager
def open_run(
    definitions: Definitions,
    dry_run: bool = False,
    maps_rows: bool = False,
    applies: bool = True,
    loads: Sequence[Source] | None = None,
) -> Iterator[Run]:
    """Takes the writer's lock and registers the definitions. A dry run keeps nothing that it writes.

    A run that does no more than load new or old files names their sources in `loads`, and may then go beside others.
    """
    for problem in definitions.template_mistakes:
        log.warning("%s", problem)
    folder, access = OutputFolder(definitions.root, definitions.settings), Access.REHEARSE if dry_run else Access.WRITE
    run_id = flow_run_id() or str(uuid4())
    sharing = None if dry_run or loads is None else _sharing(definitions, run_id, loads)
    with (
        open_workers(definitions.settings if maps_rows else None) as workers,
        open_warehouse(definitions.root, definitions.settings, access, sharing) as warehouse,
    ):
        remove_abandoned()
        salt = metadata.HASH_SALT.read(warehouse)
        folder.claim(metadata.ID.read(warehouse), metadata.COPIES.read(warehouse), dry_run)
        applied = migration.apply(warehouse, definitions) if applies else []
        follow_entity_webhooks(warehouse, definitions.entities)
        for note in follow_preference(warehouse, definitions.settings.identity, salt):
            log.warning("%s", note)
        run = Run(definitions, warehouse, folder, Revisions(warehouse), salt, workers, dry_run, applied, run_id)
        countries.close_if_unused(warehouse, definitions)
        run.regrouping = follow_settings(warehouse, definitions.settings.identity, salt, run.id)
        if announcer := current_announcer():
            announcer.opened(warehouse, run.id)
        if dry_run:
            run.webhooks = webhook_reports(warehouse, definitions, {})
        yield run


def _sharing(definitions: Definitions, run_id: str, sources: Sequence[Source]) -> Sharing:
    order, settings = definitions.load_order, definitions.settings
    loaded = [*sources, *(other for source in sources for other in order.looked_up_by(source))]
    agreed = [migration.digest_of(definitions), repr(settings.identity), settings.timezone]
    parents = frozenset(other.id for source in loaded for other in order.needs(source))
    return Sharing(run_id, digest(agreed), frozenset(source.id for source in loaded), parents)


def finish(run: Run, rewrites_everything: bool = False) -> None:
    """Writes the outputs, and announces the run. One that dies first leaves both to the next."""
    if not run.is_dry:
        _write_out(run, rewrites_everything)
    if announcer := current_announcer():
        run.earlier = announcer.earlier(run.warehouse)
        announcer.announce(run.warehouse, run.report())


def _write_out(run: Run, rewrites_everything: bool) -> None:
    """Queues what changed of entities, brings the outputs up to date, and completes any erasure."""
    if run.warehouse.takes_turns:
        # Runs that wait to commit go first, so that one writing of the outputs serves them all.
        with run.warehouse.unlocked(goes_last=True):
            pass
        run.output_folder.claim(metadata.ID.read(run.warehouse), metadata.COPIES.read(run.warehouse), is_dry=False)
    queue_entity_changes(run.warehouse, run.definitions.entities, run.salt, run.id)
    queue_restated(run.warehouse, run.definitions, run.salt, run.id)
    run.webhooks = webhook_reports(run.warehouse, run.definitions, {})
    erasures.drop_closed_tombstones(run.warehouse)
    log.debug("Writing the outputs")
    run.outputs = write_outputs(run.warehouse, run.definitions, run.output_folder, rewrites_everything)
    run.owed_scrub = erasures.scrub_if_owed(run.warehouse)
    if run.owed_scrub:
        log.warning("%s", run.owed_scrub)


def change(definitions: Definitions, work: Callable[[Run], Result], dry_run: bool = False) -> Result:
    """A whole run that does its work in one transaction, and then writes the outputs."""
    with open_run(definitions, dry_run) as run:
        with run.warehouse.transaction():
            result = work(run)
        finish(run)
    return result


def duration_option(flag: str, given: object) -> timedelta:
    """Parse an option such as `10m`, or raise a usage error that names its flag."""
    try:
        return duration(given)
    except ValueError as error:
        raise UsageError.of("invalid_usage", f"For `{flag}`, {error}.") from None
