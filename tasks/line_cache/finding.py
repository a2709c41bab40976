"""Sorts a file's lines into those that the last file had too, and those that must be mapped."""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from rowcall.connectors.readers.block import (
    BLOCK_BYTES,
    ERROR_CODE,
    LINE,
    PLACE,
    Blocks,
    Layout,
    with_last_rows_changed,
)
from rowcall.connectors.readers.csv.totals import FOOTER_ROWS
from rowcall.connectors.spool import regrouped
from rowcall.connectors.threads import mapped_meanwhile
from rowcall.tasks.batch import Batch
from rowcall.tasks.line_cache.entries import CHECK, SHAPE, TEXT, hashed, reason_column

WAS = "was"
"""The column for a repeated line's place in the last file."""

_IS_LAST = "is among the last rows"
_SAMPLE_LINES, _WORTHWHILE_SHARE = 1_000, 0.25


class CachedLines:
    """The cache's entries for a source's last file, which had this `layout`. They serve one pass over the next."""

    def __init__(self, batch: Batch, layout: Layout, entries: pl.DataFrame) -> None:
        self.batch, self.layout, self._entries = batch, layout, entries

    def other_lines(self, layout: Layout, blocks: Blocks, pass_over: Callable[[pl.DataFrame], None]) -> Blocks:
        """Gives the lines that must be mapped. `pass_over` gets the entries of the rest, with `LINE` and `WAS`."""
        entries, self._entries = self._entries, self._entries.clear()
        if (first := next(blocks, None)) is None:
            return
        is_alike = layout.as_json() == self.layout.as_json() and self._is_mostly_among(first, entries)
        index, blocks = _Index(entries) if is_alike else None, chain([first], blocks)
        del entries, first
        # Merged into few blocks, as a block's overhead is some thousand rows.
        yield from regrouped(self._sorted_out(index, blocks, pass_over), BLOCK_BYTES) if index else blocks

    def _is_mostly_among(self, block: pl.DataFrame, entries: pl.DataFrame) -> bool:
        sample = hashed(block.gather_every(block.height // _SAMPLE_LINES + 1), self.batch.hash_seed)[TEXT]
        return entries[TEXT].is_in(sample.implode()).sum() >= _WORTHWHILE_SHARE * sample.len()

    def _sorted_out(self, index: "_Index", blocks: Blocks, pass_over: Callable[[pl.DataFrame], None]) -> Blocks:
        marked = (block.with_columns(pl.lit(False).alias(_IS_LAST)) for block in blocks)
        marked_last = with_last_rows_changed(marked, FOOTER_ROWS, lambda last: last.with_columns(~pl.col(_IS_LAST)))
        for repeated, others in mapped_meanwhile(partial(self._split, index), marked_last):
            if repeated.height:
                pass_over(repeated)
            yield others

    def _split(self, index: "_Index", block: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        lines = hashed(block, self.batch.hash_seed)
        cached = index.nearest(lines[TEXT])
        # The last rows are always read, since only they can be entries below the table, or cut off.
        is_repeated = (cached[TEXT] == lines[TEXT]) & (cached[CHECK] == lines[CHECK]) & ~block[_IS_LAST]
        if ERROR_CODE in block:
            is_repeated &= block[ERROR_CODE].is_null()
        # One line of each kind is mapped, so that the guard on renamed keys sees what the whole file would show it.
        is_accepted = (pl.col(reason_column(mapping)).is_null() for mapping in self.batch.mappings)
        is_repeated &= ~cached.select(SHAPE, *is_accepted, is_repeated=is_repeated).hash_rows().is_first_distinct()
        repeated = cached.with_columns(lines[PLACE], block[LINE].cast(pl.UInt32), pl.col(PLACE).alias(WAS))
        others = block.filter(~is_repeated).drop(_IS_LAST)
        # A copy of the text, which would else keep the whole block in memory.
        return repeated.filter(is_repeated), others.with_columns(pl.selectors.string() + "")


class _Index:
    """Finds entries by their lines' hashes. Each key is the high bits of a hash, followed by its entry's number."""

    def __init__(self, entries: pl.DataFrame) -> None:
        self.entries = entries.rechunk()
        self.low_bits = np.uint64(2 ** entries.height.bit_length() - 1)
        self.keys = self.entries[TEXT].to_numpy() & ~self.low_bits | np.arange(entries.height, dtype=np.uint64)
        self.keys.sort()

    def nearest(self, hashes: pl.Series) -> pl.DataFrame:
        """For each hash, the entry that may have it. Two that begin alike cost only the mapping of a line."""
        wanted = hashes.to_numpy() & ~self.low_bits
        # Searching in order is several times as fast, as it stays in the processor's cache.
        order, places = wanted.argsort(), np.empty(wanted.size, np.int64)
        places[order] = self.keys.searchsorted(wanted[order])
        return self.entries.gather(pl.Series(self.keys.take(places, mode="clip") & self.low_bits, dtype=pl.UInt32))
