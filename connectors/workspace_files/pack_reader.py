"""Reads a pack's files from a folder or an archive. An archive is never unpacked to disk."""

import bz2
import gzip
import io
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from rowcall.contracts import limits
from rowcall.contracts.errors import DefinitionError, Problem
from rowcall.contracts.packs import INVALID, MANIFEST_FILE, MOST_BYTES, MOST_ENTRIES
from rowcall.contracts.packs.manifest import Pack
from rowcall.contracts.packs.paths import is_safe

ReadPackFile = Callable[[str], bytes]
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)
_TOO_LARGE = f"holds more than {MOST_BYTES // 2**20} MiB or {MOST_ENTRIES:,} entries; split the pack"
_MISSING = "is not a file in the pack; add it, or correct the path"


class _Entry(NamedTuple):
    name: str
    size: int
    is_plain: bool
    open: Callable[[], Any]


def read_pack(path: Path) -> Pack:
    """Read and check a pack, given its folder, its manifest, or a zip or tar archive."""
    try:
        if path.is_dir() or path.name == MANIFEST_FILE:
            source = folder_source(path if path.is_dir() else path.parent)
        else:
            source = _archive_source(path)
    except ValueError as error:
        raise DefinitionError(Problem(INVALID, f"The pack {error}.", file=str(path))) from None
    try:
        manifest = source(MANIFEST_FILE)
    except ValueError as error:
        raise DefinitionError(Problem(INVALID, f"{MANIFEST_FILE} {error}.", file=str(path))) from None
    return Pack.read(manifest, source)


def folder_source(folder: Path) -> ReadPackFile:
    def source(name: str) -> bytes:
        path = Path(os.path.realpath(folder / name))
        if not path.is_relative_to(os.path.realpath(folder)):
            raise ValueError("is a link that leads out of the pack; put the file itself there")
        if not os.access(path, os.F_OK) or not path.is_file():
            raise ValueError(_MISSING)
        return _limited(partial(path.open, "rb"))

    return source


def _limited(opened: Callable[[], Any]) -> bytes:
    try:
        with opened() as file:
            content: bytes = file.read(limits.DEFINITION_BYTES + 1)
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or "it is damaged or encrypted"
        raise ValueError(f"cannot be read ({reason})") from None
    if len(content) > limits.DEFINITION_BYTES:
        raise ValueError(f"is larger than {limits.DEFINITION_BYTES:,} bytes; split it")
    return content


def _archive_source(path: Path) -> ReadPackFile:
    if not path.is_file():
        raise ValueError("does not exist; name its folder or archive")
    try:
        entries = _checked(_entries(path))
    except (*_DAMAGE, UnicodeError):
        raise ValueError("is neither a folder nor a whole zip or tar archive; get it again") from None
    # Archivers often put everything inside one folder.
    tops = [name.removesuffix(MANIFEST_FILE) for name in entries if name.partition("/")[2] == MANIFEST_FILE]
    prefix = tops[0] if len(tops) == 1 and MANIFEST_FILE not in entries else ""

    def source(name: str) -> bytes:
        if prefix + name not in entries:
            raise ValueError(_MISSING)
        return _limited(entries[prefix + name].open)

    return source


def _checked(listed: Iterator[_Entry]) -> dict[str, _Entry]:
    entries, size = dict[str, _Entry](), 0
    for entry in listed:
        name, size = entry.name.removeprefix("./"), size + entry.size
        if len(entries) >= MOST_ENTRIES or size > MOST_BYTES:
            raise ValueError(_TOO_LARGE)
        if not entry.is_plain or not is_safe(name) or name in entries:
            raise ValueError(f"has a link, an unsafe path or a repeated name at {name!r}; pack plain files, each once")
        entries[name] = entry
    return entries


def _whole(file: IO[bytes]) -> bytes:
    with file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise ValueError(_TOO_LARGE)
    return content


def _entries(path: Path) -> Iterator[_Entry]:
    content = _whole(path.open("rb"))
    if content.startswith(b"PK"):
        return _zipped(content)
    unpack = next((unpack for magic, unpack in _UNPACKERS.items() if content.startswith(magic)), None)
    return _tarred(_whole(unpack(io.BytesIO(content))) if unpack else content)


def _zipped(content: bytes) -> Iterator[_Entry]:
    # zipfile lists every entry before it gives the first.
    if content.count(b"PK\x01\x02") > MOST_ENTRIES:
        raise ValueError(_TOO_LARGE)
    archive = zipfile.ZipFile(io.BytesIO(content))
    for member in archive.infolist():
        # Only deflate is unpacked a bounded piece at a time.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("is a zip archive that is not compressed with deflate; pack it again")
        if not member.filename.endswith("/"):
            is_plain = stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG)
            yield _Entry(member.filename, member.file_size, is_plain, partial(archive.open, member))


def _tarred(content: bytes) -> Iterator[_Entry]:
    archive = tarfile.TarFile(fileobj=io.BytesIO(content))
    for number, member in enumerate(archive):
        if number >= MOST_ENTRIES:
            raise ValueError(_TOO_LARGE)
        if not member.isdir():
            is_plain = member.isfile() and member.size >= 0
            yield _Entry(member.name, member.size, is_plain, partial(archive.extractfile, member))
