"""Opens a file of any supported format as blocks of rows.

Each format has a folder, and gives its rows as CSV or JSON text. `parse` then turns a block of that text into values.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rowcall.connectors.disks import full_disk_reason
from rowcall.connectors.readers.block import ORIGINAL, Blocks, Reading, ReadOptions
from rowcall.connectors.readers.csv import header
from rowcall.connectors.readers.csv.file import read_csv
from rowcall.connectors.readers.decimal_commas import has_decimal_comma_in_json
from rowcall.connectors.readers.encoding import as_utf8, encoding_of
from rowcall.connectors.readers.endings import without_trailer
from rowcall.connectors.readers.json.file import read_json
from rowcall.connectors.readers.parquet.file import read_parquet
from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.readers.text import open_text
from rowcall.connectors.readers.workbooks.file import read_workbook
from rowcall.connectors.readers.wrappers import ZIP, first_bytes, spare_file, unwrapped
from rowcall.contracts.errors import RowcallError, is_panic

_PARQUET, _OLD_OFFICE = b"PAR1", b"\xd0\xcf\x11\xe0"
_NOT_DATA = {
    b"%PDF": "a PDF",
    **dict.fromkeys((b"\x89PNG", b"\xff\xd8\xff\xe0", b"\xff\xd8\xff\xe1"), "a picture"),
    **dict.fromkeys((b"BZh9", b"\xfd7zX", b"7z\xbc\xaf", b"Rar!"), "compressed, but not with gzip, zstd or zip"),
}


@contextmanager
def open_rows(path: Path, name: str, options: ReadOptions) -> Iterator[Reading]:
    """Open a file for reading. Any failure to read it, now or in a later block, is raised as `FileRefusedError`."""
    with ExitStack() as cleanup:
        with _refusing():
            reading = _open(*unwrapped(path, name, options.source.member, cleanup), options, cleanup)
        blocks = reading.blocks
        if reading.layout.format != "csv":
            blocks = without_trailer(blocks, reading.layout, options, reading.outline)
        yield replace(reading, blocks=_guarded(blocks))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        is_failure = isinstance(error, Exception) or is_panic(error)
        if not is_failure or isinstance(error, RowcallError) or full_disk_reason(error):
            raise
        # Each library has its own errors for a damaged file, and their messages may quote its content.
        damaged = f"it is damaged, cut short or in another format ({type(error).__name__})"
        reason = getattr(error, "strerror", None) or damaged
        raise refusal("file_unreadable", f"Cannot read the file: {reason}.") from error


def _guarded(blocks: Blocks) -> Blocks:
    with _refusing():
        yield from blocks


def _open(path: Path, name: str, options: ReadOptions, cleanup: ExitStack) -> Reading:
    magic, declared = first_bytes(path), options.source.format
    suffix = declared or PurePosixPath(name).suffix.lower().removeprefix(".")
    if magic in _NOT_DATA:
        raise refusal("file_unreadable", f"Cannot read the file: it is {_NOT_DATA[magic]}.")
    if declared in ("xlsx", "xls", "ods") or magic in (ZIP, _OLD_OFFICE):
        return read_workbook(path, options, cleanup)
    if declared == "parquet" or (magic == _PARQUET and suffix not in ("csv", "tsv")):
        reading = read_parquet(path, cleanup)
        blocks = () if options.source.decimal_mark == "." else read_parquet(path, cleanup).blocks
        doubtful_dot = any(has_decimal_comma_in_json(block[ORIGINAL]) for block in blocks)
        return replace(reading, layout=replace(reading.layout, doubtful_dot=doubtful_dot))
    encoding = encoding_of(path, options.source.encoding)
    path = as_utf8(path, encoding, spare_file(cleanup))
    with open_text(path) as stream:
        sample = stream.read(header.SAMPLE_CHARACTERS)
    looks_like_json = re.match(r"\s*(\[\s*)?\{|\s*\[\s*\[", sample)
    if suffix in ("json", "jsonl", "ndjson") or (suffix not in ("csv", "tsv") and looks_like_json):
        reading = read_json(path, sample, options, cleanup, expects_lines=suffix != "json")
    else:
        reading = read_csv(path, sample, options, "\t" if suffix == "tsv" else ",")
    reading.outline.encoding = encoding.name
    return reading
