"""A file that a source's path has matched, here or on a server, and the date in its name."""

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
    """Equal fingerprints mean equal content; None where the server says too little."""
    modified_at: float | None
    size: int | None
    is_from_web: bool = False
    """A web server that makes a file on request gives the time of the request, and often a new ETag too."""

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
    """The date where the pattern has `{date}`, if the path matches and the date is real."""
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
