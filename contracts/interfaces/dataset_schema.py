"""Describes a dataset by JSON Schema, as a file in `_types/` would. An implementation's digest is made from this."""

from typing import Any

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.schemas import Schema

FORMATS = {"email": "email", "uuid": "uuid", "entity": "uuid", "date": "date", "timestamp": "date-time"}
_JSON_TYPES = {"int": "integer", "long": "integer", "decimal": "number", "double": "number", "boolean": "boolean"}
_RULES = {"precision", "scale", "pattern", "minimum", "maximum", "min_length", "max_length"}


def field_schema(field: Field) -> Schema:
    if field.type == "json":
        return field.json_schema or {}
    stated = {"type": _JSON_TYPES.get(field.type, "string"), "format": FORMATS.get(field.type), "enum": field.values}
    extension = {"type": field.type, **field.model_dump(include=_RULES, exclude_none=True)}
    return {keyword: value for keyword, value in stated.items() if value} | {"x-rowcall": extension}


def portable_type(dataset: Dataset) -> dict[str, Any]:
    """A dataset in the portable mdbase type format. Titles, adapters and storage change no record, so are left out."""
    schema = {
        "type": "object",
        "required": sorted(
            field.name for field in dataset.fields if field.is_never_null or field in dataset.key_fields
        ),
        "properties": {field.name: field_schema(field) for field in dataset.fields},
    }
    collection = {
        "read_defaults": {field.name: field.default for field in dataset.fields if field.default is not None},
        "x-rowcall": {"natural_key": dataset.natural_key.model_dump()},
    }
    return {
        "name": dataset.id,
        "version": dataset.schema_version,
        "schema": {"dialect": "json-schema-2020-12", "value": schema},
        "collection": collection,
    }
