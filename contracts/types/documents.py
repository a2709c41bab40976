"""The json type."""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from rowcall.contracts.data.series import in_python, where
from rowcall.contracts.data.structures import parsed
from rowcall.contracts.data.values import Kind, dump_json
from rowcall.contracts.errors import json_pointer
from rowcall.contracts.types.base import Converted, FieldType, Given, Misfit


def schema_checker(schema: Mapping[str, Any]) -> Callable[[str], str | None]:
    """Says which rule of the schema a JSON text breaks. Raises ValueError for a schema that is not one."""
    import jsonschema
    import referencing

    # With no way to retrieve, the registry keeps `$ref` from reaching the network.
    rules = json.loads(dump_json(schema), parse_float=Decimal)
    try:
        jsonschema.Draft202012Validator.check_schema(rules)
    except jsonschema.SchemaError as error:
        raise ValueError(f"this is not a JSON Schema: {error.message}") from None
    validator = jsonschema.Draft202012Validator(rules, registry=referencing.Registry())

    def broken_rule(text: str) -> str | None:
        try:
            error = next(validator.iter_errors(json.loads(text, parse_float=Decimal)), None)
        except (referencing.exceptions.Unresolvable, RecursionError):
            return "cannot be checked; the field's `schema` has a `$ref` that leads nowhere inside it"
        return (
            error and f"breaks the field's `schema` at {json_pointer(*error.absolute_schema_path)}; correct the value"
        )

    return broken_rule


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
        broken = in_python(text, schema_checker(given.field.json_schema))
        misfits.append(Misfit(broken.is_not_null(), "schema_mismatch", broken))
    return Converted(text, misfits)


JSON = FieldType(_json, "JSON", frozenset({"json_schema"}), takes_structure=True)
