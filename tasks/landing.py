"""From a gathered batch to the warehouse: first every reason to refuse it, then the writes."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.threads import side_by_side
from rowcall.connectors.warehouse import batch_log, rejection_log
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.records import KEY, Store, store_of
from rowcall.connectors.warehouse.revisions import Revisions
from rowcall.connectors.warehouse.tables import CONTENTS
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.mapping import Mapping
from rowcall.contracts.outcomes import BACKFILL, COUNTS, OUTCOMES, REPLAY
from rowcall.tasks import removal, siblings
from rowcall.tasks.batch import Batch
from rowcall.tasks.columns import Expectations
from rowcall.tasks.entities.fields import EntityWriter
from rowcall.tasks.entities.resolve import Resolution
from rowcall.tasks.entities.saving import restamp_records, save_identifiers
from rowcall.tasks.gather import Gathered
from rowcall.tasks.order import Outcomes, count_outcomes
from rowcall.tasks.repeats.settling import settle
from rowcall.tasks.stage import stage
from rowcall.tasks.upsert import Upserter, duplicate_creates


@dataclass
class Plan:
    is_superseded: bool
    notes: list[str] = field(default_factory=list)
    families: dict[str, removal.Families] = field(default_factory=dict)
    absent: dict[str, pl.DataFrame] = field(default_factory=dict)
    steady_keys: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)


@dataclass
class Landed:
    counts: dict[str, dict[str, int]]
    entities: Counter[str]
    changed: set[str]
    has_delta: bool


def duplicates(warehouse: Warehouse, gathered: Gathered, revisions: Revisions) -> pl.DataFrame | None:
    creating = set() if removal.is_superseded(gathered.batch, revisions) else gathered.creating
    found = [
        duplicate_creates(store_of(warehouse, gathered.datasets[name]), part, gathered.batch.kind == REPLAY)
        for name in creating
        for part in gathered.records[name].parts()
    ]
    return pl.concat(found) if any(each.height for each in found) else None


def plan(warehouse: Warehouse, gathered: Gathered, revisions: Revisions) -> Plan:
    """Writes nothing, and raises FileRefusedError for a file that must not land."""
    batch = gathered.batch
    planned = Plan(removal.is_superseded(batch, revisions))
    if batch.kind != REPLAY:
        _check_columns(warehouse, gathered, planned)
        _check_rows(gathered)
    if planned.is_superseded:
        planned.notes.append("A newer snapshot has been loaded, so this file's rows are stale.")
        return planned
    for name, dataset in gathered.datasets.items():
        store = store_of(warehouse, dataset)
        if name in gathered.parents:
            planned.families[name] = _families(store, gathered)
        if absent := _absent(store, gathered, revisions, planned):
            planned.absent[name] = removal.as_tombstones(store, batch, pl.concat(absent, how="diagonal"))
    return planned


def _check_columns(warehouse: Warehouse, gathered: Gathered, planned: Plan) -> None:
    batch = gathered.batch
    expected = Expectations(batch.source, batch.mappings)
    last = batch_log.last_load(warehouse, batch.source.id, batch.revision.occurred_at)
    for mapping in batch.mappings:
        sightings, steady = gathered.tallies[mapping.id].sightings, last.steady_keys.get(mapping.id, [])
        if not _needs_only_keys(mapping, gathered):
            expected.check_keys(mapping, steady, sightings)
        planned.steady_keys[mapping.id] = steady if sightings.steady is None else sorted(sightings.steady)
    if gathered.repeated:
        gathered.names |= dict.fromkeys(last.names)
    seen = None if gathered.layout.columns else [tally.sightings for tally in gathered.tallies.values()]
    if note := expected.unread_note(gathered.names, last.names, seen):
        planned.notes.append(note)


def _needs_only_keys(mapping: Mapping, gathered: Gathered) -> bool:
    """A file of tombstones cannot show that a column is gone, to a mapping that upserts nothing from it."""
    seen = {name: tally.sightings for name, tally in gathered.tallies.items()}
    deleting = [each for each in gathered.batch.mappings if seen[each.id].bare_rows == gathered.rows]
    if mapping.declared.parent_key:
        # A missing array removes children, which only their own parent's deletion excuses.
        deleting = [each for each in deleting if each is mapping or each.is_parent_of(mapping)]
    return bool(deleting) and seen[mapping.id].steady is None


def _check_rows(gathered: Gathered) -> None:
    batch, source = gathered.batch, gathered.batch.source
    if source.mode != "changes" and not gathered.rows:
        raise FileRefusedError.of(
            "empty_snapshot", f"The file has no rows; in `mode: {source.mode}` that would remove every record."
        )
    for name, tally in gathered.tallies.items():
        rejected, read = tally.counts["rejected"], tally.counts["read"]
        if source.max_rejected and not batch.force and source.max_rejected.is_passed(rejected, read):
            first = next(gathered.rejections.parts()).sort(pl.col("mapping") != name, "place").row(0, named=True)
            raise FileRefusedError.of(
                "max_rejected",
                f"`{name}` rejects {rejected:,} of {read:,} rows, more than `max_rejected` ({source.max_rejected})."
                f" Line {first['line']}, for one: {first['message']} To load the good rows all the same, use"
                " `--force`.",
            )


def _families(store: Store, gathered: Gathered) -> removal.Families:
    batch, name = gathered.batch, store.dataset.id
    parents = pl.concat(gathered.parents[name])
    if batch.entries is not None:
        # The rejected children that this replay leaves out still stand for their keys.
        others = rejection_log.unlanded(store.warehouse, batch.revision.revision, name)
        others = others.join(batch.entries, on="number", how="anti")
        gathered.rejected_keys[name].append(others[KEY])
        unknown = others.filter(pl.col(KEY).is_null()).select(batch.order(pl.col("place"))).to_series()
        parents = parents.with_columns(pl.col("_is_sure") & ~pl.col("_order").is_in(unknown.implode()))
    return removal.Families.of(store, parents)


def _absent(store: Store, gathered: Gathered, revisions: Revisions, planned: Plan) -> list[pl.DataFrame]:
    name, found = store.dataset.id, []
    # A row key names a line, not a thing, so a rejected line says nothing for the record that stood there before.
    spared = [] if store.dataset.has_row_key else gathered.rejected_keys[name]
    rejected = pl.concat([pl.Series(KEY, [], pl.String), *spared])
    families = planned.families.get(name)
    rows = [families.current(each) if families else each for each in gathered.present.get(name, [])]
    present = pl.concat([rejected.drop_nulls(), *(each[KEY] for each in rows)])
    if removal.replaces(gathered.batch, store.dataset):
        if not rejected.has_nulls():
            repeated = gathered.repeated.left_behind(name) if gathered.repeated else None
            found.append(removal.absent_records(store, gathered.batch, revisions, present, repeated))
        elif len(revisions.of(gathered.batch.source.id)):
            planned.notes.append(f"Nothing was removed from {name}: the key of a rejected row is unknown.")
    if families:
        found.append(families.absent_children(present, gathered.batch.kind == REPLAY))
        if not families.rows["_is_sure"].all():
            planned.notes.append(
                f"Some parents in {name} keep all their children: the key of a rejected one is unknown."
            )
    return found


@stage("upsert")
def land(batch: Batch, warehouse: Warehouse, gathered: Gathered, resolution: Resolution, planned: Plan) -> Landed:
    if repeated := gathered.repeated:
        repeated.save(warehouse)
    elif batch.kind == BACKFILL:
        settle(warehouse, gathered.datasets.values())
    changed = restamp_records(warehouse, resolution, batch.salt)
    entity_counts, has_delta = resolution.counts(repeated.leads if repeated else None), resolution.only_adds
    outranked: dict[str, list[pl.DataFrame]] = {}

    def records() -> Outcomes:
        outcomes = Outcomes()
        for name, dataset in gathered.datasets.items():
            upserter = Upserter(store_of(warehouse, dataset), batch, resolution.leads)
            own, outranked[name] = _land_records(upserter, gathered, planned), upserter.outranked
            changed.update(name for _, outcome in own if outcome not in ("unchanged", "stale"))
            outcomes += own
        return outcomes

    def entities() -> Outcomes:
        save_identifiers(warehouse, resolution, batch.salt)
        writer, parts = EntityWriter(warehouse, resolution, batch.salt, batch.id), gathered.entity_records.parts()
        resolution.keep_only_leads()
        winners = sum((writer.add(part, planned.is_superseded, batch.kind == BACKFILL) for part in parts), Outcomes())
        writer.finish()
        outranked[LEGAL_ENTITY] = writer.outranked
        return _with_losers(gathered.described, winners)

    # They write different tables, so one can compute while the other has the warehouse, unless memory is short.
    has_spilled = any(each.files for each in (gathered.entity_records, *gathered.records.values()))
    outcomes = sum((entities(), records()) if has_spilled else side_by_side(records, entities), Outcomes())
    if repeated:
        outcomes += sum((repeated.outcomes(each, outranked[each.dataset.id]) for each in batch.mappings), Outcomes())
    counts = {name: _roll_call(name, tally.counts, outcomes) for name, tally in gathered.tallies.items()}
    return Landed(counts, entity_counts, changed, has_delta)


def _land_records(upserter: Upserter, gathered: Gathered, planned: Plan) -> Outcomes:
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
