"""The arithmetic filters, in decimal. Whole numbers stay whole, blank gives blank, and non-numbers reject the row."""

import operator
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext
from fractions import Fraction
from functools import lru_cache
from math import ceil, floor
from typing import Any, NamedTuple

import polars as pl

from rowcall.contracts import limits
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, Constant
from rowcall.contracts.columns.series import compute, is_blank, placement, repeat, where
from rowcall.contracts.columns.values import CONTAINERS, SPACES, TEXTS, Kind, Numeral, kind_of
from rowcall.contracts.liquid.conditions import EXACT, FITS_EXACT, scalar_text
from rowcall.contracts.liquid.filters.arrays import as_list, odd_rows, property_of
from rowcall.contracts.liquid.filters.spec import Filter, PartialResult, fixed_integer, fixed_text
from rowcall.contracts.liquid.options import RenderOptions, UnfitValueError
from rowcall.contracts.parsing import Locale, currencies, numbers

QUOTIENT_PLACES = 18
_WIDE = Context(prec=4 * limits.NUMBER_DIGITS)
_is_plain = re.compile(numbers.PLAIN).fullmatch

Number = int | Decimal


def _digits(text: pl.Series, locale: Locale, currency: tuple[str, ...]) -> pl.Series:
    return numbers.plain_digits(currencies.without(text, currency), locale)


@lru_cache(maxsize=4096)
def _digits_of_one(text: str, locale: Locale, currency: tuple[str, ...]) -> str | None:
    digits: str | None = _digits(pl.Series([text]), locale, currency).item()
    return digits


@lru_cache(maxsize=4096)
def _why_no_number(text: str, currency: tuple[str, ...]) -> str:
    mark = currencies.marks_in(pl.Series([text.strip(SPACES)])).item()
    if mark is None:
        return "arithmetic needs a number or a blank; correct the value, or test for it with `if`"
    if currency:
        return f"the amount {currencies.other_currency_advice(currency)}"
    return (
        f'arithmetic would lose the currency; add `currency: "{mark}"` to the field, or if the dataset holds several'
        f' currencies, take this one off first with `remove: "{mark}"`'
    )


def _operand(options: RenderOptions, value: Any) -> Number | None:
    kind = kind_of(value)
    if kind is Kind.NIL or (kind in TEXTS and not value.strip(SPACES)):
        return None
    digits: str | None = str(value) if kind in (Kind.NUMBER, *TEXTS) else None
    if kind in TEXTS and not (options.locale.trusts_dot and _is_plain(value)):
        digits = _digits_of_one(str(value), options.locale, options.currency)
    if digits is None:
        raise UnfitValueError(_why_no_number(value if kind in TEXTS else "", options.currency))
    if digits == numbers.AMBIGUOUS:
        raise UnfitValueError(f"the number {numbers.AMBIGUOUS_ADVICE}")
    if max(len(digits), abs(Decimal(digits).adjusted())) > limits.NUMBER_DIGITS:
        raise UnfitValueError(f"the number has more than {limits.NUMBER_DIGITS} digits")
    return int(digits) if digits.lstrip("-").isdigit() else Decimal(digits)


def _result(options: RenderOptions, number: Number) -> Number:
    if isinstance(number, int):
        return number
    whole, _, fraction = f"{number if number else abs(number):f}".partition(".")
    digits = f"{whole}.{fraction.rstrip('0') or '0'}"
    return Numeral(digits + "0" if not options.locale.trusts_dot and numbers.could_be_thousands(digits) else digits)


def _single(function: Callable[..., Number]) -> Callable[..., Number | None]:
    def single(options: RenderOptions, *values: Any) -> Number | None:
        operands = [_operand(options, value) for value in values]
        if None in operands:
            return None
        with localcontext(_WIDE):
            return _result(options, function(*operands))

    return single


def _divisor(number: Number) -> Fraction:
    if not number:
        raise UnfitValueError("division by zero")
    return Fraction(number)


def _divide(left: Number, right: Number) -> Number:
    quotient = Fraction(left) / _divisor(right)
    if isinstance(left, int) and isinstance(right, int):
        return floor(quotient)
    return Decimal(round(quotient * 10**QUOTIENT_PLACES)).scaleb(-QUOTIENT_PLACES)


def _modulo(left: Number, right: Number) -> Number:
    return left - right * floor(Fraction(left) / _divisor(right))


def _round(options: RenderOptions, value: Any, places: Any = 0) -> Number | None:
    try:
        count = min(max(int(_operand(options, places) or 0), -limits.NUMBER_DIGITS), limits.NUMBER_DIGITS)
    except UnfitValueError:
        count = 0

    def rounded(number: Number) -> Number:
        result = Decimal(number).quantize(Decimal(1).scaleb(-count), ROUND_HALF_UP)
        return int(result) if count <= 0 or isinstance(number, int) else result

    return _single(rounded)(options, value)


def _sum(options: RenderOptions, value: Any, key: Any = None) -> Number | None:
    items = as_list(value) if key is None else [property_of(item, key) for item in as_list(value)]
    operands = [_operand(options, item) for item in items if not isinstance(item, dict)]
    with localcontext(_WIDE):
        return _result(options, sum(operand for operand in operands if operand is not None))


class Operands(NamedTuple):
    """A column's numbers, ready for arithmetic. `exact` is null for a blank, and for what Polars cannot hold."""

    exact: pl.Series
    is_whole: pl.Series
    width: pl.Series
    is_blank: pl.Series

    @classmethod
    def of(cls, options: RenderOptions, column: Column) -> "Operands":
        if isinstance(column, Constant) and column.height > 1:
            return cls(*(part.new_from_index(0, column.height) for part in cls.of(options, Constant(column.value, 1))))
        text = digits = scalar_text(column)
        blank = text.is_null()
        if column.holds(*TEXTS):
            blank = is_blank(text)
            read = _digits(where(~blank, text), options.locale, options.currency)
            digits = where(column.is_kind(Kind.NUMBER), text, read)
        if column.holds(*CONTAINERS):
            blank &= ~column.is_kind(*CONTAINERS)
        exact = where(digits.str.contains(FITS_EXACT), digits).cast(EXACT)
        return cls(exact, ~digits.str.contains(".", literal=True), digits.str.len_bytes(), blank)


def _as_column(options: RenderOptions, exact: pl.Series, is_whole: pl.Series) -> Column:
    is_whole = is_whole.fill_null(True)
    if is_whole.all():
        return Cells(exact.cast(pl.Int128).cast(pl.String), Kind.NUMBER)
    # Few digits print much faster than eighteen, and most results have few.
    short = exact.cast(pl.Decimal(18, 6), strict=False)
    digits = (short if short.eq_missing(exact).all() else exact).cast(pl.String).str.strip_chars_end("0")
    is_bare = digits.str.ends_with(".")
    if is_bare.any():
        digits = where(is_bare, where(is_whole, digits.str.strip_suffix("."), digits + "0"), digits)
    return Cells(numbers.unmistakable(digits, options.locale), Kind.NUMBER)


_A, _B, _BOTH_WHOLE = pl.col("a"), pl.col("b"), pl.col("a_whole") & pl.col("b_whole")


def _binary(function: Callable[..., Number], exact: pl.Expr, is_whole: pl.Expr = _BOTH_WHOLE) -> Filter:
    """Make a two-operand filter. `exact` runs on columns, null where it may be inexact; `function` does the rest."""

    def columns(options: RenderOptions, left: Column, right: Column) -> PartialResult:
        a, b = Operands.of(options, left), Operands.of(options, right)
        frame = pl.DataFrame(
            {"a": a.exact, "b": b.exact, "a_whole": a.is_whole, "b_whole": b.is_whole, "width": a.width + b.width}
        ).select(exact=exact.cast(EXACT), is_whole=is_whole)
        is_read = (a.is_blank | a.exact.is_not_null()) & (b.is_blank | b.exact.is_not_null())
        is_done = frame["exact"].is_not_null() | (is_read & (a.is_blank | b.is_blank))
        return PartialResult(_as_column(options, frame["exact"], frame["is_whole"]), ~is_done)

    return Filter(_single(function), 1, 1, columns)


def _unary(options: RenderOptions, value: Column, form: Callable[[pl.Expr], pl.Expr], is_whole: bool) -> PartialResult:
    a = Operands.of(options, value)
    exact = compute(form(_A), a=a.exact)
    return PartialResult(_as_column(options, exact, a.is_whole | is_whole), exact.is_null() & ~a.is_blank)


def _round_columns(options: RenderOptions, value: Column, places: Column | None = None) -> PartialResult | None:
    count = fixed_integer(places) if places else 0
    if count is None or not 0 <= count < QUOTIENT_PLACES:
        return None
    return _unary(options, value, lambda a: a.round(count, mode="half_away_from_zero"), count == 0)


def _sum_columns(options: RenderOptions, value: Column, key: Column | None = None) -> PartialResult | None:
    item_rows, items = value.elements().spread()
    is_odd = repeat(False, items.height, pl.Boolean)
    if key is not None:
        if key.held != {Kind.STRING} or (name := fixed_text(key)) is None:
            return None
        is_odd, items = ~items.is_kind(Kind.OBJECT), items.member(name)
    a = Operands.of(options, items)
    is_odd |= (a.exact.is_null() | (a.exact.abs() > 10**12)) & ~a.is_blank
    terms = pl.DataFrame({"row": item_rows, "exact": where(~is_odd, a.exact), "is_whole": a.is_whole | a.is_blank})
    sums = terms.group_by("row").agg(pl.col("exact").sum(), pl.col("is_whole").all())
    sums = sums.gather(placement(value.height, sums["row"]))
    totals = _as_column(options, sums["exact"].fill_null(0), sums["is_whole"])
    return PartialResult(totals, odd_rows(value, item_rows, is_odd))


def _within(limit: pl.Expr) -> pl.Expr:
    """Give the left operand in rows where `limit`, a test that the result will be exact, is true. Else null."""
    return pl.when(limit).then(_A)


_DIVISOR = pl.when(_B != 0).then(_B)
_WHOLE_A, _WHOLE_B = (pl.when(_BOTH_WHOLE).then(side).cast(pl.Int128) for side in (_A, _DIVISOR))
_QUOTIENT = (
    pl.when(_BOTH_WHOLE)
    .then(_WHOLE_A // _WHOLE_B)
    .otherwise(_within((_B.abs() >= 1) | (pl.col("width") <= 19)) / _DIVISOR)
)

FILTERS = {
    "plus": _binary(operator.add, _A + _B),
    "minus": _binary(operator.sub, _A - _B),
    "times": _binary(operator.mul, _within(pl.col("width") <= 19) * _B),
    "divided_by": _binary(_divide, _QUOTIENT),
    "modulo": _binary(_modulo, _WHOLE_A % _WHOLE_B),
    "at_least": _binary(
        max, pl.when(_B > _A).then(_B).when(_B <= _A).then(_A), pl.when(_B > _A).then("b_whole").otherwise("a_whole")
    ),
    "at_most": _binary(
        min, pl.when(_B < _A).then(_B).when(_B >= _A).then(_A), pl.when(_B < _A).then("b_whole").otherwise("a_whole")
    ),
    "abs": Filter(_single(abs), columns=lambda options, value: _unary(options, value, pl.Expr.abs, False)),
    "ceil": Filter(_single(ceil), columns=lambda options, value: _unary(options, value, pl.Expr.ceil, True)),
    "floor": Filter(_single(floor), columns=lambda options, value: _unary(options, value, pl.Expr.floor, True)),
    "round": Filter(_round, 0, 1, _round_columns),
    "sum": Filter(_sum, 0, 1, _sum_columns),
}
