"""The days that a report covers, and their division into the bars of its charts."""

from dataclasses import dataclass
from datetime import date, timedelta
from math import ceil

import polars as pl

_YEAR, _MONTH = timedelta(weeks=52), timedelta(days=31)
_FEWEST_BARS, _MOST_BARS = 7, 62


def are_history(files: pl.DataFrame) -> bool:
    """Whether these files were all old when the first of them came, as a sample is. No more need follow them."""
    return files.height > 0 and bool(max(files["day"]) < min(files["arrived_on"]) - _MONTH)


@dataclass(frozen=True)
class Period:
    first: date
    last: date

    @classmethod
    def of(cls, files: pl.DataFrame, today: date, since: date | None) -> "Period":
        """From `since`, or for a year, but from no earlier than the first file.

        With no `since`, it ends at the newest file if there is nothing recent to show.
        """
        oldest, newest = min(files["day"], default=today), max(files["day"], default=today)
        last = newest if not since and (newest <= today - _YEAR or are_history(files)) else today
        return cls(min(max(since or last - _YEAR + timedelta(days=1), oldest), last), last)

    @property
    def step(self) -> int:
        """The days in a bar. Whole weeks, so that quiet weekends make no waves."""
        days = (self.last - self.first).days + 1
        return 1 if days <= _MOST_BARS else 7 * ceil(days / 7 / _MOST_BARS)

    @property
    def starts(self) -> list[date]:
        """Each bar's first day. The newest bar is a whole one, and a short period has empty ones after it."""
        count = ceil(((self.last - self.first).days + 1) / self.step)
        return [self.last - timedelta(days=(count - bar) * self.step - 1) for bar in range(max(count, _FEWEST_BARS))]

    def within(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows whose `day` is in the period, each with its `bar`."""
        bar = (pl.col("day") - self.starts[0]).dt.total_days() // self.step
        return rows.filter(pl.col("day").is_between(self.first, self.last)).with_columns(bar=bar)

    def sums(self, rows: pl.DataFrame, *names: str) -> dict[str, list[int]]:
        """Each of these columns, added up for every bar."""
        totals = rows.group_by("bar").agg(pl.col(names).sum())
        every = pl.DataFrame({"bar": range(len(self.starts))}).join(totals, on="bar", how="left", maintain_order="left")
        return every.drop("bar").fill_null(0).to_dict(as_series=False)
