"""Walks a schema: its subschemas, and the targets of its references."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from rowcall.contracts.errors import pointer_parts
from rowcall.contracts.schemas import Schema

REFERENCES = ("$ref", "$dynamicRef")
STORES = ("$defs", "definitions")
IN_PLACE = (*REFERENCES, "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas")
"""The keywords that apply a schema to the value itself, not to a part of it."""

_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAPS = (*STORES, "properties", "patternProperties", "dependentSchemas")
_SINGLES = (
    *("not", "if", "then", "else", "items", "contains", "unevaluatedItems", "contentSchema"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
)


class SchemaError(ValueError):
    """A mistake in a schema, at `path`. The message is a sentence for whoever wrote it."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


def mapped(keyword: str, value: Any, change: Callable[[Schema], Schema]) -> Any:
    """A keyword's value, with `change` applied to each subschema in it."""
    if keyword in _LISTS and isinstance(value, list):
        return list(map(change, value))
    if keyword in _MAPS and isinstance(value, dict):
        return {name: change(part) for name, part in value.items()}
    return change(value) if keyword in _SINGLES else value


def children(schema: Schema) -> Iterator[tuple[str, Schema]]:
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        subschemas: list[Schema] = []
        mapped(keyword, value, subschemas.append)
        yield from ((keyword, part) for part in subschemas)


def walk(schema: Schema) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        for _, child in children(schema):
            yield from walk(child)


def target(document: Schema, reference: str) -> Schema:
    """The subschema that a reference's fragment points to. The fragment is a JSON Pointer or an anchor."""
    fragment = unquote(reference.partition("#")[2])
    try:
        if fragment and not fragment.startswith("/"):
            parts = walk(document)
            return next(part for part in parts if fragment in (part.get("$anchor"), part.get("$dynamicAnchor")))
        for part in pointer_parts(fragment):
            document = document[int(part) if isinstance(document, list) and part.isdecimal() else part]
    except (LookupError, TypeError, StopIteration):
        document = None
    if not isinstance(document, dict | bool):
        raise SchemaError(f"The reference `{reference}` leads to no schema; correct it.")
    return document


def applied(root: Schema, schema: Schema) -> Iterator[tuple[str, Schema]]:
    """Yield (keyword, schema) for each subschema and reference target that this schema applies in validation."""
    yield from ((keyword, child) for keyword, child in children(schema) if keyword not in STORES)
    for keyword in REFERENCES:
        if isinstance(schema, dict) and keyword in schema:
            yield keyword, target(root, schema[keyword])
