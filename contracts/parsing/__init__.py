"""Parses numbers, dates and times as people write them, and rejects text that is ambiguous."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Origin(NamedTuple):
    """Where a value's dot may come from, as far as its template shows."""

    texts: frozenset[str] = frozenset()
    """The template's own texts with a dot that may go into the value, such as the "." of a `replace`."""
    may_be_made: bool = True
    """Whether it may be anything but the row's own."""
    is_constant: bool = False
    """Whether it reads nothing of the row."""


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
    origin: Origin = Origin()  # noqa: RUF009
    """Where a dot in the field at hand may come from."""

    @property
    def trusts_dot(self) -> bool:
        return self.decimal_mark == "." or (self.decimal_mark is None and not self.doubtful_dot)
