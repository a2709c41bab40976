"""A source's files: finding them, and holding one still while it is read."""

import glob
import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Protocol

from rowcall.contracts.definitions.settings import from_environment
from rowcall.contracts.definitions.source import DATE, Source
from rowcall.contracts.errors import FileRefusedError

# Within this long of a write, a second write may leave the same size and times.
CLOCK_GRAIN_SECONDS = 2
_DATE = r"((?:19|20)[0-9]{2}-[0-9]{2}-[0-9]{2}|(?:19|20)[0-9]{6})"
_WILDCARD = re.compile(r"(\{date\}|\*\*/?|\*|\?|\[[^\]]+\])")


@dataclass(frozen=True)
class Stat:
    fingerprint: str | None
    """Equal fingerprints mean equal content; None where the server says too little."""
    modified_at: float | None


class Location(Protocol):
    def stat(self) -> Stat: ...

    def fetch(self, folder: Path) -> Path:
        """The file on this machine, copied into the folder if need be."""


@dataclass(frozen=True)
class Arrival:
    name: str
    """The path as logs show it: relative to the workspace, and with no secret."""
    date: date | None
    location: Location


@dataclass(frozen=True)
class LocalFile:
    path: Path

    def stat(self) -> Stat:
        with _readable():
            stat = self.path.stat()
        return Stat(
            f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}", max(stat.st_mtime, stat.st_ctime)
        )

    def fetch(self, folder: Path) -> Path:
        return self.path


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileRefusedError.of("file_unreadable", f"Cannot read the file: {error.strerror}.") from error


def content_digest(path: Path) -> str:
    with _readable(), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def size_of(path: Path) -> int:
    with _readable():
        return path.stat().st_size


def lasting_fingerprint(stat: Stat) -> str | None:
    is_settled = stat.modified_at is None or time.time() - stat.modified_at > CLOCK_GRAIN_SECONDS
    return stat.fingerprint if is_settled else None


def as_glob(pattern: str) -> str:
    return pattern.replace(DATE, "[12]*[0-9]")


def date_in(pattern: str, path: str) -> date | None:
    """The date where the pattern has `{date}`, if the path matches and the date is real."""
    wildcards = {DATE: _DATE, "*": "[^/]*?", "**": ".*?", "**/": "(?:.*/)?", "?": "[^/]"}
    pieces = (
        wildcards.get(piece, piece.replace("[!", "[^")) if index % 2 else re.escape(piece)
        for index, piece in enumerate(_WILDCARD.split(pattern))
    )
    match = re.fullmatch("".join(pieces), path) if DATE in pattern else None
    try:
        return date.fromisoformat(match[1]) if match else None
    except ValueError:
        return None


def arrivals(root: Path, source: Source) -> tuple[list[Arrival], list[str]]:
    """The source's files in name order, and the names that match but for their date."""
    found: dict[str, Arrival] = {}
    for declared in source.path:
        if "://" in from_environment(declared):
            from rowcall.connectors.remote import remote_arrivals

            found |= {arrival.name: arrival for arrival in remote_arrivals(root, declared, source)}
        else:
            found |= {arrival.name: arrival for arrival in _local_arrivals(root, from_environment(declared))}
    ordered = [found[name] for name in sorted(found)]
    undated = [arrival.name for arrival in ordered if source.has_dated_paths and arrival.date is None]
    return [arrival for arrival in ordered if arrival.name not in undated], undated


def _local_arrivals(root: Path, pattern: str) -> Iterator[Arrival]:
    pattern = Path(pattern).expanduser().as_posix()
    for match in glob.iglob(as_glob(pattern), root_dir=root, recursive=True):  # noqa: PTH207
        # Office keeps a lock file of the same name beside a workbook that is open.
        if (root / match).is_file() and not Path(match).name.startswith("~$"):
            yield Arrival(_shown(root, root / match), date_in(pattern, Path(match).as_posix()), LocalFile(root / match))


def given_file(root: Path, source: Source, path: Path) -> Arrival:
    """A file named on the command line. It is dated if its name fits one of the source's patterns."""
    name = _shown(root, path)
    dates = (date_in(*pair) for pattern in source.path for pair in ((pattern, name), (Path(pattern).name, path.name)))
    return Arrival(name, next(filter(None, dates), None), LocalFile(path))


def _shown(root: Path, path: Path) -> str:
    whole = Path(os.path.normpath(path))
    if not whole.is_relative_to(root):
        whole = whole.parent.resolve() / whole.name
    shown = whole.relative_to(root) if whole.is_relative_to(root) else whole
    return shown.as_posix().encode(errors="backslashreplace").decode()
