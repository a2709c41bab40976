"""Keeps in memory the rows of tables that this run filled from empty, so the outputs need not fetch them back."""

import re
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.sql import visitors

from rowcall.connectors.spool import size_of
from rowcall.connectors.warehouse.sqltypes import dtype_of

FEWEST_ROWS = 20_000
_MOST_BYTES = 768 * 2**20
_CHANGES_NO_ROW = r"BEGIN|COMMIT|SAVEPOINT|RELEASE|ANALYZE|CREATE INDEX|ALTER TABLE \S+ ADD CONSTRAINT"


def tables_in(statement: Any) -> dict[str, sa.Table]:
    """The tables that a statement reads or writes, by their full names."""
    parts = (part.table if isinstance(part, sa.Column) else part for part in visitors.iterate(statement))
    return {part.fullname: part for part in parts if isinstance(part, sa.Table)}


class FreshTables:
    def __init__(self) -> None:
        self._rows: dict[str, list[pl.DataFrame]] = {}

    def is_worth_holding(self, table: sa.Table, rows: pl.DataFrame) -> bool:
        return table.fullname not in self._rows and rows.height >= FEWEST_ROWS and table.schema != "pg_temp"

    def start(self, table: sa.Table) -> None:
        """Begin keeping the rows of a table that is empty now."""
        self._rows[table.fullname] = []

    def add(self, table: sa.Table, rows: pl.DataFrame, constants: dict[str, object]) -> None:
        if table.fullname in self._rows:
            fixed = {name: pl.lit(value) for name, value in constants.items()}
            self._rows[table.fullname].append(rows.with_columns(**fixed))
            if sum(size_of(frame) for frames in self._rows.values() for frame in frames) > _MOST_BYTES:
                self._rows.clear()

    def follow(self, statement: Any) -> None:
        """Forget the rows of every table that a statement may change."""
        if not self._rows or isinstance(statement, sa.schema.CreateTable):
            return
        if isinstance(statement, sa.schema.DropTable):
            self._rows.pop(statement.element.fullname, None)
        elif isinstance(statement, sa.UpdateBase):
            for name in tables_in(statement):
                self._rows.pop(name, None)
        elif not re.match(_CHANGES_NO_ROW, str(statement)):
            self._rows.clear()

    def rows(self, table: sa.Table) -> pl.DataFrame | None:
        if not (frames := self._rows.get(table.fullname)):
            return None
        rows = pl.concat(frames, how="diagonal_relaxed")
        missing = [column for column in table.c if column.name not in rows]
        nulls = (pl.lit(None, dtype_of(column.type)).alias(column.name) for column in missing)
        return rows.with_columns(nulls).select(table.c.keys())
