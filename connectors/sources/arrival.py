"""The types for a file that matches a source's path, local or remote."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.parsing.path_dates import PathDate, path_pattern

WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Stat:
    """What can be known of a file without reading it."""

    fingerprint: str | None
    """Text that changes when the file does, made from its size, times or ETag. None if the server gives too little."""
    modified_at: float | None
    size: int | None
    is_from_web: bool = False
    """Whether it came over HTTP. A file generated on request gets a new time, and often a new ETag, at each request."""

    def differs_from(self, earlier: "Stat") -> bool:
        return self.size != earlier.size if self.is_from_web else self.fingerprint != earlier.fingerprint


class UnreachableError(FileRefusedError):
    """A server cannot be used, for this `reason`."""

    reason: str


class Location(Protocol):
    def stat(self) -> Stat: ...

    def fetch(self, folder: Path) -> Path:
        """Return the file's path on this machine, downloading it into the folder if need be."""


@dataclass(frozen=True)
class Arrival:
    name: str
    """The path as logs show it: relative to the workspace, and with no secret."""
    date: PathDate | None
    location: Location


def source_stars(source: Source, name: str) -> tuple[str, ...]:
    """What each `*` of a source's path stands for in the name of one of its files."""
    return next(filter(None, (stars_in(path, name) for path in source.path)), ())


@lru_cache(maxsize=4096)
def stars_in(pattern: str, name: str) -> tuple[str, ...] | None:
    """What each `*` of a pattern stands for in an arrival's name. None if the name does not fit the pattern's end."""
    if name.startswith(("http://", "https://")):
        pattern, name = pattern.partition("?")[0], name.partition("#")[0]
    return path_pattern(pattern).stars_in(name)
