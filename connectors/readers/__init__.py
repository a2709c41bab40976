"""Opens a file of any supported format as blocks of rows."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rowcall.connectors.disks import full_disk_reason
from rowcall.connectors.readers import csv_header, text
from rowcall.connectors.readers.block import ORIGINAL, Blocks, Hints, Reading, refusal
from rowcall.connectors.readers.csv_file import read_csv
from rowcall.connectors.readers.decimal_commas import has_decimal_comma_in_json
from rowcall.connectors.readers.encoding import encoding_of
from rowcall.connectors.readers.json_file import read_json
from rowcall.connectors.readers.parquet import read_parquet
from rowcall.connectors.readers.trailers import without_trailer
from rowcall.connectors.readers.workbook import read_workbook
from rowcall.connectors.readers.wrappers import ZIP, first_bytes, spare_file, unwrapped
from rowcall.contracts.errors import RowcallError, is_panic

_PARQUET, _OLD_OFFICE = b"PAR1", b"\xd0\xcf\x11\xe0"
_NOT_DATA = {
    b"%PDF": "a PDF",
    **dict.fromkeys((b"\x89PNG", b"\xff\xd8\xff\xe0", b"\xff\xd8\xff\xe1"), "a picture"),
    **dict.fromkeys((b"BZh9", b"\xfd7zX", b"7z\xbc\xaf", b"Rar!"), "compressed, but not with gzip, zstd or zip"),
}


@contextmanager
def open_rows(path: Path, name: str, hints: Hints) -> Iterator[Reading]:
    """Whatever keeps the file from being read, now or in a later block, is raised as its refusal."""
    with ExitStack() as cleanup:
        with _refusing():
            reading = _open(*unwrapped(path, name, hints.source.member, cleanup), hints, cleanup)
        blocks = reading.blocks
        if reading.layout.format != "csv":
            blocks = without_trailer(blocks, reading.layout, hints.source.trailer, reading.outline)
        yield replace(reading, blocks=_guarded(blocks))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if (
            isinstance(error, RowcallError)
            or full_disk_reason(error)
            or not (isinstance(error, Exception) or is_panic(error))
        ):
            raise
        # Each library has its own errors for a damaged file, and their messages may quote its content.
        reason = (
            getattr(error, "strerror", None)
            or f"it is damaged, cut short or in another format ({type(error).__name__})"
        )
        raise refusal("file_unreadable", f"Cannot read the file: {reason}.") from error


def _guarded(blocks: Blocks) -> Blocks:
    with _refusing():
        yield from blocks


def _open(path: Path, name: str, hints: Hints, cleanup: ExitStack) -> Reading:
    magic, declared = first_bytes(path), hints.source.format
    suffix = declared or PurePosixPath(name).suffix.lower().removeprefix(".")
    if magic in _NOT_DATA:
        raise refusal("file_unreadable", f"Cannot read the file: it is {_NOT_DATA[magic]}.")
    if declared in ("xlsx", "xls", "ods") or magic in (ZIP, _OLD_OFFICE):
        return read_workbook(path, hints, cleanup)
    if declared == "parquet" or (magic == _PARQUET and suffix not in ("csv", "tsv")):
        return _read_parquet(path, hints, cleanup)
    encoding = encoding_of(path, hints.source.encoding)
    path = text.as_utf8(path, encoding, spare_file(cleanup))
    with text.open_text(path) as stream:
        sample = stream.read(csv_header.SAMPLE_CHARACTERS)
    if suffix in ("json", "jsonl", "ndjson") or (
        suffix not in ("csv", "tsv") and re.match(r"\s*(\[\s*)?\{|\s*\[\s*\[", sample)
    ):
        reading = read_json(path, sample, hints, cleanup, expects_lines=suffix != "json")
    else:
        reading = read_csv(path, sample, hints, "\t" if suffix == "tsv" else ",")
    reading.outline.encoding = encoding.name
    return reading


def _read_parquet(path: Path, hints: Hints, cleanup: ExitStack) -> Reading:
    reading = read_parquet(path, cleanup)
    blocks = () if hints.source.decimal_mark == "." else read_parquet(path, cleanup).blocks
    doubtful_dot = any(has_decimal_comma_in_json(block[ORIGINAL]) for block in blocks)
    return replace(reading, layout=replace(reading.layout, doubtful_dot=doubtful_dot))
