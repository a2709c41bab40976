"""`for_each`: finds the elements that become rows. A `*` in its pointer stands for every element of an array."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import placement, where
from rowcall.contracts.columns.structures import Arrays, parsed
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.mapping import EVERY_ELEMENT
from rowcall.contracts.errors import pointer_parts
from rowcall.contracts.liquid.message import MESSAGE, Message
from rowcall.tasks.rows import Rows


class Items(NamedTuple):
    """What a pointer finds in each row."""

    arrays: Column
    """The row's items as one array, in the order of the file."""
    is_not_array: pl.Series
    """Whether the row has another value where the pointer needs an array."""
    has_keys: pl.Series
    """Whether the row has the pointer's keys. Null where an array on the way is empty, and so cannot show it."""


def items_at(rows: Rows, pointer: str) -> Items:
    message = rows.variables[MESSAGE]
    assert isinstance(message, Message)
    return _items(message.columns, pointer_parts(pointer))


def advice(pointer: str) -> str:
    """For a row that has another value where the pointer needs an array."""
    has_star = EVERY_ELEMENT in pointer_parts(pointer)
    return f"`{pointer}` must be an array{', as must the value before each `*`' * has_star}."


def _items(holders: Column, parts: Sequence[str]) -> Items:
    star = parts.index(EVERY_ELEMENT) if EVERY_ELEMENT in parts else len(parts)
    values, has_keys = _values_at(holders, parts[:star])
    arrays, faults = parsed(values)
    is_not_array = faults.is_not_null() | ~arrays.is_kind(Kind.ARRAY, Kind.NIL)
    if star == len(parts):
        return Items(arrays, is_not_array, has_keys)
    owners, elements = arrays.elements().spread()
    inner = _items(elements, parts[star + 1 :])

    def in_some_element(mask: pl.Series) -> pl.Series:
        return placement(holders.height, owners.filter(mask)).is_not_null()

    inner_owners, items = inner.arrays.elements().spread()
    is_not_array |= in_some_element(inner.is_not_array)
    is_shown = in_some_element(inner.has_keys) | is_not_array
    is_lacking = in_some_element(~inner.has_keys) | ~has_keys
    flattened = Arrays.from_rows(holders.height, owners.gather(inner_owners), items)
    return Items(flattened, is_not_array, where(is_shown | is_lacking, is_shown))


def _values_at(values: Column, parts: Sequence[str]) -> tuple[Column, pl.Series]:
    """The values, and whether each row has the last key, be it with null."""
    has_key = ~values.is_kind(Kind.NIL)
    for part in parts:
        has_key = values.has_column(part) if isinstance(values, Message) else values.has(part)
        members = values.member(part)
        is_index = part.isascii() and part.isdigit()
        values = choose(values.is_kind(Kind.ARRAY), values.elements().at(int(part)), members) if is_index else members
    return values, has_key | ~values.is_kind(Kind.NIL)
