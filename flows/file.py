"""Maps a whole file, block by block. Mapping writes nothing, so it can simply be done again with more known."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.readers.block import Blocks, Reading
from rowcall.connectors.readers.figures import Figures
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.threads import side_by_side
from rowcall.flows.block import blocks_to_map, map_block
from rowcall.flows.run import Run
from rowcall.flows.worker_files import Mapped, WorkerFile, map_whole
from rowcall.flows.workers import without_secrets
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.exclusions import Exclusions
from rowcall.tasks.entities.resolution import Resolution
from rowcall.tasks.line_cache.entries import can_use_cache
from rowcall.tasks.line_cache.finding import CachedLines
from rowcall.tasks.line_cache.lookup import LastFile, open_line_cache
from rowcall.tasks.line_cache.moving import fetch_stored, move_entries, refresh
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.resolve import shared_identifiers
from rowcall.tasks.stage import muted, stage

log = logging.getLogger("rowcall")


@dataclass(frozen=True)
class IncomingFile:
    """A file that is to be loaded, or the rejected rows of one."""

    batch: Batch
    open_rows: Callable[[], AbstractContextManager[Reading]]
    folder: Scratch = field(default_factory=Scratch)
    check: Callable[[], None] = lambda: None
    """May refuse the file for what the batches before it did."""
    check_unchanged: Callable[[], None] = lambda: None
    """Refuses the file if it has changed since it was fetched."""
    path: Path | None = None
    """Where its content is on this machine."""
    manifest: Callable[[], Figures | None] = lambda: None
    """Fetches its manifest's figures, and may refuse it for having none."""
    on_worker: WorkerFile | None = None
    is_small: bool = False
    is_young: Callable[[], bool] = lambda: False
    """Whether it was changed so lately that it may still be on its way in."""


class FileMapper:
    """Holds what is known of one file between passes. `mapped` is the result of the last."""

    mapped: MappedFile

    def __init__(self, run: Run, file: IncomingFile, pool: Executor) -> None:
        """A small file, or any file on a cluster, starts in `pool` at once, ahead of its turn."""
        self.run, self.file, self.batch = run, file, file.batch
        self.exclusions = Exclusions()
        self._times_overtaken = 0
        self._early: Future[MappedFile] | None = None
        if file.is_small or run.workers.is_remote:
            self.exclusions = self._known_exclusions()
            self._early = pool.submit(copy_context().run, self._map_blocks, self.batch, self.exclusions)
        elif can_use_cache(file.batch):
            self.batch = replace(file.batch, uses_line_cache=True)

    @property
    def label(self) -> str:
        return self.batch.label

    def map(self) -> None:
        """The first pass. One that began early stands, unless the files before have since shared an identifier."""
        root, warehouse = self.run.definitions.root, self.run.warehouse
        before, self.exclusions = self.exclusions, self._known_exclusions()
        self._times_overtaken = warehouse.times_overtaken
        if self._early and _are_same(before.shared, self.exclusions.shared):
            with warehouse.unlocked():
                self.mapped = self._early.result()
            return
        last_file = open_line_cache(root, warehouse, self.batch)
        with warehouse.unlocked():
            if last_file:
                self._map_changes(last_file)
            else:
                self.map_again()

    def _map_changes(self, last_file: LastFile) -> None:
        """Maps only the lines that the last file did not have. Any later pass maps them all."""
        self.mapped, stored = side_by_side(
            partial(self._map_blocks, self.batch, self.exclusions, last_file.lines),
            partial(fetch_stored, self.run.warehouse, self.batch, last_file.headers),
        )
        if not self.mapped.repeated_places:
            return
        if self.mapped.has_creates:
            # A create may be a duplicate of a line that was spared.
            self.map_again()
            return
        lines, self.mapped.repeated_places = pl.concat(self.mapped.repeated_places, rechunk=True), []
        log.debug("%s: %d lines repeat the last file", self.batch.revision.file, lines.height)
        self.mapped.repeated = move_entries(self.batch, lines, stored)

    def catch_up(self) -> None:
        """Takes in what other runs have committed since the first pass began."""
        warehouse = self.run.warehouse
        if self._times_overtaken == warehouse.times_overtaken:
            return
        shared = self._known_exclusions().shared
        if not _are_same(shared, self.exclusions.shared):
            self.map_again(shared=shared)
        elif self.mapped.repeated:
            refresh(warehouse, self.batch, self.mapped.repeated)

    def map_again(self, **exclusions: Any) -> None:
        """Another pass, with these changes to the rows that are to be rejected."""
        self.exclusions = replace(self.exclusions, **exclusions)
        self.mapped = self._map_blocks(self.batch, self.exclusions)

    def map_with_answers(self, answers: pl.DataFrame) -> None:
        assert self.batch.answers is not None
        self.batch = replace(self.batch, answers=pl.concat([self.batch.answers, answers]))
        self.map_again()

    def map_again_for(self, resolution: Resolution) -> bool:
        """Another pass, if resolving showed a first identifier to be shared. Says whether one was made."""
        if self.mapped.repeated and (resolution.shares_a_primary_identifier or resolution.conflicts is not None):
            # It may bear on the lines that the cache spared.
            self.map_again()
        elif resolution.conflicts is not None:
            # A create may have been a duplicate only of a row that is now rejected.
            self.map_again(shared=pl.concat([self.exclusions.shared, resolution.conflicts]), duplicates=None)
        else:
            return False
        return True

    def _known_exclusions(self) -> Exclusions:
        if any(mapping.has_subject for mapping in self.batch.mappings):
            return Exclusions(shared_identifiers(self.run.warehouse, self.batch.hash_seed))
        return Exclusions()

    @stage("map")
    def _map_blocks(self, batch: Batch, exclusions: Exclusions, cached: CachedLines | None = None) -> MappedFile:
        if done := self._map_elsewhere(batch, exclusions):
            mapped = MappedFile(batch, done[0], self.file.folder.path)
            for block in done[1]:
                mapped.add(block)
        else:
            mapped = self._read_and_map(batch, exclusions, cached)
        if (skipped := mapped.outline.skipped_rows) is not None and batch.source.mode != "changes":
            mapped.spare_keys(muted(partial(map_block, batch, mapped.layout, exclusions, skipped)))
        mapped.may_be_cut_off |= exclusions.last_row
        return mapped

    def _map_elsewhere(self, batch: Batch, exclusions: Exclusions) -> Mapped | None:
        """Has another process map the whole file, if there is one for it."""
        file, beside = self.file, self.run.workers.beside
        if file.on_worker:
            return file.on_worker.mapped(batch, exclusions)
        if not (beside and file.path and file.is_small):
            return None
        if mapped := beside.call(partial(map_whole, file.path, without_secrets(batch), exclusions)):
            log.debug("%s: mapped in a second process", batch.revision.file)
            file.check_unchanged()
        return mapped

    def _read_and_map(self, batch: Batch, exclusions: Exclusions, cached: CachedLines | None) -> MappedFile:
        with self.file.open_rows() as reading:
            mapped = MappedFile(batch, reading, self.file.folder.path)
            blocks = _with_progress(batch, blocks_to_map(batch, reading, exclusions))
            blocks = cached.other_lines(reading.layout, blocks, mapped.add_repeated) if cached else blocks
            for block in self.run.workers.map_blocks(batch, reading.layout, exclusions, blocks):
                mapped.add(block)
        self.file.check_unchanged()
        return mapped


def _are_same(some: pl.Series, others: pl.Series) -> bool:
    return some.len() == others.len() and some.is_in(others.implode()).all()


def _with_progress(batch: Batch, blocks: Blocks) -> Blocks:
    """Logs the rows as they are read, so that the lines which repeat, and are never mapped, count too."""
    rows = 0
    for block in blocks:
        rows += block.height
        log.debug("%s: %s rows read", batch.revision.file, f"{rows:,}")
        yield block
