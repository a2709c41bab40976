"""The json type."""

from rowcall.contracts.columns.series import where
from rowcall.contracts.columns.structures import parsed
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.types.base import Converted, FieldType, Given, RowError


def _json(given: Given) -> Converted:
    column, faults = parsed(given.column)
    text = where(~column.is_kind(Kind.NIL), column.json())
    row_errors = [
        RowError(
            faults.is_not_null(), "invalid_json", "must be JSON, but " + faults + "; write structure with `to_json`"
        ),
        RowError(
            text.str.contains(r"(?:^|[^\\])(?:\\\\)*\\u0000"), "nul_character", "holds a NUL character; remove it"
        ),
    ]
    if given.field.json_schema is not None:
        from rowcall.contracts.schemas.named import broken_rules

        broken = broken_rules(given.field.json_schema, where(faults.is_null(), text))
        row_errors.append(RowError(broken.is_not_null(), "schema_mismatch", "does not meet its `schema`: " + broken))
    return Converted(text, row_errors)


JSON = FieldType(_json, "JSON", frozenset({"json_schema"}), takes_structure=True)
