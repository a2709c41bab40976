"""The lines of a batch that the line cache skips, and the counts that they add to the batch's roll call."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.readers.block import BLOCK_BYTES, LINE, PLACE
from rowcall.connectors.spool import regrouped
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.contracts.columns.series import placement
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.tasks.line_cache.entries import Columns
from rowcall.tasks.mapped.block import Tally
from rowcall.tasks.records.order import Outcomes


@dataclass
class Repeated:
    """The lines that the last file had too, and that are not mapped again."""

    lines: pl.DataFrame
    winning_lines: dict[tuple[str, str], pl.DataFrame] = field(default_factory=dict)
    """By mapping and dataset: the stored records and descriptions that move from position `was` to a new `_order`."""
    entries: dict[str, pl.DataFrame] = field(default_factory=dict)
    primary_ids: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The primary ids (`_subject`) that these lines are about, each with its `entity`."""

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
        reasons = self.lines[Columns.of(mapping).reason].drop_nulls()
        return Tally(self.lines.height, Counter(dict(reasons.value_counts().iter_rows())))

    def left_behind(self, dataset: str) -> pl.Series:
        """Returns the `_order`s, from before this batch, of the dataset's records that the skipped lines repeat."""
        return next(rows["was"] for (_, scope), rows in self.winning_lines.items() if scope == dataset)

    def save(self, warehouse: Warehouse) -> None:
        for scope, entries in self.entries.items():
            Repeats(warehouse, scope).replace(entries)

    def outcomes(self, mapping: Mapping, outranked: list[pl.DataFrame]) -> Outcomes:
        """Counts the skipped lines as unchanged or stale. `outranked` has stored positions that mapped rows beat."""
        lines = self.winning_lines[mapping.id, mapping.dataset.id]
        beaten = sum(lines.join(rows, on=rows.columns, how="semi").height for rows in outranked if rows.height)
        unchanged = lines.height - beaten
        landed = self.lines[Columns.of(mapping).reason].null_count()
        return Counter({(mapping.id, "unchanged"): unchanged, (mapping.id, "stale"): landed - unchanged})
