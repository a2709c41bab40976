"""What a field type is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.parsing import Spelling

BOUNDS = frozenset({"minimum", "maximum"})
TEXT_RULES = frozenset({"pattern", "min_length", "max_length"})


class Given(NamedTuple):
    text: pl.Series
    """Trimmed, and null where the value is blank."""
    column: Column
    field: Field
    spelling: Spelling
    originals: pl.Series | None = None
    """Each row as its file has it."""


class RowError(NamedTuple):
    rows: pl.Series
    code: str
    message: str | pl.Series
    """Follows the field's name, and says how to fix it."""

    def gather(self, rows: pl.Series) -> "RowError":
        message = self.message if isinstance(self.message, str) else self.message.gather(rows)
        return RowError(self.rows.gather(rows), self.code, message)


class Converted(NamedTuple):
    values: pl.Series
    row_errors: Sequence[RowError] = ()


@dataclass(frozen=True)
class FieldType:
    convert: Callable[[Given], Converted]
    """A null for a value that was given, with no misfit to explain it, is reported with `expected`."""
    expected: str
    options: frozenset[str] = frozenset()
    takes_structure: bool = False
