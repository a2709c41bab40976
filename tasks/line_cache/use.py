"""Before a large file is mapped: which of its lines the source's last file had. After it: notes for the next."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain

import polars as pl

from rowcall.connectors.readers.block import Reading
from rowcall.connectors.threads import side_by_side
from rowcall.connectors.warehouse.stores import batch_log, metadata
from rowcall.connectors.warehouse.stores.revisions import Revision
from rowcall.connectors.workspace_files.line_cache import LineCache
from rowcall.flows.run import Run
from rowcall.tasks.batch import Batch
from rowcall.tasks.line_cache.finding import begins_alike, find_repeated, known_lines
from rowcall.tasks.line_cache.keepers import read_standing
from rowcall.tasks.line_cache.notes import MOST_NOTED_LINES, Columns, context_of, may_repeat
from rowcall.tasks.line_cache.repeated import Repeated
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.records.removal import is_superseded

Opener = Callable[[], AbstractContextManager[Reading]]

_HELD_BYTES = 384 * 2**20
# Each stored entity is looked at, which a small file in a large warehouse would not repay.
_MOST_ENTITIES_PER_LINE = 8


def with_notes(run: Run, batch: Batch) -> Batch:
    """Not for a dataset with a relation, since a row's parent may have gone by the next file."""
    children = {each.child for each in run.references}
    return replace(
        batch, takes_notes=may_repeat(batch) and children.isdisjoint(each.dataset.id for each in batch.mappings)
    )


def repeated_lines(run: Run, batch: Batch, open_rows: Opener) -> tuple[Repeated | None, Opener]:
    """Also gives the way to open the file from here on, which spares a second reading where it fits in memory."""
    last = _last_batch(run, batch)
    if last is None or (notes := _notes_of(run, batch, last.batch_id)) is None:
        return None, open_rows
    held = _Held()
    with open_rows() as reading:
        first = next(reading.blocks, None) if reading.layout.as_json() == last.layout.as_json() else None
        if first is None or not begins_alike(first, notes, batch.hash_seed):
            return None, open_rows
        own = [each.revision for each in run.revisions.of(batch.source.id)]
        describes = any(Columns.of(each).description in notes for each in batch.mappings)
        known, standing = side_by_side(
            partial(known_lines, held.keeping(chain([first], reading.blocks)), notes, batch.hash_seed),
            partial(read_standing, run.warehouse, batch, own, describes),
        )
    del notes
    return find_repeated(run.warehouse, batch, known, standing, last.revision), held.opener(reading) or open_rows


def _last_batch(run: Run, batch: Batch) -> batch_log.Evaluated | None:
    """The source's last, if this one follows it."""
    last = batch_log.last_to_evaluate(run.warehouse, batch.source.id) if batch.takes_notes else None
    if last is None or is_superseded(batch, run.revisions):
        return None
    return last if _is_later(batch, run.revisions.by_number[last.revision]) else None


def _notes_of(run: Run, batch: Batch, noted_by: str) -> pl.DataFrame | None:
    """None unless they hold for this batch, and are worth using."""
    notes = LineCache(run.definitions.root).read(batch.source.id, context_of(run.warehouse, batch, noted_by))
    entities = int(metadata.read_all(run.warehouse).get(metadata.LAST_LEAD, 0))
    return notes if notes is not None and entities <= _MOST_ENTITIES_PER_LINE * notes.height else None


def _is_later(batch: Batch, last: Revision) -> bool:
    """Whether each line that comes again moves forward. A file that was refused at first keeps its early arrival."""
    own = batch.revision
    return own.revision > last.revision and (
        batch.source.occurred_at is not None or own.occurred_at >= last.occurred_at
    )


class _Held:
    """A file's blocks, for as long as they all fit in memory."""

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


def keep_notes(run: Run, gathered: MappedFile) -> None:
    batch = gathered.batch
    if batch.takes_notes and gathered.rows <= MOST_NOTED_LINES and not (run.is_dry or gathered.creating):
        context = context_of(run.warehouse, batch, batch.id)
        LineCache(run.definitions.root).keep(batch.source.id, context, gathered.notes)
