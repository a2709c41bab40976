"""What the stages know about the batch that they work on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import PurePosixPath
from uuid import uuid4

import polars as pl

from rowcall.connectors.readers.block import Layout, ReadOptions
from rowcall.connectors.warehouse.capacity import Capacity
from rowcall.connectors.warehouse.stores.erasures import Erased
from rowcall.connectors.warehouse.stores.positions import PLACES, step
from rowcall.connectors.warehouse.stores.revisions import LOADED, Revision
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.settings import Settings
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.liquid.options import Clock, RenderOptions
from rowcall.contracts.mappings.former import FormerMapping
from rowcall.contracts.mappings.identifiers import hash_seed
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.outcomes import BACKFILL, INGEST, RELOAD, REPLAY
from rowcall.tasks.checks.columns import ExpectedColumns
from rowcall.tasks.records.lookup_tables import LookupTable

ANSWER = pl.Schema(dict.fromkeys(("input", "answer", "code", "message"), pl.String()))
"""The schema of agents' answers: an input's hash, with its answer or its error. In a dry run both may be null."""


class Ingest:
    """A batch that loads a file for the first time."""

    name = INGEST


@dataclass(frozen=True)
class Backfill:
    """A batch that loads a file again, with the current definitions."""

    name = BACKFILL
    window: tuple[datetime, datetime] | None = None
    """For a backfill by the `occurred_at` column: the start of its first day and the end of its last."""


@dataclass(frozen=True)
class Replay:
    """A batch that maps some of a file's rejected rows again, with the current definitions."""

    name = REPLAY
    rejections: pl.DataFrame


@dataclass(frozen=True)
class Reload(Backfill):
    """One file's share of a reload. It replaces all that the file said of some datasets, and nothing else."""

    name = RELOAD
    datasets: Sequence[str] = ()
    layouts: dict[int, Layout] = field(default_factory=dict)
    """Gathers the layout of each revision that has rejected rows, for the reload's one entry in the log."""


@dataclass(frozen=True)
class Turn:
    """A revert or a restore. It reads no file, and only changes which revisions stand."""

    name: str


Mode = Ingest | Backfill | Replay | Turn


@dataclass(frozen=True)
class Batch:
    """One load of one revision of a file."""

    mode: Mode
    run_id: str
    source: Source
    mappings: list[Mapping]
    revision: Revision
    settings: Settings
    salt: str
    started_at: datetime
    clock: Clock
    """What templates take for now: when the revision arrived, so that a backfill or a replay renders the same."""
    id: str = field(default_factory=lambda: str(uuid4()))
    force: bool = False
    new_states: dict[int, str] = field(default_factory=dict)
    """The revisions of its path that it sets aside or makes stand again, each with the state that it gets."""
    children: dict[str, list[Dataset]] = field(default_factory=dict)
    """By dataset, those whose records go with its tombstones, though another source lists them."""
    witness: "Batch | None" = None
    """For a reload: the file through the source's other mappings, which may know a row to be an erased subject's."""
    uses_line_cache: bool = False
    answers: pl.DataFrame | None = field(default_factory=ANSWER.to_frame)
    """The agents' answers and errors so far, by input hash. None for a trial of a mapping, which calls no agent."""
    lookups: dict[str, LookupTable] = field(default_factory=dict)
    """By dataset: the records that its mappings look up."""
    erased: Erased = field(default_factory=Erased)
    former: dict[str, list[FormerMapping]] = field(default_factory=dict)
    """By mapping: the versions from before an erasure that spelled keys or identifiers in another way."""
    capacity: Capacity = field(default_factory=Capacity)
    usage: dict[str, Counter[str]] = field(default_factory=dict)
    """By agent: calls, cached answers and tokens."""

    @property
    def label(self) -> str:
        return PurePosixPath(self.revision.file).name

    @property
    def window(self) -> tuple[datetime, datetime] | None:
        return self.mode.window if isinstance(self.mode, Backfill) else None

    @property
    def is_whole_file(self) -> bool:
        return self.window is None and not isinstance(self.mode, Replay | Turn)

    @property
    def reads_file(self) -> bool:
        return not (isinstance(self.mode, Replay | Turn) or self.revision.is_closing)

    @property
    def replaced(self) -> list[int]:
        """The revisions whose earlier results this batch replaces. A replay only adds to them."""
        return [] if isinstance(self.mode, Replay) else [self.revision.revision, *self.new_states]

    @property
    def datasets(self) -> list[Dataset]:
        """The datasets that its mappings write, each once. Entities are not among them."""
        writers = (mapping for mapping in self.mappings if not mapping.writes_entities)
        return list({mapping.dataset.id: mapping.dataset for mapping in writers}.values())

    @property
    def expected_columns(self) -> ExpectedColumns:
        return ExpectedColumns(self.source, self.mappings)

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(self.source, self.expected_columns.score, needs_trailer=self.revision.state != LOADED)

    @property
    def hash_seed(self) -> int:
        return hash_seed(self.salt)

    def setting(self, layout: Layout) -> RenderOptions:
        locale = self.source.locale(self.settings.timezone, layout.doubtful_dot)
        return RenderOptions(replace(locale, is_json=layout.format != "csv"), self.clock)

    def injected(self) -> dict[str, str]:
        """The values that templates find in `msg` beside the row's own."""
        return {"source_uri": self.source.uri, "source_file": self.revision.file, "timezone": self.settings.timezone}

    @property
    def first_order(self) -> int:
        return self.revision.revision * PLACES

    def order(self, place: pl.Expr) -> pl.Expr:
        """The revision and a row's place in it, as the one number that is stored as `_order`."""
        return place.cast(pl.Int64) + self.first_order

    def step(self, mapping: str, item: pl.Expr) -> pl.Expr:
        """The `_step` of a mapping's rows, which orders those of one line."""
        return step(self.source.mappings.index(mapping) if mapping in self.source.mappings else 0, item)
