"""Collects the identifiers of a batch's accepted rows, for the resolve stage."""

from collections.abc import Sequence

import polars as pl

from rowcall.contracts.columns.series import repeat
from rowcall.contracts.mappings.identifiers import COMPACT_PARTS, PARTS

_ROWS_BEFORE_THINNING = 2_000_000


def identifier_rows_of(identifiers: pl.DataFrame, descriptions: pl.DataFrame) -> pl.DataFrame:
    """One row for each identifier of each mapped row, with its `line` and the hash of that row's `first` identifier.

    Any other identifier is a link, and has the `_digest` of the description that holds it.
    """
    first, rows = pl.when("is_first").then("hash").forward_fill(), descriptions.gather(identifiers["row"])
    digest = pl.when("is_first").then(pl.lit(0, pl.Int64)).otherwise(rows["_digest"])
    return identifiers.select(*PARTS, "hash", first=first, line=rows["_line"], _digest=digest)


def distinct(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenates the frames, keeping only the earliest row for each `hash`, `first` and `_digest`. Order is kept."""
    # One number for the three, as the digest covers `first`. It wraps around.
    pair = pl.col("hash") + pl.col("_digest").reinterpret(signed=False).cast(pl.UInt128)
    rows = pl.concat(frames)
    firsts = rows.lazy().with_row_index().group_by(pair).agg(pl.col("index").min()).collect()["index"]
    return rows.filter(repeat(False, rows.height, pl.Boolean).scatter(firsts, True))


class IdentifierRows:
    """A batch's identifier rows, added block by block. Duplicates are dropped now and then, to bound the memory."""

    def __init__(self) -> None:
        self.frames: list[pl.DataFrame] = []
        self.added = 0

    def add(self, rows: pl.DataFrame) -> None:
        self.frames.append(rows.cast(COMPACT_PARTS))
        self.added += rows.height
        if self.added > max(_ROWS_BEFORE_THINNING, self.frames[0].height // 2):
            self.frames, self.added = [distinct(self.frames)], 0

    def take(self) -> pl.DataFrame | None:
        """Returns the distinct rows, or None if there are none. Empties this object, so the memory can be freed."""
        frames, self.frames = self.frames, []
        return rows if frames and (rows := distinct(frames)).height else None
