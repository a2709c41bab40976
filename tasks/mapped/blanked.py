"""Counts the values that landed blank because of `if_invalid: blank`, and words the batch's warnings about them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.readers.block import LINE
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.checks.warnings import counted

_LINES_NAMED = 5


@dataclass
class Blanked:
    """One field's blanked values so far."""

    reason: str
    """Why the first of them did not fit."""
    rows: int = 0
    lines: list[int] = field(default_factory=list)
    """The first lines, and one more than is named if there are more."""

    def add(self, other: "Blanked") -> None:
        self.rows += other.rows
        self.lines = sorted({*self.lines, *other.lines})[: _LINES_NAMED + 1]


def by_field(blanked: pl.DataFrame) -> dict[str, Blanked]:
    """Sums up a block's blanked values, given the `field`, `message` and line of each."""
    first_lines = pl.col(LINE).unique().sort().head(_LINES_NAMED + 1)
    fields = blanked.sort(LINE).group_by("field").agg(pl.col("message").first(), pl.len(), first_lines)
    return {name: Blanked(*details) for name, *details in fields.iter_rows()}


def blanked_warnings(mapping: str, fields: dict[str, Blanked]) -> Iterator[BatchWarning]:
    for name, blanked in sorted(fields.items()):
        first, *others = blanked.lines[:_LINES_NAMED]
        lines = ", ".join(map(str, (first, *others))) + " and more" * (len(blanked.lines) > _LINES_NAMED)
        message = (
            f"`{mapping}` left `{name}` blank in {counted(blanked.rows, 'row')} where its value did not fit"
            f" (line{'s' * bool(others)} {lines}). In line {first}, {blanked.reason}"
        )
        yield BatchWarning(code="invalid_blanked", message=message, count=blanked.rows)
