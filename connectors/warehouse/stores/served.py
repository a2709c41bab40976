"""The stores that CSV files and read contracts read: a dataset's records, or the entities in the same shape."""

from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.tables import ENTITIES
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.entities import ENTITY_ID, EntityDataset


def served_store(warehouse: Warehouse, dataset: Dataset) -> RecordStore:
    return _EntityStore(warehouse, dataset) if isinstance(dataset, EntityDataset) else store_of(warehouse, dataset)


class _EntityStore(RecordStore):
    """Reads the entities as live records that are known, and ordered, by their ids."""

    def __init__(self, warehouse: Warehouse, dataset: Dataset) -> None:
        super().__init__(warehouse, dataset)
        # They have no past. The change log marks a deletion as a change to the whole, so no reader looks for one there.
        self.live = self.past = ENTITIES

    def column(self, table: sa.Table, name: str) -> sa.ColumnElement[Any]:
        return table.c[ENTITY_ID if name in ("record_id", KEY, "_order") else name]
