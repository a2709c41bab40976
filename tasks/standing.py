"""Decides which of a path's revisions stand after a correction, a revert or a restore.

The functions that return a dictionary give the states that change, by revision.
"""

from collections.abc import Sequence

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, registry
from rowcall.connectors.warehouse.stores.registry import MAPPING
from rowcall.connectors.warehouse.stores.revisions import CORRECTED, LOADED, NEW, REVERTED, Revision, Revisions
from rowcall.connectors.warehouse.stores.standing import stands
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import UsageError
from rowcall.tasks.checks.reversible import check_restore, check_revert
from rowcall.tasks.mapped.block import OUTSIDE_DATES


def corrected_by(revisions: Revisions, source: Source | None, revision: Revision) -> dict[int, str]:
    """A revision corrects the earlier ones of its path, if its source is `resent` that way."""
    earlier, _ = _standing_around(revisions, revision) if _corrects(revisions, source, revision) else ([], [])
    return {other.revision: CORRECTED for other in earlier}


def after_revert(revisions: Revisions, source: Source | None, revision: Revision) -> dict[int, str]:
    """A reverted revision is as if it had never come, so those that it corrected stand again."""
    states = {revision.revision: REVERTED}
    if revision.is_set_aside:
        return states
    check_revert(revisions, revision)
    of_path = revisions.of(revision.source, revision.file)
    corrected = [other for other in of_path if other.state == CORRECTED and other.revision < revision.revision]
    if not corrected or _standing_around(revisions, last := corrected[-1], but=revision)[1]:
        return states
    stood_together = last.is_of_format_1(revisions.warehouse) and not _corrects(revisions, source, last)
    for other in corrected if stood_together else [last]:
        loads = batch_log.loads_of(revisions.warehouse, other.revision)
        remedy = f"To do without it, revert its batch {loads[0]['batch_id'][:8]} too." if loads else ""
        check_restore(revisions.warehouse, other, remedy)
        states[other.revision] = _standing_state(revisions, other)
    return states


def after_restore(revisions: Revisions, source: Source | None, revision: Revision) -> dict[int, str]:
    """A restored revision corrects the earlier ones again, unless a later one corrects it."""
    if any(_corrects(revisions, source, later) for later in _standing_around(revisions, revision)[1]):
        return {revision.revision: CORRECTED}
    check_restore(revisions.warehouse, revision, "To load the file afresh, name it in `rowcall ingest --file`.")
    return corrected_by(revisions, source, revision) | {revision.revision: _standing_state(revisions, revision)}


def mappings_changed_since(warehouse: Warehouse, source: Source | None, revision: int) -> list[str]:
    """The source's mappings that are new, or have changed, since the revision's file was last ingested."""
    if source is None or not (loads := batch_log.loads_of(warehouse, revision)):
        return []
    newest = registry.newest(warehouse)
    used = {(entry["kind"], entry["id"], entry["digest"]) for entry in loads[-1]["definitions"]}
    return [name for name in source.mappings if (MAPPING, name, newest[MAPPING, name]["digest"]) not in used]


def closings_left_empty(revisions: Revisions, reverted: Sequence[int]) -> list[Revision]:
    """The standing closings of the snapshots that have no part once these revisions are reverted."""
    closings = (closing for closing in _closings(revisions, reverted) if closing.state == LOADED)
    return [closing for closing in closings if _parts(revisions, closing).issubset(reverted)]


def closings_restored(revisions: Revisions, restored: Sequence[int]) -> list[Revision]:
    """The set-aside closings that are among these revisions, or went with the last parts of their snapshots."""
    closings = [
        closing
        for closing in _closings(revisions, restored)
        if closing.state == CORRECTED or (closing.state == REVERTED and closing.revision in restored)
    ]
    for closing in closings:
        if not _parts(revisions, closing):
            message = f"Restoring {closing.file} would remove every record, since no part stands."
            raise UsageError.of("empty_snapshot", f"{message} Restore the batches of its parts.")
        check_restore(revisions.warehouse, closing, "")
    return closings


def _closings(revisions: Revisions, numbers: Sequence[int]) -> list[Revision]:
    files = (revisions.by_number[number] for number in numbers)
    return list(filter(None, dict.fromkeys(revisions.closing_of(file.source, file.occurred_at) for file in files)))


def _parts(revisions: Revisions, closing: Revision) -> set[int]:
    """The parts of a snapshot that stand, or would if their corrections were reverted."""
    of_date = (other for other in revisions.of(closing.source) if other.occurred_at == closing.occurred_at)
    return {other.revision for other in of_date if not other.is_closing and other.state in (LOADED, CORRECTED)}


def _corrects(revisions: Revisions, source: Source | None, revision: Revision) -> bool:
    if source and source.resent:
        return source.resent == "corrects"
    # In format 1 every content added to the earlier ones, and reading it again must not take those away.
    return revision.has_dated_path and not revision.is_of_format_1(revisions.warehouse)


def _standing_around(
    revisions: Revisions, revision: Revision, but: Revision | None = None
) -> tuple[list[Revision], list[Revision]]:
    """The path's standing revisions before this one, and those after it."""
    left_out = {revision.revision, but and but.revision}
    others = (other for other in revisions.of(revision.source, revision.file) if other.revision not in left_out)
    standing = [other for other in others if stands(revisions, other)]
    earlier = [other for other in standing if other.revision < revision.revision]
    return earlier, [other for other in standing if other not in earlier]


def _standing_state(revisions: Revisions, revision: Revision) -> str:
    """One that only had some of its dates loaded is still new, so that `ingest` loads the rest."""
    loads = batch_log.loads_of(revisions.warehouse, revision.revision)
    in_part = (any(OUTSIDE_DATES in reasons for reasons in load["filter_reasons"].values()) for load in loads)
    return NEW if loads and all(in_part) else LOADED
