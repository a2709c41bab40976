"""Revert and restore: set a batch's file aside as if it had never come, or have it stand again. Neither reads it."""

from dataclasses import replace
from pathlib import Path

from rowcall.connectors.readers.block import Layout, Reading
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.warehouse.stores import batch_log
from rowcall.connectors.warehouse.stores.revisions import CORRECTED, LOADED, REVERTED, SET_ASIDE, Revision
from rowcall.connectors.warehouse.stores.standing import stands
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
            if options.restore:
                _restore_all(run, numbers)
            else:
                _revert_all(run, numbers)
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
    if not (revision.is_set_aside or stands(run.revisions, revision)):
        advice = f"To stop trying it, run `rowcall batches dismiss {report['batch_id'][:8]}`."
        raise UsageError.of("batch_not_loaded", f"{revision.file} was refused, so nothing of it stands. {advice}")
    if not report["is_committed"]:
        message = f"That batch was refused, and loaded nothing. Another loaded {revision.file}; see `rowcall batches`."
        raise UsageError.of("batch_not_loaded", message)
    return revision


def _revert_all(run: Run, numbers: list[int]) -> None:
    """Goes oldest first, so that a corrected revision that is named too never stands in between."""
    # A snapshot with no part left would remove every record, so what closed it goes and comes with its parts.
    for closing in standing.closings_left_empty(run.revisions, numbers):
        _load_nothing(run, Turn(REVERT), closing, {closing.revision: CORRECTED}, [])
    for number in numbers:
        revision = run.revisions.by_number[number]
        # It may be reverted already, as when a run is tried again.
        if revision.state != REVERTED and not (revision.is_closing and revision.is_set_aside):
            states = standing.after_revert(run.revisions, run.source_of(revision), revision)
            _load_nothing(run, Turn(REVERT), revision, states, _notes(run, revision, states))


def _restore_all(run: Run, numbers: list[int]) -> None:
    """Goes newest first, for the same reason, and then closes the snapshots that have parts again."""
    files = [number for number in numbers if not run.revisions.by_number[number].is_closing]
    for number in reversed(files):
        revision = run.revisions.by_number[number]
        if revision.state == CORRECTED:
            message = f"That content of {revision.file} was corrected, not reverted."
            raise UsageError.of("batch_not_reverted", f"{message} To have it back, revert the correction.")
        if revision.state == REVERTED:
            states = standing.after_restore(run.revisions, run.source_of(revision), revision)
            _load_nothing(run, Turn(RESTORE), revision, states, _notes(run, revision, states))
    for closing in standing.closings_restored(run.revisions, numbers):
        _load_nothing(run, Turn(RESTORE), closing, {closing.revision: LOADED}, [])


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


def _notes(run: Run, revision: Revision, states: dict[int, str]) -> list[str]:
    if CORRECTED in (revision.state, states[revision.revision]):
        return ["A later content of the file corrects this one, so no record changes."]
    notes, closing = [], run.revisions.closing_of(revision.source, revision.occurred_at)
    if closing and closing != revision and closing.state == LOADED and states == {revision.revision: REVERTED}:
        notes.append(
            "Its snapshot stands without this part, and so lacks its records. To undo it all, revert each part."
        )
    if len(states) > 1:
        is_back = states[revision.revision] == REVERTED
        notes.append(f"The earlier content that it corrected {'stands again' if is_back else 'is withdrawn again'}.")
    for number in (number for number, state in states.items() if state not in SET_ASIDE):
        if names := standing.mappings_changed_since(run.warehouse, run.source_of(revision), number):
            notes.append(
                f"It comes back as it was loaded, and these mappings are new or have changed since: {', '.join(names)}."
                f" To put it through them, run `rowcall ingest {revision.source} --again`."
            )
    return notes
