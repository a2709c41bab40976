"""Reads a file in pieces of whole lines."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from rowcall.connectors.readers import block
from rowcall.contracts import limits


def chunks_of_lines(path: Path) -> Iterator[bytes]:
    """A file's bytes after any UTF-8 mark, about a block at a time. Only a line past the size limit is cut."""
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        while chunk := file.read(block.BLOCK_BYTES) + _rest_of_line(file):
            yield chunk


def _rest_of_line(file: BinaryIO) -> bytes:
    start, rest = file.tell(), file.readline(limits.ROW_BYTES + 1)
    if lone_return := re.search(b"\r[^\n]", rest):
        return rest[: file.seek(start + lone_return.start() + 1) - start]
    return rest
