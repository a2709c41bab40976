"""Reads the logs for `status` and `report`, for one source or for all. It writes nothing."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.schema.views import is_last_line
from rowcall.connectors.warehouse.stores import entity_rules
from rowcall.connectors.warehouse.stores.positions import PLACES
from rowcall.connectors.warehouse.stores.rejection_log import Selection
from rowcall.connectors.warehouse.stores.revisions import CLOSING
from rowcall.connectors.warehouse.tables import (
    BATCHES,
    CHECKS,
    IDENTIFIERS,
    LINKS,
    OUTBOX,
    OUTCOMES,
    PROFILES,
    REJECTIONS,
    REVISIONS,
)
from rowcall.contracts.mappings.identifiers import is_usable
from rowcall.contracts.outcomes import BACKFILL, COUNTS, ENTITY_COUNTS, INGEST, RELOAD, REPLAY, STAGES

_ERRORS = pl.List(pl.Struct(dict.fromkeys(("field", "code", "message"), pl.String)))
_CODES = pl.List(pl.Struct({"code": pl.String}))
_BY_STAGE = pl.Struct(dict.fromkeys(STAGES, pl.Int64))


def _of(table: sa.Table, source: str | None) -> Condition:
    return sa.true() if source is None else table.c.source == source


def _json(column: sa.Column[Any]) -> sa.Label[Any]:
    return sa.cast(column, sa.Text).label(column.name)


def _count() -> sa.Label[Any]:
    return sa.func.count().label("count")


def revisions(warehouse: Warehouse, source: str | None) -> pl.DataFrame:
    """Each revision, oldest first, and whether it `is_closing` a snapshot rather than a file."""
    names = ("revision", "source", "file", "arrived_at", "occurred_at", "state")
    query = sa.select(*(REVISIONS.c[name] for name in names), (REVISIONS.c.digest == CLOSING).label("is_closing"))
    return warehouse.frame(query.where(_of(REVISIONS, source))).sort("revision")


def batches(warehouse: Warehouse, source: str | None, outside: str) -> pl.DataFrame:
    """The loads and replays, oldest first, with only the codes of their `errors` and `warnings`.

    One `is_partial` if it filtered rows for the reason `outside`.
    """
    names = ("number", "batch_id", "run_id", "kind", "revision", "is_committed", "finished_at", *ENTITY_COUNTS)
    skipping = sa.select(OUTCOMES.c.batch_id).where(sa.cast(OUTCOMES.c.filter_reasons, sa.Text).contains(outside))
    query = sa.select(*(BATCHES.c[name] for name in names), _json(BATCHES.c.errors), _json(BATCHES.c.warnings))
    query = query.add_columns(BATCHES.c.batch_id.in_(skipping).label("is_partial"))
    rows = warehouse.frame(query.where(_of(BATCHES, source), BATCHES.c.kind.in_([INGEST, BACKFILL, REPLAY])))
    codes = pl.col("errors", "warnings").fill_null("[]").str.json_decode(_CODES)
    return rows.with_columns(codes.list.eval(pl.element().struct.field("code"))).sort("number")


def _by_batch(warehouse: Warehouse, source: str | None, table: sa.Table, *columns: Any) -> pl.DataFrame:
    query = sa.select(BATCHES.c.number, *columns).where(table.c.batch_id == BATCHES.c.batch_id)
    return warehouse.frame(query.where(_of(BATCHES, source)))


def outcomes(warehouse: Warehouse, source: str | None, outside: str) -> pl.DataFrame:
    """Each batch's counts by mapping, with a column `at STAGE` of the rows that each stage rejected.

    The rows that were filtered for the reason `outside` count as not read.
    """
    counts = (OUTCOMES.c[name] for name in ("mapping", *COUNTS))
    details = _json(OUTCOMES.c.rejected_by_stage), _json(OUTCOMES.c.filter_reasons)
    rows = _by_batch(warehouse, source, OUTCOMES, *counts, *details)
    stages = pl.col("rejected_by_stage").str.json_decode(_BY_STAGE)
    unread = pl.col("filter_reasons").str.json_decode(pl.Struct({outside: pl.Int64})).struct.field(outside)
    return rows.with_columns(
        pl.col("read", "filtered") - unread.fill_null(0),
        *(stages.struct.field(stage).fill_null(0).alias(f"at {stage}") for stage in STAGES),
    ).drop("rejected_by_stage", "filter_reasons")


def blanks(warehouse: Warehouse, source: str | None) -> pl.DataFrame:
    """Each batch's `records` and `blanks` by mapping and field."""
    columns = (PROFILES.c[name] for name in ("mapping", "field", "records", "blanks"))
    return _by_batch(warehouse, source, PROFILES, *columns)


def check_results(warehouse: Warehouse, source: str | None) -> pl.DataFrame:
    """The `result` of each batch's checks. Their figures stay behind, since a sum may be one cell's value."""
    return _by_batch(warehouse, source, CHECKS, CHECKS.c.measure, CHECKS.c.subject, CHECKS.c.result)


def reloads(warehouse: Warehouse) -> list[dict[str, Any]]:
    """Each reload, oldest first and once for each `mapping`, with its `warnings`, which start with their file."""
    query = sa.select(BATCHES.c.number, OUTCOMES.c.mapping, _json(BATCHES.c.warnings))
    query = query.where(OUTCOMES.c.batch_id == BATCHES.c.batch_id, BATCHES.c.kind == RELOAD)
    return [row | {"warnings": json.loads(row["warnings"])} for row in warehouse.rows(query.order_by(BATCHES.c.number))]


def _by_error(warehouse: Warehouse, groups: list[sa.Column[Any]], *conditions: Condition) -> pl.DataFrame:
    """Counts rejected lines by their errors' `field`, `code` and `message`. A line may have several."""
    shared = [*groups, *(REJECTIONS.c[name] for name in ("source", "mapping", "stage"))]
    errors = _json(REJECTIONS.c.errors)
    query = sa.select(*shared, errors, _count(), sa.func.min(REJECTIONS.c.line).label("line"))
    rows = warehouse.frame(query.where(*conditions).group_by(*shared, errors.element))
    return rows.with_columns(pl.col("errors").str.json_decode(_ERRORS)).explode("errors").unnest("errors")


def rejected_lines(warehouse: Warehouse, source: str | None) -> pl.DataFrame:
    """By batch, file and error, the `count` of the lines that were rejected, open or not, and the first `line`."""
    return _by_error(warehouse, [REJECTIONS.c.batch_id, REJECTIONS.c.revision], _of(REJECTIONS, source))


def open_rejections(warehouse: Warehouse, source: str | None) -> pl.DataFrame:
    """By file and error, the `count` of the open rejections that were last seen there, and the first `line`."""
    return _by_error(warehouse, [REJECTIONS.c.revision], _is_open(warehouse, source))


def open_counts(warehouse: Warehouse, source: str | None) -> dict[str, int]:
    """How many open rejections each source has. A change that no file made, as by a reload, has the source ""."""
    query = sa.select(REJECTIONS.c.source, _count()).where(_is_open(warehouse, source)).group_by(REJECTIONS.c.source)
    counts = warehouse.frame(query).group_by(pl.col("source").fill_null("")).agg(pl.col("count").sum())
    return dict(sorted(counts.rows()))


def _is_open(warehouse: Warehouse, source: str | None) -> Condition:
    return is_last_line(*Selection(source=source).conditions(warehouse))


def waiting_changes(warehouse: Warehouse, source: str | None) -> dict[str, int]:
    """How many changes wait for each webhook."""
    query = sa.select(OUTBOX.c.adapter, _count()).where(_of(OUTBOX, source)).group_by(OUTBOX.c.adapter)
    return dict(sorted(warehouse.frame(query).rows()))


def open_conflicts(warehouse: Warehouse, blocked: Sequence[str]) -> pl.DataFrame:
    """Each link that joins nothing, as its `conflict` and the `revision` that has it.

    A refused link is one conflict, and so are all the links to one shared identifier. Those that someone asked for, by
    a split or by blocking the identifier, are left out.
    """
    ends = (LINKS.c[name] for name in ("first", "other", "_order"))
    query = sa.select(*ends, IDENTIFIERS.c.is_shared, IDENTIFIERS.c.id_number)
    query = query.where(LINKS.c.other == IDENTIFIERS.c.number, LINKS.c.is_refused | IDENTIFIERS.c.is_shared)
    links = warehouse.frame(query).filter(is_usable(pl.col("id_number"), blocked))
    links = links.with_columns(
        conflict=pl.struct("other", first=pl.when(pl.col("is_shared")).then(0).otherwise("first")),
        revision=(pl.col("_order") // PLACES).cast(pl.Int32),
    )
    splits = entity_rules.in_force(warehouse).splits
    named = pl.concat(links.select("conflict", number=end) for end in ("first", "other")).join(splits, on="number")
    parted = named.filter(pl.col("side").n_unique().over("conflict", "rule") > 1).select("conflict", first="number")
    return links.join(parted, on=["conflict", "first"], how="anti").select("conflict", "revision")
