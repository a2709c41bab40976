"""Collects the mapped blocks of one file."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import LINE, PLACE, Reading
from rowcall.connectors.spool import Spool
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.workspace_files.line_cache import Draft
from rowcall.contracts.definitions.dataset import CREATE, DELETE, Dataset
from rowcall.contracts.mappings.identifiers import COMPACT_PARTS
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.profile import SLOT, VALUES, mark
from rowcall.tasks.entities.described import PLACING, Descriptions, SeenDescriptions
from rowcall.tasks.entities.identifier_rows import all_distinct
from rowcall.tasks.history.coverage import Coverage
from rowcall.tasks.line_cache.finding import WAS
from rowcall.tasks.line_cache.repeated import Repeated, RepeatedEntries, tally_of
from rowcall.tasks.mapped.block import NEEDS_A_CALL, OUTSIDE_DATES, UNLANDED, MappedBlock, MappingResult, Tally


@dataclass
class DatasetRows:
    """A file's rows for one dataset."""

    dataset: Dataset
    records: Spool
    has_creates: bool = False
    parents: list[pl.DataFrame] = field(default_factory=list)
    unlanded: list[pl.DataFrame] = field(default_factory=list)
    """The rows that are not written, but whose stored records must not be removed. A key is null if it is unknown."""


@dataclass
class EntityRows:
    """What a file's rows say about entities."""

    descriptions: Spool
    rows: Spool
    """See `Descriptions`."""
    identifiers: Spool
    seen: SeenDescriptions = field(default_factory=SeenDescriptions)

    def add(self, block: Descriptions, identifiers: pl.DataFrame | None) -> None:
        """A description that an earlier block had brings no new identifier, so only its rows are kept."""
        self.rows.add(block.rows)
        self.descriptions.add(new := self.seen.only_new(block.distinct))
        if identifiers is not None:
            is_all_new = new.height == block.distinct.height
            is_new = is_all_new or pl.col("_digest").is_in(new["_digest"].implode())
            self.identifiers.add(identifiers.filter(is_new).cast(COMPACT_PARTS))

    def take_identifiers(self) -> pl.DataFrame | None:
        """The distinct identifier rows, once all blocks are added. What it took to gather them is freed."""
        rows, self.seen = all_distinct(self.identifiers), SeenDescriptions()
        self.identifiers.clear()
        return rows


@dataclass
class AgentInputs:
    """A file's agent inputs. Rows with unanswered `questions` are left out of the file's records until mapped again."""

    links: Spool
    questions: list[pl.DataFrame] = field(default_factory=list)


class MappedFile:
    """Everything that the mappings made of a file. Large parts wait on disk, in `folder`."""

    def __init__(self, batch: Batch, reading: Reading, folder: Path) -> None:
        self.batch, self.layout, self.outline = batch, reading.layout, reading.outline
        self.rows, self.columns = 0, dict.fromkeys(reading.layout.columns or ())
        self.folder, self.may_be_cut_off = folder, False
        self.tallies = {mapping.id: Tally() for mapping in batch.mappings}
        self.datasets = {dataset.id: DatasetRows(dataset, Spool(folder, KEY)) for dataset in batch.datasets}
        for child in (child for dataset in batch.datasets for child in batch.children.get(dataset.id, ())):
            self.add_dataset(child)
        rows, identifiers = Spool(folder, "_digest", share=0.4), Spool(folder, "hash", share=0.25)
        self.entities = EntityRows(Spool(folder, "_subject"), rows, identifiers)
        self._unread: list[pl.Series] = []
        self._unlanded: list[pl.DataFrame] = []
        self.rejections = Spool(folder, "place")
        self.agent_inputs = AgentInputs(Spool(folder, "input"))
        self.cache_entries = Draft(folder)
        self.repeated_places: list[pl.DataFrame] = []
        """Where each line is and was that the line cache spared, until `repeated` is made from that."""
        self.repeated_marks: list[pl.DataFrame] = []
        """Those lines' marks for conflicting keys, if the source checks for them."""
        self.repeated: Repeated | None = None

    @property
    def has_creates(self) -> bool:
        return any(rows.has_creates for rows in self.datasets.values())

    @property
    def is_all_mapped(self) -> bool:
        """Whether no row was left out for a backfill's dates, or for an agent that a dry run does not call."""
        reasons = (tally.filter_reasons for tally in self.tallies.values())
        return not any(counts[OUTSIDE_DATES] or counts[NEEDS_A_CALL] for counts in reasons)

    @property
    def coverage(self) -> Coverage:
        none = pl.DataFrame(schema={"mapping": pl.String, PLACE: pl.Int64, "item": pl.Int32})
        unread = pl.concat([none[PLACE], *self._unread]) + self.batch.first_order
        return Coverage(
            self.batch, unread, pl.concat([none, *(frame.select(none.columns) for frame in self._unlanded)])
        )

    def add_dataset(self, dataset: Dataset) -> None:
        self.datasets.setdefault(dataset.id, DatasetRows(dataset, Spool(self.folder, KEY)))

    def add(self, block: MappedBlock) -> None:
        self.rows += block.rows
        self.columns |= dict.fromkeys(block.columns)
        self.may_be_cut_off = block.ends_unreadably and self.layout.has_last_line_end is False
        for result in block.results:
            self._add_result(result)
        if block.descriptions:
            self.entities.add(block.descriptions, block.identifiers)
        if block.cache_entries is not None:
            self.cache_entries.add(block.cache_entries)

    def add_repeated(self, lines: pl.DataFrame) -> None:
        """Counts some lines that the line cache spared from being mapped."""
        self.rows += lines.height
        self.cache_entries.add(lines.drop(LINE, WAS))
        self.repeated_places.append(lines.select(PLACE, LINE, WAS))
        marks = (mark(kind, mapping) for mapping in self.batch.mappings for kind in (SLOT, VALUES))
        if names := [name for name in marks if name in lines]:
            self.repeated_marks.append(lines.select(PLACE, LINE, *names))
        for mapping in self.batch.mappings:
            self.tallies[mapping.id].add(tally_of(lines, mapping))

    def repeated_entries(self, dataset: str) -> RepeatedEntries:
        return (self.repeated.entries if self.repeated else {}).get(dataset, RepeatedEntries(self.batch))

    def spare_keys(self, block: MappedBlock) -> None:
        """Keeps a snapshot from removing the records whose keys are in `block`, whose lines are not loaded as rows."""
        for result in block.results:
            if rows := self._dataset_of(result):
                frames = (
                    frame for frame in (*result.rejections, *result.undecided, result.records) if frame is not None
                )
                # They stand at no place among the rows.
                nowhere = {PLACE: pl.lit(0), "item": pl.lit(None), LINE: pl.lit(None, pl.Int64)}
                keys = (frame.select(KEY).drop_nulls().with_columns(**nowhere) for frame in frames)
                rows.unlanded += (self._as_entries(some, result.mapping) for some in keys)

    def _as_entries(self, rows: pl.DataFrame, mapping: str) -> pl.DataFrame:
        order, step = self.batch.order(pl.col(PLACE)), self.batch.step(mapping, pl.col("item"))
        return rows.select(KEY, step, _order=order, _line=LINE, _mapping=pl.lit(mapping))

    def _dataset_of(self, result: MappingResult) -> DatasetRows | None:
        """Returns the rows collected for this result's dataset, or None if its mapping writes entities."""
        mapping = next(mapping for mapping in self.batch.mappings if mapping.id == result.mapping)
        return self.datasets.get(mapping.dataset.id)

    def _add_result(self, result: MappingResult) -> None:
        self.tallies[result.mapping].add(result.tally)
        self.agent_inputs.questions += result.questions
        if result.answer_links is not None:
            self.agent_inputs.links.add(result.answer_links)
        for rejections in result.rejections:
            self.rejections.add(rejections)
        if result.unread is not None:
            self._unread.append(result.unread)
        frames = (*result.rejections, *result.undecided)
        unlanded = [frame.select(*UNLANDED, mapping=pl.lit(result.mapping)) for frame in frames]
        self._unlanded += unlanded
        if result.erased is not None:
            self._unlanded.append(result.erased.with_columns(mapping=pl.lit(result.mapping)))
        if rows := self._dataset_of(result):
            rows.unlanded += (self._as_entries(frame, result.mapping) for frame in unlanded)
            self._add_records(rows, result)

    def _add_records(self, rows: DatasetRows, result: MappingResult) -> None:
        if result.parents is not None:
            rows.parents.append(result.parents)
        if (records := result.records) is not None:
            rows.records.add(records)
            rows.has_creates |= not rows.dataset.has_row_key and (records["_lifecycle"] == CREATE).any()
            for child in self.batch.children.get(rows.dataset.id, ()):
                # A tombstone is a parent's row that lists no children.
                if (tombstones := records.filter(_lifecycle=DELETE)).height:
                    self.datasets[child.id].parents.append(tombstones.select(*PLACING, _parent=KEY))
