"""Collects what the mappings make of a file's chunks, which are worked on side by side and kept in order."""

import logging
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import polars as pl

from rowcall.connectors.readers.block import FAULT, Layout, Reading
from rowcall.connectors.spool import Spool, Thinning
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.workers import Workers
from rowcall.connectors.workspace_files.line_cache import Draft
from rowcall.contracts.definitions.dataset import CREATE
from rowcall.contracts.definitions.settings import Settings
from rowcall.contracts.outcomes import INGEST
from rowcall.flows.block import Exclusions, Roll, Tally, call_rolls
from rowcall.tasks import read
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.columns import ExpectedColumns
from rowcall.tasks.entities.claims import Claims, distinct
from rowcall.tasks.line_cache.notes import MOST_NOTED_LINES, notes_on
from rowcall.tasks.line_cache.repeated import Repeated
from rowcall.tasks.mapped.accepted import drop_needless_fields
from rowcall.tasks.records.order import POSITION, newest_by
from rowcall.tasks.records.removal import replaces
from rowcall.tasks.stage import Sealed, for_worker, muted, stage

log = logging.getLogger("rowcall")

Started = TypeVar("Started")


class MappedFile:
    def __init__(self, batch: Batch, reading: Reading, folder: Path) -> None:
        self.batch, self.layout, self.outline = batch, reading.layout, reading.outline
        self.may_be_cut_off = False
        """The last row has no line end, and is unreadable or unlike the source's earlier ones in that."""
        self.rows = 0
        self.names = dict.fromkeys(reading.layout.columns or ())
        self.tallies = {mapping.id: Tally() for mapping in batch.mappings}
        self.datasets = {
            mapping.dataset.id: mapping.dataset for mapping in batch.mappings if not mapping.writes_entities
        }
        self.records = {name: Spool(folder, KEY) for name in self.datasets}
        # A row that is evaluated again must stay, to take back what it said before.
        twins = Thinning(["_digest", *POSITION], partial(newest_by, key="_digest"))
        self.entity_records = Spool(folder, "_subject", twins if batch.kind == INGEST else None)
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
        self.questions: list[pl.DataFrame] = []
        """The agents' inputs that nothing is known of. While there are any, the rest is not the whole file."""
        self.links = Spool(folder, "input")
        self.notes = Draft(folder)
        self.repeated: Repeated | None = None

    def add_repeated(self, repeated: Repeated) -> None:
        self.repeated = repeated
        self.rows += repeated.lines.height
        self.notes.add(repeated.notes())
        for mapping in self.batch.mappings:
            self.tallies[mapping.id].add(repeated.tally(mapping))

    def spare_keys(self, roll: Roll) -> None:
        """Keeps a snapshot from removing the records that these rows name, though the rows themselves do not count."""
        dataset = next(mapping.dataset for mapping in self.batch.mappings if mapping.id == roll.mapping)
        frames = [*roll.rejections, roll.accepted.records]
        keys = [*roll.spared_keys, *(frame[KEY] for frame in frames if frame is not None)]
        self.rejected_keys.get(dataset.id, []).extend(some.drop_nulls().alias(KEY) for some in keys)

    def add(self, roll: Roll) -> None:
        dataset = next(mapping.dataset for mapping in self.batch.mappings if mapping.id == roll.mapping)
        self.tallies[roll.mapping].add(roll.tally)
        self.questions += roll.questions
        if roll.links is not None:
            self.links.add(roll.links)
        self.rejected_keys.get(dataset.id, []).extend(keys.alias(KEY) for keys in roll.spared_keys)
        for frame in roll.rejections:
            self.rejections.add(frame)
            self.stages.update({(roll.mapping, at): count for at, count in frame["stage"].value_counts().iter_rows()})
            self.rejected_keys.get(dataset.id, []).append(frame[KEY])
        if (described := roll.accepted.descriptions) is not None:
            self.entity_records.add(described)
            self.described[roll.mapping] += int(described["_is_record"].sum())
        if roll.parents is not None:
            self.parents.setdefault(dataset.id, []).append(roll.parents)
        if (records := roll.accepted.records) is not None:
            self.records[dataset.id].add(records)
            if not dataset.has_row_key and (records["_lifecycle"] == CREATE).any():
                self.creating.add(dataset.id)
            if replaces(self.batch, dataset) or any(each.declared.parent_key for each in self.batch.mappings):
                self.present.setdefault(dataset.id, []).append(records.select(KEY, "_parent", "occurred_at", "_order"))


class Mapped(NamedTuple):
    rows: int
    names: list[str]
    ends_unreadably: bool
    rolls: list[Roll]
    claims: pl.DataFrame | None
    notes: pl.DataFrame | None


def map_block(batch: Batch, layout: Layout, exclusions: Exclusions, block: pl.DataFrame) -> Mapped:
    chunk = read.read(batch, block, layout, ExpectedColumns(batch.source, batch.mappings))
    setting = batch.setting(layout.doubtful_dot)
    rolls = list(
        call_rolls(batch, [read.rows_for(batch, chunk, mapping, setting) for mapping in batch.mappings], exclusions)
    )
    # A backfill's rows must all stay, as each takes back what it said before.
    if batch.kind == INGEST:
        drop_needless_fields([roll.accepted for roll in rolls])
    notes = notes_on(batch, block, rolls) if batch.takes_notes else None
    claims = [frame for roll in rolls for frame in roll.accepted.claims]
    rolls = [replace(roll, evaluation=None, accepted=replace(roll.accepted, claims=[])) for roll in rolls]
    return Mapped(
        block.height,
        chunk.row.keys(),
        chunk.origin[FAULT].tail(1).count() > 0,
        rolls,
        distinct(claims) if claims else None,
        notes,
    )


@stage("map")
def gather(batch: Batch, reading: Reading, exclusions: Exclusions, folder: Path, workers: Workers) -> MappedFile:
    if reading.layout.columns:
        ExpectedColumns(batch.source, batch.mappings).check_header(reading.layout.columns)
    gathered = MappedFile(batch, reading, folder)
    # Workers get their rows from here, and so have no use for the source's credentials.
    shipped = replace(batch, source=batch.source.model_copy(update={"path": [], "storage_options": {}}))
    shipped = replace(shipped, settings=Settings(timezone=batch.settings.timezone, identity=batch.settings.identity))

    def sent() -> Batch:
        return shipped if gathered.rows <= MOST_NOTED_LINES else replace(shipped, takes_notes=False)

    work = (partial(map_block, sent(), reading.layout, exclusions, block) for block in reading.blocks)
    work = (partial(muted, each) if index else each for index, each in enumerate(work))
    started = (workers.submit(for_worker(f"block {batch.label}", each) if workers.is_remote else each) for each in work)
    for future in running_ahead(started, workers.blocks_ahead):
        mapped = future.result()
        mapped = mapped.take() if isinstance(mapped, Sealed) else mapped
        gathered.rows += mapped.rows
        gathered.may_be_cut_off = mapped.ends_unreadably and reading.layout.has_last_line_end is False
        gathered.names |= dict.fromkeys(mapped.names)
        for roll in mapped.rolls:
            gathered.add(roll)
        if mapped.claims is not None:
            gathered.claims.add(mapped.claims)
        if mapped.notes is not None:
            gathered.notes.add(mapped.notes)
        log.debug("%s: %s rows read", batch.revision.file, f"{gathered.rows:,}")
    if (skipped := reading.outline.skipped_rows) is not None and batch.source.mode != "changes":
        for roll in muted(partial(map_block, sent(), reading.layout, exclusions, skipped)).rolls:
            gathered.spare_keys(roll)
    return gathered


def running_ahead(started: Iterator[Started], count: int) -> Iterator[Started]:
    """Each in turn, once up to `count` more have been started behind it."""
    waiting: deque[Started] = deque()
    for each in started:
        waiting.append(each)
        if len(waiting) > count:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
