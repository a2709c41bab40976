"""Parquet files. Each row becomes a JSON object, whose line is its number in the file."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.readers.block import BLOCK_BYTES, LINE, ORIGINAL, PLACE, Layout, Reading, check_width


def read_parquet(path: Path, cleanup: ExitStack) -> Reading:
    import pyarrow.parquet

    file = cleanup.enter_context(pyarrow.parquet.ParquetFile(path))
    names = tuple(file.schema_arrow.names)
    check_width(len(names))
    return Reading(Layout("json", names), _blocks(file))


def _blocks(file: Any) -> Iterator[pl.DataFrame]:
    groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
    row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    first = 1
    for batch in file.iter_batches(max(BLOCK_BYTES // (row_bytes + 24 * len(file.schema_arrow) + 1), 1)):
        frame, text = pl.DataFrame(batch), io.BytesIO()
        frame.with_columns(
            pl.selectors.binary().bin.encode("base64"), pl.selectors.float().fill_nan(None)
        ).write_ndjson(text)
        lines = pl.read_lines(text.getvalue(), name=ORIGINAL, row_index_name=LINE, row_index_offset=first)
        yield lines.with_columns(pl.col(LINE).alias(PLACE))
        first += frame.height
