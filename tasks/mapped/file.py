"""Collects the mapped blocks of one file."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import Reading
from rowcall.connectors.spool import Spool, Thinning
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.workspace_files.line_cache import Draft
from rowcall.contracts.definitions.dataset import CREATE, Dataset
from rowcall.tasks.batch import Batch, Ingest
from rowcall.tasks.entities.identifier_rows import IdentifierRows
from rowcall.tasks.line_cache.repeated import Repeated
from rowcall.tasks.mapped.block import MappedBlock, MappingResult, Tally
from rowcall.tasks.records.order import POSITION, newest_by


@dataclass
class DatasetRows:
    """A file's rows for one dataset."""

    dataset: Dataset
    records: Spool
    has_creates: bool = False
    parents: list[pl.DataFrame] = field(default_factory=list)
    present: list[pl.DataFrame] = field(default_factory=list)
    """The keys that the file has. Collected only if the batch may remove records that the file lacks."""
    spared_keys: list[pl.Series] = field(default_factory=list)
    """The keys of rows that are not written, but whose stored records must not be removed. Null if a key is unknown."""


@dataclass
class EntityRows:
    """What a file's rows say about entities."""

    descriptions: Spool
    identifiers: IdentifierRows = field(default_factory=IdentifierRows)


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
        self.may_be_cut_off = False
        self.tallies = {mapping.id: Tally() for mapping in batch.mappings}
        self.datasets = {dataset.id: DatasetRows(dataset, Spool(folder, KEY)) for dataset in batch.datasets}
        # A row that is loaded again must stay, to take back what it said before.
        twins = Thinning(["_digest", *POSITION], partial(newest_by, key="_digest"))
        self.entities = EntityRows(Spool(folder, "_subject", twins if isinstance(batch.mode, Ingest) else None))
        self.rejections = Spool(folder, "place")
        self.agent_inputs = AgentInputs(Spool(folder, "input"))
        self.cache_entries = Draft(folder)
        self.repeated: Repeated | None = None

    @property
    def has_creates(self) -> bool:
        return any(rows.has_creates for rows in self.datasets.values())

    def add(self, block: MappedBlock) -> None:
        self.rows += block.rows
        self.columns |= dict.fromkeys(block.columns)
        self.may_be_cut_off = block.ends_unreadably and self.layout.has_last_line_end is False
        for result in block.results:
            self._add_result(result)
        if block.identifiers is not None:
            self.entities.identifiers.add(block.identifiers)
        if block.cache_entries is not None:
            self.cache_entries.add(block.cache_entries)

    def add_repeated(self, repeated: Repeated) -> None:
        """Counts the lines that the line cache spared from being mapped."""
        self.repeated = repeated
        self.rows += repeated.lines.height
        self.cache_entries.add(repeated.cache_entries())
        for mapping in self.batch.mappings:
            self.tallies[mapping.id].add(repeated.tally(mapping))

    def spare_keys(self, block: MappedBlock) -> None:
        """Keeps a snapshot from removing the records whose keys are in `block`, whose lines are not loaded as rows."""
        for result in block.results:
            if rows := self._dataset_of(result):
                frames = (frame for frame in (*result.rejections, result.records) if frame is not None)
                keys = [*result.spared_keys, *(frame[KEY] for frame in frames)]
                rows.spared_keys += (some.drop_nulls().alias(KEY) for some in keys)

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
        if result.descriptions is not None:
            self.entities.descriptions.add(result.descriptions)
        if rows := self._dataset_of(result):
            self._add_records(rows, result)

    def _add_records(self, rows: DatasetRows, result: MappingResult) -> None:
        rows.spared_keys += (keys.alias(KEY) for keys in result.spared_keys)
        rows.spared_keys += (rejections[KEY] for rejections in result.rejections)
        if result.parents is not None:
            rows.parents.append(result.parents)
        if (records := result.records) is not None:
            rows.records.add(records)
            rows.has_creates |= not rows.dataset.has_row_key and (records["_lifecycle"] == CREATE).any()
            if self.batch.replaces(rows.dataset) or any(mapping.declared.parent_key for mapping in self.batch.mappings):
                rows.present.append(records.select(KEY, "_parent", "occurred_at", "_order"))
