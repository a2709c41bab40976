"""Parses numbers, dates and times as people write them, and rejects text that is ambiguous."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Locale:
    """How one file writes its numbers, dates and times, as far as that is known."""

    timezone: str = "UTC"
    dates: Literal["dmy", "mdy"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    doubtful_dot: bool = False
    """Whether the file shows signs of decimal commas, so that `1.234` may mean 1234."""
    first_year: int = 1940
    """The earliest year that a two-digit year can mean: with 1940, `40` is 1940 and `39` is 2039."""
    cuts_fine_seconds: bool = False
    """Digits of a second past the sixth are dropped, rather than rejected."""
    is_json: bool = False
    """Whether its rows are JSON, whose numbers always have a decimal dot."""
    dotted_texts: frozenset[str] = frozenset()
    """The texts with a dot that a template may write into the field at hand."""

    @property
    def trusts_dot(self) -> bool:
        return self.decimal_mark == "." or (self.decimal_mark is None and not self.doubtful_dot)
