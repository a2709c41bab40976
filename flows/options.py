"""The options of each run. They are apart from the runs, so that the command line can use them without Polars."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import ClassVar


@dataclass(frozen=True)
class IngestOptions:
    name: ClassVar = "ingest"
    sources: Sequence[str]
    file: str | None
    dataset: str | None
    dry_run: bool
    force: bool
    again: bool
    settle: bool

    def command_line(self) -> str:
        flags = _flags(file=self.file, dataset=self.dataset, force=self.force, again=self.again, settle=self.settle)
        return shlex.join(["rowcall", "ingest", *self.sources, *flags])


@dataclass(frozen=True)
class BackfillOptions:
    name: ClassVar = "backfill"
    source: str
    start: date
    end: date
    dry_run: bool
    force: bool

    def command_line(self) -> str:
        dates = ["--from", str(self.start), "--to", str(self.end)]
        return shlex.join(["rowcall", "backfill", self.source, *dates, *_flags(force=self.force)])


@dataclass(frozen=True)
class ReplayOptions:
    name: ClassVar = "replay"
    ids: Sequence[str]
    dry_run: bool
    source: str | None = None
    mapping: str | None = None
    batch: str | None = None
    stage: str | None = None
    code: str | None = None

    def command_line(self) -> str:
        flags = _flags(source=self.source, mapping=self.mapping, batch=self.batch, stage=self.stage, code=self.code)
        return shlex.join(["rowcall", "rejects", "replay", *self.ids, *flags])


@dataclass(frozen=True)
class RevertOptions:
    ids: Sequence[str]
    restore: bool
    dry_run: bool

    @property
    def name(self) -> str:
        return "restore" if self.restore else "revert"

    def command_line(self) -> str:
        return shlex.join(["rowcall", "batches", self.name, *self.ids])


@dataclass(frozen=True)
class ReloadOptions:
    name: ClassVar = "reload"
    datasets: Sequence[str]
    dry_run: bool
    force: bool

    def command_line(self) -> str:
        return shlex.join(["rowcall", "reload", *self.datasets, *_flags(force=self.force)])


@dataclass(frozen=True)
class DeliverOptions:
    name: ClassVar = "deliver"
    dry_run: ClassVar = False
    wait: str | None
    now: bool

    def command_line(self) -> str:
        return shlex.join(["rowcall", "deliver", *_flags(wait=self.wait, now=self.now)])


@dataclass(frozen=True)
class RebuildOptions:
    name: ClassVar = "rebuild"
    dry_run: ClassVar = False

    def command_line(self) -> str:
        return "rowcall rebuild"


Options = (
    IngestOptions | BackfillOptions | ReplayOptions | RevertOptions | ReloadOptions | DeliverOptions | RebuildOptions
)


def _flags(**values: str | bool | None) -> list[str]:
    """The command-line words for the options that are set."""
    words = []
    for name, value in values.items():
        if value:
            words += [f"--{name}"] if value is True else [f"--{name}", value]
    return words
