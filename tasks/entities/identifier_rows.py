"""Collects the identifiers of a batch's accepted rows, for the resolve stage."""

from collections.abc import Sequence

import polars as pl

from rowcall.connectors.spool import Spool
from rowcall.contracts.columns.series import places_in, repeat
from rowcall.contracts.mappings.identifiers import ALL_PARTS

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


def all_distinct(spool: Spool) -> pl.DataFrame | None:
    """Like `distinct` for a whole file's rows, or None if it has none."""
    if len(spool.held) == 1 and not spool.files:
        # A block's rows are distinct already.
        return spool.held[0]
    kept: list[pl.DataFrame] = []
    for rows in map(distinct, ([piece] for piece in spool.pieces())):
        if kept:
            # The kept ones are not copied, as they may be many.
            places = places_in(rows.select(_PAIR).to_series(), pl.concat(kept).select(_PAIR).to_series())
            rows = rows.filter(repeat(True, rows.height, pl.Boolean).scatter(places.drop_nulls(), False))
        kept.append(rows)
    return pl.concat(kept) if kept else None
