"""Which line of which file each stored record and entity record stands on, for the line cache."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores.positions import COLUMNS, Positions
from rowcall.connectors.warehouse.stores.records import KEY, PLACE_BITS, RecordStore, store_of
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.connectors.warehouse.tables import ENTITY_RECORDS, IDENTIFIERS, POSITIONS
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.dataset import Dataset


def of_records(store: RecordStore, revisions: Sequence[int]) -> pl.DataFrame:
    """The stored position (`anchor`), true `_order` and `_subject` of the live records last seen in these revisions."""
    live = store.live
    later = sa.and_(POSITIONS.c.scope == store.dataset.id, POSITIONS.c[KEY] == live.c[KEY])
    order: Any = sa.func.coalesce(POSITIONS.c["_order"], live.c["_order"])
    query = sa.select(order.label("_order"), live.c["_subject"]).select_from(live.outerjoin(POSITIONS, later))
    stored = store.warehouse.integers(query.where(*store.own(live), order.op(">>")(PLACE_BITS).in_(revisions)))
    return Repeats(store.warehouse, store.dataset.id).advanced(stored.with_columns(anchor="_order"))


def of_entity_records(warehouse: Warehouse, columns: Sequence[str]) -> pl.DataFrame:
    """These columns of every entity record at its true position, with the stored one as `anchor`."""
    stored = warehouse.frame(sa.select(*(ENTITY_RECORDS.c[name] for name in columns)))
    return Repeats(warehouse, LEGAL_ENTITY).advanced(stored.with_columns(anchor="_order"))


def merged_or_shared_ids(warehouse: Warehouse) -> pl.DataFrame:
    """The primary ids that are shared, or belong to an older one's entity. Any other is its own entity."""
    primary_id, entity, is_shared = IDENTIFIERS.c.lead, IDENTIFIERS.c.entity, IDENTIFIERS.c.is_shared
    query = sa.select(primary_id.label("_subject"), entity, is_shared)
    return warehouse.frame(query.where(primary_id.is_not(None), (primary_id != entity) | is_shared))


def unpack_repeats(warehouse: Warehouse, datasets: Iterable[Dataset]) -> None:
    """Writes the packed positions into their rows, so that a backfill's old positions are not mistaken for them."""
    for dataset in datasets:
        positions = Positions(warehouse, dataset.id)
        if (entries := positions.repeats.entries()).height:
            rows = positions.of_live(store_of(warehouse, dataset).read(COLUMNS))
            moved = rows.filter(pl.col("_order").is_in(entries["_order"].implode()))
            positions.replace(moved.filter("_has_position"), moved)
            positions.repeats.clear()
    repeats = Repeats(warehouse, LEGAL_ENTITY)
    if (entries := repeats.entries()).height:
        stored = warehouse.matching(sa.select(ENTITY_RECORDS), ENTITY_RECORDS.c["_order"], entries["anchor"])
        warehouse.delete(ENTITY_RECORDS, entries.select(_order="anchor"))
        warehouse.append(ENTITY_RECORDS, repeats.advanced(stored))
        repeats.clear()
