"""Stores the log of batches, with each one's counts."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.readers.block import Layout
from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.stores import changes, profiles
from rowcall.connectors.warehouse.stores.revisions import REVERTED
from rowcall.connectors.warehouse.tables import BATCHES, OUTCOMES, REVISIONS
from rowcall.contracts.errors import UsageError
from rowcall.contracts.outcomes import BACKFILL, COUNTS, ENTITY_COUNTS, INGEST, RELOAD, RESTORE, REVERT
from rowcall.contracts.reports import BatchReport

_NEWEST_FIRST = BATCHES.c.number.desc()
LOADS = (INGEST, BACKFILL)
"""The kinds of batch that read one file."""


class FileShape(NamedTuple):
    """What a batch keeps of its file, to hold the next one against."""

    layout: Layout
    names: list[str]
    nested_keys: list[int]
    """Checksums, since a key may be data."""
    remarks: list[str]


class LastLoad(NamedTuple):
    """What a source's last file was like."""

    names: list[str]
    nested_keys: list[int]
    remarks: list[str]
    steady_keys: dict[str, list[tuple[str, ...]]]
    upserted_rows: dict[str, int]


class LastIngest(NamedTuple):
    batch_id: str
    revision: int
    layout: Layout


def write_batch(
    warehouse: Warehouse,
    report: BatchReport,
    shape: FileShape | Mapping[int, Layout] | None,
    details: Mapping[str, Mapping[str, object]],
) -> None:
    """Logs a batch. `details` holds, for each mapping, the columns of its outcome that the report does not.

    In place of a shape, a reload has the layout of each revision with rejected rows.
    """
    changes.note(warehouse, changes.LOGS)
    number = last_number(warehouse) + 1
    columns: dict[str, Any] = {name: value for name, value in report.items() if name in BATCHES.c}
    columns |= {name: datetime.fromisoformat(columns[name]) for name in ("started_at", "finished_at")}
    json_columns = ("errors", "notes", "warnings", "definitions", "enrichment", "changes")
    columns |= {name: json.dumps(columns.get(name, [])) for name in json_columns}
    columns |= report["entities"]
    stored_layout = None if shape is None else _as_json(shape)
    warehouse.execute(BATCHES.insert().values(number=number, layout=stored_layout, **columns))
    outcomes = []
    for mapping, counts in report["mappings"].items():
        reasons = {name: json.dumps(report[name].get(mapping, {})) for name in ("filter_reasons", "rejected_by_stage")}
        outcomes.append({"batch_id": report["batch_id"], "mapping": mapping, **counts, **reasons, **details[mapping]})
    if outcomes:
        warehouse.execute(OUTCOMES.insert().values(outcomes))


def _as_json(shape: FileShape | Mapping[int, Layout]) -> str:
    if isinstance(shape, FileShape):
        return json.dumps(shape._asdict() | {"layout": shape.layout.as_json()})
    return json.dumps({f"revision {number}": layout.as_json() for number, layout in shape.items()})


def last_number(warehouse: Warehouse) -> int:
    return int(warehouse.value(sa.select(sa.func.max(BATCHES.c.number).label("last"))) or 0)


def last_load(warehouse: Warehouse, source: str, occurred_at: datetime) -> LastLoad | None:
    """The source's last batch of a file no later than this one; a backfill is not held to keys that came after it."""
    query = sa.select(BATCHES.c.batch_id, BATCHES.c.layout).where(_is_earlier(source, occurred_at))
    batches = warehouse.rows(query.where(BATCHES.c.layout.is_not(None)).order_by(_NEWEST_FIRST).limit(1))
    if not batches:
        return None
    shape = json.loads(batches[0]["layout"])
    outcomes = warehouse.rows(sa.select(OUTCOMES).where(OUTCOMES.c.batch_id == batches[0]["batch_id"]))
    return LastLoad(
        shape["names"],
        shape["nested_keys"],
        shape["remarks"],
        {row["mapping"]: list(map(tuple, json.loads(row["steady_keys"]))) for row in outcomes},
        {row["mapping"]: row["read"] - row["filtered"] - row["rejected"] - row["deleted"] for row in outcomes},
    )


def ends_its_lines(warehouse: Warehouse, source: str, occurred_at: datetime) -> bool:
    """Whether any of the source's files up to this one closed its last row with a line end."""
    has_rows = BATCHES.c.batch_id.in_(sa.select(OUTCOMES.c.batch_id).where(OUTCOMES.c.read > 0))
    is_closed = BATCHES.c.layout.contains(json.dumps({"has_last_line_end": True})[1:-1])
    query = sa.select(BATCHES.c.number).where(_is_earlier(source, occurred_at), is_closed, has_rows)
    return bool(warehouse.rows(query.limit(1)))


def _is_earlier(source: str, occurred_at: datetime) -> Condition:
    is_earlier = (REVISIONS.c.source == source) & (REVISIONS.c.occurred_at <= occurred_at)
    return BATCHES.c.revision.in_(sa.select(REVISIONS.c.revision).where(is_earlier, REVISIONS.c.state != REVERTED))


def last_ingest(warehouse: Warehouse, source: str) -> LastIngest | None:
    """The source's last load of a new file, unless another kind of batch since may have changed what it made."""
    is_own = (BATCHES.c.source == source) & (BATCHES.c.kind == INGEST) & BATCHES.c.layout.is_not(None)
    query = sa.select(BATCHES.c.kind, BATCHES.c.batch_id, BATCHES.c.revision, BATCHES.c.layout)
    query = query.where(BATCHES.c.is_committed, is_own | BATCHES.c.kind.in_([BACKFILL, REVERT, RESTORE, RELOAD]))
    for kind, batch_id, revision, layout in warehouse.frame(query.order_by(_NEWEST_FIRST).limit(1)).rows():
        if kind == INGEST:
            return LastIngest(batch_id, revision, _layout(layout))
    return None


def layout_of(warehouse: Warehouse, revision: int) -> Layout:
    """How the revision's file was laid out when it was last read."""
    label = f"revision {revision}"
    is_reloaded = (BATCHES.c.kind == RELOAD) & BATCHES.c.layout.contains(f'"{label}": ')
    query = sa.select(BATCHES.c.layout).where(
        (BATCHES.c.revision == revision) | is_reloaded, BATCHES.c.layout.is_not(None)
    )
    stored = json.loads(warehouse.value(query.order_by(_NEWEST_FIRST).limit(1)))
    return Layout(**stored.get(label) or stored["layout"])


def _layout(stored: str) -> Layout:
    return Layout(**json.loads(stored)["layout"])


def _ids_like(warehouse: Warehouse, prefix: str) -> pl.Series:
    starts = sa.func.starts_with(sa.cast(BATCHES.c.batch_id, sa.Text), prefix.strip().lower(), type_=sa.Boolean)
    return warehouse.frame(sa.select(BATCHES.c.batch_id).where(starts).limit(2))["batch_id"]


def may_be_pruned(warehouse: Warehouse, prefix: str) -> bool:
    """Whether the log has no such batch, but has lost some."""
    count = sa.select(sa.func.count().label("batches")).select_from(BATCHES)
    return _ids_like(warehouse, prefix).is_empty() and warehouse.value(count) < last_number(warehouse)


def full_id(warehouse: Warehouse, prefix: str) -> str:
    matches = _ids_like(warehouse, prefix)
    if matches.len() != 1:
        how_many = "Several batches have" if matches.len() else "No batch has"
        raise UsageError.of("unknown_batch", f"{how_many} an id that starts with `{prefix}`. See `rowcall batches`.")
    return str(matches.item())


def loads_of(warehouse: Warehouse, revision: int) -> list[BatchReport]:
    """The batches that loaded a revision's file, or some dates of it."""
    return read_batches(warehouse, BATCHES.c.revision == revision, BATCHES.c.is_committed, BATCHES.c.kind.in_(LOADS))


def read_batches(warehouse: Warehouse, *conditions: Condition, limit: int | None = None) -> list[BatchReport]:
    """The reports of the newest batches that meet the conditions, oldest first."""
    batches = warehouse.frame(sa.select(BATCHES).where(*conditions).order_by(_NEWEST_FIRST).limit(limit)).reverse()
    outcomes: dict[str, list[dict[str, Any]]] = {}
    query = sa.select(OUTCOMES).order_by(OUTCOMES.c.mapping)
    for row in warehouse.matching(query, OUTCOMES.c.batch_id, batches["batch_id"]).to_dicts():
        outcomes.setdefault(row["batch_id"], []).append(row)
    reports = {row["batch_id"]: _report(row, outcomes.get(row["batch_id"], [])) for row in batches.to_dicts()}
    for batch_id, results in profiles.results_of(warehouse, batches["batch_id"]).items():
        reports[batch_id]["checks"] = results
    return list(reports.values())


def _report(row: dict[str, Any], outcomes: list[dict[str, Any]]) -> BatchReport:
    def by_mapping(column: str) -> dict[str, dict[str, int]]:
        return {outcome["mapping"]: matches for outcome in outcomes if (matches := json.loads(outcome[column]))}

    report = BatchReport(
        batch_id=row["batch_id"],
        source=row["source"],
        file=row["file"],
        status=row["status"],
        mappings={outcome["mapping"]: {name: outcome[name] for name in COUNTS} for outcome in outcomes},
        kind=row["kind"],
        run_id=row["run_id"],
        revision=row["revision"],
        is_committed=row["is_committed"],
        started_at=row["started_at"].isoformat(),
        finished_at=row["finished_at"].isoformat(),
        entities={name: row[name] for name in ENTITY_COUNTS if row[name] is not None},
        changes=json.loads(row["changes"]),
        filter_reasons=by_mapping("filter_reasons"),
        rejected_by_stage=by_mapping("rejected_by_stage"),
        notes=json.loads(row["notes"]),
        warnings=json.loads(row["warnings"]),
        definitions=json.loads(row["definitions"]),
        enrichment=json.loads(row["enrichment"]),
        rejection_reasons=[],
    )
    if errors := json.loads(row["errors"]):
        report["errors"] = errors
    return report


def newest_batches(warehouse: Warehouse, source: str | None, limit: int | None) -> list[BatchReport]:
    """The reports of the newest batches, of one source or of all, oldest first."""
    return read_batches(warehouse, BATCHES.c.source == source if source else sa.true(), limit=limit)


def batch_report(warehouse: Warehouse, id_prefix: str) -> BatchReport:
    return read_batches(warehouse, BATCHES.c.batch_id == full_id(warehouse, id_prefix))[0]


def definitions_used(warehouse: Warehouse, batch_ids: pl.Series) -> dict[str, list[dict[str, Any]]]:
    """The `definitions` of each of these batches' reports. A batch that was pruned is left out."""
    rows = warehouse.matching(sa.select(BATCHES.c.batch_id, BATCHES.c.definitions), BATCHES.c.batch_id, batch_ids)
    return {batch_id: json.loads(definitions) for batch_id, definitions in rows.iter_rows()}


def batch_numbers(warehouse: Warehouse, batch_ids: pl.Series) -> pl.DataFrame:
    """Each `batch_id` with its number as `_batch`. Batches are numbered in the order in which they ran."""
    query = sa.select(BATCHES.c.batch_id, BATCHES.c.number.label("_batch"))
    return warehouse.matching(query, BATCHES.c.batch_id, batch_ids)


def revisions_with_filtered_rows(warehouse: Warehouse, source: str) -> set[int]:
    has_filtered = BATCHES.c.batch_id.in_(sa.select(OUTCOMES.c.batch_id).where(OUTCOMES.c.filtered > 0))
    is_read_by = (BATCHES.c.revision == REVISIONS.c.revision) | (BATCHES.c.kind == RELOAD)
    query = sa.select(REVISIONS.c.revision).where(REVISIONS.c.source == source, is_read_by, has_filtered)
    return set(warehouse.frame(query.distinct())["revision"])


def mappings_used(warehouse: Warehouse) -> dict[str, set[str]]:
    """By each source that has loaded a file, the mappings that its files have been through."""
    query = sa.select(BATCHES.c.source, OUTCOMES.c.mapping).where(OUTCOMES.c.batch_id == BATCHES.c.batch_id)
    pairs = warehouse.frame(query.distinct()).rows()
    # A reload has no one source, and reads the files of all.
    return {source: {mapping for other, mapping in pairs if other in (source, "")} for source, _ in pairs if source}


def was_loaded(warehouse: Warehouse, dataset: str) -> bool:
    """Whether any batch has mapped rows for this dataset."""
    return bool(warehouse.rows(sa.select(OUTCOMES.c.mapping).where(OUTCOMES.c.dataset == dataset).limit(1)))
