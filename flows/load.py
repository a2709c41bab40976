"""One batch: read → filter → enrich → transform → validate → mdm → resolve → upsert → commit."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace

import polars as pl

from rowcall.connectors.readers.block import UnfinishedFileError
from rowcall.connectors.readers.cut_off import rejecting_the_last_row
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.warehouse.stores import batch_log
from rowcall.contracts.errors import FileRefusedError, is_panic
from rowcall.contracts.relations import Reference
from rowcall.flows.block import Exclusions
from rowcall.flows.run import Run
from rowcall.tasks import landing
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks import plan
from rowcall.tasks.commit import commit, log_refusal
from rowcall.tasks.line_cache.repeated import Repeated
from rowcall.tasks.line_cache.use import Opener, keep_notes, repeated_lines, with_notes
from rowcall.tasks.mapped.file import MappedFile, gather, running_ahead
from rowcall.tasks.records.relations import missing_parents
from rowcall.tasks.records.removal import is_superseded, replaces
from rowcall.tasks.resolve import Resolution, resolve, shared_identifiers

log = logging.getLogger("rowcall")

_PANIC = (
    "A library gave up on this file, and nothing of it was loaded. Please report this, with a sample that shows it."
)

# A file whose mapping has begun ahead of its turn, and what was known to be shared then.
Head = tuple[Exclusions, Future[MappedFile]]


@dataclass(frozen=True)
class IncomingFile:
    batch: Batch
    open_rows: Opener
    folder: Scratch = field(default_factory=Scratch)
    check: Callable[[], None] = lambda: None
    """May refuse the file for what the batches before it did."""
    is_small: bool = False
    is_young: Callable[[], bool] = lambda: False
    """Whether it was changed so lately that it may still be on its way in."""


def load_batches(run: Run, deliveries: Iterator[IncomingFile]) -> None:
    """One writer commits them in order. Meanwhile later files are mapped: any on a cluster, and small ones here."""
    with ThreadPoolExecutor(run.workers.files_ahead + 1) as pool:

        def start(delivery: IncomingFile) -> tuple[IncomingFile, Head | None]:
            if not (run.workers.is_remote or delivery.is_small):
                return replace(delivery, batch=with_notes(run, delivery.batch)), None
            known = _known_exclusions(run, delivery.batch)
            return delivery, (known, pool.submit(copy_context().run, _map_rows, run, delivery, known))

        for delivery, head in running_ahead(map(start, deliveries), run.workers.files_ahead):
            with delivery.folder:
                load_batch(run, delivery, head)


def load_batch(run: Run, delivery: IncomingFile, head: Head | None) -> None:
    batch, warehouse = delivery.batch, run.warehouse
    try:
        delivery.check()
        gathered, resolution = _map_and_resolve(run, delivery, head)
        planned = plan.plan(warehouse, gathered, run.revisions)
    except BaseException as error:
        _refuse(run, delivery, error)
        return
    if batch.window and not any(tally.counts["read"] > tally.outside for tally in gathered.tallies.values()):
        return
    log.debug("%s: writing %s rows", batch.revision.file, f"{gathered.rows:,}")
    with warehouse.transaction():
        landed = landing.land(batch, warehouse, gathered, resolution, planned)
        report = commit(batch, warehouse, run.revisions, gathered, planned, landed)
    run.batches.append(report)
    keep_notes(run, gathered)


def _refuse(run: Run, delivery: IncomingFile, error: BaseException) -> None:
    """Logs why the file is not loaded, so that the run can go on. An error that is not about the file is raised."""
    batch = delivery.batch
    if isinstance(error, UnfinishedFileError) and delivery.is_young():
        log.warning("%s has no trailer yet, and is left for the next run", batch.revision.file)
        return
    refusal = FileRefusedError.of("library_failed", _PANIC) if is_panic(error) else error
    if not isinstance(refusal, FileRefusedError):
        raise error
    run.batches.append(log_refusal(batch, run.warehouse, run.revisions, refusal))


def _known_exclusions(run: Run, batch: Batch) -> Exclusions:
    has_subjects = any(mapping.has_subject for mapping in batch.mappings)
    return Exclusions(
        shared_identifiers(run.warehouse, batch.hash_seed) if has_subjects else pl.Series([], dtype=pl.UInt128)
    )


def _map_rows(run: Run, delivery: IncomingFile, exclusions: Exclusions, repeated: Repeated | None = None) -> MappedFile:
    with delivery.open_rows() as reading:
        # A row of JSON shows by itself whether it is whole.
        doubts_last_row = exclusions.last_row and reading.layout.format == "csv"
        blocks = rejecting_the_last_row(reading.blocks) if doubts_last_row else reading.blocks
        rest = replace(reading, blocks=repeated.rest(blocks) if repeated else blocks)
        gathered = gather(delivery.batch, rest, exclusions, delivery.folder.path, run.workers)
    gathered.may_be_cut_off |= exclusions.last_row
    if repeated:
        log.debug("%s: %d lines repeat the last file", delivery.batch.revision.file, repeated.lines.height)
        gathered.add_repeated(repeated)
    return gathered


def _orphans(run: Run, gathered: MappedFile) -> list[tuple[Reference, pl.Series]]:
    own = [each for each in run.references if each.child in gathered.records]
    if not own or is_superseded(gathered.batch, run.revisions):
        return []
    is_replacing = any(each.parent.id in gathered.records and replaces(gathered.batch, each.parent) for each in own)
    removed = plan.plan(run.warehouse, gathered, run.revisions).absent if is_replacing else {}
    found = (
        (each, missing_parents(run.warehouse, each, gathered.records, removed.get(each.parent.id))) for each in own
    )
    return [(each, missing) for each, missing in found if missing.len()]


def _lacks_the_usual_line_end(run: Run, gathered: MappedFile) -> bool:
    """A trailer shows by itself that the file is whole."""
    batch, layout = gathered.batch, gathered.layout
    if layout.has_last_line_end is not False or batch.entries is not None:
        return False
    is_guarded = batch.source.cut_off_row == "reject" and batch.source.trailer is None
    return is_guarded and batch_log.ends_its_lines(run.warehouse, batch.source.id, batch.revision.occurred_at)


def _with_answers(run: Run, batch: Batch, gathered: MappedFile) -> Batch:
    from rowcall.tasks.ask import Spending, ask

    assert batch.answers is not None
    found = ask(batch, run.warehouse, gathered, Spending(run.calls, run.batches, run.is_dry))
    return replace(batch, answers=pl.concat([batch.answers, found]))


def _excluding_more(run: Run, gathered: MappedFile, exclusions: Exclusions) -> Exclusions | None:
    """With the file's orphans, or else its duplicate creates; None if it has neither."""
    if orphans := _orphans(run, gathered):
        return replace(exclusions, orphans=[*exclusions.orphans, *orphans], duplicates=None)
    if exclusions.duplicates is not None:
        return None
    duplicates = plan.duplicates(run.warehouse, gathered, run.revisions)
    return None if duplicates is None else replace(exclusions, duplicates=duplicates)


def _map_and_resolve(run: Run, delivery: IncomingFile, head: Head | None) -> tuple[MappedFile, Resolution]:
    """Maps the file again for as long as the whole of it shows something new.

    Mapping makes no calls: it lists the inputs that lack an answer, and is done again once they have one.
    A cut-off row, an orphan, a duplicate create or a newly shared first identifier shows only in the whole file.
    Rejected rows must link nothing and outrank nothing, so the file is then mapped again with those rows rejected.
    A create or a shared identifier may bear on lines that were passed over as repeats, so then none is.
    """
    exclusions, repeated = _known_exclusions(run, delivery.batch), None
    early = head[1].result() if head and head[0].shared.len() == exclusions.shared.len() else None
    if not early:
        repeated, open_rows = repeated_lines(run, delivery.batch, delivery.open_rows)
        delivery = replace(delivery, open_rows=open_rows)
    while True:
        gathered, early = early or _map_rows(run, delivery, exclusions, repeated), None
        if repeated and gathered.creating:
            repeated = None
        elif not exclusions.last_row and _lacks_the_usual_line_end(run, gathered):
            exclusions = replace(exclusions, last_row=True)
        elif gathered.questions:
            delivery = replace(delivery, batch=_with_answers(run, delivery.batch, gathered))
        elif more := _excluding_more(run, gathered, exclusions):
            exclusions = more
        else:
            resolution = resolve(delivery.batch, run.warehouse, gathered.claims.take(), exclusions.shared)
            if repeated and (resolution.shares_a_lead or resolution.conflicts is not None):
                repeated = None
            elif resolution.conflicts is not None:
                # A create may have been a duplicate only of a row that is now rejected.
                exclusions = replace(
                    exclusions, shared=pl.concat([exclusions.shared, resolution.conflicts]), duplicates=None
                )
            else:
                return gathered, resolution
