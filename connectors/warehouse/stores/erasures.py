"""What erasures leave: keyed hashes, and a duty to rewrite the files in which deleted rows can still be read."""

import json
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import ERASURES, REJECTIONS
from rowcall.connectors.warehouse.stores import metadata, rejection_log
from rowcall.contracts.errors import Problem
from rowcall.contracts.outcomes import OPEN

_SHAPES = "erased shapes"
# An erasure's tombstone comes from no batch, and holds the erased key.
_CLOSED_TOMBSTONES = (rejection_log.IS_DELIVERY, REJECTIONS.c.batch_id.is_(None), REJECTIONS.c.status != OPEN)


@dataclass(frozen=True)
class Erased:
    marks: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    shapes: dict[str, list[list[str]]] = field(default_factory=dict)
    """For each dataset with a row key, the sets of fields whose values some of the marks stand for."""


def read(warehouse: Warehouse) -> Erased:
    marks = warehouse.frame(sa.select(ERASURES.c.fingerprint)).to_series()
    return Erased(marks, json.loads(metadata.read_all(warehouse).get(_SHAPES, "{}"))) if marks.len() else Erased()


def add(warehouse: Warehouse, erased: Erased, made_by: str | None, made_at: datetime) -> None:
    shapes = read(warehouse).shapes
    for name, own in erased.shapes.items():
        shapes[name] = [*(each for each in shapes.get(name, []) if each not in own), *own]
    metadata.write(warehouse, {_SHAPES: json.dumps(shapes)})
    rows = erased.marks.drop_nulls().unique().to_frame("fingerprint")
    warehouse.append(ERASURES, rows, made_by=made_by, made_at=made_at)
    owe_scrub(warehouse)


def owe_scrub(warehouse: Warehouse) -> None:
    metadata.write(warehouse, {metadata.SCRUB: "owed"})


def drop_closed_tombstones(warehouse: Warehouse) -> None:
    if metadata.SCRUB in metadata.read_all(warehouse) and rejection_log.count(warehouse, *_CLOSED_TOMBSTONES):
        with warehouse.transaction():
            warehouse.execute(REJECTIONS.delete().where(*_CLOSED_TOMBSTONES))
            metadata.mark_changed(warehouse, set())
            owe_scrub(warehouse)


def scrub_if_owed(warehouse: Warehouse) -> Problem | None:
    """At the end of every run, so that the next makes good one that died or had to wait. Says if it is still owed."""
    if metadata.read_all(warehouse).get(metadata.SCRUB) != "owed":
        return None
    if (awaited := warehouse.scrub()) is None:
        metadata.write(warehouse, {metadata.SCRUB: "done"})
        return None
    message = (
        f"An erasure is not finished: its rows are deleted, but stay in the warehouse's files until {awaited}. Then"
        " run `rowcall rebuild`, or wait for the next run."
    )
    return Problem("scrub_owed", message)
