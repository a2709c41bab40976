"""The json type."""

from rowcall.contracts.data.series import where
from rowcall.contracts.data.structures import parsed
from rowcall.contracts.data.values import Kind
from rowcall.contracts.types.base import Converted, FieldType, Given, Misfit


def _json(given: Given) -> Converted:
    column, faults = parsed(given.column)
    text = where(~column.is_kind(Kind.NIL), column.json())
    misfits = [
        Misfit(
            faults.is_not_null(), "invalid_json", "must be JSON, but " + faults + "; write structure with `to_json`"
        ),
        Misfit(text.str.contains(r"(?:^|[^\\])(?:\\\\)*\\u0000"), "nul_character", "holds a NUL character; remove it"),
    ]
    if given.field.json_schema is not None:
        from rowcall.contracts.schemas.named import broken_rules

        broken = broken_rules(given.field.json_schema, where(faults.is_null(), text))
        misfits.append(Misfit(broken.is_not_null(), "schema_mismatch", "does not meet its `schema`: " + broken))
    return Converted(text, misfits)


JSON = FieldType(_json, "JSON", frozenset({"json_schema"}), takes_structure=True)
