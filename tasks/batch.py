"""What the stages know about the batch that they work on."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePosixPath
from uuid import uuid4

import polars as pl

from rowcall.connectors.warehouse.engines.capacity import Capacity
from rowcall.connectors.warehouse.stores.erasures import Erased
from rowcall.connectors.warehouse.stores.revisions import Revision
from rowcall.contracts.definitions.settings import Settings
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.identifiers import hash_seed
from rowcall.contracts.liquid.setting import Setting
from rowcall.contracts.mapping import Mapping

ANSWER = pl.Schema(dict.fromkeys(("input", "answer", "code", "message"), pl.String()))
"""An input's hash with its answer, or with why its rows are rejected. In a dry run it may have neither."""
PLACE_BITS = 32
PLACES = 1 << PLACE_BITS


@dataclass(frozen=True)
class Batch:
    kind: str
    run_id: str
    source: Source
    mappings: list[Mapping]
    revision: Revision
    settings: Settings
    salt: str
    started_at: datetime
    id: str = field(default_factory=lambda: str(uuid4()))
    force: bool = False
    takes_notes: bool = False
    """On its lines, so that the source's next file can pass over those that it repeats."""
    window: tuple[datetime, datetime] | None = None
    """For a backfill by the `occurred_at` column: the start of its first day and the end of its last."""
    entries: pl.DataFrame | None = None
    """For a replay: the rejections."""
    answers: pl.DataFrame | None = field(default_factory=ANSWER.to_frame)
    """What is known so far of the agents' inputs. None for a trial, which skips the agents."""
    erased: Erased = field(default_factory=Erased)
    capacity: Capacity = field(default_factory=Capacity)
    usage: dict[str, Counter[str]] = field(default_factory=dict)
    """By agent: calls, cached answers and tokens."""

    @property
    def label(self) -> str:
        return PurePosixPath(self.revision.file).name

    @property
    def is_whole_file(self) -> bool:
        return self.window is None and self.entries is None

    @property
    def hash_seed(self) -> int:
        return hash_seed(self.salt)

    def setting(self, doubtful_dot: bool) -> Setting:
        return Setting(self.source.spelling(self.settings.timezone, doubtful_dot), self.revision.arrived_at)

    def injected(self) -> dict[str, str]:
        return {"source_uri": self.source.uri, "source_file": self.revision.file, "timezone": self.settings.timezone}

    def order(self, place: pl.Expr) -> pl.Expr:
        return place.cast(pl.Int64) + self.revision.revision * PLACES


def revision_of(order: pl.Expr) -> pl.Expr:
    return (order // PLACES).cast(pl.Int32)


def position(suffix: str = "") -> pl.Expr:
    """`occurred_at`, the revision and the row's place as one number; for each key the highest wins."""
    micros = pl.col(f"occurred_at{suffix}").dt.epoch("us").cast(pl.Int128)
    return micros * pl.lit(2**63, pl.Int128) + pl.col(f"_order{suffix}")
