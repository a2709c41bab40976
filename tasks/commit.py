"""Commit: a batch's rejections and counts join its records in one transaction."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from rowcall.connectors.warehouse.engines.base import Condition, Warehouse
from rowcall.connectors.warehouse.schema.tables import INDEXES, REJECTIONS
from rowcall.connectors.warehouse.stores import answers, batch_log, metadata, registry, rejection_log
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.connectors.warehouse.stores.revisions import LOADED, Revisions
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.outcomes import (
    ENTITY_COUNTS,
    FAILED,
    OPEN,
    REPLAY,
    REPLAYED,
    SUPERSEDED,
    WITH_REJECTIONS,
    status_of,
)
from rowcall.contracts.reports import BatchReport
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.plan import Plan
from rowcall.tasks.landing import Landed
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.stage import stage

_ENTRY = ["mapping", "place", "item"]
_VERDICT = ["stage", "code", "message", "errors", "natural_key"]


def _empty_report(batch: Batch) -> BatchReport:
    return BatchReport(
        batch_id=batch.id,
        source=batch.source.id,
        file=batch.revision.file,
        status=FAILED,
        mappings={},
        kind=batch.kind,
        run_id=batch.run_id,
        revision=batch.revision.revision,
        is_committed=False,
        started_at=batch.started_at.isoformat(),
        finished_at=datetime.now(UTC).isoformat(),
        entities={},
        filter_reasons={},
        rejected_by_stage={},
        rejection_reasons=[],
        notes=[],
        warnings=[],
        definitions=[],
        enrichment={agent: dict(+counts) for agent, counts in batch.usage.items() if +counts},
    )


def log_refusal(batch: Batch, warehouse: Warehouse, revisions: Revisions, refusal: FileRefusedError) -> BatchReport:
    report = _empty_report(batch)
    report["errors"] = [problem.as_dict() for problem in refusal.problems]
    with warehouse.transaction():
        if batch.revision.revision not in revisions.by_number:
            revisions.save(batch.revision)
        batch_log.write_batch(warehouse, report, None, {})
        metadata.mark_changed(warehouse, set(), has_delta=True)
    return report


@stage("commit")
def commit(
    batch: Batch, warehouse: Warehouse, revisions: Revisions, gathered: MappedFile, planned: Plan, landed: Landed
) -> BatchReport:
    is_own = (
        _write_rejections(batch, warehouse, gathered)
        if batch.entries is None
        else _update_entries(batch, warehouse, gathered)
    )
    report = _empty_report(batch)
    report["mappings"], report["status"], report["is_committed"] = (
        landed.counts,
        _status(batch, gathered, landed),
        True,
    )
    report["entities"], report["notes"] = {name: landed.entities[name] for name in ENTITY_COUNTS}, planned.notes
    report["warnings"] = planned.warnings
    report["filter_reasons"] = {
        name: dict(tally.filter_reasons) for name, tally in gathered.tallies.items() if tally.filter_reasons
    }
    report["definitions"] = registry.used_by(warehouse, list(landed.counts), list(gathered.datasets.values()))
    for (mapping, at), count in sorted(gathered.stages.items()):
        report["rejected_by_stage"].setdefault(mapping, {})[at] = count
    if gathered.stages:
        report["rejection_reasons"] = rejection_log.reasons(warehouse, is_own)
    details = {
        mapping.id: {
            "dataset": mapping.dataset.id,
            "mapping_checksum": mapping.checksum,
            "schema_version": mapping.dataset.schema_version,
            "steady_keys": json.dumps(planned.steady_keys.get(mapping.id, [])),
        }
        for mapping in batch.mappings
    }
    batch_log.write_batch(warehouse, report, planned.shape, details)
    if batch.entries is None:
        revisions.save(replace(batch.revision, state=LOADED) if batch.is_whole_file else batch.revision)
    for links in gathered.links.parts():
        answers.link(warehouse, links)
    metadata.mark_changed(warehouse, landed.changed, landed.has_delta)
    # Built after the first batch's rows rather than before, which is much faster.
    for column, where in INDEXES:
        warehouse.index(column.table, [column], where)
    for dataset in gathered.datasets.values():
        store_of(warehouse, dataset).ensure_indexes()
    return report


def _status(batch: Batch, gathered: MappedFile, landed: Landed) -> str:
    """The rows that a dry run leaves waiting for an agent may well land, so they keep it from failing."""
    # A replay reads only rows that were bad, so landing none of them says nothing about their file.
    if batch.kind == REPLAY and any(counts["rejected"] for counts in landed.counts.values()):
        return WITH_REJECTIONS
    return status_of(
        counts | {"filtered": counts["filtered"] - gathered.tallies[name].waiting}
        for name, counts in landed.counts.items()
    )


def _add(batch: Batch, warehouse: Warehouse, rejections: pl.DataFrame) -> None:
    revision = batch.revision
    rejections = rejections.sort("place", "item", maintain_order=True)
    rejection_log.add(
        warehouse, rejections, batch_id=batch.id, revision=revision.revision, source=revision.source, file=revision.file
    )


def _write_rejections(batch: Batch, warehouse: Warehouse, gathered: MappedFile) -> list[Condition]:
    earlier = [REJECTIONS.c.source == batch.source.id, REJECTIONS.c.file == batch.revision.file]
    if batch.window is not None:
        at = REJECTIONS.c.occurred_at
        earlier.append(at.is_(None) | ((at >= batch.window[0]) & (at < batch.window[1])))
    rejection_log.close(warehouse, SUPERSEDED, *earlier)
    for part in gathered.rejections.parts():
        _add(batch, warehouse, part)
    return [REJECTIONS.c.batch_id == batch.id]


def _update_entries(batch: Batch, warehouse: Warehouse, gathered: MappedFile) -> list[Condition]:
    assert batch.entries is not None
    entries = batch.entries.select(
        "number", *_ENTRY, attempt_count=pl.col("attempt_count") + 1, replayed_at=pl.lit(batch.started_at)
    )
    for part in gathered.rejections.parts():
        again = entries.join(part, on=_ENTRY, nulls_equal=True)
        warehouse.update(REJECTIONS, again.select("number", "attempt_count", "replayed_at", *_VERDICT), ["number"])
        _add(batch, warehouse, part.join(again, on=_ENTRY, how="anti", nulls_equal=True))
        entries = entries.join(again, on="number", how="anti")
    warehouse.update(
        REJECTIONS, entries.drop(_ENTRY).with_columns(status=pl.lit(REPLAYED), closed_at="replayed_at"), ["number"]
    )
    return [
        REJECTIONS.c.status == OPEN,
        (REJECTIONS.c.replayed_at == batch.started_at) | (REJECTIONS.c.batch_id == batch.id),
    ]
