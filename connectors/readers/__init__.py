"""Opens a file of any supported format as blocks of rows."""

import gzip
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from rowcall.connectors.readers import csv_header, csv_records, text
from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Hints, Layout, Reading, refusal
from rowcall.connectors.readers.json_document import JsonDocument
from rowcall.connectors.readers.parquet import read_parquet
from rowcall.connectors.readers.workbook import read_workbook
from rowcall.connectors.scratch import Scratch
from rowcall.contracts import limits
from rowcall.contracts.data.jsontext import WHITE
from rowcall.contracts.errors import RowcallError

_GZIP, _ZSTD, _ZIP, _PARQUET = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"PAR1"
_NOT_DATA = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file; save it as .xlsx",
    b"%PDF": "a PDF",
    **dict.fromkeys((b"\x89PNG", b"\xff\xd8\xff\xe0", b"\xff\xd8\xff\xe1"), "a picture"),
    **dict.fromkeys((b"BZh9", b"\xfd7zX", b"7z\xbc\xaf", b"Rar!"), "compressed, but not with gzip, zstd or zip"),
}
_MOST_WRAPPINGS = 3


@contextmanager
def open_rows(path: Path, name: str, hints: Hints) -> Iterator[Reading]:
    with ExitStack() as cleanup:
        with _refusing():
            reading = _open(*_unwrapped(path, name, cleanup), hints, cleanup)
        yield replace(reading, blocks=_guarded(reading.blocks))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except RowcallError:
        raise
    except Exception as error:
        # Each library has its own errors for a damaged file, and their messages may quote its content.
        reason = (
            getattr(error, "strerror", None)
            or f"it is damaged, cut short or in another format ({type(error).__name__})"
        )
        raise refusal("file_unreadable", f"Cannot read the file: {reason}.") from error


def _guarded(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    with _refusing():
        yield from blocks


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _unwrapped(path: Path, name: str, cleanup: ExitStack) -> tuple[Path, str]:
    allowed = max(limits.EXPANSION_ALLOWANCE_BYTES, limits.EXPANSION_RATIO * path.stat().st_size)
    for _ in range(_MOST_WRAPPINGS):
        magic = _magic(path)
        stream: Any
        if magic.startswith((_GZIP, _ZSTD)):
            stream, name = _decompressing(path, magic), re.sub(r"(?i)\.(gz|gzip|zst|zstd)$", "", name)
        elif magic == _ZIP and (
            member := _only_member(archive := cleanup.enter_context(zipfile.ZipFile(path)), allowed)
        ):
            stream, name = archive.open(member), member.filename
        else:
            break
        path = _spare_file(cleanup)
        with stream, path.open("wb") as plain:
            while piece := stream.read(2**22):
                _check_expansion(plain.write(piece) and plain.tell(), allowed)
    return path, name


def _spare_file(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(Scratch())) / "spare"


def _decompressing(path: Path, magic: bytes) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(str(path), "zstd") if magic == _ZSTD else gzip.open(path)


def _check_expansion(size: int, allowed: int) -> None:
    if size > allowed:
        raise refusal(
            "file_too_large", f"The file expands to more than {allowed:,} bytes. Decompress it, or save it as CSV."
        )


def _only_member(archive: zipfile.ZipFile, allowed: int) -> zipfile.ZipInfo | None:
    """None for a workbook, which is a zip file too."""
    _check_expansion(size := sum(member.file_size for member in archive.infolist()), allowed)
    if "[Content_Types].xml" in archive.namelist():
        _check_expansion(size, limits.WORKBOOK_BYTES)
        return None
    if {"mimetype", "Index/Document.iwa"} & set(archive.namelist()):
        raise refusal("file_unreadable", "Cannot read an OpenDocument or Numbers file. Save it as .xlsx or CSV.")
    members = [
        each for each in archive.infolist() if not each.is_dir() and not re.search(r"(^|/)(\.|__MACOSX)", each.filename)
    ]
    if len(members) != 1:
        raise refusal(
            "archive_ambiguous", f"The zip file holds {len(members)} files. Send one file in each, or unpack it."
        )
    return members[0]


def _open(path: Path, name: str, hints: Hints, cleanup: ExitStack) -> Reading:
    magic, declared = _magic(path), hints.source.format
    if magic in _NOT_DATA:
        raise refusal("file_unreadable", f"Cannot read the file: it is {_NOT_DATA[magic]}.")
    if declared == "xlsx" or magic == _ZIP:
        return read_workbook(path, hints, cleanup)
    suffix = declared or PurePosixPath(name).suffix.lower().removeprefix(".")
    if declared == "parquet" or (magic == _PARQUET and suffix not in ("csv", "tsv")):
        return read_parquet(path, cleanup)
    path = text.as_utf8(path, hints.source.encoding, _spare_file(cleanup))
    stream = cleanup.enter_context(text.open_text(path))
    sample = stream.read(csv_header.SAMPLE_CHARACTERS)
    stream.seek(0)
    if suffix in ("json", "jsonl", "ndjson") or (suffix not in ("csv", "tsv") and re.match(r"\s*(\[\s*)?\{", sample)):
        is_lines = hints.source.records_at is None and _has_a_row_per_line(sample, suffix != "json")
        if is_lines:
            return Reading(Layout("json"), _json_lines(path))
        document = JsonDocument(stream, hints)
        return Reading(Layout("json"), document.blocks(), document.choices)
    return _delimited(path, sample, hints, "\t" if suffix == "tsv" else ",")


def _delimited(path: Path, sample: str, hints: Hints, default_delimiter: str) -> Reading:
    if re.match(r"(?i)\s*<(!doctype|html|table|\?xml)\b", sample):
        raise refusal("file_unreadable", "Cannot read the file: it is HTML or XML. Save it as CSV or .xlsx.")
    header = csv_header.find_header(sample, hints, default_delimiter)
    trusts_quotes = hints.source.doubtful_quotes == "load"
    rows = csv_records.records(text.line_blocks(path), header.layout, header.last_line, trusts_quotes)
    return Reading(
        header.layout,
        rows,
        {"delimiter": header.layout.delimiter} if header.layout.width == 1 and "," in sample else {},
    )


def _has_a_row_per_line(sample: str, is_expected: bool) -> bool:
    lines = [line.rstrip() for line in re.split("[\r\n]+", sample.strip())[:200]]
    if re.match(r"\[\s*($|[{\]])", lines[0]) or lines[0].endswith("["):
        return False
    objects = sum(line.startswith("{") and line.endswith("}") for line in lines)
    return not lines[0] or (is_expected and lines[0] != "{") or (len(lines) > 1 and objects * 2 >= len(lines))


def _json_lines(path: Path) -> Iterator[pl.DataFrame]:
    for lines in text.line_blocks(path):
        rows = lines.select(
            LINE, pl.col(LINE).alias(PLACE), pl.col("whole").str.strip_chars_end("\r\n").alias(ORIGINAL)
        )
        if (rows := rows.filter(pl.col(ORIGINAL).str.strip_chars(WHITE + "\x1a") != "")).height:
            yield rows
