"""A dataset as it was: after some batch, or at some time."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Condition
from rowcall.connectors.warehouse.schema.tables import BATCHES
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.contracts.errors import RowcallError

AsOf = int | datetime | None
"""A batch's number, a time, or now."""


def pruned_marks(dataset: str) -> tuple[str, str]:
    """The names, in `meta`, of the first batch and the first time that history is whole for."""
    return f"whole from batch {dataset}", f"whole from time {dataset}"


def records_as_of(store: RecordStore, as_of: AsOf) -> sa.Subquery:
    names = [*(each.column for each in store.dataset.fields), "record_id", KEY, "_order"]
    live, past = store.select(names), store.select(names, store.past)
    if as_of is None:
        return live.subquery()
    _check_not_pruned(store, as_of)
    begun, ended = ("batch_id", "_ended_by") if isinstance(as_of, int) else ("occurred_at", "_valid_to")
    is_version = store.past.c["_digest"].is_not(None)
    found = sa.union_all(
        live.where(_is_by(store.live.c[begun], as_of)),
        past.where(is_version, _is_by(store.past.c[begun], as_of), ~_is_by(store.past.c[ended], as_of)),
    ).subquery()
    if isinstance(as_of, int):
        return found
    # Spans overlap where a row comes back with an old time: after a snapshot removed it, or in a file's new revision.
    rank = sa.func.row_number().over(partition_by=found.c[KEY], order_by=found.c["_order"].desc())
    ranked = sa.select(found, rank.label("_rank")).subquery()
    return sa.select(*(ranked.c[name] for name in names)).where(ranked.c["_rank"] == 1).subquery()


def _is_by(column: sa.ColumnElement[Any], as_of: int | datetime) -> Condition:
    if isinstance(as_of, datetime):
        return column <= as_of
    return column.in_(sa.select(BATCHES.c.batch_id).where(BATCHES.c.number <= as_of))


def _check_not_pruned(store: RecordStore, as_of: int | datetime) -> None:
    batch, time = map(metadata.read_all(store.warehouse).get, pruned_marks(store.dataset.id))
    if batch and time and (as_of < int(batch) if isinstance(as_of, int) else as_of < datetime.fromisoformat(time)):
        message = f"The history of {store.dataset.id} has been pruned, and no longer reaches back that far."
        raise RowcallError.of("history_pruned", message)
