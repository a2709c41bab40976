"""Tables that a run has filled from nothing. Their rows are still at hand, so the outputs need not fetch them back."""

import re
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.sql.util import find_tables

from rowcall.connectors.spool import size_of
from rowcall.connectors.warehouse.schema.sqltypes import dtype_of

FEWEST_ROWS = 20_000
_MOST_BYTES = 768 * 2**20
_CHANGES_NO_ROW = r"BEGIN|COMMIT|SAVEPOINT|RELEASE|ANALYZE|CREATE INDEX|ALTER TABLE \S+ ADD CONSTRAINT"


class FreshTables:
    def __init__(self) -> None:
        self._rows: dict[str, list[pl.DataFrame]] = {}

    def is_worth_holding(self, table: sa.Table, rows: pl.DataFrame) -> bool:
        return table.fullname not in self._rows and rows.height >= FEWEST_ROWS and table.schema != "pg_temp"

    def start(self, table: sa.Table) -> None:
        """For a table that is empty now."""
        self._rows[table.fullname] = []

    def add(self, table: sa.Table, rows: pl.DataFrame, constants: dict[str, object]) -> None:
        if table.fullname in self._rows:
            self._rows[table.fullname].append(
                rows.with_columns(**{name: pl.lit(each) for name, each in constants.items()})
            )
            if sum(size_of(each) for frames in self._rows.values() for each in frames) > _MOST_BYTES:
                self._rows.clear()

    def follow(self, statement: Any) -> None:
        """Lets go of whatever a statement may change."""
        if not self._rows or isinstance(statement, sa.schema.CreateTable):
            return
        if isinstance(statement, sa.schema.DropTable):
            self._rows.pop(statement.element.fullname, None)
        elif isinstance(statement, sa.UpdateBase):
            for table in find_tables(statement, include_crud=True):
                self._rows.pop(getattr(table, "fullname", ""), None)
        elif not re.match(_CHANGES_NO_ROW, str(statement)):
            self._rows.clear()

    def rows(self, table: sa.Table) -> pl.DataFrame | None:
        if not (frames := self._rows.get(table.fullname)):
            return None
        rows = pl.concat(frames, how="diagonal_relaxed")
        return rows.select(
            each.name if each.name in rows else pl.lit(None, dtype_of(each.type)).alias(each.name) for each in table.c
        )
