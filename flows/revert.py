"""Revert and restore: set a batch's file aside as if it had never come, or have it stand again. Neither reads it."""

from dataclasses import replace
from pathlib import Path

from rowcall.connectors.readers.block import Layout, Reading
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.warehouse.stores import batch_log
from rowcall.connectors.warehouse.stores.revisions import CORRECTED, LOADED, REVERTED, Revision
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.contracts.outcomes import RESTORE, REVERT
from rowcall.contracts.reports import RunReport
from rowcall.flows.options import RevertOptions
from rowcall.flows.run import Run, finish, open_run
from rowcall.tasks import standing
from rowcall.tasks.batch import Turn
from rowcall.tasks.checks.plan import plan_batch
from rowcall.tasks.checks.whole_file import FileChecks
from rowcall.tasks.commit import commit
from rowcall.tasks.entities.resolution import Resolution
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.upsert import upsert


def revert(root: Path, options: RevertOptions) -> RunReport:
    """Reverts or restores the batches' files in one transaction, with an entry in the log for each."""
    if not options.ids:
        raise UsageError.of("invalid_usage", f"Name the batches to {options.name}. See `rowcall batches`.")
    with open_run(load_definitions(root), options.dry_run) as run:
        numbers = sorted({_revision_of(run, batch_id).revision for batch_id in options.ids})
        with run.warehouse.transaction():
            if not options.restore:
                _turn_closings(run, standing.closings_left_empty(run.revisions, numbers), CORRECTED)
            # In this order, a corrected revision that is named too never stands in between.
            for number in reversed(numbers) if options.restore else numbers:
                _turn(run, run.revisions.by_number[number], options.restore)
            if options.restore:
                _turn_closings(run, standing.closings_filled_again(run.revisions, numbers), LOADED)
        finish(run)
    return run.report()


def _revision_of(run: Run, batch_id: str) -> Revision:
    if batch_log.may_be_pruned(run.warehouse, batch_id):
        message = f"No batch in the log has an id that starts with `{batch_id}`. One that was pruned cannot be changed."
        raise RowcallError.of("history_pruned", f"{message} See `rowcall batches`.")
    report = batch_log.batch_report(run.warehouse, batch_id)
    revision = run.revisions.by_number.get(report["revision"])
    if revision is None:
        raise UsageError.of("batch_has_no_file", f"That batch is a {report['kind']}, and has no file of its own.")
    if not (revision.is_set_aside or standing.stands(run.revisions, revision)):
        advice = f"To stop trying it, run `rowcall batches dismiss {report['batch_id'][:8]}`."
        raise UsageError.of("batch_not_loaded", f"{revision.file} was refused, so nothing of it stands. {advice}")
    return revision


def _turn_closings(run: Run, closings: list[Revision], state: str) -> None:
    """A snapshot that has no part left would remove every record, so what closed it goes and comes with its parts."""
    for closing in closings:
        _load_nothing(run, Turn(RESTORE if state == LOADED else REVERT), closing, {closing.revision: state}, [])


def _turn(run: Run, revision: Revision, restores: bool) -> None:
    """Reverts or restores one revision, unless it is so already, as when a run is tried again."""
    if restores and revision.state == CORRECTED:
        message = (
            f"That content of {revision.file} was corrected, not reverted. To have it back, revert the correction."
        )
        raise UsageError.of("batch_not_reverted", message)
    if (revision.state == REVERTED) != restores:
        return
    if restores:
        states = standing.after_restore(run.revisions, run.source_of(revision), revision)
    else:
        states = standing.after_revert(run.revisions, revision)
    _load_nothing(run, Turn(RESTORE if restores else REVERT), revision, states, _notes(revision, states))


def _load_nothing(run: Run, mode: Turn, revision: Revision, states: dict[int, str], notes: list[str]) -> None:
    """A batch with no rows, which gives revisions their new states and has the warehouse follow."""
    # The ledger has all that is needed, so the source may have changed since, or be gone.
    source = Source.model_construct(id=revision.source, path=[], mappings=[])
    batch = replace(run.batch(mode, source, revision, force=True), new_states=states)
    with (folder := Scratch()):
        no_rows = MappedFile(batch, Reading(Layout("csv"), iter(())), folder.path)
        plan = plan_batch(run.warehouse, no_rows, run.revisions, run.definitions.tables)
        plan.notes += notes
        upserted = upsert(batch, run.warehouse, no_rows, Resolution(), plan)
        checks = FileChecks(run.warehouse, no_rows)
        run.batches.append(commit(batch, run.warehouse, run.revisions, no_rows, plan, upserted, checks))


def _notes(revision: Revision, states: dict[int, str]) -> list[str]:
    if CORRECTED in (revision.state, states[revision.revision]):
        return ["A later content of the file corrects this one, so no record changes."]
    if len(states) > 1:
        is_back = states[revision.revision] == REVERTED
        return [f"The earlier content that it corrected {'stands again' if is_back else 'is withdrawn again'}."]
    return []
