"""A backfill writes rows at old positions, which must not be taken for anchors. So first each row takes its own."""

from collections.abc import Iterable

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import ENTITY_RECORDS
from rowcall.connectors.warehouse.stores.positions import COLUMNS, Positions
from rowcall.connectors.warehouse.stores.records import RecordStore, store_of
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.dataset import Dataset


def settle(warehouse: Warehouse, datasets: Iterable[Dataset]) -> None:
    for dataset in datasets:
        _settle_records(store_of(warehouse, dataset))
    _settle_entities(warehouse)


def _settle_records(store: RecordStore) -> None:
    repeats, positions = Repeats(store.warehouse, store.dataset.id), Positions(store.warehouse, store.dataset.id)
    if (entries := repeats.entries()).height:
        rows = positions.of_live(store.warehouse.frame(store.select(COLUMNS)))
        moved = rows.filter(pl.col("_order").is_in(entries["_order"].implode()))
        positions.replace(moved.filter("_has_position"), moved)
        repeats.clear()


def _settle_entities(warehouse: Warehouse) -> None:
    repeats = Repeats(warehouse, LEGAL_ENTITY)
    if (entries := repeats.entries()).height:
        stored = warehouse.matching(sa.select(ENTITY_RECORDS), ENTITY_RECORDS.c["_order"], entries["anchor"])
        warehouse.delete(ENTITY_RECORDS, entries.select(_order="anchor"))
        warehouse.append(ENTITY_RECORDS, repeats.advanced(stored))
        repeats.clear()
