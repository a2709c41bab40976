"""A file's bytes as lines of text."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import polars as pl

from rowcall.connectors.readers.block import BLOCK_CHARACTERS, too_long
from rowcall.contracts import limits

# A byte that does not decode becomes one of these private characters, so it costs its line and is not lost.
_FIRST_STAND_IN = 0x10FF00
UNDECODED = "[\U0010ff00-\U0010ffff]"
_SAMPLE_BYTES = 2**16


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(_FIRST_STAND_IN + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("rowcall", _stand_in)


def displayed(original: str) -> str:
    return re.sub(UNDECODED, lambda char: f"\\x{ord(char[0]) - _FIRST_STAND_IN:02x}", original)


def open_text(path: Path, encoding: str | None) -> TextIO:
    stream = path.open(encoding=encoding or _encoding(path), errors="rowcall", newline="")
    if stream.read(1) != "\ufeff":
        stream.seek(0)
    return stream


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        head = sample = file.read(_SAMPLE_BYTES)
        is_wide = head.count(0) * 8 > len(head) or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        while sample and sample.isascii() and not is_wide:
            sample = file.read(_SAMPLE_BYTES)
        sample += b"" if is_wide else file.read(_SAMPLE_BYTES)
    if not is_wide:
        # One damaged byte must cost its line, not turn every accent in a UTF-8 file into two.
        accented = len(sample.decode("utf-8", "ignore")) - len(sample.decode("ascii", "ignore"))
        return "utf-8" if accented or sample.isascii() or head.startswith(codecs.BOM_UTF8) else "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(head, cp_isolation=["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"], threshold=1.0).best()
    return best.encoding if best else "utf-8"


def line_blocks(stream: TextIO) -> Iterator[pl.DataFrame]:
    """Numbered lines, each `whole` with its line end."""
    first = 1
    while text := stream.read(BLOCK_CHARACTERS):
        block = pl.Series("whole", [text + stream.readline(limits.ROW_CHARACTERS + 1)])
        if "\r" in text and block.str.contains("\r[^\n]").item():
            lines = block.str.extract_all("[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
        else:
            lines = block.str.split("\n", inclusive=True)
        frame = lines.explode().to_frame().filter(pl.col("whole") != "").with_row_index("line", offset=first)
        huge = frame.filter(pl.col("whole").str.len_bytes() > limits.ROW_CHARACTERS)
        if (huge := huge.filter(pl.col("whole").str.len_chars() > limits.ROW_CHARACTERS)).height:
            raise too_long(huge.item(0, "line"))
        first += frame.height
        yield frame
