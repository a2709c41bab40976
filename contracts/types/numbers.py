"""The numeric field types. Polars and both databases round silently, so digits are checked before any cast."""

from collections.abc import Iterator
from decimal import Decimal

import polars as pl

from rowcall.contracts import limits
from rowcall.contracts.columns.series import in_python, patched, per_distinct, where
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.parsing import currencies, dots, numbers
from rowcall.contracts.types.base import BOUNDS, Converted, FieldType, RawValues, RowError

_OPTIONS = BOUNDS | {"currency"}
_EXACT_OPTIONS = _OPTIONS | {"leading_zeros"}


def _digits(raw: RawValues) -> tuple[pl.Series, list[RowError]]:
    text, locale = raw.text, raw.locale
    if locale.trusts_dot and text.str.contains(f"^{numbers.PLAIN}$").all():
        return text, []
    text = currencies.without(text, raw.field.currency or ())
    is_number, row_errors = raw.column.is_kind(Kind.NUMBER), []
    read = where(~is_number, text)
    if not locale.trusts_dot and raw.originals is not None:
        read, is_unclear = dots.marked(read, raw.originals, locale, locale.origin)
        row_errors.append(RowError(is_unclear, "ambiguous_number", dots.UNCLEAR_ADVICE))
    digits = where(is_number, text, numbers.plain_digits(read, locale))
    is_ambiguous = digits == numbers.AMBIGUOUS
    row_errors.append(RowError(is_ambiguous, "ambiguous_number", numbers.AMBIGUOUS_ADVICE))
    if (is_unread := digits.is_null() & text.is_not_null()).any():
        row_errors += _unread(raw, where(is_unread, text))
    return where(~is_ambiguous, digits), row_errors


def _unread(raw: RawValues, text: pl.Series) -> Iterator[RowError]:
    """Errors with specific advice, such as about a currency, for texts that are no numbers."""
    if listed := raw.field.currency:
        is_foreign = per_distinct(text, currencies.marks_left_in).is_not_null()
        yield RowError(is_foreign, "other_currency", currencies.other_currency_advice(listed))
    else:
        marks = per_distinct(text, currencies.marks_in)
        advice = 'has a currency that the field does not list; if it holds that money, add `currency: "'
        yield RowError(marks.is_not_null(), "unlisted_currency", advice + marks + '"` to it')
    if raw.locale.decimal_mark == "," and raw.field.type in ("decimal", "double"):
        yield RowError(text.is_not_null(), f"invalid_{raw.field.type}", "must be a number, such as 12,50")


def _expanded(digits: str) -> str | None:
    number = Decimal(digits)
    return f"{number:f}" if abs(number.adjusted()) <= limits.NUMBER_DIGITS else None


def _exact(
    raw: RawValues, scale: int, whole_digits: int, too_fine: str, too_large: str
) -> tuple[pl.Series, list[RowError]]:
    """The plain digits of the numbers that fit `scale` and `whole_digits` exactly, and errors for the others."""
    digits, row_errors = _digits(raw)
    if raw.field.leading_zeros == "reject":
        # A whole number may widen to a string, but a decimal that is stored may not.
        as_code = "give it a new `string` field" if raw.field.type == "decimal" else "make the field a `string`"
        advice = f"if it is a code, {as_code}, or else set `leading_zeros: drop`"
        message = f"has leading zeros that a number would lose; {advice}"
        row_errors.append(RowError(digits.str.contains("^-?0[0-9]"), "leading_zeros", message))
    fraction = rf"(?:\.[0-9]{{1,{scale}}})?" if scale else ""
    if digits.str.contains(f"^-?[0-9]{{1,{max(whole_digits, 1)}}}{fraction}$").all() and whole_digits:
        return digits, row_errors
    # A spreadsheet shows a long code as 1.23457E+15, and saves it so; the last digits are gone.
    is_mangled = ~raw.column.is_kind(Kind.NUMBER) & digits.str.contains(r"^[0-9]\.[0-9]{1,5}E\+(?:1[1-9]|[2-9][0-9])$")
    digits = patched(digits, digits.str.contains("[eE]"), lambda rows: in_python(rows, _expanded))
    digits = digits.str.replace(r"(\.[0-9]*?)0+$", "$1").str.strip_suffix(".").str.replace("^(-?)0+([0-9])", "$1$2")
    is_too_fine = digits.str.contains(rf"\.[0-9]{{{scale + 1}}}")
    is_too_large = digits.str.contains(f"^-?[1-9][0-9]{{{whole_digits}}}")
    row_errors += [
        RowError(is_mangled, "rounded_by_spreadsheet", numbers.SHORTENED_ADVICE),
        RowError(is_too_fine, "too_precise", too_fine),
        RowError(is_too_large, "out_of_range", too_large),
    ]
    return where(~(is_mangled | is_too_fine | is_too_large), digits), row_errors


def _integer(dtype: type[pl.DataType], too_large: str) -> FieldType:
    def convert(raw: RawValues) -> Converted:
        too_fine = "must be a whole number; use `round` in the template, or make the field a decimal"
        digits, row_errors = _exact(raw, 0, 19, too_fine, too_large)
        values = digits.cast(dtype, strict=False)
        overflows = RowError(values.is_null() & digits.is_not_null(), "out_of_range", too_large)
        return Converted(values, [*row_errors, overflows])

    return FieldType(convert, "a whole number, such as 42", _EXACT_OPTIONS)


def _decimal(raw: RawValues) -> Converted:
    precision, scale = raw.field.digits
    remedy = f"use `round: {scale}` in the template, or raise the field's `scale`"
    too_fine = f"has more than {scale} decimal places; {remedy}"
    too_large = f"has more than {precision - scale} digits before the decimal mark; raise the field's `precision`"
    digits, row_errors = _exact(raw, scale, precision - scale, too_fine, too_large)
    return Converted(digits.cast(pl.Decimal(precision, scale)), row_errors)


def _double(raw: RawValues) -> Converted:
    digits, row_errors = _digits(raw)
    values = digits.cast(pl.Float64, strict=False)
    return Converted(where(values.is_finite(), values), row_errors)


INT = _integer(pl.Int32, "does not fit in 32 bits; make the field a long")
LONG = _integer(pl.Int64, "does not fit in 64 bits; make the field a decimal, or a string if it is a code")
DECIMAL = FieldType(_decimal, "a number, such as 12.50", _EXACT_OPTIONS | {"precision", "scale"})
DOUBLE = FieldType(_double, "a finite number, such as 12.5", _OPTIONS)
