"""Collects the identifiers of a batch's accepted rows, for the resolve stage."""

from collections.abc import Sequence

import polars as pl

from rowcall.contracts.columns.series import places_in, repeat
from rowcall.contracts.mappings.identifiers import ALL_PARTS, COMPACT_PARTS

_ROWS_BEFORE_THINNING = 1_500_000
# One number for `hash`, `first` and a link's `_digest`, as the digest covers `first`. It wraps around.
_OF_LINK = pl.col("_digest") * (pl.col("hash") != pl.col("first"))
_PAIR = (pl.col("hash") + _OF_LINK.reinterpret(signed=False).cast(pl.UInt128)).alias("pair")


def identifier_rows_of(identifiers: pl.DataFrame, descriptions: pl.DataFrame) -> pl.DataFrame:
    """One row for each identifier of each mapped row, with its `line` and the hash of that row's `first` identifier.

    Any other identifier is a link. Each has the `_digest` of the description that holds it.
    """
    first, rows = pl.when("is_first").then("hash").forward_fill(), descriptions.gather(identifiers["row"])
    return identifiers.select(*ALL_PARTS, "hash", rows["_digest"], first=first, line=rows["_line"])


def distinct(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenates the frames, in order, keeping the earliest row of each first identifier and of each link."""
    rows = pl.concat(frames)
    firsts = rows.lazy().with_row_index().group_by(_PAIR).agg(pl.col("index").min()).collect()["index"]
    return rows.filter(repeat(False, rows.height, pl.Boolean).scatter(firsts, True))


class IdentifierRows:
    """A batch's identifier rows, added block by block. Duplicates are dropped now and then, to bound the memory."""

    def __init__(self) -> None:
        self._kept: list[pl.DataFrame] = []
        self._added: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> None:
        self._added.append(rows.cast(COMPACT_PARTS))
        if sum(map(len, self._added)) > _ROWS_BEFORE_THINNING:
            self._thin()

    def _thin(self) -> None:
        """Keeps those of the added rows that are new. The kept ones are not copied, as they may be many."""
        rows, self._added = distinct(self._added), []
        if self._kept:
            pairs = rows.select(_PAIR).to_series()
            known = places_in(pairs, pl.concat(self._kept).select(_PAIR).to_series()).drop_nulls()
            rows = rows.filter(repeat(True, rows.height, pl.Boolean).scatter(known, False))
        # A copy of the text, which would else keep that of all the dropped rows in memory.
        self._kept.append(rows.with_columns(pl.concat_str("id_number", pl.lit(""))) if self._kept else rows)

    def take(self) -> pl.DataFrame | None:
        """Returns the distinct rows, or None if there are none. Empties this object, so the memory can be freed."""
        if self._added:
            self._thin()
        kept, self._kept = self._kept, []
        return rows if kept and (rows := pl.concat(kept)).height else None
