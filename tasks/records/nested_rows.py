"""`for_each`: makes a row of each element. A `*` in its pointer stands for every element of an array."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import ERROR_CODE, mark_error
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import placement, where
from rowcall.contracts.columns.structures import Arrays, parsed
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.mapping import EVERY_ELEMENT
from rowcall.contracts.errors import pointer_parts
from rowcall.contracts.liquid.analysis import ITEM, ITEM_NUMBER
from rowcall.contracts.liquid.message import MESSAGE, Message
from rowcall.tasks.rows import Rows


class Items(NamedTuple):
    """The elements that a `for_each` pointer finds in each row."""

    arrays: Column
    """The row's items as one array, in the order of the file."""
    is_not_array: pl.Series
    """Whether the row has something other than an array or null where the pointer needs an array."""
    has_keys: pl.Series
    """Whether the row has every key in the pointer's path. Null (unknown) if an array along the path is empty."""


def element_rows(parents: Rows, pointer: str) -> Rows:
    """Makes a row of each element at the pointer. A parent that cannot be read stays as one row, to be rejected."""
    arrays, is_not_array, _ = items_at(parents, pointer)
    has_star = EVERY_ELEMENT in pointer_parts(pointer)
    advice = f"`{pointer}` must be an array{', as must the value before each `*`' * has_star}."
    origin = parents.origin.with_columns(mark_error(pl.lit(is_not_array), "not_an_array", advice))
    starts, lengths, flat = arrays.elements()
    is_faulty = pl.col(ERROR_CODE).is_not_null()
    counts = origin.select(ERROR_CODE, start=starts, length=lengths).with_row_index("row")
    elements = counts.select(
        "row", "start", ERROR_CODE, item=pl.int_ranges(pl.when(is_faulty).then(1).otherwise("length"), dtype=pl.Int32)
    )
    elements = elements.explode("item").drop_nulls("item").with_columns(item=pl.when(~is_faulty).then("item"))
    rows = replace(parents, origin=origin).take(elements["row"])
    items = flat.take((elements["start"] + elements["item"]).cast(pl.UInt32))
    bound = {ITEM: items, ITEM_NUMBER: Cells((elements["item"] + 1).cast(pl.String), Kind.NUMBER)}
    return replace(rows, origin=rows.origin.with_columns(elements["item"]), variables=rows.variables | bound)


def without_items(parents: Rows) -> Rows:
    """Sets the variable `item` to nil, so that a `for_each` mapping's templates can run on the parent row alone."""
    return replace(parents, variables=parents.variables | dict.fromkeys((ITEM, ITEM_NUMBER), nil(parents.height)))


def items_at(rows: Rows, pointer: str) -> Items:
    message = rows.variables[MESSAGE]
    assert isinstance(message, Message)
    return _items(message.columns, pointer_parts(pointer))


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
    """Returns the values at the path `parts`, and whether each row has the path's last key, even if it holds null."""
    has_key = ~values.is_kind(Kind.NIL)
    for part in parts:
        has_key = values.has_column(part) if isinstance(values, Message) else values.has(part)
        members = values.member(part)
        is_index = part.isascii() and part.isdigit()
        values = choose(values.is_kind(Kind.ARRAY), values.elements().at(int(part)), members) if is_index else members
    return values, has_key | ~values.is_kind(Kind.NIL)
