"""Rewrites an agent's output schema for the `strict` mode of chat completions.

A server refuses a strict schema that has a keyword it lacks, so only keywords that all servers support are allowed.
"""

from typing import Any

from rowcall.contracts.columns.values import dump_json
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.graph import children, mapped, walk

_KEYWORDS = {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf", "title", "description"}
_MOST_LEVELS, _MOST_ENUM_VALUES, _MOST_CHARACTERS = 10, 1_000, 15_000


def strict_form(schema: dict[str, Any]) -> Schema | None:
    """The schema rewritten for strict mode, or None if strict mode cannot take it."""
    spelled_out = _spelled_out(schema)
    is_small = (
        len(dump_json(spelled_out)) <= _MOST_CHARACTERS
        and sum(len(part.get("enum", ())) for part in walk(schema)) <= _MOST_ENUM_VALUES
    )
    return spelled_out if is_small and schema.get("type") == "object" and _is_supported(spelled_out, 1) else None


def _spelled_out(schema: Schema) -> Schema:
    """State what strict mode needs: an enum's type, and `additionalProperties: false` (extra keys are dropped)."""
    if not isinstance(schema, dict):
        return schema
    implied: dict[str, Any] = {"additionalProperties": False} if "properties" in schema else {}
    if "enum" in schema and all(isinstance(value, str) for value in schema["enum"]):
        implied["type"] = "string"
    return implied | {keyword: mapped(keyword, value, _spelled_out) for keyword, value in schema.items()}


def _is_supported(schema: Schema, level: int) -> bool:
    if not isinstance(schema, dict) or schema.keys() - _KEYWORDS or level > _MOST_LEVELS:
        return False
    # A schema must have exactly one of `type` and `anyOf`.
    if ("type" in schema) == ("anyOf" in schema):
        return False
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    names = set(schema.get("properties", ()))
    is_closed = schema.get("additionalProperties") is False and names == set(schema.get("required", ()))
    if ("object" in types and not (names and is_closed)) or ("array" in types and "items" not in schema):
        return False
    return all(
        _is_supported(child, level + 1) for keyword, child in children(schema) if keyword != "additionalProperties"
    )
