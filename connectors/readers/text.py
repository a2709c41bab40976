"""A file's bytes as lines of text."""

import codecs
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl
import pyarrow as pa

from rowcall.connectors.readers.block import too_long
from rowcall.connectors.readers.chunks import chunks_of_lines
from rowcall.connectors.readers.encoding import UTF8, Encoding, is_utf8
from rowcall.contracts import limits

# A byte that does not decode becomes one of these private characters, so it costs its line and is not lost.
_FIRST_STAND_IN = 0x10FF00
UNDECODED = "[\U0010ff00-\U0010ffff]"
UNDECODED_PREFIX = chr(_FIRST_STAND_IN).encode()[:2]
_STAND_IN = "rowcall"
_END_BYTES = 2**16


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(_FIRST_STAND_IN + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_STAND_IN, _stand_in)


def displayed(original: str) -> str:
    return re.sub(UNDECODED, lambda char: f"\\x{ord(char[0]) - _FIRST_STAND_IN:02x}", original)


def as_utf8(path: Path, encoding: Encoding, spare: Path) -> Path:
    """The file itself if it is UTF-8, or else a copy that is."""
    if encoding.name == UTF8:
        return path
    with spare.open("w", encoding=UTF8, newline="") as copy:
        if encoding.has_some_utf8:
            lines = (line for chunk in chunks_of_lines(path) for line in chunk.splitlines(keepends=True))
            copy.writelines(_decoded_unless_utf8(line, encoding.name) for line in lines)
        else:
            with path.open(encoding=encoding.name, errors=_STAND_IN, newline="") as text:
                shutil.copyfileobj(text, copy, 2**20)
    return spare


def _decoded_unless_utf8(line: bytes, encoding: str) -> str:
    """A line of UTF-8 is read as ASCII, so that it keeps its bytes and is rejected."""
    return line.decode("ascii" if is_utf8(line) else encoding, _STAND_IN)


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors=_STAND_IN, newline="")


def line_blocks(path: Path, first_line: int = 1, last_line: int | None = None) -> Iterator[pl.DataFrame]:
    """The numbered lines of a UTF-8 file, each `whole` with its line end."""
    first = 1
    for chunk in chunks_of_lines(path):
        lines = _lines(chunk).with_row_index("line", offset=first)
        if (huge := lines.filter(pl.col("whole").str.len_bytes() > limits.ROW_BYTES)).height:
            raise too_long(huge.item(0, "line"))
        first += lines.height
        yield lines.filter(pl.col("line").is_between(first_line, last_line or first))
        if last_line is not None and first > last_line:
            return


def ends_its_last_line(path: Path) -> bool:
    """Whether a line end, or the end-of-file mark of DOS, closes a UTF-8 file."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _END_BYTES, 0))
        end = file.read()
    # Among lines that end in CR LF, a last CR is half a line end.
    return end.endswith((b"\n", b"\x1a")) or (end.endswith(b"\r") and b"\r\n" not in end)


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
