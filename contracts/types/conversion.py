"""Converts values to a field's type. Blanks become null and take the default; then the field's rules are checked."""

from collections.abc import Iterator

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.coding import combinations
from rowcall.contracts.columns.column import Column, Constant, nil
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import has_nul, repeat, where
from rowcall.contracts.columns.structures import opened
from rowcall.contracts.columns.values import CONTAINERS
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.liquid.conditions import scalar_text
from rowcall.contracts.parsing import Locale
from rowcall.contracts.types import NUMBERS, TYPES
from rowcall.contracts.types.base import Converted, RawValues, RowError


def convert(column: Column, field: Field, locale: Locale, originals: pl.Series | None = None) -> Converted:
    """Convert a column to the field's type and check its rules. A row gets at most one error, and then a null."""
    if isinstance(column, Constant) and column.height > 1:
        once = convert(Constant(column.value, 1), field, locale, None if originals is None else repeat("", 1))
        if not once.row_errors:
            return Converted(once.values.new_from_index(0, column.height))
    # Convert each distinct value once.
    if (coded := combinations([column])) and not _may_depend_on_row(coded.columns[0], field, locale):
        values, row_errors = convert(coded.columns[0], field, locale)
        spread = (error.gather(coded.codes) for error in row_errors)
        return Converted(values.gather(coded.codes), [error for error in spread if error.rows.any()])
    values, row_errors = _typed(column, field, locale, originals)
    if field.default is not None and values.has_nulls():
        default = literal(field.default, field, locale.timezone).values
        values = values.fill_null(default.new_from_index(0, values.len()))
    failed, first_errors = repeat(False, column.height, pl.Boolean), []
    for rows, code, message in (*row_errors, *_broken_rules(values, field, locale.timezone)):
        if (rows := rows.fill_null(False) & ~failed).any():
            first_errors.append(RowError(rows, code, message))
            failed |= rows
    return Converted(where(~failed, values) if first_errors else values, first_errors)


def _may_depend_on_row(values: Column, field: Field, locale: Locale) -> bool:
    """Where a file may have decimal commas, what `1.234` means depends on whether its row has it as text."""
    return field.type in NUMBERS and not locale.trusts_dot and values.text.str.contains(r"\.[0-9]{3}").any()


def literal(value: object, field: Field, timezone: str = "UTC") -> Converted:
    """Convert one value from a definition, such as a default or a bound, as a column of one."""
    return _typed(Cells.of([value]), field, Locale(timezone))


def empty(field: Field) -> pl.Series:
    """A series of the field's type with no rows."""
    return _typed(nil(1), field, Locale()).values.clear()


def whole_pattern(pattern: str) -> str:
    """Anchor a field's `pattern` to the whole value, unless it has an anchor of its own."""
    return pattern if pattern.startswith("^") or pattern.endswith("$") else f"^(?:{pattern})$"


def _typed(column: Column, field: Field, locale: Locale, originals: pl.Series | None = None) -> Converted:
    field_type = TYPES[field.type]
    if field_type.takes_structure:
        return field_type.convert(RawValues(repeat(None, column.height), column, field, locale))
    column, row_errors = opened(column), []
    if column.holds(*CONTAINERS):
        message = f"must be {field_type.expected}, not an object or array; write one value, or make the field json"
        row_errors.append(RowError(is_container := column.is_kind(*CONTAINERS), f"invalid_{field.type}", message))
        column = choose(is_container, nil(column.height), Cells(scalar_text(column), column.kinds))
    text = column.text.str.strip_chars()
    text = where(text != "", text)
    if field.type in ("string", "email"):
        row_errors.append(RowError(has_nul(text), "nul_character", "holds a NUL character; remove it"))
    values, explained = field_type.convert(RawValues(text, column, field, locale, originals))
    unread = RowError(values.is_null() & text.is_not_null(), f"invalid_{field.type}", f"must be {field_type.expected}")
    return Converted(values, [*row_errors, *explained, unread])


def _broken_rules(values: pl.Series, field: Field, timezone: str) -> Iterator[RowError]:
    if field.required:
        remedy = "a `default`" if field.default is None else "a `default` that is not blank"
        yield RowError(values.is_null(), "required", f"is required but blank; fill it in, or give the field {remedy}")
    if (low := field.minimum) is not None:
        yield RowError(values < literal(low, field, timezone).values, "below_minimum", f"must be at least {low}")
    if (high := field.maximum) is not None:
        yield RowError(values > literal(high, field, timezone).values, "above_maximum", f"must be at most {high}")
    if (shortest := field.min_length) is not None:
        yield RowError(values.str.len_chars() < shortest, "too_short", f"must have at least {shortest} characters")
    if (longest := field.max_length) is not None:
        yield RowError(values.str.len_chars() > longest, "too_long", f"must have at most {longest} characters")
    if (pattern := field.pattern) is not None:
        yield RowError(~values.str.contains(whole_pattern(pattern)), "pattern_mismatch", f"must match `{pattern}`")
