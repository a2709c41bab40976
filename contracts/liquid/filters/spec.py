"""The declaration of a Liquid filter, and how a filter is called on one value or on whole columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
from liquid.exceptions import LiquidError

from rowcall.contracts import limits
from rowcall.contracts.columns.column import Column, Constant
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.liquid.options import RenderOptions, UnfitValueError

TOO_LONG = f"the result would be longer than {limits.OUTPUT_CHARACTERS:,} characters"


@dataclass(frozen=True)
class PartialResult:
    """What a filter's `columns` function returns when it has a result for only some rows."""

    values: Column
    rest: Any
    """A mask of the rows that have no result."""
    reason: str | pl.Series | None = None
    """The error for the rows in `rest`. If None, they do not fail, and go to the filter's `single` function instead."""


ColumnForm = Callable[..., Column | PartialResult | None]


@dataclass(frozen=True)
class Filter:
    """A filter's declaration: how it works on one value and on columns, and what it takes."""

    single: Callable[..., Any]
    """The filter for one value, called as `single(options, value, *arguments)`."""
    min_arguments: int = 0
    max_arguments: int = 0
    columns: ColumnForm | None = None
    """The filter for whole columns, called like `single`. It gives None to leave the work to `single`."""
    keywords: frozenset[str] = frozenset()
    hidden_variable: str | None = None
    """`OCCURRED_AT` or `SEED`, to pass that variable to the filter as an extra argument after its input; or None."""
    check: Callable[[str], object] | None = None
    """Checks a literal first argument when the template is parsed. Raises ValueError if the argument can never work."""
    can_fail: bool = True
    takes_text: bool = False
    """Whether the filter reads its input as text. If so, an array or object fails the row instead of becoming text."""

    def call_on_columns(self, options: RenderOptions, values: Sequence[Column]) -> Column | PartialResult | None:
        return self.columns(options, *values) if self.columns else None

    def call(self, options: RenderOptions, values: Sequence[object], keywords: Mapping[str, object]) -> object:
        try:
            result = self.single(options, *values, **keywords)
        except (LiquidError, TypeError, ValueError, LookupError, ArithmeticError) as error:
            # The libraries' own messages quote the value.
            raise UnfitValueError("the filter cannot work on this kind of value or argument") from error
        if isinstance(result, str | list) and len(result) > limits.OUTPUT_CHARACTERS:
            raise UnfitValueError(TOO_LONG)
        return result


def fixed_text(column: Column) -> str | None:
    """An argument's text if it is the same in every row, or else None."""
    return (column.as_text or "") if isinstance(column, Constant) else None


def fixed_integer(column: Column) -> int | None:
    is_integer = isinstance(column, Constant) and column.kind is Kind.NUMBER and isinstance(column.value, int)
    number = int(fixed_text(column) or 0) if is_integer else None
    return number if number is not None and abs(number) < 2**31 else None
