"""The distinct identifiers and links that a batch's accepted rows hold."""

from collections.abc import Sequence

import polars as pl

from rowcall.contracts.columns.series import repeat
from rowcall.contracts.identifiers import COMPACT_PARTS, PARTS

_WORTH_THINNING = 2_000_000


def claims_of(identifiers: pl.DataFrame, lines: pl.Series) -> pl.DataFrame:
    """One line for each identifier of each row; `first` is the hash of the one that the row starts with."""
    first = pl.when("is_first").then("hash").forward_fill()
    return identifiers.select(*PARTS, "hash", first=first, line=lines.gather(identifiers["row"]))


def distinct(claims: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """In the order of first sight."""
    # One number for the pair, which differs for (a, b) and (b, a). It wraps around.
    pair = pl.col("hash") + pl.col("first") * 2
    rows = pl.concat(claims)
    firsts = rows.lazy().with_row_index().group_by(pair).agg(pl.col("index").min()).collect()["index"]
    return rows.filter(repeat(False, rows.height, pl.Boolean).scatter(firsts, True))


class Claims:
    def __init__(self) -> None:
        self.frames: list[pl.DataFrame] = []
        self.added = 0

    def add(self, claims: pl.DataFrame) -> None:
        self.frames.append(claims.cast(COMPACT_PARTS))
        self.added += claims.height
        if self.added > max(_WORTH_THINNING, self.frames[0].height // 2):
            self.frames, self.added = [distinct(self.frames)], 0

    def take(self) -> pl.DataFrame | None:
        """Gives the claims up, so that their memory is freed once they are resolved."""
        frames, self.frames = self.frames, []
        return claims if frames and (claims := distinct(frames)).height else None
