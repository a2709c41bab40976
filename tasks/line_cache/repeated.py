"""The lines of a batch that the line cache skips, and the counts that they add to the batch's roll call."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from rowcall.connectors.readers.block import BLOCK_BYTES, LINE, PLACE
from rowcall.connectors.spool import regrouped
from rowcall.connectors.warehouse.stores.ledger_pages import ENTRY
from rowcall.contracts.columns.series import placement
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.tasks.checks.profile import Profile
from rowcall.tasks.line_cache.entries import reason_column
from rowcall.tasks.mapped.block import Tally


@dataclass
class Repeated:
    """The lines that the last file had too, and that are not mapped again."""

    lines: pl.DataFrame
    entries: dict[str, pl.DataFrame]
    """By dataset: their entries for the ledger, which are those of the last file at this one's positions."""
    live_contents: dict[str, pl.Series]
    """By dataset: the content ids of the live versions, which most of those entries have."""
    descriptions: pl.DataFrame
    """What `entity_records.all_descriptions` gave before the batch."""

    def entries_of(self, dataset: str) -> pl.DataFrame:
        return self.entries.get(dataset, ENTRY.to_frame())

    def other_lines(self, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Yields the lines that must be mapped, merged into few blocks, as a block's overhead is some thousand rows."""
        return regrouped(self._others(blocks), BLOCK_BYTES)

    def _others(self, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        places = self.lines[PLACE].set_sorted()
        for block in blocks:
            first, last = block[PLACE].item(0), block[PLACE].item(-1)
            lines = places[places.search_sorted(first) : places.search_sorted(last, side="right")]
            yield block.filter(placement(last - first + 1, lines - first).gather(block[PLACE] - first).is_null())

    def cache_entries(self) -> pl.DataFrame:
        return self.lines.drop("was", LINE)

    def tally(self, mapping: Mapping) -> Tally:
        reasons = self.lines[reason_column(mapping)]
        filtered = Counter(dict(reasons.drop_nulls().value_counts().iter_rows()))
        return Tally(self.lines.height, filtered, profile=Profile.of(self.lines, mapping, reasons.is_null()))
