"""Upsert: writes a planned batch's records and entities, and counts what became of each row."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.threads import side_by_side
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, line_positions
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.dataset import DELETE
from rowcall.contracts.liquid.analysis import ITEM_NUMBER
from rowcall.contracts.outcomes import COUNTS, OUTCOMES
from rowcall.tasks.batch import Backfill, Batch
from rowcall.tasks.checks.plan import Plan
from rowcall.tasks.entities.fields import EntityWriter
from rowcall.tasks.entities.resolution import Resolution, save_identifiers
from rowcall.tasks.mapped.block import Tally
from rowcall.tasks.mapped.file import DatasetRows, MappedFile
from rowcall.tasks.records.order import Outcomes, count_outcomes
from rowcall.tasks.records.versions import Upserter
from rowcall.tasks.stage import stage


@dataclass
class Upserted:
    """The result of writing a batch: its counts, the datasets that it changed, and notes for its report."""

    counts: dict[str, dict[str, int]]
    """The number of rows, by mapping and then by outcome."""
    entities: Counter[str]
    changed: set[str]
    """The datasets whose records changed."""
    only_adds_entities: bool
    notes: list[str]


@stage("upsert")
def upsert(batch: Batch, warehouse: Warehouse, mapped: MappedFile, resolution: Resolution, plan: Plan) -> Upserted:
    if repeated := mapped.repeated:
        repeated.save(warehouse)
    elif isinstance(batch.mode, Backfill):
        line_positions.unpack_repeats(warehouse, batch.datasets)
    entity_records.move(warehouse, resolution.moves, batch.salt)
    entity_counts, only_adds = resolution.counts(repeated.primary_ids if repeated else None), resolution.only_adds
    writer = _Writer(batch, warehouse, mapped, resolution, plan)
    outcomes = writer.write()
    counts = {mapping: _roll_call(mapping, tally, outcomes) for mapping, tally in mapped.tallies.items()}
    return Upserted(counts, entity_counts, writer.changed, only_adds, writer.notes)


@dataclass
class _Writer:
    """Writes the records and the entities, on two threads unless memory is short."""

    batch: Batch
    warehouse: Warehouse
    mapped: MappedFile
    resolution: Resolution
    plan: Plan
    changed: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    outranked: dict[str, list[pl.DataFrame]] = field(default_factory=dict)
    """By dataset: the stored positions that mapped rows beat. A line-cache line at one of them counts as stale."""

    def write(self) -> Outcomes:
        spools = (self.mapped.entities.descriptions, *(rows.records for rows in self.mapped.datasets.values()))
        if any(spool.files for spool in spools):
            parts = [self._write_entities(), self._write_records()]
        else:
            # They write different tables, so one can compute while the other has the warehouse.
            parts = list(side_by_side(self._write_records, self._write_entities))
        if repeated := self.mapped.repeated:
            parts += (repeated.outcomes(mapping, self.outranked[mapping.dataset.id]) for mapping in self.batch.mappings)
        return sum(parts, Outcomes())

    def _write_records(self) -> Outcomes:
        return sum(map(self._write_dataset, self.mapped.datasets.values()), Outcomes())

    def _write_dataset(self, rows: DatasetRows) -> Outcomes:
        name, store = rows.dataset.id, store_of(self.warehouse, rows.dataset)
        upserter, families = Upserter(store, self.batch, self.resolution.primary_ids), self.plan.families.get(name)
        outcomes, overwritten = Outcomes(), Counter[str]()
        for part in rows.records.parts():
            candidates = part.clear() if self.plan.is_superseded else families.current(part) if families else part
            winners = upserter.upsert(candidates)
            if winners.total() < candidates.height:
                overwritten += _overwritten_elements(candidates)
            outcomes += _with_stale(dict(part["_mapping"].value_counts().iter_rows()), winners)
            store.keep_contents(part)
        if families:
            families.save()
        if (absent := self.plan.absent.get(name)) is not None and absent.height:
            upserter.write(absent)
            outcomes.update({(mapping, "removed"): count for (mapping, _), count in count_outcomes(absent).items()})
        for mapping, count in sorted(overwritten.items()):
            self.notes.append(
                f"`{mapping}` did not land {count:,} of its elements, counted as stale: a later one in the same array"
                " has the same key and other values. To keep each, add a key field that holds"
                f" `{{{{ {ITEM_NUMBER} }}}}`."
            )
        self.outranked[name] = upserter.outranked
        self.changed.update(name for _, outcome in outcomes if outcome not in ("unchanged", "stale"))
        return outcomes

    def _write_entities(self) -> Outcomes:
        batch, winners = self.batch, Outcomes()
        save_identifiers(self.warehouse, self.resolution)
        writer = EntityWriter(self.warehouse, self.resolution, batch.salt, batch.id)
        self.resolution.keep_only_primary_ids()
        for part in self.mapped.entities.descriptions.parts():
            winners += writer.add(part, self.plan.is_superseded, isinstance(batch.mode, Backfill))
        writer.finish()
        self.outranked[LEGAL_ENTITY] = writer.outranked
        accepted = {mapping: tally.entity_rows for mapping, tally in self.mapped.tallies.items() if tally.entity_rows}
        return _with_stale(accepted, winners)


def _overwritten_elements(records: pl.DataFrame) -> Counter[str]:
    """Counts, by mapping, the array elements overwritten by a later one with the same key and different values."""
    elements = records.lazy().filter(pl.col("_item").is_not_null(), pl.col("_lifecycle") != DELETE)
    last = pl.col("_digest").get(pl.col("_item").arg_max()).over("_mapping", "_order", KEY)
    return Counter(dict(elements.filter(pl.col("_digest") != last).group_by("_mapping").len().collect().iter_rows()))


def _with_stale(rows: dict[str, int], winners: Outcomes) -> Outcomes:
    """Counts as stale each mapping's rows with no outcome: they lost to another row of the batch. Returns `winners`."""
    for mapping, count in rows.items():
        winners[mapping, "stale"] += count - sum(winners[mapping, name] for name in OUTCOMES)
    return winners


def _roll_call(mapping: str, tally: Tally, outcomes: Outcomes) -> dict[str, int]:
    """One mapping's counts, checked to add up to the rows read."""
    counts = {name: outcomes[mapping, name] for name in COUNTS}
    counts.update(read=tally.read, filtered=tally.filter_reasons.total(), rejected=tally.rejected_by_stage.total())
    if counts["read"] != sum(counts[name] for name in OUTCOMES):
        raise AssertionError(f"the roll call of {mapping} does not add up: {counts}")
    return counts
