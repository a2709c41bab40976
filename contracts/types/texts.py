"""The field types that are read from words or text: string, email, enum, boolean, uuid and json."""

import polars as pl

from rowcall.contracts.columns.series import patched, translated, where
from rowcall.contracts.columns.structures import parsed
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.liquid.conditions import scalar_text
from rowcall.contracts.types.base import TEXT_RULES, Converted, FieldType, RawValues, RowError

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_UUID = "([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})"


def _string(raw: RawValues) -> Converted:
    return Converted(where(raw.text.is_not_null(), scalar_text(raw.column)))


def _email(raw: RawValues) -> Converted:
    return Converted(where(raw.text.str.contains(r"^[^@\s<>,;]+@[^@\s<>,;.]+(?:\.[^@\s<>,;.]+)+$"), raw.text))


def _enum(raw: RawValues) -> Converted:
    allowed = raw.field.values or []
    lowered = [value.lower() for value in allowed]
    by_lower = {value.lower(): value for value in allowed if lowered.count(value.lower()) == 1}

    def recased(rows: pl.Series) -> pl.Series:
        return translated(rows.str.to_lowercase(), by_lower, pl.String)

    values = patched(raw.text, ~raw.text.is_in(allowed), recased)
    listed = ", ".join(allowed[:12]) + (", …" if allowed[12:] else "")
    message = f"must be one of {listed}; map the value in the template, or add it to the field's `values`"
    return Converted(values, [RowError(values.is_null() & raw.text.is_not_null(), "not_in_enum", message)])


def _boolean(raw: RawValues) -> Converted:
    return Converted(translated(raw.text.str.to_lowercase(), _TRUTHS, pl.Boolean))


def _uuid(raw: RawValues) -> Converted:
    def hyphenated(rows: pl.Series) -> pl.Series:
        rows = rows.str.to_lowercase().str.replace(r"^\{(.*)\}$", "$1")
        return where(rows.str.contains(f"^{_UUID}$"), rows.str.replace(_UUID, "$1-$2-$3-$4-$5"))

    return Converted(patched(raw.text, ~raw.text.str.contains(f"^{_UUID.replace('-?', '-')}$"), hyphenated))


def _json(raw: RawValues) -> Converted:
    column, errors = parsed(raw.column)
    text = where(~column.is_kind(Kind.NIL), column.json())
    advice = "must be JSON, but " + errors + "; write structure with `to_json`"
    has_nul = text.str.contains(r"(?:^|[^\\])(?:\\\\)*\\u0000")
    row_errors = [
        RowError(errors.is_not_null(), "invalid_json", advice),
        RowError(has_nul, "nul_character", "holds a NUL character; remove it"),
    ]
    if raw.field.json_schema is not None:
        from rowcall.contracts.schemas.trimming import broken_rules

        broken = broken_rules(raw.field.json_schema, where(errors.is_null(), text))
        row_errors.append(RowError(broken.is_not_null(), "schema_mismatch", "does not meet its `schema`: " + broken))
    return Converted(text, row_errors)


JSON = FieldType(_json, "JSON", frozenset({"json_schema"}), takes_structure=True)
STRING = FieldType(_string, "text", TEXT_RULES)
EMAIL = FieldType(_email, "one email address, such as name@example.org", TEXT_RULES)
ENUM = FieldType(_enum, "one of the field's `values`", frozenset({"values"}))
BOOLEAN = FieldType(_boolean, "true or false (yes, no, y, n, on, off, 1 and 0 work too)")
UUID = FieldType(_uuid, "a UUID of 32 hexadecimal digits")
