"""Reshapes a dataset's records for an interface: each mapped value is copied to its place, and the rest dropped."""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce

import polars as pl

from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.structures import Arrays
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.implements import EACH, ImplementsEntry, Steps, index_of, steps_of
from rowcall.contracts.interfaces.records import MemberValues, Record

Link = tuple[Steps, Steps]
"""The remaining steps of one mapped field: its path in the interface, and its path in the dataset's record."""
DATASET, RECORD_ID, NATURAL_KEY = IDENTITY = ("_dataset", "_record_id", "_natural_key")
"""The columns of a view that say which record a row is."""
RECORD_INVALID = "data_contract_record_invalid"


def project(entry: ImplementsEntry, record: Record) -> Record:
    links = [(steps_of(target), steps_of(source)) for target, source in entry.fields.items()]
    return Record.of(_members(links, MemberValues.everywhere(record)), record.height)


def _members(links: Sequence[Link], source: MemberValues) -> Mapping[str, MemberValues]:
    by_key: dict[str, list[Link]] = {}
    for target, source_steps in links:
        by_key.setdefault(str(target[0]), []).append((target[1:], source_steps))
    return {key: _build(rest, source) for key, rest in by_key.items()}


def _build(links: Sequence[Link], source: MemberValues, is_element: bool = False) -> MemberValues:
    target, source_steps = links[0]
    if not target:
        return _follow(source, source_steps)
    if target[0] is EACH:
        end = source_steps.index(EACH)
        array = _follow(source, source_steps[:end])
        owners, items = array.values.elements().spread()
        rest = [(target[1:], source_steps[end + 1 :]) for target, source_steps in links]
        return _as_arrays(array, owners, _build(rest, MemberValues.everywhere(items), is_element=True))
    members = _members(links, source)
    # An element stays even if it has no mapped member, so that the others keep their places.
    rows = source.rows if is_element else reduce(operator.or_, (member.rows for member in members.values()))
    return MemberValues(Record(members, rows), rows)


def _follow(source: MemberValues, source_steps: Steps) -> MemberValues:
    if not source_steps:
        return source
    if (step := source_steps[0]) is not EACH:
        return _follow(_child(source.values, step), source_steps[1:])
    owners, items = source.values.elements().spread()
    return _as_arrays(source, owners, _follow(MemberValues.everywhere(items), source_steps[1:]))


def _child(column: Column, step: str) -> MemberValues:
    member, index = MemberValues(column.member(step), column.has(step)), index_of(step)
    if index is None or not column.holds(Kind.ARRAY) or not column.elements().flat.height:
        return member
    is_element = column.elements().lengths > index
    return MemberValues(choose(is_element, column.elements().at(index), member.values), is_element | member.rows)


def _as_arrays(array: MemberValues, owners: pl.Series, items: MemberValues) -> MemberValues:
    is_array, height = array.values.is_kind(Kind.ARRAY), array.values.height
    arrays = Arrays.from_rows(height, owners.filter(items.rows), items.values.take(items.rows.arg_true()))
    return MemberValues(choose(is_array, arrays, nil(height)), is_array)
