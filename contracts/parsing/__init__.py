"""Numbers, dates and times as people spell them, read only where one reading exists."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Spelling:
    """What is known about how one file writes its values."""

    timezone: str = "UTC"
    dates: Literal["dmy", "mdy"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    doubtful_dot: bool = False
    """The file looks continental, so `1.234` may be a thousand and more."""
    first_year: int = 1940
    """A year of two digits is one of the hundred that start here."""
    cuts_fine_seconds: bool = False
    """Digits of a second past the sixth are dropped, rather than rejected."""

    @property
    def trusts_dot(self) -> bool:
        return self.decimal_mark == "." or (self.decimal_mark is None and not self.doubtful_dot)
