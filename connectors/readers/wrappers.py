"""Decompresses a gzip, zstd or zip file, so that the data file inside can be read."""

import gzip
import re
import zipfile
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.scratch import Scratch
from rowcall.contracts import limits

ZIP = b"PK\x03\x04"
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_DEFLATE64, _ENCRYPTED = 9, 0x1
_MOST_WRAPPINGS, _MOST_LISTED = 3, 5


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def spare_file(cleanup: ExitStack) -> Path:
    """A path for a temporary file, which is removed when `cleanup` closes."""
    return Path(cleanup.enter_context(Scratch())) / "spare"


def unwrapped(path: Path, name: str, member: str | None, cleanup: ExitStack) -> tuple[Path, str]:
    """Decompress a file, and give the innermost one and its name. `member` chooses among a zip's files."""
    allowed = max(limits.EXPANSION_ALLOWANCE_BYTES, limits.EXPANSION_RATIO * path.stat().st_size)
    for _ in range(_MOST_WRAPPINGS):
        magic = first_bytes(path)
        stream: Any
        if magic.startswith((_GZIP, _ZSTD)):
            stream, name = _decompressing(path, magic), re.sub(r"(?i)\.(gz|gzip|zst|zstd)$", "", name)
        elif magic == ZIP and not _is_workbook(archive := cleanup.enter_context(zipfile.ZipFile(path)), allowed):
            chosen = _chosen_member(archive, member)
            stream, name = archive.open(chosen), chosen.filename
        else:
            break
        path = spare_file(cleanup)
        with stream, path.open("wb") as plain:
            while piece := stream.read(2**22):
                plain.write(piece)
                _check_expansion(plain.tell(), allowed)
    return path, name


def _decompressing(path: Path, magic: bytes) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(str(path), "zstd") if magic == _ZSTD else gzip.open(path)


def _check_expansion(size: int, allowed: int) -> None:
    if size > allowed:
        message = f"The file expands to more than {allowed:,} bytes. Decompress it, or save it as CSV."
        raise refusal("file_too_large", message)


def _is_workbook(archive: zipfile.ZipFile, allowed: int) -> bool:
    """Whether a zip file is a workbook. One that expands too far is refused."""
    names = set(archive.namelist())
    if "Index/Document.iwa" in names:
        raise refusal("file_unreadable", "Cannot read a Numbers file. Save it as .xlsx or CSV.")
    if is_workbook := not names.isdisjoint(("[Content_Types].xml", "mimetype")):
        _check_expansion(sum(entry.file_size for entry in archive.infolist()), min(allowed, limits.WORKBOOK_BYTES))
    return is_workbook


def _chosen_member(archive: zipfile.ZipFile, wanted: str | None) -> zipfile.ZipInfo:
    entries = (entry for entry in archive.infolist() if not entry.is_dir())
    files = [entry for entry in entries if not re.search(r"(^|/)(\.|__MACOSX)", entry.filename)]
    matching = [entry for entry in files if wanted is None or _is_named(entry.filename, wanted)]
    if len(matching) != 1:
        listed = ", ".join(entry.filename for entry in (matching or files)[:_MOST_LISTED])
        holds = f"holds {len(matching)} files{' that `member` matches' if wanted else ''}"
        has = f"{'' if matching else '; it has'} ({listed})" if files else ""
        raise refusal("archive_ambiguous", f"The zip file {holds}{has}. Name the one to read with `member`.")
    (chosen,) = matching
    if chosen.flag_bits & _ENCRYPTED:
        raise refusal("file_unreadable", "Cannot read the file: the zip is protected by a password. Unpack it first.")
    if chosen.compress_type not in _ZIP_METHODS:
        method = "Deflate64" if chosen.compress_type == _DEFLATE64 else f"method {chosen.compress_type}"
        message = f"Cannot read the file: the zip is compressed with {method}. Unpack it, or zip it with plain Deflate."
        raise refusal("file_unreadable", message)
    return chosen


def _is_named(path: str, wanted: str) -> bool:
    """Whether a zip member's path, or its name alone, equals `wanted` or matches it as a glob."""
    return any(name == wanted or fnmatchcase(name, wanted) for name in (path, PurePosixPath(path).name))
