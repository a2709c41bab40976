"""The limits of a database on values that are otherwise valid: its encoding, and the size of an index's entry."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.series import repeat
from rowcall.contracts.errors import Problem

_NOT_ASCII = r"[^\x00-\x7f]"


class SizeLimit(NamedTuple):
    index_name: str
    columns: list[str]
    most_bytes: int
    """Of those columns' values together."""


@dataclass(frozen=True)
class Capacity:
    encoding: str | None = None
    """The database's, as Python names it, unless it holds every character."""
    size_limits: dict[str, list[SizeLimit]] = field(default_factory=dict)
    """By dataset: those of the indexes that users have made on its table."""

    def lacks(self, text: pl.Series) -> pl.Series:
        """Which values have a character that the database lacks."""
        missing = self._missing(text)
        return text.str.contains_any(missing).fill_null(False) if missing else repeat(False, text.len(), pl.Boolean)

    def escaped(self, text: pl.Series) -> pl.Series:
        """Replace each character that the database lacks by its JSON escape, so that JSON keeps its meaning."""
        missing = self._missing(text)
        escapes = [json.dumps(character)[1:-1] for character in missing]
        return text.str.replace_many(missing, escapes) if missing else text

    def file_name_error(self, name: str) -> Problem | None:
        """The error for a file whose name the database cannot hold, so that not even its refusal can be logged."""
        if not self._missing(pl.Series([name])):
            return None
        message = f"{name} is not loaded: the database's encoding ({self.encoding}) lacks a character of its name."
        return Problem("unstorable_character", f"{message} Rename the file.")

    def _missing(self, text: pl.Series) -> list[str]:
        if self.encoding is None:
            return []
        characters = text.filter(text.str.contains(_NOT_ASCII)).str.extract_all(_NOT_ASCII).explode().unique()
        return [character for character in characters.drop_nulls() if not character.encode(self.encoding, "ignore")]
