"""Reads a Parquet file. Each row becomes a JSON object, whose line is its number in the file."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from math import ceil
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from rowcall.connectors.readers.block import BLOCK_BYTES, LINE, ORIGINAL, PLACE, Layout, Reading, unique_names
from rowcall.connectors.readers.parquet.rows import json_rows
from rowcall.connectors.readers.refusals import check_width, refusal

# Read few rows at a time. Their decoded size is unknown, since Parquet stores a repeated long text only once.
_ROWS_PER_READ = 256
_JSON_BYTES_PER_CELL = 24
_COPIES = 4
"""How many times a value is in memory on its way from Arrow to a line of JSON."""
_UNEVEN_LISTS = (
    "A column of lists has fewer values than it states. DuckDB writes a fixed-size array with nulls so; export it as"
    " a list."
)


def read_parquet(path: Path, cleanup: ExitStack) -> Reading:
    file = cleanup.enter_context(_open(path, int96_unit="us"))
    names = tuple(unique_names(file.schema_arrow.names))
    check_width(len(names))
    batches = _small_batches(file)
    if any(column.physical_type == "INT96" for column in file.schema):
        # Read INT96 timestamps twice. In Arrow, only microseconds cover every year, and only nanoseconds every digit.
        in_nanoseconds = _small_batches(cleanup.enter_context(_open(path, int96_unit="ns")))
        batches = map(_side_by_side, batches, in_nanoseconds)
    return Reading(Layout("json", names), _blocks(_large_batches(batches), names, list(file.schema)))


def _open(path: Path, int96_unit: str) -> Any:
    from pyarrow.parquet import ParquetFile

    try:
        return ParquetFile(path, coerce_int96_timestamp_unit=int96_unit, pre_buffer=False, buffer_size=2**16)
    except pa.ArrowNotImplementedError as error:
        message = f"A column has a type that cannot be read ({error}). Export it as text."
        raise refusal("file_unreadable", message) from error


def _small_batches(file: Any) -> Iterator[pa.RecordBatch]:
    """The file's rows, a few at a time, with dictionaries decoded so that a batch's size is that of its values."""
    schema = pa.schema(map(_decoded, file.schema_arrow))
    has_dictionaries = schema != file.schema_arrow
    try:
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(_ROWS_PER_READ, [group], use_threads=False):
                yield batch.cast(schema) if has_dictionaries else batch
    except pa.ArrowInvalid as error:
        if "Length spanned by list offsets" in str(error):
            raise refusal("file_unreadable", _UNEVEN_LISTS) from error
        raise


def _decoded(field: pa.Field) -> pa.Field:
    """The field with each dictionary in its type replaced by the type of the dictionary's values."""
    match kind := field.type:
        case pa.DictionaryType():
            kind = kind.value_type
        case pa.StructType():
            kind = pa.struct(map(_decoded, kind))
        case pa.MapType():
            kind = pa.map_(_decoded(kind.key_field), _decoded(kind.item_field))
        case pa.ListType() | pa.LargeListType() if (item := _decoded(kind.value_field)) != kind.value_field:
            kind = pa.large_list(item)
    return field.with_type(kind)


def _side_by_side(left: pa.RecordBatch, right: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch(left.columns + right.columns, names=left.column_names + right.column_names)


def _large_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The batches joined, or cut, to about the size of a block."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        size += batch.get_total_buffer_size() * _COPIES + batch.num_rows * batch.num_columns * _JSON_BYTES_PER_CELL
        if size >= BLOCK_BYTES:
            rows = pa.concat_batches(waiting)
            step = ceil(rows.num_rows / (size // BLOCK_BYTES))
            waiting, size = [], 0
            yield from (rows.slice(start, step) for start in range(0, rows.num_rows, step))
    if waiting:
        yield pa.concat_batches(waiting)


def _blocks(batches: Iterator[pa.RecordBatch], names: Sequence[str], schema: Sequence[Any]) -> Iterator[pl.DataFrame]:
    first_line = 1
    for batch in batches:
        columns, in_nanoseconds = batch.columns[: len(names)], batch.columns[len(names) :]
        rows = json_rows(names, columns, schema, in_nanoseconds).to_frame(ORIGINAL)
        yield rows.with_row_index(LINE, first_line).with_columns(pl.col(LINE).alias(PLACE))
        first_line += batch.num_rows
