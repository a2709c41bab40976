"""Collects what the mappings make of a file's chunks, which are worked on side by side and kept in order."""

import logging
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import TypeVar

import polars as pl

from rowcall.connectors.readers.block import Layout, Reading
from rowcall.connectors.spool import Spool
from rowcall.connectors.warehouse.records import KEY
from rowcall.contracts.definitions.dataset import CREATE
from rowcall.tasks import read
from rowcall.tasks.batch import INGEST, Batch
from rowcall.tasks.columns import Expectations
from rowcall.tasks.entities.claims import Claims
from rowcall.tasks.order import newest_by
from rowcall.tasks.removal import replaces
from rowcall.tasks.roll import Exclusions, Roll, Tally, call_roll

log = logging.getLogger("rowcall")

Done = TypeVar("Done")

_WORKERS = min(os.cpu_count() or 1, 4)


class Gathered:
    def __init__(self, batch: Batch, layout: Layout, folder: Path) -> None:
        self.batch, self.layout = batch, layout
        self.rows = 0
        self.names = dict.fromkeys(layout.columns or ())
        self.tallies = {mapping.id: Tally() for mapping in batch.mappings}
        self.datasets = {
            mapping.dataset.id: mapping.dataset for mapping in batch.mappings if not mapping.writes_entities
        }
        self.records = {name: Spool(folder, KEY) for name in self.datasets}
        # A row that is evaluated again must stay, to take back what it said before.
        thin = partial(newest_by, key="_digest") if batch.kind == INGEST else None
        self.entity_records = Spool(folder, "_subject", thin)
        self.described: Counter[str] = Counter()
        """How many rows each `legal_entity` mapping accepted."""
        self.rejections = Spool(folder, "place")
        self.claims = Claims()
        self.stages: Counter[tuple[str, str]] = Counter()
        self.creating: set[str] = set()
        """The datasets that some row creates in."""
        self.parents: dict[str, list[pl.DataFrame]] = {}
        self.present: dict[str, list[pl.DataFrame]] = {}
        """The keys in the file, for the datasets that lose what it lacks."""
        self.rejected_keys: dict[str, list[pl.Series]] = {name: [] for name in self.datasets}

    def add(self, roll: Roll) -> None:
        dataset = next(mapping.dataset for mapping in self.batch.mappings if mapping.id == roll.mapping)
        self.tallies[roll.mapping].add(roll.tally)
        for frame in roll.rejections:
            self.rejections.add(frame)
            self.stages.update(
                {(roll.mapping, stage): count for stage, count in frame["stage"].value_counts().iter_rows()}
            )
            self.rejected_keys.get(dataset.id, []).append(frame[KEY])
        for frame in roll.entity_records:
            self.entity_records.add(frame)
            self.described[roll.mapping] += int(frame["_is_record"].sum())
        for frame in roll.claims:
            self.claims.add(frame)
        if roll.parents is not None:
            self.parents.setdefault(dataset.id, []).append(roll.parents)
        if roll.records is not None:
            self.records[dataset.id].add(roll.records)
            if not dataset.has_row_key and (roll.records["_lifecycle"] == CREATE).any():
                self.creating.add(dataset.id)
            if replaces(self.batch, dataset) or any(each.declared.parent_key for each in self.batch.mappings):
                self.present.setdefault(dataset.id, []).append(
                    roll.records.select(KEY, "_parent", "occurred_at", "_order")
                )


def gather(batch: Batch, reading: Reading, exclusions: Exclusions, folder: Path) -> Gathered:
    expected = Expectations(batch.source, batch.mappings)
    if reading.layout.columns:
        expected.check_header(reading.layout.columns)
    gathered = Gathered(batch, reading.layout, folder)

    def work(block: pl.DataFrame) -> tuple[int, list[str], list[Roll]]:
        chunk = read.read(batch, block, reading.layout, expected)
        setting = batch.setting(reading.layout.doubtful_dot)
        rolls = [
            call_roll(batch, read.rows_for(batch, chunk, mapping, setting), exclusions) for mapping in batch.mappings
        ]
        for roll in rolls:
            roll.evaluation = None
        return block.height, chunk.row.keys(), rolls

    for height, names, rolls in _in_order(work, reading.blocks):
        gathered.rows += height
        gathered.names |= dict.fromkeys(names)
        for roll in rolls:
            gathered.add(roll)
        log.debug("%s: %s rows read", batch.revision.file, f"{gathered.rows:,}")
    return gathered


def _in_order(work: Callable[[pl.DataFrame], Done], blocks: Iterator[pl.DataFrame]) -> Iterator[Done]:
    with ThreadPoolExecutor(_WORKERS) as pool:
        running: deque[Future[Done]] = deque()
        for block in blocks:
            running.append(pool.submit(copy_context().run, work, block))
            if len(running) > _WORKERS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
