"""Sets revisions aside and makes them stand again, with all that is stored about whether they do."""

from collections.abc import Mapping
from dataclasses import replace

from rowcall.connectors.warehouse.stores import ledger, rejection_log
from rowcall.connectors.warehouse.stores.revisions import LOADED, REVERTED, Revisions


def save_states(revisions: Revisions, new_states: Mapping[int, str]) -> None:
    """Stores the new states of one path's revisions. Only the newest that stands is left with open rejections."""
    if not new_states:
        return
    warehouse = revisions.warehouse
    for number, state in new_states.items():
        revisions.save(revision := replace(revisions.by_number[number], state=state))
        if state == REVERTED:
            rejection_log.close_reverted(warehouse, revision)
    ledger.drop_summaries_of(warehouse, new_states)
    of_path = revisions.of(revision.source, revision.file)
    if standing := [
        other for other in of_path if other.state == LOADED or (other.revision in new_states and not other.is_set_aside)
    ]:
        rejection_log.reopen(warehouse, max(standing, key=lambda other: other.revision))
