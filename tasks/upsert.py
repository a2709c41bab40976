"""Upsert: writes a planned batch's records and entities, and counts what became of each row."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from rowcall.connectors.threads import side_by_side
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records
from rowcall.connectors.warehouse.stores.records import RecordStore
from rowcall.contracts.columns.series import places_in
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.outcomes import CHANGE_COUNTS, COUNTS, OUTCOMES
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.batch import Batch, Replay
from rowcall.tasks.checks.plan import Plan
from rowcall.tasks.entities.resolution import Resolution
from rowcall.tasks.entities.saving import EntityWriter
from rowcall.tasks.entities.turned import follow_turned
from rowcall.tasks.history.saving import HistoryWriter
from rowcall.tasks.mapped.block import Tally
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.records.duplicates import conflict_warning, conflicting_rows, conflicts_with_file
from rowcall.tasks.records.order import Outcomes
from rowcall.tasks.stage import stage


@dataclass
class Upserted:
    """The result of writing a batch: its counts, and the notes and warnings for its report."""

    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """The number of rows, by mapping and then by outcome."""
    entities: Counter[str] = field(default_factory=Counter)
    changes: dict[str, dict[str, int]] = field(default_factory=dict)
    """See `BatchReport`."""
    notes: list[str] = field(default_factory=list)
    warnings: list[BatchWarning] = field(default_factory=list)


@stage("upsert")
def upsert(batch: Batch, warehouse: Warehouse, mapped: MappedFile, resolution: Resolution, plan: Plan) -> Upserted:
    upserted, entities = Upserted(), EntityWriter(warehouse, mapped, resolution, plan.positions)
    entity_records.move(warehouse, resolution.moves, batch.salt)
    write_records = partial(_write_records, batch, plan, resolution.primary_ids, upserted)
    spools = (mapped.entities.descriptions, *(rows.records for rows in mapped.datasets.values()))
    if any(spool.files for spool in spools):
        outcomes = entities.write() + write_records()
    else:
        # They write different tables, so one can compute while the other has the warehouse.
        outcomes = sum(side_by_side(write_records, entities.write), Outcomes())
    # Last, since it may move the records that were just written to other entities.
    regrouping = entities.regroup()
    upserted.entities, upserted.warnings = entities.counts, upserted.warnings + resolution.warnings
    if plan.new_states and (turned := follow_turned(batch, warehouse, plan.positions_after)):
        changes, regrouping = turned.regrouping.changes(turned.refreshed), regrouping.then(turned.regrouping)
        upserted.changes[LEGAL_ENTITY] = changes | {"added": changes["added"] + entities.counts["entities_created"]}
    upserted.notes += regrouping.notes("the rows that now stand", batch.salt)
    upserted.counts = {mapping: _roll_call(mapping, tally, outcomes) for mapping, tally in mapped.tallies.items()}
    return upserted


def _write_records(batch: Batch, plan: Plan, primary_ids: pl.DataFrame, upserted: Upserted) -> Outcomes:
    primary_ids = primary_ids.select(
        "hash", "primary_id", entity=entity_records.entity_id(pl.col("entity"), batch.salt)
    )
    outcomes = Outcomes()
    for name, history in plan.histories.items():
        writer, conflicts = HistoryWriter(history), []
        for part in history.parts():
            records = _with_entities(history.store, part, primary_ids)
            writer.save(folded := history.fold(records), records)
            conflicts.append(conflicting_rows(folded.rows))
            history.store.keep_contents(part)
        for folded in plan.folded[name]:
            writer.save(folded, None)
            conflicts.append(conflicting_rows(folded.rows))
        writer.finish()
        outcomes += writer.outcomes
        if isinstance(batch.mode, Replay):
            ledger, revision = history.ledger.again(), batch.revision.revision
            parts = history.rows.records.parts()
            conflicts = [conflicts_with_file(history.store, ledger, revision, part) for part in parts]
        if any(map(len, conflicts)):
            upserted.warnings.append(conflict_warning(name, pl.concat(conflicts)))
        if plan.new_states:
            upserted.changes[name] = {count: writer.live_changes[count] for count in CHANGE_COUNTS}
            if writer.rewritten:
                upserted.notes.append(f"The history of {writer.rewritten:,} of the records of {name} changes.")
        elif writer.removed and not writer.mappings:
            is_child = any(child.id == name for children in batch.children.values() for child in children)
            cause = "Their parents are deleted" if is_child else f"The source no longer writes {name}"
            owner = f"the records of {name}" if is_child else "its records"
            upserted.notes.append(f"{cause}, so {writer.removed:,} of {owner} were removed.")
    return outcomes


def _with_entities(store: RecordStore, records: pl.DataFrame, primary_ids: pl.DataFrame) -> pl.DataFrame:
    """Swaps each subject's hash for its primary id, and adds the entity's id."""
    for id_column, entity_column in store.entity_columns.items():
        matches = primary_ids.gather(places_in(primary_ids["hash"], records[id_column]))
        records = records.with_columns(matches["primary_id"].alias(id_column), matches["entity"].alias(entity_column))
    return records


def _roll_call(mapping: str, tally: Tally, outcomes: Outcomes) -> dict[str, int]:
    """One mapping's counts, checked to add up to the rows read."""
    counts = {name: outcomes[mapping, name] for name in COUNTS}
    counts.update(read=tally.read, filtered=tally.filter_reasons.total(), rejected=tally.rejected_by_stage.total())
    if counts["read"] != sum(counts[name] for name in OUTCOMES):
        raise AssertionError(f"the roll call of {mapping} does not add up: {counts}")
    return counts
