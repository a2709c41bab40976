"""The lines of a batch that are passed over, and their part in its roll call."""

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
    """By mapping and scope: the stored things that move on, with the `_order` that each `was` at and goes to."""
    entries: dict[str, pl.DataFrame] = field(default_factory=dict)
    primary_ids: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The `_subject` and `entity` of each."""

    def other_lines(self, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The lines that must be mapped, in few blocks, since each costs as much as some thousand rows."""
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
        """The `_order`s, until this batch is written, of the dataset's records that it holds again."""
        return next(rows["was"] for (_, scope), rows in self.winning_lines.items() if scope == dataset)

    def save(self, warehouse: Warehouse) -> None:
        for scope, entries in self.entries.items():
            Repeats(warehouse, scope).replace(entries)

    def outcomes(self, mapping: Mapping, outranked: list[pl.DataFrame]) -> Outcomes:
        """How many of these lines are unchanged and stale. `outranked` has the stored rows that mapped ones beat."""
        lines = self.winning_lines[mapping.id, mapping.dataset.id]
        beaten = sum(lines.join(rows, on=rows.columns, how="semi").height for rows in outranked if rows.height)
        unchanged = lines.height - beaten
        landed = self.lines[Columns.of(mapping).reason].null_count()
        return Counter({(mapping.id, "unchanged"): unchanged, (mapping.id, "stale"): landed - unchanged})
