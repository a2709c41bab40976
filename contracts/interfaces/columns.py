"""The columns of an interface's view: one for each mapped field, of a type that holds every dataset's values."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import where
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.datasets.evolution import INTEGER_DIGITS
from rowcall.contracts.definitions.field import WIDEST_DECIMAL, Field
from rowcall.contracts.definitions.implements import steps_of
from rowcall.contracts.interfaces.registry import Implementation, Interface
from rowcall.contracts.parsing import Locale
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.schemas.typed import Typed
from rowcall.contracts.types import conversion
from rowcall.contracts.types.base import Converted

_TEXTS = {"string", "email", "enum", "uuid", "date", "time", "timestamp"}
_DIGITS_OF_A_DOUBLE = 15
_BY_JSON_TYPE = {frozenset({"string"}): "string", frozenset({"boolean"}): "boolean", frozenset({"integer"}): "long"}


def view_columns(interface: Interface, implementations: Sequence[Implementation]) -> list[Field]:
    """A column for each field of the interface that some dataset maps, in the interface's order."""
    sources: dict[str, list[Field | None]] = {}
    for implementation in implementations:
        for target, source in implementation.entry.fields.items():
            into, source_steps = steps_of(target), steps_of(source)
            is_whole = len(into) == len(source_steps) == 1
            field = implementation.dataset.field(str(source_steps[0])) if is_whole else None
            sources.setdefault(str(into[0]), []).append(field)
    record = SchemaInfo.of(interface.record_schema)
    return [
        Field.model_validate({"name": name, "column": name, **_common_type(sources[name], info)})
        for name in record.names
        if name in sources and (info := record.member(name))
    ]


def _common_type(sources: list[Field | None], wanted: SchemaInfo) -> dict[str, Any]:
    fields = [field for field in sources if field is not None and field.type != "json"]
    kinds = {"uuid" if field.is_party else field.type for field in fields}
    if len(fields) == len(sources):
        if kinds <= {*INTEGER_DIGITS, "decimal", "double"} and (number := _common_number(fields)):
            return number
        if len(kinds) == 1 and kinds <= {"boolean", "uuid", "date", "time", "timestamp"}:
            return {"type": kinds.pop()}
        if kinds <= _TEXTS:
            return {"type": "string"}
    return {"type": _BY_JSON_TYPE.get(wanted.types - {"null"}, "json")}


def _common_number(fields: list[Field]) -> dict[str, Any] | None:
    kinds = {field.type for field in fields}
    digits = [INTEGER_DIGITS.get(field.type, field.digits) for field in fields if field.type != "double"]
    if "double" in kinds:
        return {"type": "double"} if all(precision <= _DIGITS_OF_A_DOUBLE for precision, _ in digits) else None
    if "decimal" not in kinds:
        return {"type": "long" if "long" in kinds else "int"}
    scale = max(scale for _, scale in digits)
    precision = scale + max(precision - scale for precision, scale in digits)
    return {"type": "decimal", "precision": precision, "scale": scale} if precision <= WIDEST_DECIMAL else None


def column_values(values: Column, column: Field) -> Converted:
    """Convert a view's values to their column's type."""
    if column.type == "json":
        return Converted(where(~values.is_kind(Kind.NIL), values.json()))
    if column.type == "string":
        return Converted(values.text)
    if not isinstance(values, Typed) or (column.type == "long" and not values.values.dtype.is_integer()):
        return conversion.convert(values, column, Locale())
    # Convert a decimal through its text, since Polars' direct cast may miss the nearest double.
    exact = values.text if column.type == "double" and values.values.dtype == pl.Decimal else values.values
    return Converted(exact.cast(conversion.empty(column).dtype))
