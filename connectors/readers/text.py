"""Reads a UTF-8 file as numbered lines of text."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np
import polars as pl
import pyarrow as pa

from rowcall.connectors.readers import block
from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.threads import mapped_meanwhile
from rowcall.contracts import limits

# Each byte that does not decode becomes a private-use character. Only its line is rejected, and the byte is kept.
_FIRST_STAND_IN = 0x10FF00
UNDECODED = "[\U0010ff00-\U0010ffff]"
UNDECODED_PREFIX = chr(_FIRST_STAND_IN).encode()[:2]
KEEP_BYTES = "rowcall"
"""The name of the decoding error handler that turns bad bytes into those characters."""
GLANCE_BYTES = 2**23
"""The size of the blocks for a pass that keeps nothing. Smaller ones cost more in calls, and larger ones in memory."""

_END_BYTES = 2**16


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(_FIRST_STAND_IN + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(KEEP_BYTES, _stand_in)


def displayed(original: str) -> str:
    """A row's text, with each byte that did not decode written as its hexadecimal escape."""
    return re.sub(UNDECODED, lambda char: f"\\x{ord(char[0]) - _FIRST_STAND_IN:02x}", original)


def chunks_of_lines(path: Path, size: int | None = None) -> Iterator[bytes]:
    """Yield a file's bytes after any byte-order mark, a block of whole lines at a time. A huge line is cut."""
    size = size or _even_size(path.stat().st_size)
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        while chunk := file.read(_size_of_next_chunk(file, size)):
            yield chunk


def _even_size(total: int) -> int:
    """About a block's size, such that the file has an even number of equal ones, and no thread is left the last."""
    pairs = max(round(total / (2 * block.BLOCK_BYTES)), 1)
    return block.BLOCK_BYTES if total <= block.BLOCK_BYTES else total // (2 * pairs) + 1


def _size_of_next_chunk(file: BinaryIO, size: int) -> int:
    """A block and the rest of its last line. Reading both at once spares a copy."""
    start = file.tell()
    file.seek(start + size)
    rest = file.readline(limits.ROW_BYTES + 1)
    file.seek(start)
    lone_return = re.search(b"\r[^\n]", rest)
    return size + (lone_return.start() + 1 if lone_return else len(rest))


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors=KEEP_BYTES, newline="")


def line_blocks(
    path: Path, first_line: int = 1, last_line: int | None = None, size: int | None = None
) -> Iterator[pl.DataFrame]:
    """Yield blocks of a file's lines, in the columns `line`, its number, and `whole`, its text with the line end."""
    first = 1
    for whole in mapped_meanwhile(as_lines, chunks_of_lines(path, size)):
        lines = whole.to_frame("whole").with_row_index("line", offset=first)
        if (huge := lines.filter(pl.col("whole").str.len_bytes() > limits.ROW_BYTES)).height:
            message = f"The row at line {huge.item(0, 'line')} has more than {limits.ROW_BYTES:,} bytes."
            raise refusal("row_too_large", message)
        first += lines.height
        yield lines.filter(pl.col("line").is_between(first_line, last_line or first))
        if last_line is not None and first > last_line:
            return


def ends_its_last_line(path: Path) -> bool:
    """Whether a UTF-8 file ends with a line end, or with the end-of-file mark of DOS."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _END_BYTES, 0))
        end = file.read()
    # In a file whose lines end in CR LF, a final CR alone is a line end that was cut off.
    return end.endswith((b"\n", b"\x1a")) or (end.endswith(b"\r") and b"\r\n" not in end)


def is_all_utf8(path: Path) -> bool:
    """Whether a file is valid UTF-8 throughout. Polars checks that several times as fast as decoding it would."""
    try:
        chunks = chunks_of_lines(path, GLANCE_BYTES)
        return all(mapped_meanwhile(lambda chunk: _cut(chunk, np.array([0, len(chunk)])).len(), chunks))
    except pl.exceptions.PolarsError:
        return False


def as_lines(data: bytes) -> pl.Series:
    """The lines of these bytes, with their line ends."""
    try:
        lines = _cut_after_line_feeds(data)
    except pl.exceptions.PolarsError:
        lines = _cut_after_line_feeds(data.decode("utf-8", KEEP_BYTES).encode())
    if b"\r" in data and lines.str.contains("\r[^\n]").any():
        lines = lines.str.extract_all("[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+").explode()
    return lines


def _cut_after_line_feeds(data: bytes) -> pl.Series:
    """Split bytes into lines without copying them."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1
    return _cut(data, np.concatenate([[0], ends, [len(data)]]))


def _cut(data: bytes, offsets: np.ndarray) -> pl.Series:
    lines = pa.Array.from_buffers(pa.large_binary(), offsets.size - 1, [None, *map(pa.py_buffer, (offsets, data))])
    return pl.Series(lines).cast(pl.String)
