"""A dataset's records as an interface sees them: each mapped value copied to its place, and nothing else."""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce

import polars as pl

from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.structures import Arrays
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.interfaces.claim import Claim
from rowcall.contracts.interfaces.names import EACH, Steps, index_of, steps_of
from rowcall.contracts.schemas.values import Found, Record

Link = tuple[Steps, Steps]
"""What is left of a place in the view, and of the way to its value."""


def project(claim: Claim, record: Record) -> Record:
    links = [(steps_of(target), steps_of(source)) for target, source in claim.fields.items()]
    return Record.of(_members(links, Found.everywhere(record)), record.height)


def _members(links: Sequence[Link], source: Found) -> Mapping[str, Found]:
    by_key: dict[str, list[Link]] = {}
    for target, way in links:
        by_key.setdefault(str(target[0]), []).append((target[1:], way))
    return {key: _built(rest, source) for key, rest in by_key.items()}


def _built(links: Sequence[Link], source: Found, is_element: bool = False) -> Found:
    target, way = links[0]
    if not target:
        return _followed(source, way)
    if target[0] is EACH:
        end = way.index(EACH)
        array = _followed(source, way[:end])
        owners, items = array.values.elements().spread()
        rest = [(target[1:], way[end + 1 :]) for target, way in links]
        return _gathered(array, owners, _built(rest, Found.everywhere(items), is_element=True))
    members = _members(links, source)
    # An element stays even if it has no mapped member, so that the others keep their places.
    rows = source.rows if is_element else reduce(operator.or_, (each.rows for each in members.values()))
    return Found(Record(members, rows), rows)


def _followed(source: Found, way: Steps) -> Found:
    if not way:
        return source
    if (step := way[0]) is not EACH:
        return _followed(_child(source.values, step), way[1:])
    owners, items = source.values.elements().spread()
    return _gathered(source, owners, _followed(Found.everywhere(items), way[1:]))


def _child(column: Column, step: str) -> Found:
    member, index = Found(column.member(step), column.has(step)), index_of(step)
    if index is None or not column.holds(Kind.ARRAY) or not column.elements().flat.height:
        return member
    is_element = column.elements().lengths > index
    return Found(choose(is_element, column.elements().at(index), member.values), is_element | member.rows)


def _gathered(array: Found, owners: pl.Series, items: Found) -> Found:
    is_array, height = array.values.is_kind(Kind.ARRAY), array.values.height
    arrays = Arrays.from_rows(height, owners.filter(items.rows), items.values.take(items.rows.arg_true()))
    return Found(choose(is_array, arrays, nil(height)), is_array)
