"""The runs by name, as plain functions. `tracked` wraps these same ones."""

from collections.abc import Callable
from typing import Any

from rowcall.flows import ingest, maintain, replay

RUNS: dict[str, Callable[..., Any]] = {
    "ingest": ingest.ingest,
    "backfill": ingest.backfill,
    "replay": replay.replay,
    "rebuild": maintain.rebuild,
}
