"""Stores the positions that no record version holds: of unchanged keys, deleted keys, and parents of `for_each`."""

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.connectors.warehouse.tables import POSITIONS

COLUMNS = [KEY, "occurred_at", "_order"]


class Positions:
    def __init__(self, warehouse: Warehouse, scope: str) -> None:
        self.warehouse, self.scope = warehouse, scope
        self.repeats = Repeats(warehouse, scope)
        self._query = sa.select(*(POSITIONS.c[name] for name in COLUMNS)).where(POSITIONS.c.scope == scope)

    @classmethod
    def of_parents(cls, warehouse: Warehouse, dataset: str) -> "Positions":
        return cls(warehouse, f"{dataset} parents")

    def clear(self) -> None:
        self.warehouse.execute(POSITIONS.delete().where(POSITIONS.c.scope == self.scope))
        self.repeats.clear()

    def of(self, keys: pl.Series) -> pl.DataFrame:
        return self.repeats.advanced(self.warehouse.matching(self._query, POSITIONS.c[KEY], keys))

    def of_live(self, live: pl.DataFrame, keys: pl.Series | None = None) -> pl.DataFrame:
        """Live records at their true positions, with those of `keys` that have only a position."""
        live, later = self.repeats.advanced(live), self.of(live[KEY] if keys is None else keys)
        if later.is_empty():
            return live.with_columns(_has_position=False)
        both = live.join(later, on=KEY, how="full", suffix=":later", coalesce=True)
        newest = (pl.coalesce(f"{name}:later", name).alias(name) for name in COLUMNS[1:])
        both = both.with_columns(*newest, _has_position=pl.col("_order:later").is_not_null())
        return both.select(*live.columns, "_has_position")

    def replace(self, old_keys: pl.DataFrame, new: pl.DataFrame) -> None:
        self.warehouse.delete(POSITIONS, old_keys.select(KEY), POSITIONS.c.scope == self.scope)
        self.warehouse.append(POSITIONS, new.select(COLUMNS), scope=self.scope)
