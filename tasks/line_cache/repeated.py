"""The lines of a batch that the line cache spares: their entries for the ledger, and their share of the roll call."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from rowcall.connectors.readers.block import LINE, PLACE
from rowcall.connectors.warehouse.stores.ledger_pages import ENTRY, MOST_ENTRIES
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.profile import Profile
from rowcall.tasks.line_cache.entries import reason_column
from rowcall.tasks.mapped.block import Tally


@dataclass(frozen=True)
class RepeatedEntries:
    """One dataset's entries for the repeated lines, which are those of the last file at this one's positions."""

    batch: Batch
    groups: Sequence[pl.DataFrame] = ()
    """One for each mapping and record type. Those are constant columns, so an entry takes about 12 bytes."""

    @property
    def height(self) -> int:
        return sum(map(len, self.groups))

    @property
    def contents(self) -> pl.Series:
        """Each entry's content id. Masks go by this order."""
        if not self.groups:
            return pl.Series(CONTENT, [], pl.Int64)
        return pl.concat([group.select(CONTENT) for group in self.groups], how="vertical_relaxed").to_series()

    @property
    def firsts(self) -> pl.DataFrame:
        """The earliest time and place in each group, as entries."""
        firsts = (
            group.head(1).with_columns(group.select(pl.col("occurred_at", PLACE).min()))
            for group in self.groups
            if group.height
        )
        return pl.concat([ENTRY.to_frame(), *(self._in_full(first).drop("is_stale") for first in firsts)])

    def pieces(self, size: int | None = None) -> Iterator[pl.DataFrame]:
        """The entries as the ledger takes them, each with `is_stale`."""
        return (self._in_full(piece) for group in self.groups for piece in group.iter_slices(size or MOST_ENTRIES))

    def where(self, mask: pl.Series) -> "RepeatedEntries":
        return replace(self, groups=[group.filter(own) for group, own in self._with_shares(mask)])

    def with_stale(self, mask: pl.Series) -> "RepeatedEntries":
        return replace(self, groups=[group.with_columns(is_stale=own) for group, own in self._with_shares(mask)])

    def _with_shares(self, mask: pl.Series) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        for group, end in zip(self.groups, accumulate(map(len, self.groups)), strict=True):
            yield group, mask[end - group.height : end]

    def _in_full(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(_order=self.batch.order(pl.col(PLACE)), _line=LINE)
        return rows.select(*ENTRY, "is_stale").cast(ENTRY)


@dataclass
class Repeated:
    """What the warehouse is to be told of the lines that the last file had too, and what that is judged by."""

    entries: dict[str, RepeatedEntries]
    """By dataset."""
    live_contents: dict[str, pl.Series]
    """By dataset: the content ids of the live versions, which most of those entries have."""
    descriptions: pl.DataFrame
    """What `entity_records.all_descriptions` gave before the batch."""


def tally_of(lines: pl.DataFrame, mapping: Mapping) -> Tally:
    """What some of the cache's entries add to a mapping's counts."""
    reasons = lines[reason_column(mapping)]
    filtered = Counter(dict(reasons.drop_nulls().value_counts().iter_rows()))
    return Tally(lines.height, filtered, profile=Profile.of(lines, mapping, reasons.is_null()))
