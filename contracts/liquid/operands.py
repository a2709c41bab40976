"""Marks the decimal dots that a template wrote, so that arithmetic does not take them for a file's thousands marks.

The mark is one more zero: `1.2340` has only one reading.
"""

from typing import Any

import polars as pl

from rowcall.contracts.columns.series import where
from rowcall.contracts.columns.values import SPACES
from rowcall.contracts.liquid.message import MESSAGE
from rowcall.contracts.liquid.options import UnfitValueError
from rowcall.contracts.liquid.syntax import Expression, Literal, Variable
from rowcall.contracts.parsing import Locale, dots, numbers

UNCLEAR = f"the number {dots.UNCLEAR_ADVICE}"


def may_be_written(operand: Expression) -> bool:
    """Whether an operand may be other than a value of the row, as the file has it."""
    return not (isinstance(operand, Variable) and operand.name == MESSAGE)


def with_dots_marked(
    operand: Expression, text: pl.Series, originals: pl.Series, locale: Locale
) -> tuple[pl.Series, pl.Series]:
    """An operand's texts with their marks, and a mask of those that are `UNCLEAR`. `originals` are the rows' texts."""
    digits = text.str.strip_chars(SPACES)
    # A literal owes nothing to its row.
    is_decimal, is_unclear = dots.judge_dots(
        digits, originals.str.head(0) if isinstance(operand, Literal) else originals, locale
    )
    return where(is_decimal, digits + "0", text), is_unclear


def with_dot_marked(operand: Expression, value: Any, original: str, locale: Locale) -> Any:
    """Like `with_dots_marked` for one value, or the items of one array."""
    if isinstance(value, list):
        return [with_dot_marked(operand, item, original, locale) for item in value]
    if not (isinstance(value, str) and numbers.could_be_thousands(value.strip(SPACES))):
        return value
    text, is_unclear = with_dots_marked(operand, pl.Series([str(value)]), pl.Series([original]), locale)
    if is_unclear.item():
        raise UnfitValueError(UNCLEAR)
    return text.item()
