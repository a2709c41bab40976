"""A file's bytes as lines of text."""

import codecs
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np
import polars as pl
import pyarrow as pa

from rowcall.connectors.readers.block import BLOCK_BYTES, too_long
from rowcall.connectors.readers.encoding import encoding_of
from rowcall.contracts import limits

# A byte that does not decode becomes one of these private characters, so it costs its line and is not lost.
_FIRST_STAND_IN = 0x10FF00
UNDECODED = "[\U0010ff00-\U0010ffff]"
UNDECODED_PREFIX = chr(_FIRST_STAND_IN).encode()[:2]
_STAND_IN = "rowcall"


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(_FIRST_STAND_IN + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_STAND_IN, _stand_in)


def displayed(original: str) -> str:
    return re.sub(UNDECODED, lambda char: f"\\x{ord(char[0]) - _FIRST_STAND_IN:02x}", original)


def as_utf8(path: Path, encoding: str | None, spare: Path) -> Path:
    encoding = encoding_of(path, encoding)
    if encoding in ("utf-8", "utf-8-sig"):
        return path
    with (
        path.open(encoding=encoding, errors=_STAND_IN, newline="") as text,
        spare.open("w", encoding="utf-8", newline="") as copy,
    ):
        shutil.copyfileobj(text, copy, 2**20)
    return spare


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors=_STAND_IN, newline="")


def line_blocks(path: Path) -> Iterator[pl.DataFrame]:
    """The numbered lines of a UTF-8 file, each `whole` with its line end."""
    first = 1
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        while data := file.read(BLOCK_BYTES) + _rest_of_line(file):
            lines = _lines(data).with_row_index("line", offset=first)
            if (huge := lines.filter(pl.col("whole").str.len_bytes() > limits.ROW_BYTES)).height:
                raise too_long(huge.item(0, "line"))
            first += lines.height
            yield lines


def _rest_of_line(file: BinaryIO) -> bytes:
    start, rest = file.tell(), file.readline(limits.ROW_BYTES + 1)
    if lone_return := re.search(b"\r[^\n]", rest):
        return rest[: file.seek(start + lone_return.start() + 1) - start]
    return rest


def _lines(data: bytes) -> pl.DataFrame:
    try:
        lines = _cut_after_line_feeds(data)
    except pl.exceptions.PolarsError:
        lines = _cut_after_line_feeds(data.decode("utf-8", _STAND_IN).encode())
    if b"\r" in data and lines.str.contains("\r[^\n]").any():
        lines = lines.str.extract_all("[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+").explode()
    return lines.to_frame("whole")


def _cut_after_line_feeds(data: bytes) -> pl.Series:
    """The lines point into the bytes, which are not copied."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1
    offsets = np.concatenate([[0], ends, [len(data)]])
    lines = pa.Array.from_buffers(pa.large_binary(), ends.size + 1, [None, *map(pa.py_buffer, (offsets, data))])
    return pl.Series(lines).cast(pl.String)
