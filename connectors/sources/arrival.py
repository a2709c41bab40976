"""The types for a file that matches a source's path, local or remote, and the parsing of the date in its name."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Protocol

from rowcall.contracts.definitions.source import DATE

_DATE = r"((?:19|20)[0-9]{2}-[0-9]{2}-[0-9]{2}|(?:19|20)[0-9]{6})"
WILDCARD = re.compile(r"(\{date\}|\*\*/?|\*|\?|\[[^\]]+\])")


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


class Location(Protocol):
    def stat(self) -> Stat: ...

    def fetch(self, folder: Path) -> Path:
        """Return the file's path on this machine, downloading it into the folder if need be."""


@dataclass(frozen=True)
class Arrival:
    name: str
    """The path as logs show it: relative to the workspace, and with no secret."""
    date: date | None
    location: Location


def as_glob(pattern: str) -> str:
    return pattern.replace(DATE, "[12]*[0-9]")


def date_in(pattern: str, path: str) -> date | None:
    """The date in `path` at the place of the pattern's `{date}`. None if there is no match or no real date."""
    wildcards = {DATE: _DATE, "*": "[^/]*?", "**": ".*?", "**/": "(?:.*/)?", "?": "[^/]"}
    pieces = (
        wildcards.get(piece, piece.replace("[!", "[^")) if index % 2 else re.escape(piece)
        for index, piece in enumerate(WILDCARD.split(pattern))
    )
    match = re.fullmatch("".join(pieces), path) if DATE in pattern else None
    try:
        return date.fromisoformat(match[1]) if match else None
    except ValueError:
        return None
