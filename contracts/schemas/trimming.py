"""Cuts values down to the keys that a schema names, and says in words which of its rules a value breaks."""

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import per_distinct, repeat, where
from rowcall.contracts.columns.structures import Arrays, Member, Objects, opened, parsed
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.schemas.validator import Validator


def trimmed_to_schema(column: Column, info: SchemaInfo) -> Column:
    """Drop the keys that the schema does not name, and put the rest in its order. If it names none, keep them all."""
    column = _as_declared(opened(column), info.types)
    if info.names and (is_object := column.is_kind(Kind.OBJECT)).any():
        members = [_member(column, name, part) for name in info.names if (part := info.member(name))]
        column = choose(is_object, Objects(column.height, members), column)
    if (is_array := column.is_kind(Kind.ARRAY)).any() and (item := info.item()):
        owners, items = column.elements().spread()
        column = choose(is_array, Arrays.from_rows(column.height, owners, trimmed_to_schema(items, item)), column)
    return column


def _member(column: Column, name: str, info: SchemaInfo) -> Member:
    values = trimmed_to_schema(column.member(name), info)
    if "null" in info.types:
        return Member(name, values)
    rows = (~values.is_kind(Kind.NIL)).arg_true()
    return Member(name, values.take(rows), rows)


def _as_declared(column: Column, types: frozenset[str]) -> Column:
    """Convert cells to the schema's types: to text if it allows only strings, or by parsing JSON if it allows none."""
    if "string" not in types:
        values, faults = parsed(column)
        return choose(faults.is_null(), values, column)
    if types <= {"string", "null"}:
        return choose(column.is_kind(Kind.LOOSE, Kind.NUMBER, Kind.BOOL), Cells(column.text), column)
    return column


def broken_rules(schema: Schema, documents: pl.Series) -> pl.Series:
    """The first rule that each JSON text breaks, or null. It quotes no value."""

    def first_broken(texts: pl.Series) -> pl.Series:
        first_rules = repeat(None, texts.len())
        for violation in Validator(schema).violations(Cells.from_json(texts)):
            rule = f"{violation.subject if violation.path else 'it'} {violation.rule}"
            first_rules = where(first_rules.is_not_null() | ~violation.rows, first_rules, rule)
        return first_rules

    return where(documents.is_not_null(), per_distinct(documents, first_broken))
