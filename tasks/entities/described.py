"""Collects what a file's rows say of entities. Rows that say the same share one *description*."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.series import repeat

PLACING = ["occurred_at", "_order", "_line", "_step", "_mapping"]


class Descriptions(NamedTuple):
    distinct: pl.DataFrame
    """Each description once, from its first row, with its fields and its `_digest`."""
    rows: pl.DataFrame
    """The `_digest` and the position of every row."""

    @classmethod
    def of(cls, frames: Sequence[pl.DataFrame]) -> "Descriptions | None":
        if not frames:
            return None
        rows = pl.concat(frame.select("_digest", *PLACING) for frame in frames)
        return cls(pl.concat(map(first_of_each, frames), how="diagonal"), rows)


def first_of_each(descriptions: pl.DataFrame) -> pl.DataFrame:
    """Keeps each digest's earliest row. The rows must be of one file, with each mapping's in the order of its lines."""
    if descriptions["occurred_at"].is_sorted():
        return descriptions.filter(descriptions["_digest"].is_first_distinct())
    times = descriptions.select("_digest", "occurred_at").with_row_index().sort("occurred_at", maintain_order=True)
    firsts = times["index"].filter(times["_digest"].is_first_distinct())
    return descriptions.filter(repeat(False, descriptions.height, pl.Boolean).scatter(firsts, True))
