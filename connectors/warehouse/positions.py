"""Positions that no stored version holds: of keys seen again unchanged, deleted keys, and parents of `for_each`."""

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.records import KEY
from rowcall.connectors.warehouse.tables import POSITIONS

COLUMNS = [KEY, "occurred_at", "_order"]


class Positions:
    def __init__(self, warehouse: Warehouse, scope: str) -> None:
        self.warehouse, self.scope = warehouse, scope
        self._query = sa.select(*(POSITIONS.c[name] for name in COLUMNS)).where(POSITIONS.c.scope == scope)

    @classmethod
    def of_parents(cls, warehouse: Warehouse, dataset: str) -> "Positions":
        return cls(warehouse, f"{dataset} parents")

    def clear(self) -> None:
        self.warehouse.execute(POSITIONS.delete().where(POSITIONS.c.scope == self.scope))

    def of(self, keys: pl.Series) -> pl.DataFrame:
        return self.warehouse.matching(self._query, POSITIONS.c[KEY], keys)

    def replace(self, old_keys: pl.DataFrame, new: pl.DataFrame) -> None:
        self.warehouse.delete(POSITIONS, old_keys.select(KEY), POSITIONS.c.scope == self.scope)
        self.warehouse.append(POSITIONS, new.select(COLUMNS), scope=self.scope)
