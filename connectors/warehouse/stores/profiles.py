"""Stores each batch's profile and the results of its checks, and reads what a source's last files were like."""

from collections.abc import Sequence
from typing import Any, cast

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.sqltypes import schema_of
from rowcall.connectors.warehouse.stores.revisions import CLOSING, LOADED, Revision
from rowcall.connectors.warehouse.tables import BATCHES, CHECKS, OUTCOMES, PROFILES, REVISIONS
from rowcall.contracts.outcomes import BACKFILL, INGEST
from rowcall.contracts.reports import CheckResult

_MOST_FILES = 400
"""Over a year of daily files, and two weeks of hourly ones."""
_MOST_SNAPSHOTS = 60
_LOADS = BATCHES.join(REVISIONS, BATCHES.c.revision == REVISIONS.c.revision).join(
    OUTCOMES, OUTCOMES.c.batch_id == BATCHES.c.batch_id
)
_STANDS = (REVISIONS.c.state == LOADED, BATCHES.c.kind.in_([INGEST, BACKFILL]))
_RESULT = [CHECKS.c[name] for name in CheckResult.__annotations__]


def write(warehouse: Warehouse, batch_id: str, profile: pl.DataFrame, results: Sequence[CheckResult]) -> None:
    if profile.height:
        warehouse.append(PROFILES, profile, batch_id=batch_id)
    if results:
        numbered = pl.DataFrame(results, schema_of(_RESULT)).with_row_index("number", 1)
        warehouse.append(CHECKS, numbered.cast({"number": pl.Int32}), batch_id=batch_id)


def results_of(warehouse: Warehouse, batch_ids: pl.Series) -> dict[str, list[CheckResult]]:
    """The results of these batches' checks, by batch. One that has none is left out."""
    results: dict[str, list[CheckResult]] = {}
    query = sa.select(CHECKS.c.batch_id, *_RESULT).order_by(CHECKS.c.number)
    for row in warehouse.matching(query, CHECKS.c.batch_id, batch_ids).to_dicts():
        results.setdefault(row.pop("batch_id"), []).append(cast(CheckResult, row))
    return results


def figures_of_parts(warehouse: Warehouse, closing: Revision, measure: str, subject: str | None) -> list[str | None]:
    """The exact figure that a check last found in each part of a snapshot. None for a part that it did not measure."""
    file = REVISIONS.c
    is_part = (file.source == closing.source, file.occurred_at == closing.occurred_at, file.digest != CLOSING)
    parts = warehouse.frame(sa.select(file.revision).where(*is_part, file.state == LOADED))["revision"].to_list()
    query = sa.select(BATCHES.c.revision, CHECKS.c.exact).where(
        CHECKS.c.batch_id == BATCHES.c.batch_id,
        BATCHES.c.is_committed,
        BATCHES.c.revision.in_(parts or [0]),
        CHECKS.c.measure == measure,
        CHECKS.c.subject == subject,
        CHECKS.c.exact.is_not(None),
    )
    last = dict(warehouse.frame(query.order_by(BATCHES.c.number)).rows())
    return [last.get(part) for part in parts]


def last_counts(warehouse: Warehouse, revision: Revision) -> pl.DataFrame:
    """Each mapping's counts for the source's loaded files from before this one, oldest first."""
    file = REVISIONS.c
    is_earlier = (file.source == revision.source, file.occurred_at < revision.occurred_at, file.state == LOADED)
    is_alike = (file.digest == CLOSING) if revision.is_closing else (file.digest != CLOSING)
    last = sa.select(file.revision).where(*is_earlier, is_alike).correlate(None)
    last = last.order_by(file.occurred_at.desc(), file.revision.desc()).limit(_MOST_FILES)
    counts = (OUTCOMES.c[name] for name in ("mapping", "mapping_checksum", "read", "removed"))
    query = sa.select(
        file.revision, file.file, file.occurred_at, BATCHES.c.number, BATCHES.c.run_id, *counts
    ).select_from(_LOADS)
    loads = warehouse.frame(query.where(*_STANDS, file.revision.in_(last))).sort("occurred_at", "revision", "number")
    # A backfill finds little left to remove.
    return loads.group_by("revision", "mapping", maintain_order=True).agg(
        pl.col("file", "occurred_at", "mapping_checksum", "read").last(), pl.col("run_id", "removed").first()
    )


def snapshot_counts(warehouse: Warehouse, closing: Revision) -> pl.DataFrame:
    """The rows that each mapping `read` in all parts of this snapshot and of the last ones, oldest first."""
    file = REVISIONS.c
    is_part = (file.source == closing.source, file.occurred_at <= closing.occurred_at, file.digest != CLOSING)
    times = sa.select(file.occurred_at).where(*is_part, file.state == LOADED).distinct().correlate(None)
    times = times.order_by(file.occurred_at.desc()).limit(_MOST_SNAPSHOTS)
    query = sa.select(file.revision, file.occurred_at, OUTCOMES.c.mapping, OUTCOMES.c.read).select_from(_LOADS)
    query = query.where(*_STANDS, *is_part, file.occurred_at.in_(times))
    parts = warehouse.frame(query.order_by(BATCHES.c.number)).unique(["revision", "mapping"], keep="last")
    return parts.group_by("occurred_at", "mapping").agg(pl.col("read").sum()).sort("occurred_at")


def blanks_in(warehouse: Warehouse, revisions: list[int]) -> dict[tuple[str, str], list[tuple[int, int]]]:
    """By mapping and field: the records and the blanks in each of these revisions, as it was last loaded."""
    query = sa.select(BATCHES.c.revision, *(PROFILES.c[name] for name in ("mapping", "field", "records", "blanks")))
    query = query.where(PROFILES.c.batch_id == BATCHES.c.batch_id, BATCHES.c.is_committed)
    rows = warehouse.frame(query.where(BATCHES.c.revision.in_(revisions or [0])).order_by(BATCHES.c.number))
    rows = rows.unique(["revision", "mapping", "field"], keep="last", maintain_order=True)
    return rows.drop("revision").rows_by_key(["mapping", "field"])


def latest_after(warehouse: Warehouse, revision: Revision, datasets: Sequence[str]) -> list[dict[str, Any]]:
    """The `batch_id`, `source` and `file` of these datasets' loaded files of the latest time after this one.

    All are of one source, and its own source's win.
    """
    file = REVISIONS.c
    query = sa.select(BATCHES.c.batch_id, file.source, file.file, file.occurred_at).select_from(_LOADS)
    query = query.where(*_STANDS, OUTCOMES.c.dataset.in_(datasets), file.occurred_at > revision.occurred_at)
    order = (file.source != revision.source, file.occurred_at.desc(), BATCHES.c.number)
    if not (latest := warehouse.rows(query.order_by(*order).limit(1))):
        return []
    is_alike = (
        file.source == latest[0]["source"],
        file.occurred_at == latest[0]["occurred_at"],
        file.digest != CLOSING,
    )
    return (
        warehouse.frame(query.where(*is_alike).order_by(*order))
        .unique("file", keep="first", maintain_order=True)
        .to_dicts()
    )
