"""Commit: writes a batch's rejections and counts, in the same transaction as its records."""

import json
from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import (
    answers,
    batch_log,
    profiles,
    registry,
    rejection_log,
    restrictions,
    standing,
)
from rowcall.connectors.warehouse.stores.records import build_indexes
from rowcall.connectors.warehouse.stores.revisions import LOADED, Revisions
from rowcall.contracts.checks.identifiers import knows_all_kinds
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.outcomes import ENTITY_COUNTS, FAILED, REPLAYED, WITH_REJECTIONS, WITHOUT_ENTITY, status_of
from rowcall.contracts.reports import BatchReport, blank_report
from rowcall.tasks.batch import Batch, Reload, Replay, Turn
from rowcall.tasks.checks.plan import Plan
from rowcall.tasks.checks.profile import NO_ENTITY
from rowcall.tasks.checks.whole_file import ChecksFailedError, FileChecks
from rowcall.tasks.mapped.blanked import blanked_warnings
from rowcall.tasks.mapped.block import NEEDS_A_CALL, OUTSIDE_DATES, Tally
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.mapped.subject_counts import unknown_key_warnings
from rowcall.tasks.records.lookup_tables import empty_table_warnings
from rowcall.tasks.records.superseding import supersede_earlier
from rowcall.tasks.stage import stage
from rowcall.tasks.upsert import Upserted

_ROW = ["mapping", "place", "item"]
_VERDICT = ["stage", "code", "message", "errors", "natural_key"]


def empty_report(batch: Batch) -> BatchReport:
    return blank_report(batch.id, batch.run_id, batch.mode.name, batch.started_at) | {
        "source": batch.source.id,
        "file": batch.revision.file,
        "revision": batch.revision.revision,
        "status": FAILED,
        "is_committed": False,
        "enrichment": {agent: dict(+counts) for agent, counts in batch.usage.items() if +counts},
    }


def log_refusal(batch: Batch, warehouse: Warehouse, revisions: Revisions, refusal: FileRefusedError) -> BatchReport:
    """Logs a failed batch for a refused file, and returns its report. None of the file's rows is written."""
    report = empty_report(batch)
    report["errors"] = [problem.as_dict() for problem in refusal.problems]
    with warehouse.transaction():
        if batch.revision.revision not in revisions.by_number:
            revisions.save(batch.revision)
        if isinstance(refusal, ChecksFailedError):
            _log_checks(warehouse, report, refusal.checks)
        batch_log.write_batch(warehouse, report, None, {})
    return report


@stage("commit")
def commit(
    batch: Batch,
    warehouse: Warehouse,
    revisions: Revisions,
    mapped: MappedFile,
    plan: Plan,
    upserted: Upserted,
    checks: FileChecks,
) -> BatchReport:
    """Stores the batch's rejections, its profile and its log entry, and gives its report."""
    if isinstance(batch.mode, Replay):
        _update_rejections(batch, warehouse, mapped, batch.mode.rejections)
    elif not isinstance(batch.mode, Turn):
        is_reload = isinstance(batch.mode, Reload)
        reloaded = [dataset.id for dataset in batch.datasets if is_reload]
        for part in mapped.rejections.parts():
            _add_rejections(batch, warehouse, part)
        rejection_log.supersede(warehouse, batch.id, batch.revision, batch.window, reloaded)
        revisions.save(
            replace(batch.revision, state=LOADED) if batch.is_whole_file and not is_reload else batch.revision
        )
    standing.save_states(revisions, plan.new_states)
    if not isinstance(batch.mode, Replay):
        supersede_earlier(batch, revisions, plan.new_states)
    report = _report(batch, warehouse, mapped, plan, upserted)
    checks.after_writing(upserted.counts)
    report["warnings"] += checks.warnings()
    if not isinstance(batch.mode, Reload):
        _log_checks(warehouse, report, checks)
        batch_log.write_batch(warehouse, report, plan.shape, outcome_details(batch.mappings, plan.steady_keys))
    elif report["rejected_by_stage"]:
        batch.mode.layouts[batch.revision.revision] = mapped.layout
    for links in mapped.agent_inputs.links.parts():
        answers.link(warehouse, links)
    if not all(knows_all_kinds(mapping, batch.source) for mapping in batch.mappings):
        restrictions.remember_respelled(warehouse, batch.datasets)
    build_indexes(warehouse, batch.datasets)
    return report


def _log_checks(warehouse: Warehouse, report: BatchReport, checks: FileChecks) -> None:
    profiles.write(warehouse, report["batch_id"], checks.profile(), checks.results)
    if checks.results:
        report["checks"] = checks.results


def outcome_details(
    mappings: Iterable[Mapping], steady_keys: dict[str, list[tuple[str, ...]]]
) -> dict[str, dict[str, object]]:
    """What the log keeps of each mapping besides its counts."""
    return {
        mapping.id: {
            "dataset": mapping.dataset.id,
            "mapping_checksum": mapping.checksum,
            "schema_version": mapping.dataset.schema_version,
            "steady_keys": json.dumps(steady_keys.get(mapping.id, [])),
        }
        for mapping in mappings
    }


def _report(batch: Batch, warehouse: Warehouse, mapped: MappedFile, plan: Plan, upserted: Upserted) -> BatchReport:
    report = empty_report(batch)
    report["mappings"], report["is_committed"] = upserted.counts, True
    report["status"] = _status(batch, mapped, upserted)
    without_entity = sum(tally.profile.marked[NO_ENTITY] for tally in mapped.tallies.values())
    report["entities"] = {name: upserted.entities[name] for name in ENTITY_COUNTS} | {WITHOUT_ENTITY: without_entity}
    report["changes"] = upserted.changes
    report["notes"], report["warnings"] = plan.notes + upserted.notes, plan.warnings + upserted.warnings
    report["definitions"] = registry.used_by(warehouse, list(upserted.counts), batch.datasets)
    report["warnings"] += empty_table_warnings(batch.lookups)
    report["warnings"] += unknown_key_warnings(batch.mappings, mapped.tallies)
    for mapping, tally in mapped.tallies.items():
        report["warnings"] += blanked_warnings(mapping, tally.blanked)
        if tally.filter_reasons:
            report["filter_reasons"][mapping] = dict(tally.filter_reasons)
        if tally.rejected_by_stage:
            report["rejected_by_stage"][mapping] = dict(sorted(tally.rejected_by_stage.items()))
    if report["rejected_by_stage"]:
        report["rejection_reasons"] = rejection_log.reasons_of_batch(warehouse, batch.id, batch.started_at)
    return report


def _status(batch: Batch, mapped: MappedFile, upserted: Upserted) -> str:
    # A replay reads only rows that were bad, so landing none of them says nothing about their file.
    if isinstance(batch.mode, Replay) and any(counts["rejected"] for counts in upserted.counts.values()):
        return WITH_REJECTIONS
    return status_of(
        counts | {"filtered": counts["filtered"] - _may_be_sound(mapped.tallies[mapping])}
        for mapping, counts in upserted.counts.items()
    )


def _may_be_sound(tally: Tally) -> int:
    """The filtered rows that keep a batch from failing though it landed none."""
    # Lines that cannot be read have no date, so they say nothing about the dates of a backfill.
    outside = tally.filter_reasons[OUTSIDE_DATES] if set(+tally.rejected_by_stage) == {"read"} else 0
    # Those that a dry run leaves waiting for an agent may well land.
    return outside + tally.filter_reasons[NEEDS_A_CALL]


def _add_rejections(batch: Batch, warehouse: Warehouse, rejections: pl.DataFrame) -> None:
    # A snapshot's row is the same row for as long as it has its key, though an export's date or a balance may change.
    rejection_log.add_lines(warehouse, rejections, batch.id, batch.revision, by_key=batch.source.mode == "snapshot")


def _update_rejections(batch: Batch, warehouse: Warehouse, mapped: MappedFile, replayed: pl.DataFrame) -> None:
    """Updates the replayed rejections: one whose row failed again gets the new reason, and the rest are closed."""
    attempt = {"attempt_count": pl.col("attempt_count") + 1, "replayed_at": pl.lit(batch.started_at)}
    replayed = replayed.select("number", *_ROW, **attempt)
    for part in mapped.rejections.parts():
        again = replayed.join(part, on=_ROW, nulls_equal=True)
        rejection_log.update(warehouse, again.select("number", *attempt, *_VERDICT))
        _add_rejections(batch, warehouse, part.join(again, on=_ROW, how="anti", nulls_equal=True))
        replayed = replayed.join(again, on="number", how="anti")
    rejection_log.update(warehouse, replayed.drop(_ROW).with_columns(status=pl.lit(REPLAYED), closed_at="replayed_at"))
