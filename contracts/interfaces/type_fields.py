"""Derives a dataset's fields from the JSON Schema in a type's file."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import count
from typing import Any

from rowcall.contracts import limits
from rowcall.contracts.checks.datasets import is_reserved
from rowcall.contracts.definitions.field import WIDEST_DECIMAL
from rowcall.contracts.definitions.model import snake_case
from rowcall.contracts.interfaces.dataset_schema import FORMATS
from rowcall.contracts.schemas import Schema, patterns
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.types import TYPES

_BY_FORMAT = {form: name for name, form in FORMATS.items()}


def fields_of(schema: Schema, defaults: dict[str, Any], overrides: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """A field for each property of the schema, as a dataset's file would list it."""
    record, columns, fields = SchemaInfo.of(schema), set[str](), []
    required = set(record.required) - record.nullable_required
    for name in record.names:
        info, override = record.member(name), overrides.get(name, {})
        assert info
        typed = {"type": override["type"]} if "type" in override else _typed(info)
        column = next(candidate for candidate in _columns(name) if candidate not in columns)
        columns.add(column)
        field = {
            "name": name,
            "column": None if column == snake_case(name) else column,
            "description": info.first("description"),
            "required": name in required,
            "default": defaults.get(name),
        }
        fields.append(field | typed | _rules(info, typed["type"]) | override | {"name": name})
    return fields


def _columns(name: str) -> Iterator[str]:
    """Column names to try for a property, best first."""
    usual = snake_case(name)
    stem = usual.strip("_").encode()[: limits.NAME_BYTES - 5].decode(errors="ignore") or "field"
    if usual and not is_reserved(usual) and len(usual.encode()) <= limits.NAME_BYTES:
        yield usual
    if not is_reserved(stem):
        yield stem
    yield from (f"{stem}_{number}" for number in count(2))


def _typed(info: SchemaInfo) -> dict[str, Any]:
    types = info.types - {"null"}
    if types == {"string"}:
        words = [choice for choice in info.choices or () if choice is not None]
        is_enum = words and all(word and word == word.strip() for word in words)
        return {"type": "enum" if is_enum else _BY_FORMAT.get(info.first("format"), "string")}
    if "string" in types and not (types & {"array", "object"} or info.choices):
        return {"type": "string"}
    if types == {"boolean"} or types == {"integer"}:
        return {"type": "boolean" if "boolean" in types else "long"}
    if types and types <= {"integer", "number"}:
        scale = -int(Decimal(info.first("multipleOf") or 1).as_tuple().exponent)
        is_fixed = 0 < scale < WIDEST_DECIMAL // 2
        return {"type": "decimal", "precision": WIDEST_DECIMAL, "scale": scale} if is_fixed else {"type": "double"}
    return {"type": "json"}


def _rules(info: SchemaInfo, kind: object) -> dict[str, Any]:
    """The schema's rules that a field can state. The whole schema is checked too, so one left out here still holds."""
    options = TYPES[kind].options if isinstance(kind, str) and kind in TYPES else frozenset()
    rules: dict[str, Any] = {}
    for key, tightest in (("minimum", max), ("maximum", min), ("minLength", max), ("maxLength", min)):
        bounds = [bound for bound in info.values_of(key) if isinstance(bound, int) and abs(bound) < 2**31]
        rules[snake_case(key)] = tightest(bounds, default=None)
    rules["values"] = [choice for choice in info.choices or () if choice is not None]
    rules["pattern"] = _pattern(info.first("pattern"))
    return {key: value for key, value in rules.items() if key in options and value is not None}


def _pattern(pattern: str | None) -> str | None:
    """Convert a schema's `pattern`, which may match anywhere, to a field's, which matches whole unless anchored."""
    if pattern is None or not patterns.is_shared(pattern):
        return None
    return pattern if pattern.startswith("^") or pattern.endswith("$") else f"^(?s:.*)(?:{pattern})"
