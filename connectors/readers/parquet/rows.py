"""Writes Parquet rows as JSON text: structs and maps become objects, and lists become arrays."""

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from rowcall.connectors.readers.block import unique_names
from rowcall.connectors.readers.parquet.values import Leaf, json_values, plain_values
from rowcall.connectors.readers.refusals import refusal
from rowcall.contracts.columns.jsontext import quoted
from rowcall.contracts.columns.series import joined, where
from rowcall.contracts.columns.values import quote

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


class _Values(NamedTuple):
    series: pl.Series
    is_json: bool
    """Whether the series holds JSON text already, rather than values that Polars can write as JSON."""

    def json(self) -> pl.Series:
        return (self.series if self.is_json else json_values(self.series)).fill_null("null")


def json_rows(
    names: Sequence[str], columns: Sequence[pa.Array], schema: Sequence[Any], in_nanoseconds: Sequence[pa.Array]
) -> pl.Series:
    """Each row as a JSON object.

    `schema` lists the file's leaf columns, which have Parquet type details that Arrow's types lack.
    `in_nanoseconds` is the same columns read in nanoseconds, if the file has INT96 timestamps.
    """
    nanoseconds = (leaf for column in in_nanoseconds for leaf in _leaf_arrays(column))
    leaves = (Leaf(*pair) for pair in zip_longest(schema, nanoseconds))
    return _objects(names, columns, leaves)


def _leaf_arrays(array: pa.Array) -> Iterator[pa.Array]:
    match array.type:
        case pa.BaseExtensionType():
            yield from _leaf_arrays(array.storage)
        case pa.StructType():
            for member in array.flatten():
                yield from _leaf_arrays(member)
        case pa.MapType():
            yield from _leaf_arrays(_entries(array))
        case kind if isinstance(kind, _LISTS):
            yield from _leaf_arrays(array.flatten())
        case _:
            yield array


def _values(array: pa.Array, leaves: Iterator[Leaf]) -> _Values:
    """Converts an array of any type, taking its leaf columns from `leaves` in the file's order."""
    match array.type:
        case pa.BaseExtensionType():
            return _values(array.storage, leaves)
        case pa.StructType():
            _refuse_variant(array.type, leaves)
            names = array.type.names
            text = _objects(names if len(set(names)) == len(names) else unique_names(names), array.flatten(), leaves)
        case pa.MapType():
            text = _maps(_entries(array), leaves)
        case kind if isinstance(kind, _LISTS):
            text = _enclosed("[", _values(array.flatten(), leaves).json(), "]", array)
        case _:
            return _leaf_values(array, next(leaves))
    return _Values(where(pl.Series(array.is_valid()), text), is_json=True)


def _leaf_values(array: pa.Array, leaf: Leaf) -> _Values:
    series = plain_values(array, leaf)
    if pa.types.is_decimal(array.type):
        # Polars would write a string, whose dot a file's `decimal_mark` could then change.
        return _Values(series.cast(pl.String), is_json=True)
    if not series.dtype.is_float() or series.is_finite().all():
        return _Values(series, is_json=False)
    # Polars would write NaN and infinity as null. Write them as text instead, which a number field rejects.
    words = quoted(series.cast(pl.String).replace({"inf": "Infinity", "-inf": "-Infinity"}))
    return _Values(where(series.is_finite(), json_values(series), words), is_json=True)


def _objects(names: Sequence[str], columns: Sequence[pa.Array], leaves: Iterator[Leaf]) -> pl.Series:
    members = [(name, _values(column, leaves)) for name, column in zip(names, columns, strict=True)]
    parts: list[pl.Series | str] = []
    for is_json, run in groupby(members, lambda member: member[1].is_json):
        if is_json:
            parts += [part for name, values in run for part in (",", quote(name) + ":", values.json())]
        else:
            # Polars writes neighbouring members at once, far faster than they can be joined.
            frame = pl.DataFrame({name: values.series for name, values in run})
            parts += [",", frame.to_struct().struct.json_encode().str.strip_prefix("{").str.strip_suffix("}")]
    return joined(["{", *parts[1:], "}"], len(columns[0]))


def _entries(maps: pa.MapArray) -> pa.ListArray:
    return maps.view(pa.list_(maps.type.field(0)))


def _maps(entries: pa.ListArray, leaves: Iterator[Leaf]) -> pl.Series:
    """Each map as a JSON object. A key that is not text is converted to text, so the key 1 becomes "1"."""
    keys, values = (_values(side, leaves).json() for side in entries.flatten().flatten())
    names = where(keys.str.starts_with('"'), keys, quoted(keys))
    return _enclosed("{", joined([names, ":", values], keys.len()), "}", entries)


def _enclosed(opener: str, items: pl.Series, closer: str, lists: pa.Array) -> pl.Series:
    """Join the items of each list with commas, between `opener` and `closer`. `lists` gives each list's length."""
    lengths = pl.Series(lists.value_lengths()).fill_null(0).cast(pl.Int64)
    offsets = lengths.clear().extend_constant(0, 1).append(lengths).cum_sum()
    grouped = pl.Series(pa.LargeListArray.from_arrays(offsets.to_arrow(), items.to_arrow()))
    return joined([opener, grouped.list.join(","), closer], len(lists))


def _refuse_variant(kind: pa.StructType, leaves: Iterator[Leaf]) -> None:
    """Refuse a VARIANT column, which Arrow gives only as a struct of undecoded bytes."""
    is_structured = {"metadata"} < set(kind.names) <= {"metadata", "value", "typed_value"}
    if is_structured and kind.field("metadata") == pa.field("metadata", pa.binary(), nullable=False):
        name = next(leaves).column.path.rpartition(".")[0]
        raise refusal("file_unreadable", f"The column `{name}` is a VARIANT, which cannot be read. Export it as JSON.")
