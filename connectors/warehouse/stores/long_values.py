"""Keeps count of the long values that the warehouse holds, since DuckDB needs a whole row group's in memory at once."""

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import metadata

_LONG_BYTES = 2_000
_ROWS_PER_GROUP = 122_880


def count(warehouse: Warehouse, rows: pl.DataFrame) -> None:
    """Notes the long values among rows that are about to be stored, and makes room for them."""
    sizes = (column.cast(pl.Binary).bin.size() for column in rows if column.dtype in (pl.String, pl.Binary))
    if long := [some.cast(pl.Int64) for some in (some.filter(some > _LONG_BYTES) for some in sizes) if some.len()]:
        with warehouse.turn():
            total, widest = metadata.LONG_VALUES.read(warehouse)
            total += sum(int(some.sum()) for some in long)
            widest = max(widest, sum(int(some.to_numpy().max()) for some in long))
            metadata.LONG_VALUES.write(warehouse, [total, widest])
            make_room(warehouse, warehouse)


def make_room(warehouse: Warehouse, reader: Warehouse) -> None:
    """Has `reader`, which is the warehouse or a file made from it, allow for the most that a row group may hold."""
    total, widest = metadata.LONG_VALUES.read(warehouse)
    reader.allow_for(min(total, widest * _ROWS_PER_GROUP))
