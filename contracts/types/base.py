"""The `FieldType` class, and the types that its `convert` function takes and returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.parsing import Locale

BOUNDS = frozenset({"minimum", "maximum"})
TEXT_RULES = frozenset({"pattern", "min_length", "max_length"})


class RawValues(NamedTuple):
    """One field's values before they are converted, with the field and the file's locale."""

    text: pl.Series
    """The values as trimmed text, null where blank."""
    column: Column
    field: Field
    locale: Locale
    originals: pl.Series | None = None
    """Each row's original text in its file."""


class RowError(NamedTuple):
    """One error, with a mask of the rows that have it."""

    rows: pl.Series
    code: str
    message: str | pl.Series
    """The text that follows the field's name in the rejection, and says how to fix it."""

    def gather(self, rows: pl.Series) -> "RowError":
        message = self.message if isinstance(self.message, str) else self.message.gather(rows)
        return RowError(self.rows.gather(rows), self.code, message)


class Converted(NamedTuple):
    """One field's typed values, and the errors of the rows that have none."""

    values: pl.Series
    row_errors: Sequence[RowError] = ()


@dataclass(frozen=True)
class FieldType:
    """A field type: how values are converted to it, and which options a field of that type may set."""

    convert: Callable[[RawValues], Converted]
    """Converts a column. A value that becomes null with no `RowError` is reported as "must be `expected`"."""
    expected: str
    options: frozenset[str] = frozenset()
    takes_structure: bool = False
