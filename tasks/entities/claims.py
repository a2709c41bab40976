"""The distinct identifiers and links that a batch's accepted rows hold."""

import polars as pl

from rowcall.contracts.data.series import repeat
from rowcall.contracts.identifiers import PARTS

_WORTH_THINNING = 1_000_000


def claims_of(identifiers: pl.DataFrame, lines: pl.Series) -> pl.DataFrame:
    """One line for each identifier of each row; `first` is the hash of the one that the row starts with."""
    first = pl.when("is_first").then("hash").forward_fill()
    return identifiers.select(*PARTS, "hash", first=first, line=lines.gather(identifiers["row"]))


class Claims:
    def __init__(self) -> None:
        self.frames: list[pl.DataFrame] = []
        self.added = 0

    def add(self, claims: pl.DataFrame) -> None:
        self.frames.append(claims)
        self.added += claims.height
        if self.added > max(_WORTH_THINNING, self.frames[0].height):
            self.distinct()

    def take(self) -> pl.DataFrame | None:
        """Gives the claims up, so that their memory is freed once they are resolved."""
        claims, self.frames = self.distinct(), []
        return claims

    def distinct(self) -> pl.DataFrame | None:
        """In the order of first sight."""
        if self.added:
            # One number for the pair, which differs for (a, b) and (b, a). It wraps around.
            pair = pl.col("hash") + pl.col("first") * 2
            claims = pl.concat(self.frames)
            firsts = claims.lazy().with_row_index().group_by(pair).agg(pl.col("index").min()).collect()["index"]
            self.frames, self.added = [claims.filter(repeat(False, claims.height, pl.Boolean).scatter(firsts, True))], 0
        return self.frames[0] if self.frames and self.frames[0].height else None
