"""Sets revisions aside and makes them stand again, with all that is stored about whether they do."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from rowcall.connectors.warehouse.stores import batch_log, ledger, rejection_log
from rowcall.connectors.warehouse.stores.revisions import LOADED, Revision, Revisions


def save_states(revisions: Revisions, new_states: Mapping[int, str]) -> None:
    """Stores the new states of one path's revisions. Only those that stand are left with open rejections."""
    if not new_states:
        return
    warehouse = revisions.warehouse
    for number, state in new_states.items():
        revisions.save(revision := replace(revisions.by_number[number], state=state))
    ledger.drop_summaries_of(warehouse, new_states)
    newest = max(standing_of_path(revisions, revision, new_states), default=None)
    rejection_log.follow_states(warehouse, revisions.of(revision.source, revision.file), newest)


def standing_of_path(revisions: Revisions, revision: Revision, at_hand: Collection[int]) -> list[int]:
    """The numbers of the path's revisions that stand, oldest first. Those `at_hand` count before they are logged."""
    of_path = (other for other in revisions.of(revision.source, revision.file) if not other.is_set_aside)
    return sorted(other.revision for other in of_path if other.revision in at_hand or stands(revisions, other))


def stands(revisions: Revisions, revision: Revision) -> bool:
    """Whether a revision's rows count. A backfill may have loaded only some dates of one that is still new."""
    if revision.state == LOADED or revision.is_set_aside:
        return revision.state == LOADED
    return bool(batch_log.loads_of(revisions.warehouse, revision.revision))
