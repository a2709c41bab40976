"""Looks a file's lines up in the line cache before it is mapped, and saves the cache for the next file."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import Reading
from rowcall.connectors.threads import side_by_side
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, metadata
from rowcall.connectors.workspace_files.line_cache import LineCache
from rowcall.tasks.batch import Batch
from rowcall.tasks.line_cache.entries import MOST_CACHED_LINES, context_of
from rowcall.tasks.line_cache.finding import begins_alike, cached_pages, fetch_stored, find_repeated, known_lines
from rowcall.tasks.line_cache.repeated import Repeated
from rowcall.tasks.mapped.file import MappedFile

Opener = Callable[[], AbstractContextManager[Reading]]

_HELD_BYTES = 384 * 2**20
# Each stored entity is looked at, which a small file in a large warehouse would not repay.
_MOST_ENTITIES_PER_LINE = 8


def look_up_lines(root: Path, warehouse: Warehouse, batch: Batch, open_rows: Opener) -> tuple[Repeated | None, Opener]:
    """Returns the lines that need no mapping (or None), and a file opener that reuses the blocks if they fit in RAM."""
    last = batch_log.last_ingest(warehouse, batch.source.id) if batch.uses_line_cache else None
    if last is None or (entries := _usable_entries(root, warehouse, batch, last.batch_id)) is None:
        return None, open_rows
    if (headers := cached_pages(warehouse, batch, last.revision)) is None:
        return None, open_rows
    held = _Held()

    def find_known(entries: pl.DataFrame) -> tuple[Reading, pl.DataFrame | None]:
        with open_rows() as reading:
            first = next(reading.blocks, None) if reading.layout.as_json() == last.layout.as_json() else None
            if first is None or not begins_alike(first, entries, batch.hash_seed):
                return reading, None
            return reading, known_lines(held.keeping(chain([first], reading.blocks)), entries, batch.hash_seed)

    with warehouse.unlocked():
        found, stored = side_by_side(partial(find_known, entries), partial(fetch_stored, warehouse, batch, headers))
    reading, known = found
    del entries
    if known is None:
        return None, open_rows
    return find_repeated(warehouse, batch, known, stored), held.opener(reading) or open_rows


def _usable_entries(root: Path, warehouse: Warehouse, batch: Batch, cached_by: str) -> pl.DataFrame | None:
    """Reads the cache's entries. Returns None if they are not valid for this batch, or too few to be worth using."""
    entries = LineCache(root).read(batch.source.id, context_of(warehouse, batch, cached_by))
    entities = metadata.LAST_PRIMARY_ID.read(warehouse)
    return entries if entries is not None and entities <= _MOST_ENTITIES_PER_LINE * entries.height else None


class _Held:
    """Keeps a file's blocks in memory to save a second reading, and drops them all once they pass a size limit."""

    def __init__(self) -> None:
        self.blocks: list[pl.DataFrame] = []
        self.size = 0.0

    def keeping(self, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for block in blocks:
            self.blocks.append(block)
            self.size += block.estimated_size()
            if self.size > _HELD_BYTES:
                self.blocks.clear()
            yield block

    def opener(self, reading: Reading) -> Opener | None:
        return None if self.size > _HELD_BYTES else lambda: nullcontext(replace(reading, blocks=iter(self.blocks)))


def save_line_cache(root: Path, warehouse: Warehouse, mapped: MappedFile) -> None:
    batch = mapped.batch
    if batch.uses_line_cache and mapped.rows <= MOST_CACHED_LINES and not mapped.has_creates:
        LineCache(root).keep(batch.source.id, context_of(warehouse, batch, batch.id), mapped.cache_entries)
