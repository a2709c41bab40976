"""Liquid's truth tests and comparisons on whole columns. Rows that they cannot decide go to `operators`, one by one."""

import polars as pl

from rowcall.contracts.columns import series
from rowcall.contracts.columns.column import Column, Constant
from rowcall.contracts.columns.series import placement, repeat, where
from rowcall.contracts.columns.values import CONTAINERS, TEXTS, Kind
from rowcall.contracts.liquid.operators import ORDERINGS, Keyword

EXACT = pl.Decimal(38, 18)
FITS_EXACT = r"^-?[0-9]{1,19}(?:\.[0-9]{1,18})?$"


def is_true(column: Column) -> pl.Series:
    present = column.text.is_not_null() if not column.holds(*CONTAINERS) else ~column.is_kind(Kind.NIL)
    if column.holds(Kind.BOOL):
        return present & ~(column.is_kind(Kind.BOOL) & scalar_text(column).eq_missing("false"))
    return present


def is_empty(column: Column) -> pl.Series:
    empty = scalar_text(column).eq_missing("")
    if column.holds(Kind.ARRAY):
        empty |= column.is_kind(Kind.ARRAY) & (column.elements().lengths == 0)
    if column.holds(Kind.OBJECT):
        empty |= column.is_kind(Kind.OBJECT) & column.text.str.contains(r"^\{\s*\}$").fill_null(False)
    return empty


def is_blank(column: Column) -> pl.Series:
    if not column.holds(Kind.BOOL, *CONTAINERS):
        return series.is_blank(column.text)
    is_white = column.is_kind(*TEXTS) & series.is_blank(scalar_text(column))
    return ~is_true(column) | is_empty(column) | is_white


def scalar_text(column: Column) -> pl.Series:
    """Each value's text, or null for an array or object, whose JSON would be slow to build."""
    if column.held.issubset(CONTAINERS):
        return repeat(None, column.height)
    return where(~column.is_kind(*CONTAINERS), column.text) if column.holds(*CONTAINERS) else column.text


def exact_numbers(column: Column) -> pl.Series:
    """Convert the column's numbers to Polars decimals. Gives null for other values, and for numbers that do not fit."""
    if isinstance(column, Constant) and column.height > 1:
        return exact_numbers(Constant(column.value, 1)).new_from_index(0, column.height)
    text = scalar_text(column)
    return where(column.is_kind(Kind.NUMBER) & text.str.contains(FITS_EXACT), text).cast(EXACT)


def compare(sign: str, left: Column, right: Column) -> pl.Series:
    """The comparison's result for each row, or null where `operators.compare` must decide."""
    if sign == "contains":
        return _contains(left, right)
    if sign in ORDERINGS:
        return _ordered(sign, left, right)
    return equal(left, right) if sign == "==" else ~equal(left, right)


def equal(left: Column, right: Column) -> pl.Series:
    for side, other in ((left, right), (right, left)):
        if (keyword := _keyword(side)) is not None:
            if _keyword(other) is not None:
                return repeat(_keyword(other) is keyword, left.height, pl.Boolean)
            return is_blank(other) if keyword is Keyword.BLANK else is_empty(other)
    same_text = scalar_text(left).eq_missing(scalar_text(right))
    if (left.held | right.held).issubset(TEXTS):
        return same_text
    is_equal = same_text & (_family(left) == _family(right))
    if left.holds(Kind.NUMBER) and right.holds(Kind.NUMBER):
        is_equal = where(_both(left, right, Kind.NUMBER), exact_numbers(left) == exact_numbers(right), is_equal)
    return where(~_both(left, right, *CONTAINERS), is_equal)


def _keyword(column: Column) -> Keyword | None:
    return column.value if isinstance(column, Constant) and isinstance(column.value, Keyword) else None


def _family(column: Column) -> pl.Series:
    return where(~column.is_kind(*TEXTS), column.kinds, repeat(Kind.STRING.value, 1, pl.UInt8))


def _both(left: Column, right: Column, *kinds: Kind) -> pl.Series:
    return left.is_kind(*kinds) & right.is_kind(*kinds)


def _ordered(sign: str, left: Column, right: Column) -> pl.Series:
    result = where(left.is_kind(Kind.NIL) | right.is_kind(Kind.NIL), repeat(False, left.height, pl.Boolean))
    if left.holds(*TEXTS) and right.holds(*TEXTS):
        result = where(_both(left, right, *TEXTS), ORDERINGS[sign](scalar_text(left), scalar_text(right)), result)
    if left.holds(Kind.NUMBER) and right.holds(Kind.NUMBER):
        result = result.fill_null(ORDERINGS[sign](exact_numbers(left), exact_numbers(right)))
    return result


def _contains(whole: Column, part: Column) -> pl.Series:
    contains = repeat(None, whole.height, pl.Boolean)
    if _keyword(whole) is not None or _keyword(part) is not None:
        return contains
    if whole.holds(*TEXTS):
        sought = (part.as_text or "") if isinstance(part, Constant) else part.printed()
        contains = where(whole.is_kind(*TEXTS), scalar_text(whole).str.contains(sought, literal=True))  # type: ignore[arg-type]
    if whole.holds(Kind.ARRAY):
        item_rows, items = whole.elements().spread()
        matches = equal(items, part.take(item_rows))
        has_match = placement(whole.height, item_rows.filter(matches)).is_not_null()
        is_unsure = placement(whole.height, item_rows.filter(matches.is_null())).is_not_null()
        contains = where(whole.is_kind(Kind.ARRAY) & ~is_unsure, has_match, contains)
    return where(is_true(whole) & is_true(part), contains, repeat(False, 1, pl.Boolean))
