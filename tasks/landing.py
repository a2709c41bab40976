"""The writes of a planned batch, and its roll call."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.threads import side_by_side
from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import CONTENTS
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.outcomes import BACKFILL, COUNTS, OUTCOMES
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.plan import Plan
from rowcall.tasks.entities.fields import EntityWriter
from rowcall.tasks.entities.saving import restamp_records, save_identifiers
from rowcall.tasks.line_cache.settling import settle
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.records import siblings
from rowcall.tasks.records.order import Outcomes, count_outcomes
from rowcall.tasks.records.versions import Upserter
from rowcall.tasks.resolve import Resolution
from rowcall.tasks.stage import stage


@dataclass
class Landed:
    counts: dict[str, dict[str, int]]
    entities: Counter[str]
    changed: set[str]
    has_delta: bool


@stage("upsert")
def land(batch: Batch, warehouse: Warehouse, gathered: MappedFile, resolution: Resolution, planned: Plan) -> Landed:
    if repeated := gathered.repeated:
        repeated.save(warehouse)
    elif batch.kind == BACKFILL:
        settle(warehouse, gathered.datasets.values())
    restamped = restamp_records(warehouse, resolution, batch.salt)
    entity_counts, has_delta = resolution.counts(repeated.leads if repeated else None), resolution.only_adds
    writes = _Writes(batch, warehouse, gathered, resolution, planned)
    outcomes = writes.make()
    counts = {name: _roll_call(name, tally.counts, outcomes) for name, tally in gathered.tallies.items()}
    return Landed(counts, entity_counts, restamped | writes.changed, has_delta)


@dataclass
class _Writes:
    batch: Batch
    warehouse: Warehouse
    gathered: MappedFile
    resolution: Resolution
    planned: Plan
    changed: set[str] = field(default_factory=set)
    outranked: dict[str, list[pl.DataFrame]] = field(default_factory=dict)
    """By dataset: the stored things that the mapped rows beat, which a repeated line may have stood for."""

    def make(self) -> Outcomes:
        gathered = self.gathered
        # They write different tables, so one can compute while the other has the warehouse, unless memory is short.
        has_spilled = any(each.files for each in (gathered.entity_records, *gathered.records.values()))
        parts = [*((self._entities(), self._records()) if has_spilled else side_by_side(self._records, self._entities))]
        if repeated := gathered.repeated:
            parts += (repeated.outcomes(each, self.outranked[each.dataset.id]) for each in self.batch.mappings)
        return sum(parts, Outcomes())

    def _records(self) -> Outcomes:
        outcomes = Outcomes()
        for name, dataset in self.gathered.datasets.items():
            upserter = Upserter(store_of(self.warehouse, dataset), self.batch, self.resolution.leads)
            own = _land_records(upserter, self.gathered, self.planned)
            self.outranked[name] = upserter.outranked
            self.changed.update(name for _, outcome in own if outcome not in ("unchanged", "stale"))
            outcomes += own
        return outcomes

    def _entities(self) -> Outcomes:
        batch = self.batch
        save_identifiers(self.warehouse, self.resolution, batch.salt)
        writer = EntityWriter(self.warehouse, self.resolution, batch.salt, batch.id)
        self.resolution.keep_only_leads()
        parts = self.gathered.entity_records.parts()
        winners = sum(
            (writer.add(part, self.planned.is_superseded, batch.kind == BACKFILL) for part in parts), Outcomes()
        )
        writer.finish()
        self.outranked[LEGAL_ENTITY] = writer.outranked
        return _with_losers(self.gathered.described, winners)


def _land_records(upserter: Upserter, gathered: MappedFile, planned: Plan) -> Outcomes:
    name, outcomes = upserter.dataset.id, Outcomes()
    families, overwritten = planned.families.get(name), Counter[str]()
    for part in gathered.records[name].parts():
        candidates = part.clear() if planned.is_superseded else families.current(part) if families else part
        winners = upserter.upsert(candidates)
        if winners.total() < candidates.height:
            overwritten += siblings.overwritten(candidates)
        outcomes += _with_losers(dict(part["_mapping"].value_counts().iter_rows()), winners)
        if "_content" in part:
            _store_contents(upserter.store.warehouse, part)
    planned.notes += siblings.notes(overwritten)
    if families:
        families.save()
    if (absent := planned.absent.get(name)) is not None and absent.height:
        upserter.write(absent)
        outcomes += Counter({(mapping, "removed"): count for (mapping, _), count in count_outcomes(absent).items()})
    return outcomes


def _with_losers(rows: dict[str, int], winners: Outcomes) -> Outcomes:
    """A row that another in the batch outranks is stale."""
    for mapping, count in rows.items():
        winners[mapping, "stale"] += count - sum(winners[mapping, name] for name in OUTCOMES)
    return winners


def _store_contents(warehouse: Warehouse, documents: pl.DataFrame) -> None:
    contents = documents.select(digest="content_digest", content="_content").drop_nulls().unique("digest")
    stored = warehouse.matching(sa.select(CONTENTS.c.digest), CONTENTS.c.digest, contents["digest"])
    warehouse.append(CONTENTS, contents.join(stored, on="digest", how="anti"))


def _roll_call(mapping: str, tally: Counter[str], outcomes: Outcomes) -> dict[str, int]:
    counts = {name: tally[name] + outcomes[mapping, name] for name in COUNTS}
    if counts["read"] != sum(counts[name] for name in OUTCOMES):
        raise AssertionError(f"the roll call of {mapping} does not add up: {counts}")
    return counts
