"""One of a source's `checks`: a figure of a whole file, and the bounds that it must keep."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
from pydantic import PlainValidator

from rowcall.contracts.definitions.model import Model, Text, as_text

ROWS, SUM, BLANKS, CONFLICTING_KEYS = "rows", "sum", "blanks", "conflicting_keys"
TRAILER, MANIFEST = "trailer", "manifest"
BOUND = rf"(-?[0-9]+(?:\.[0-9]+)?)( ?%)?|({TRAILER}|{MANIFEST})\.(.+)"


@dataclass(frozen=True)
class Bound:
    """A number, a percentage, or the `name` of a figure in the file's trailer or manifest, which is its `origin`."""

    amount: Decimal | None = None
    is_percentage: bool = False
    origin: str | None = None
    name: str = ""

    def __str__(self) -> str:
        return f"{self.origin}.{self.name}" if self.origin else f"{self.amount}{'%' * self.is_percentage}"


def bound(value: object) -> Bound:
    if not (match := re.fullmatch(BOUND, str(as_text(value)))):
        raise ValueError("write a number, a percentage such as 5%, or a figure such as trailer.count or manifest.total")
    return Bound(origin=match[3], name=match[4]) if match[3] else Bound(Decimal(match[1]), bool(match[2]))


_Bound = Annotated[Bound, PlainValidator(bound)]


class Check(Model):
    measure: Literal["rows", "sum", "blanks", "conflicting_keys"]
    """What is measured, over the whole file."""
    of: Text | None = None
    """A field, as `claims.paid`, for `sum` and `blanks`. A dataset for `conflicting_keys`, or to count its `rows`."""
    min: _Bound | None = None
    """The lowest figure that passes: a number, a percentage, `trailer.NAME` or `manifest.NAME`."""
    max: _Bound | None = None
    """The highest figure that passes."""
    equals: _Bound | None = None
    """The only figure that passes."""
    otherwise: Literal["refuse", "warn"] = pydantic.Field("refuse", alias="else")
    """What to do with a file that fails."""

    @property
    def bounds(self) -> dict[str, Bound]:
        return {key: given for key in ("min", "max", "equals") if (given := getattr(self, key))}

    @property
    def dataset(self) -> str:
        return (self.of or "").partition(".")[0]

    @property
    def field(self) -> str:
        return (self.of or "").partition(".")[2]
