"""What a filter is, and how one is called on a single value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
from liquid.exceptions import LiquidError

from rowcall.contracts import limits
from rowcall.contracts.columns.column import Column, Constant
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.liquid.setting import Setting, UnfitValueError

TOO_LONG = f"the result would be longer than {limits.OUTPUT_CHARACTERS:,} characters"


@dataclass(frozen=True)
class Partial:
    """A Polars form's answer where only some rows have one."""

    values: Column
    rest: Any
    """A mask of the rows that have none."""
    reason: str | pl.Series | None = None
    """Why those rows fail; with no reason they go to the filter's `single` form."""


ColumnForm = Callable[..., Column | Partial | None]


@dataclass(frozen=True)
class Filter:
    single: Callable[..., Any]
    """Called as `single(setting, value, *arguments)`."""
    least: int = 0
    most: int = 0
    columns: ColumnForm | None = None
    """Called likewise with columns; None as its answer leaves the work to `single`."""
    keywords: frozenset[str] = frozenset()
    implicit: str | None = None
    """A hidden variable that is passed after the input."""
    check: Callable[[str], object] | None = None
    """Raises ValueError for a literal first argument that can never work."""
    can_fail: bool = True
    takes_text: bool = False
    """It would run the items of an array together, which a record must not."""
    reads_time: bool = False
    """It reads the batch's time, which is withheld from a filter that does not say so."""

    @property
    def reads_batch(self) -> bool:
        """Whether the same input may give another result in another batch. A filter has no third way to know one."""
        return self.reads_time or self.implicit is not None

    def call_on_columns(self, setting: Setting, values: Sequence[Column]) -> Column | Partial | None:
        return self.columns(setting if self.reads_time else setting.without_time, *values) if self.columns else None

    def call(self, setting: Setting, values: Sequence[object], keywords: Mapping[str, object]) -> object:
        try:
            result = self.single(setting if self.reads_time else setting.without_time, *values, **keywords)
        except (LiquidError, TypeError, ValueError, LookupError, ArithmeticError) as error:
            # The libraries' own messages quote the value.
            raise UnfitValueError("the filter cannot work on this kind of value or argument") from error
        if isinstance(result, str | list) and len(result) > limits.OUTPUT_CHARACTERS:
            raise UnfitValueError(TOO_LONG)
        return result


def fixed_text(column: Column) -> str | None:
    """The text of an argument that is the same in every row."""
    return column.spelling or "" if isinstance(column, Constant) else None


def fixed_integer(column: Column) -> int | None:
    is_integer = isinstance(column, Constant) and column.kind is Kind.NUMBER and isinstance(column.value, int)
    number = int(fixed_text(column) or 0) if is_integer else None
    return number if number is not None and abs(number) < 2**31 else None
