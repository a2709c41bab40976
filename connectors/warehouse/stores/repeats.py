"""Stores the later positions of rows whose lines came again, word for word, in a newer file.

A full export moves nearly every position each night. So the moves are one packed list for each dataset, and one for
the entities, rather than an update of each row. An entry names its row by `anchor`: the `_order` that the row holds.
"""

import io
from uuid import uuid4

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.tables import REPEATS

ENTRY = pl.Schema(
    {"anchor": pl.Int64(), "occurred_at": pl.Datetime("us", "UTC"), "_order": pl.Int64(), "_line": pl.Int64()}
)
"""`occurred_at` is null where the row carries its own time."""
_ENTRIES_PER_PAGE = 2**20


class Repeats:
    def __init__(self, warehouse: Warehouse, scope: str) -> None:
        self.warehouse, self.scope = warehouse, scope
        self._version = metadata.REPEATS_VERSION.of(scope)

    def entries(self) -> pl.DataFrame:
        """The whole list, in the order of `anchor`."""
        if (version := self._version.find(self.warehouse)) is None:
            return ENTRY.to_frame()
        if self.warehouse.repeats.get(self.scope, ("",))[0] != version:
            query = sa.select(REPEATS.c.entries).where(REPEATS.c.scope == self.scope).order_by(REPEATS.c.page)
            pages = map(pl.read_ipc, self.warehouse.frame(query).to_series())
            self.warehouse.repeats[self.scope] = version, pl.concat(pages, rechunk=True)
        return self.warehouse.repeats[self.scope][1]

    def advanced(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows, with the positions that the list has for them in place of the stored ones."""
        if rows.is_empty() or (entries := self.entries()).is_empty():
            return rows
        nearest = entries["anchor"].search_sorted(rows["_order"].fill_null(0)).clip(upper_bound=entries.height - 1)
        moves = entries.gather(nearest)
        has_moved = pl.lit(moves["anchor"]) == pl.col("_order")
        return rows.with_columns(
            pl.when(has_moved).then(moves[name]).fill_null(pl.col(name)).alias(name) for name in ENTRY if name in rows
        )

    def replace(self, entries: pl.DataFrame) -> None:
        if self._version.find(self.warehouse) is not None:
            self.warehouse.execute(REPEATS.delete().where(REPEATS.c.scope == self.scope))
            self._version.remove(self.warehouse)
        if entries.is_empty():
            return
        entries, version = entries.select(ENTRY.names()).cast(ENTRY).sort("anchor"), uuid4().hex
        for page, part in enumerate(entries.iter_slices(_ENTRIES_PER_PAGE)):
            part.write_ipc(packed := io.BytesIO(), compression="zstd")
            self.warehouse.append(REPEATS, pl.DataFrame({"entries": [packed.getvalue()]}), scope=self.scope, page=page)
        self._version.write(self.warehouse, version)
        self.warehouse.repeats[self.scope] = version, entries

    def clear(self) -> None:
        self.replace(ENTRY.to_frame())
