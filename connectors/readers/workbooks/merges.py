"""Repeats the value of vertically merged cells in each of their rows."""

from collections.abc import Iterable

import polars as pl

from rowcall.connectors.readers.workbooks.sheets import CELLS, Merge

_MERGES = {"line": pl.UInt32, "last_line": pl.UInt32, "column": pl.Int64}


class VerticalMerges:
    def __init__(self, merges: Iterable[Merge]) -> None:
        spans = pl.DataFrame(sorted(merges), _MERGES, orient="row").filter(pl.col("last_line") > pl.col("line"))
        # A merge ends where the next one in its column starts, so that overlapping ones cannot multiply the cells.
        before_next = pl.col("line").shift(-1).over("column") - 1
        self._spans = spans.with_columns(pl.min_horizontal("last_line", before_next))
        self._begun = self._spans.join(CELLS.to_frame(), on=["line", "column"])

    def repeated(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The sheet's next rows, with each merged value in those of them that it spans."""
        if self._spans.is_empty() or cells.is_empty():
            return cells
        lines = cells["line"].unique(maintain_order=True)
        begun = pl.concat([self._begun, self._spans.join(cells, on=["line", "column"])])
        self._begun = begun.filter(pl.col("last_line") > lines[-1])
        first, end = (lines.search_sorted(begun[name], "right") for name in ("line", "last_line"))
        spanned = begun.with_columns(index=pl.int_ranges(first, end)).explode("index").drop_nulls("index")
        copies = spanned.with_columns(line=lines.gather(spanned["index"])).select(CELLS.names())
        return pl.concat([cells, copies]).unique(["line", "column"], keep="last").sort("line", "column")
