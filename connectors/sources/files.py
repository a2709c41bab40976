"""Lists a source's files, and tells which are still being written."""

import glob
import hashlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from rowcall.connectors.sources.arrival import WILDCARD, Arrival, Stat
from rowcall.contracts.definitions.settings import from_environment
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.parsing.path_dates import path_pattern

# File times are coarse: two writes within this many seconds may leave the same size and times.
CLOCK_GRAIN_SECONDS = 2
_HTTP_CLOCK_GRAIN_SECONDS = 1
_NUMBER = re.compile(r"(?P<date>(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9])[0-9]*|[0-9]+")


@dataclass(frozen=True)
class LocalFile:
    path: Path

    def stat(self) -> Stat:
        with _readable():
            stat = self.path.stat()
        fingerprint = f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"
        return Stat(fingerprint, max(stat.st_mtime, stat.st_ctime), stat.st_size)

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
    """A file's fingerprint, or None if it was written so lately that a second write might not change it."""
    is_settled = stat.modified_at is None or time.time() - stat.modified_at > CLOCK_GRAIN_SECONDS
    return stat.fingerprint if is_settled else None


def unsettled(listed: list[Arrival], settle: timedelta) -> dict[str, float]:
    """The names of the files that were modified within `settle`, each with the seconds that it has yet to go."""
    young: dict[Arrival, Stat] = {}
    for arrival in listed:
        with suppress(FileRefusedError):
            stat = arrival.location.stat()
            if 0 <= time.time() - (stat.modified_at or 0) < settle.total_seconds():
                young[arrival] = stat
    if on_web := {arrival: stat for arrival, stat in young.items() if stat.is_from_web}:
        # A file generated on request always looks new. Check again, and keep it if its time moved but its size did not.
        time.sleep(_HTTP_CLOCK_GRAIN_SECONDS)
        for arrival, before in on_web.items():
            with suppress(FileRefusedError):
                after = arrival.location.stat()
                if after.modified_at != before.modified_at and not after.differs_from(before):
                    del young[arrival]
    begun = time.time() - settle.total_seconds()
    return {arrival.name: max((stat.modified_at or 0) - begun, 0) for arrival, stat in young.items()}


def arrivals(root: Path, source: Source, days: Sequence[date] = ()) -> tuple[list[Arrival], list[str]]:
    """List the source's files by date and name, and separately the names that match the path but have no valid date.

    A web server with no index page cannot be listed, so it is asked for the file of each of the `days`.
    """
    listed = matching(root, source, source.path, days)
    if listed and source.companion_paths:
        companions = {companion.name for companion in matching(root, source, source.companion_paths, days)}
        listed = [arrival for arrival in listed if arrival.name not in companions]
    if not source.has_dated_paths:
        return listed, []
    instants = {arrival: arrival.date.instant("UTC") for arrival in listed if arrival.date}
    return sorted(instants, key=instants.__getitem__), [arrival.name for arrival in listed if arrival.date is None]


def matching(root: Path, source: Source, patterns: Sequence[str], days: Sequence[date]) -> list[Arrival]:
    """The files that fit any of the patterns, in name order. URLs are opened with the source's `storage_options`."""
    by_name: dict[str, Arrival] = {}
    for declared in patterns:
        if "://" in from_environment(declared):
            from rowcall.connectors.sources.listing import remote_arrivals

            by_name |= {arrival.name: arrival for arrival in remote_arrivals(root, declared, source, days)}
        else:
            by_name |= {arrival.name: arrival for arrival in _local_arrivals(root, from_environment(declared))}
    return [by_name[name] for name in sorted(by_name, key=_natural_order)]


def _natural_order(name: str) -> tuple[str, str]:
    """Sort numbers by their value, so that `part_9` precedes `part_10`. Digits after a date are a time of day."""

    def with_length(number: re.Match[str]) -> str:
        digits = number[0].lstrip("0")
        return f"{len(number['date'] or digits):03}{digits}"

    return _NUMBER.sub(with_length, name), name


def _check_folders(root: Path, pattern: str) -> None:
    """Fail if a folder that the pattern leads through cannot be read, which `glob` would take for an empty one."""
    parts = Path(pattern).parts
    for depth, part in enumerate(parts):
        parents = Path(*parts[: depth + (part == "**")])
        for folder in glob.iglob(f"{parents}/", root_dir=root, recursive=True):  # noqa: PTH207
            try:
                os.stat(f"{root / folder}/.")  # noqa: PTH116 (Path would drop the dot, which is what enters the folder)
                if WILDCARD.search(part):
                    os.scandir(root / folder).close()
            except OSError as error:
                message = f"Cannot list the folder {_shown(root, root / folder)}: {error.strerror}."
                raise FileRefusedError.of("source_unreachable", message) from error


def _local_arrivals(root: Path, path: str) -> Iterator[Arrival]:
    pattern = path_pattern(Path(path).expanduser().as_posix())
    _check_folders(root, pattern.glob)
    for match in glob.iglob(pattern.glob, root_dir=root, recursive=True):  # noqa: PTH207
        # Office keeps a lock file of the same name beside a workbook that is open.
        if (root / match).is_file() and not Path(match).name.startswith("~$"):
            yield Arrival(_shown(root, root / match), pattern.date_in(Path(match).as_posix()), LocalFile(root / match))


def given_file(root: Path, source: Source, path: Path) -> Arrival:
    """The `Arrival` for a file named on the command line. It gets a date if its name fits a pattern of the source."""
    name = _shown(root, path)
    dates = (path_pattern(pattern).date_in_end(name) for pattern in source.path)
    return Arrival(name, next(filter(None, dates), None), LocalFile(path))


def _shown(root: Path, path: Path) -> str:
    whole = Path(os.path.normpath(path))
    if not whole.is_relative_to(root):
        whole = whole.parent.resolve() / whole.name
    shown = whole.relative_to(root) if whole.is_relative_to(root) else whole
    return shown.as_posix().encode(errors="backslashreplace").decode()
