"""The fields that a type's JSON Schema stands for."""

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
from rowcall.contracts.schemas.shape import Shape
from rowcall.contracts.types import TYPES

_BY_FORMAT = {form: name for name, form in FORMATS.items()}


def fields_of(schema: Schema, defaults: dict[str, Any], overrides: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """As a dataset's file would list them."""
    record, columns, fields = Shape.of(schema), set[str](), []
    required = set(record.required) - record.nullable_required
    for name in record.names:
        shape, own = record.member(name), overrides.get(name, {})
        assert shape
        typed = {"type": own["type"]} if "type" in own else _typed(shape)
        column = next(each for each in _columns(name) if each not in columns)
        columns.add(column)
        field = {
            "name": name,
            "column": None if column == snake_case(name) else column,
            "description": shape.first("description"),
            "required": name in required,
            "default": defaults.get(name),
        }
        fields.append(field | typed | _rules(shape, typed["type"]) | own | {"name": name})
    return fields


def _columns(name: str) -> Iterator[str]:
    usual = snake_case(name)
    stem = usual.strip("_").encode()[: limits.NAME_BYTES - 5].decode(errors="ignore") or "field"
    if usual and not is_reserved(usual) and len(usual.encode()) <= limits.NAME_BYTES:
        yield usual
    if not is_reserved(stem):
        yield stem
    yield from (f"{stem}_{number}" for number in count(2))


def _typed(shape: Shape) -> dict[str, Any]:
    types = shape.types - {"null"}
    if types == {"string"}:
        words = [each for each in shape.choices or () if each is not None]
        is_enum = words and all(word and word == word.strip() for word in words)
        return {"type": "enum" if is_enum else _BY_FORMAT.get(shape.first("format"), "string")}
    if "string" in types and not (types & {"array", "object"} or shape.choices):
        return {"type": "string"}
    if types == {"boolean"} or types == {"integer"}:
        return {"type": "boolean" if "boolean" in types else "long"}
    if types and types <= {"integer", "number"}:
        scale = -int(Decimal(shape.first("multipleOf") or 1).as_tuple().exponent)
        is_fixed = 0 < scale < WIDEST_DECIMAL // 2
        return {"type": "decimal", "precision": WIDEST_DECIMAL, "scale": scale} if is_fixed else {"type": "double"}
    return {"type": "json"}


def _rules(shape: Shape, kind: object) -> dict[str, Any]:
    """Those that a field can state. The whole schema is checked as well, so one left out here still holds."""
    options = TYPES[kind].options if isinstance(kind, str) and kind in TYPES else frozenset()
    bounds = {
        key: pick((each for each in shape.said(key) if isinstance(each, int) and abs(each) < 2**31), default=None)
        for key, pick in (("minimum", max), ("maximum", min), ("minLength", max), ("maxLength", min))
    }
    rules = {snake_case(key): bound for key, bound in bounds.items()} | {
        "values": [each for each in shape.choices or () if each is not None],
        "pattern": _pattern(shape.first("pattern")),
    }
    return {key: value for key, value in rules.items() if key in options and value is not None}


def _pattern(pattern: str | None) -> str | None:
    """A field's pattern must match the whole value unless it is anchored; a schema's may match anywhere."""
    if pattern is None or not patterns.is_shared(pattern):
        return None
    return pattern if pattern.startswith("^") or pattern.endswith("$") else f"^(?s:.*)(?:{pattern})"
