"""Positions: the one order of all rows, which does not depend on when their files were loaded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from rowcall.connectors.warehouse.stores.revisions import SET_ASIDE, Revision

PLACES = 1 << 32
"""A row's `_order` is its revision times this, plus its place. `_step` holds a mapping's turn and an element alike."""

POSITION = "_position"
IN_ORDER = [POSITION, "_step"]
"""The columns that sort rows. `_step` orders those of one line: by mapping, and then by `for_each` element."""

TIME = pl.Datetime("us", "UTC")
_REVISION = pl.Schema(
    {"number": pl.Int64(), "date": TIME, "source": pl.String(), "file": pl.String(), "is_closing": pl.Boolean()}
)


class Span(NamedTuple):
    """The positions from one to another, with both."""

    first: int
    last: int

    @classmethod
    def of(cls, *frames: pl.DataFrame) -> "Span | None":
        positions = [frame[POSITION] for frame in frames if frame.height]
        ends = [some[index or 0] for some in positions for index in (some.arg_min(), some.arg_max())]
        return cls(min(ends), max(ends)) if ends else None


def outermost(rows: pl.DataFrame, owner: str, is_last: bool = True) -> pl.DataFrame:
    """For each value of the column `owner`, the last row by position, or else the first."""
    if rows[owner].n_unique() == rows.height:
        return rows
    is_contested = rows[owner].is_duplicated()
    contested = rows.filter(is_contested).sort(IN_ORDER).unique(owner, keep="last" if is_last else "first")
    return pl.concat([rows.filter(~is_contested), contested])


def revision_of(order: pl.Expr) -> pl.Expr:
    return (order // PLACES).cast(pl.Int32)


def step(turn: int, item: pl.Expr) -> pl.Expr:
    """The `_step` of a row that a source's mapping number `turn` made. `item` is null without `for_each`."""
    return (item.cast(pl.Int64).fill_null(-1) + (1 + turn * PLACES)).alias("_step")


def item_of(step: pl.Expr) -> pl.Expr:
    """The element in a `_step`, or -1 for a whole line."""
    return step % PLACES - 1


@dataclass(frozen=True)
class Positions:
    """Works out positions: a row's time, then its file's date, that file's arrival, and the row's place in it."""

    files: pl.DataFrame
    """The `date`, `rank`, `source` and `path` of each revision, at its number. The last two are numbers too.

    `source_id` is the source's name.
    `listing` is the revision that closes its snapshot, if it is a part, and else its own. That one has `listing_rank`.
    """

    set_aside: frozenset[int]
    """The revisions that do not stand."""

    turned: frozenset[int] = frozenset()
    """The revisions that the batch at hand sets aside, or makes stand again."""

    ignores_row_times: bool = False
    """For a dataset keyed by row number, where only the file and the place count."""

    @classmethod
    def of(cls, revisions: Iterable[Revision]) -> "Positions":
        revisions = list(revisions)
        rows = [(one.revision, one.occurred_at, one.source, one.file, one.is_closing) for one in revisions]
        files = pl.DataFrame(rows, _REVISION, orient="row")
        number = pl.col("number")
        files = files.unique("number").sort("date", "number").with_columns(rank=pl.int_range(pl.len()))
        files = files.select(
            number,
            "date",
            "rank",
            source_id="source",
            source=number.min().over("source"),
            path=number.min().over("source", "file"),
            listing=_of_closing(number),
            listing_rank=_of_closing(pl.col("rank")),
        )
        numbers = files.select(number=pl.int_range(number.max().fill_null(0) + 1))
        set_aside = frozenset(revision.revision for revision in revisions if revision.is_set_aside)
        return cls(numbers.join(files, on="number", how="left", maintain_order="left"), set_aside)

    def after(self, new_states: Mapping[int, str]) -> "Positions":
        """The positions once some revisions have these states."""
        going = {number for number, state in new_states.items() if state in SET_ASIDE}
        set_aside = self.set_aside.difference(new_states) | going
        return replace(self, set_aside=set_aside, turned=set_aside ^ self.set_aside)

    def by_file(self, ignores_row_times: bool) -> "Positions":
        return replace(self, ignores_row_times=ignores_row_times)

    def file(self, name: str, order: str = "_order") -> pl.Expr:
        """A column of `files`, for the revision of each row."""
        return pl.lit(self.files[name]).gather(pl.col(order) // PLACES)

    def time(self, occurred_at: str = "occurred_at", order: str = "_order") -> pl.Expr:
        return self.file("date", order) if self.ignores_row_times else pl.col(occurred_at)

    def of_rows(self, occurred_at: str = "occurred_at", order: str = "_order") -> pl.Expr:
        """Each row's position, as one number."""
        return _packed(self.time(occurred_at, order), self.file("rank", order) * PLACES + pl.col(order) % PLACES)

    def first_of(self, rows: pl.DataFrame) -> int:
        """A position at or just before the first of these rows, which are of one file."""
        return int(rows.select(pl.col("occurred_at", "_order").min()).select(self.of_rows()).item())

    def of_files(self) -> pl.Expr:
        """The position at which each row's file begins, by its own date. A part has that of its whole snapshot."""
        return _packed(self.file("date"), self.file("listing_rank") * PLACES)


def _of_closing(column: pl.Expr) -> pl.Expr:
    return pl.when("is_closing").then(column).max().over("source", "date").fill_null(column)


def _packed(time: pl.Expr, rest: pl.Expr) -> pl.Expr:
    return (time.dt.epoch("us").cast(pl.Int128) * pl.lit(2**63, pl.Int128) + rest).alias(POSITION)
