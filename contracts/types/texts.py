"""Types that are words: string, email, enum, boolean and uuid."""

import polars as pl

from rowcall.contracts.columns.series import patched, translated, where
from rowcall.contracts.liquid.conditions import scalar_text
from rowcall.contracts.types.base import TEXT_RULES, Converted, FieldType, Given, RowError

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0"), False
)
_UUID = "([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})"


def _string(given: Given) -> Converted:
    return Converted(where(given.text.is_not_null(), scalar_text(given.column)))


def _email(given: Given) -> Converted:
    return Converted(where(given.text.str.contains(r"^[^@\s<>,;]+@[^@\s<>,;.]+(?:\.[^@\s<>,;.]+)+$"), given.text))


def _enum(given: Given) -> Converted:
    allowed = given.field.values or []
    lowered = [value.lower() for value in allowed]
    by_lower = {value.lower(): value for value in allowed if lowered.count(value.lower()) == 1}

    def recased(rows: pl.Series) -> pl.Series:
        return translated(rows.str.to_lowercase(), by_lower, pl.String)

    values = patched(given.text, ~given.text.is_in(allowed), recased)
    listed = ", ".join(allowed[:12]) + (", …" if allowed[12:] else "")
    message = f"must be one of {listed}; map the value in the template, or add it to the field's `values`"
    return Converted(values, [RowError(values.is_null() & given.text.is_not_null(), "not_in_enum", message)])


def _boolean(given: Given) -> Converted:
    return Converted(translated(given.text.str.to_lowercase(), _TRUTHS, pl.Boolean))


def _uuid(given: Given) -> Converted:
    def hyphenated(rows: pl.Series) -> pl.Series:
        rows = rows.str.to_lowercase().str.replace(r"^\{(.*)\}$", "$1")
        return where(rows.str.contains(f"^{_UUID}$"), rows.str.replace(_UUID, "$1-$2-$3-$4-$5"))

    return Converted(patched(given.text, ~given.text.str.contains(f"^{_UUID.replace('-?', '-')}$"), hyphenated))


STRING = FieldType(_string, "text", TEXT_RULES)
EMAIL = FieldType(_email, "one email address, such as name@example.org", TEXT_RULES)
ENUM = FieldType(_enum, "one of the field's `values`", frozenset({"values"}))
BOOLEAN = FieldType(_boolean, "true or false (yes, no, y, n, on, off, 1 and 0 work too)")
UUID = FieldType(_uuid, "a UUID of 32 hexadecimal digits")
