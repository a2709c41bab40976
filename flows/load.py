"""Loads a batch, which is one file of one source. `load_batch` reads as its stages.

The stages from read to MDM judge each row by itself, a block at a time: see `block.py`.
"""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

import polars as pl

from rowcall.connectors.readers.block import UnfinishedFileError
from rowcall.connectors.threads import running_ahead
from rowcall.connectors.warehouse.stores import batch_log
from rowcall.connectors.warehouse.stores.ledger import ledger_of
from rowcall.contracts.errors import FileRefusedError, RowcallError, is_panic
from rowcall.contracts.workspace.relations import Reference
from rowcall.flows.file import FileMapper, IncomingFile
from rowcall.flows.manifest import read_shared_manifest
from rowcall.flows.run import Run
from rowcall.tasks.batch import Reload, Replay
from rowcall.tasks.checks.max_deleted import check_subjects
from rowcall.tasks.checks.plan import find_duplicates, is_superseded, plan_batch, positions_for
from rowcall.tasks.checks.whole_file import FileChecks
from rowcall.tasks.commit import commit, log_refusal
from rowcall.tasks.entities.resolution import Resolution
from rowcall.tasks.line_cache.lookup import save_line_cache
from rowcall.tasks.mapped.block import OUTSIDE_DATES
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.records.relations import missing_parents, without_later_deleted
from rowcall.tasks.resolve import resolve
from rowcall.tasks.upsert import upsert

log = logging.getLogger("rowcall")

_PANIC = (
    "A library gave up on this file, and nothing of it was loaded. Please report this, with a sample that shows it."
)


def load_batches(run: Run, files: Iterator[IncomingFile]) -> None:
    """Loads the files in order. Later ones may be mapped meanwhile, but only this thread writes."""
    with ThreadPoolExecutor(run.workers.files_ahead + 1) as pool:
        for mapper in running_ahead((FileMapper(run, file, pool) for file in files), run.workers.files_ahead):
            with mapper.file.folder:
                load_batch(run, mapper)


def load_batch(run: Run, mapper: FileMapper) -> None:
    """Judges the whole file first, and then writes it in one transaction."""
    batch, warehouse = mapper.file.batch, run.warehouse
    try:
        mapper.file.check()
        with warehouse.unlocked() if batch.source.manifest else nullcontext():
            manifest = read_shared_manifest(run, batch) if batch.revision.is_closing else mapper.file.manifest()
        mapper.map()
        _reject_cut_off_row(run, mapper)
        _ask_agents(run, mapper)
        # From here to the commit, the run keeps the writer's lock.
        mapper.catch_up()
        resolution = _resolve_entities(run, mapper)
        plan = plan_batch(warehouse, mapper.mapped, run.revisions, run.definitions.tables)
        check_subjects(warehouse, mapper.mapped, resolution.primary_ids["primary_id"], plan.positions_after)
        checks = FileChecks(warehouse, mapper.mapped)
        checks.before_writing(manifest)
        _keep_in_archive(run, mapper.file)
    except BaseException as error:
        _refuse(run, mapper.file, error)
        return
    mapped = mapper.mapped
    if batch.window and all(tally.read == tally.filter_reasons[OUTSIDE_DATES] for tally in mapped.tallies.values()):
        return
    log.debug("%s: writing %s rows", batch.revision.file, f"{mapped.rows:,}")
    with warehouse.transaction():
        upserted = upsert(batch, warehouse, mapped, resolution, plan)
        report = commit(batch, warehouse, run.revisions, mapped, plan, upserted, checks)
    run.batches.append(report)
    if not run.is_dry:
        save_line_cache(run.definitions.root, warehouse, mapped)


def _reject_cut_off_row(run: Run, mapper: FileMapper) -> None:
    """Rejects a last row that has no line end, if the source's earlier files had one and no trailer vouches for it."""
    batch, source = mapper.batch, mapper.batch.source
    has_trailer = mapper.mapped.outline.last_trailer_line is not None
    is_guarded = source.cut_off_row == "reject" and not has_trailer and not isinstance(batch.mode, Replay)
    is_unended = is_guarded and mapper.mapped.layout.has_last_line_end is False
    if is_unended and batch_log.ends_its_lines(run.warehouse, source.id, batch.revision.occurred_at):
        mapper.map_again(last_row=True)


def _ask_agents(run: Run, mapper: FileMapper) -> None:
    """Gets the answers that the rows lack, in rounds, since one agent's answer may be the next one's input."""
    while mapper.mapped.agent_inputs.questions:
        from rowcall.tasks.ask import Spending, ask

        spending = Spending(run.calls, run.batches, run.is_dry)
        mapper.map_with_answers(ask(mapper.batch, run.warehouse, mapper.mapped.agent_inputs, spending))


def _resolve_entities(run: Run, mapper: FileMapper) -> Resolution:
    """Gives each row its entity. A rejected row must link nothing, so every rejection is settled first."""
    while True:
        _reject_orphans_and_duplicates(run, mapper)
        resolution = resolve(mapper.batch, run.warehouse, mapper.mapped.entities, mapper.exclusions.shared)
        if not mapper.map_again_for(resolution):
            return resolution


def _reject_orphans_and_duplicates(run: Run, mapper: FileMapper) -> None:
    """Rejects the records whose parent is missing, and then the creates whose record exists."""
    while orphans := _find_orphans(run, mapper.mapped):
        mapper.map_again(orphans=[*mapper.exclusions.orphans, *orphans], duplicates=None)
    if mapper.exclusions.duplicates is None:
        duplicates = find_duplicates(run.warehouse, mapper.mapped, run.revisions)
        if duplicates is not None:
            mapper.map_again(duplicates=duplicates)
            _reject_orphans_and_duplicates(run, mapper)


def _find_orphans(run: Run, mapped: MappedFile) -> list[tuple[Reference, pl.Series]]:
    """Each relation that has orphans in the file, with the parents that are missing."""
    batch, records = mapped.batch, {name: rows.records for name, rows in mapped.datasets.items()}
    references = run.references(records)
    if not references or is_superseded(batch, run.revisions):
        return []
    writes_parents = any(link.parent.id in records for link in references)
    plan = plan_batch(run.warehouse, mapped, run.revisions, run.definitions.tables) if writes_parents else None
    positions, missing = positions_for(batch, run.revisions), []
    for link in references:
        ledger, removed = (
            ledger_of(run.warehouse, link.parent, positions),
            plan.removed_keys(link.parent.id) if plan else None,
        )
        parents = missing_parents(ledger, link, records, removed, batch.replaced)
        if isinstance(batch.mode, Reload):
            parents = without_later_deleted(run.warehouse, link, records[link.child], parents)
        missing.append((link, parents))
    return [(link, parents) for link, parents in missing if parents.len()]


def _keep_in_archive(run: Run, file: IncomingFile) -> None:
    """Before the commit, so that no loaded content is ever without its copy."""
    if file.path and not run.is_dry and (archive := run.archive(file.batch.source)):
        archive.keep(file.path, file.batch.revision.file, file.batch.revision.digest, file.folder.path)


def _refuse(run: Run, file: IncomingFile, error: BaseException) -> None:
    """Logs why the file is not loaded, so that the run can go on. An error that is not about the file is raised."""
    if isinstance(error, UnfinishedFileError) and file.is_young():
        code = error.problems[0].code
        reason = f"it has no {code.removesuffix('_missing')} yet"
        run.leave_for_next_run(file.batch.source, file.batch.revision.file, code, reason)
        return
    refusal = FileRefusedError.of("library_failed", _PANIC) if is_panic(error) else error
    if not isinstance(refusal, FileRefusedError):
        raise error
    if isinstance(file.batch.mode, Reload):
        prefix = f"Nothing was changed, since {file.batch.revision.file} was refused: "
        raise RowcallError(*(replace(problem, message=prefix + problem.message) for problem in refusal.problems))
    run.batches.append(log_refusal(file.batch, run.warehouse, run.revisions, refusal))
