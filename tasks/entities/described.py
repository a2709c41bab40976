"""Collects what a file's rows say of entities. Rows that say the same share one *description*."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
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


class SeenDescriptions:
    """The digests that a file's blocks have had so far, each with its earliest time."""

    def __init__(self) -> None:
        self._digests, self._times = np.empty(0, np.int64), np.empty(0, np.int64)

    def only_new(self, descriptions: pl.DataFrame) -> pl.DataFrame:
        """Keeps those that no earlier block had, or had only at a later time."""
        digests, times = (descriptions[name].to_physical().to_numpy() for name in ("_digest", "occurred_at"))
        order = digests.argsort()
        digests, times = digests[order], times[order]
        places = self._digests.searchsorted(digests)
        is_known = places < self._digests.size
        is_known[is_known] = self._digests[places[is_known]] == digests[is_known]
        is_kept = np.ones(order.size, np.bool_)
        is_kept[order[is_known]] = times[is_known] < self._times[places[is_known]]
        self._times[places[is_known]] = np.minimum(times[is_known], self._times[places[is_known]])
        self._digests = np.insert(self._digests, places[~is_known], digests[~is_known])
        self._times = np.insert(self._times, places[~is_known], times[~is_known])
        return descriptions if is_kept.all() else descriptions.filter(is_kept)
