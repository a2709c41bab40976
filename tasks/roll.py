"""The way of one chunk's rows through one mapping, from filter to MDM."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from rowcall.connectors.readers.block import DOUBT, FAULT, LINE, PLACE
from rowcall.connectors.warehouse.records import KEY
from rowcall.contracts.data.series import placement, repeat, where
from rowcall.contracts.data.values import Kind
from rowcall.contracts.definitions.builtin import BENEFICIAL_OWNER, DOCUMENT
from rowcall.contracts.mapping import Mapping
from rowcall.contracts.relations import Reference
from rowcall.tasks import read, resources
from rowcall.tasks.batch import Batch
from rowcall.tasks.entities.claims import claims_of
from rowcall.tasks.filter import apply_filter
from rowcall.tasks.mdm import Subjects, find_subjects
from rowcall.tasks.parents import parent_keys, parents_of
from rowcall.tasks.rejections import rejections_of, unreadable
from rowcall.tasks.relations import reject_orphans
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.sightings import Sightings, sight
from rowcall.tasks.transform import Transformed, key_is_sound, transform
from rowcall.tasks.upsert import record_digest, values_digest
from rowcall.tasks.validate import natural_keys, validate

if TYPE_CHECKING:
    from rowcall.tasks.enrich import Enriched

_CONFLICT = (
    "The row's first identifier is shared by several people, so it names none of them. Put one of their own first;"
    " see `rowcall entity conflicts`."
)
_DUPLICATE = "The row creates a record that exists with other values. Send it as an update, or discard it."
_WAITING = "would need a call to an agent, which a dry run does not make"
_OUTSIDE = "outside the backfill's dates"


@dataclass(frozen=True)
class Exclusions:
    """Rows to reject for what only the whole batch, or the warehouse, can show."""

    shared: pl.Series
    """Hashes of identifiers."""
    orphans: Sequence[tuple[Reference, pl.Series]] = ()
    """Relations, with the parents that are missing."""
    duplicates: pl.DataFrame | None = None


@dataclass
class Tally:
    """One mapping's roll call so far."""

    counts: Counter[str] = field(default_factory=Counter)
    filter_reasons: Counter[str] = field(default_factory=Counter)
    sightings: Sightings = field(default_factory=Sightings)

    @property
    def outside(self) -> int:
        return self.filter_reasons[_OUTSIDE]

    @property
    def waiting(self) -> int:
        return self.filter_reasons[_WAITING]

    def add(self, other: "Tally") -> None:
        self.counts += other.counts
        self.filter_reasons += other.filter_reasons
        self.sightings.add(other.sightings)


@dataclass
class Evaluation:
    """Rows that passed the filter, and what the stages made of them."""

    rows: Rows
    problems: Problems
    transformed: Transformed
    values: pl.DataFrame
    keys: pl.Series
    parent_keys: pl.Series | None = None
    subjects: Subjects | None = None
    businesses: pl.DataFrame | None = None
    enriched: "Enriched | None" = None

    @property
    def sound_keys(self) -> pl.Series:
        return where(key_is_sound(self.rows, self.transformed), self.keys)


@dataclass
class Roll:
    mapping: str
    tally: Tally = field(default_factory=Tally)
    rejections: list[pl.DataFrame] = field(default_factory=list)
    records: pl.DataFrame | None = None
    entity_records: list[pl.DataFrame] = field(default_factory=list)
    claims: list[pl.DataFrame] = field(default_factory=list)
    parents: pl.DataFrame | None = None
    evaluation: Evaluation | None = None
    questions: list[pl.DataFrame] = field(default_factory=list)
    links: pl.DataFrame | None = None
    """Whom the agents' inputs are about."""
    waiting_keys: pl.Series | None = None
    """Of the rows that a dry run cannot map for want of an answer. A snapshot does not lack them."""


def call_roll(batch: Batch, parents: Rows, exclusions: Exclusions) -> Roll:
    roll = Roll(parents.mapping.id)
    rows = read.with_context(_replayed(batch, read.expanded(parents)), batch)
    roll.tally.counts["read"] = rows.height
    readable = _readable(batch, rows, roll)
    passed = _passing(readable, roll)
    roll.evaluation = done = evaluate(batch, passed)
    _exclude(batch, done, exclusions)
    is_waiting = _note_inputs(batch, done, roll)
    is_rejected = done.problems.mask()
    if is_rejected.any():
        roll.rejections.append(rejections_of(passed, done.problems, done.sound_keys))
    is_accepted = ~is_rejected & ~is_waiting
    _accept(batch, done, is_accepted, roll)
    if parents.mapping.declared.parent_key and roll.records is not None:
        roll.parents = parents_of(batch, parents, roll.records, roll.rejections)
    roll.tally.sightings = _sightings(parents, readable, done, is_accepted)
    roll.tally.counts["filtered"] = roll.tally.filter_reasons.total()
    roll.tally.counts["rejected"] = sum(frame.height for frame in roll.rejections)
    return roll


def _replayed(batch: Batch, rows: Rows) -> Rows:
    if batch.entries is None:
        return rows
    entries = batch.entries.filter(pl.col("mapping") == rows.mapping.id).select(PLACE, entry="item")
    pairs = rows.origin.select(PLACE, "item").with_row_index("row").join(entries, on=PLACE)
    return rows.take(pairs.filter((pl.col("item") == pl.col("entry")).fill_null(True))["row"].unique().sort())


def _readable(batch: Batch, rows: Rows, roll: Roll) -> Rows:
    is_sound = rows.origin[FAULT].is_null()
    if not is_sound.all():
        roll.rejections.append(unreadable(rows.where(~is_sound)))
    if batch.window is not None:
        is_outside = is_sound & ~rows.origin["occurred_at"].is_between(*batch.window, closed="left").fill_null(True)
        roll.tally.filter_reasons += Counter({_OUTSIDE: int(is_outside.sum())})
        is_sound &= ~is_outside
    return rows.where(is_sound)


def _passing(rows: Rows, roll: Roll) -> Rows:
    is_skipped, failures, reasons = apply_filter(rows)
    roll.tally.filter_reasons += reasons
    if failures.null_count() < rows.height:
        problems = Problems(rows.height)
        problems.add_failures("filter", "filter_failed", failures + ".")
        roll.rejections.append(rejections_of(rows, problems))
    return rows.where(~is_skipped & failures.is_null())


def evaluate(batch: Batch, rows: Rows) -> Evaluation:
    mapping, problems = rows.mapping, Problems(rows.height)
    problems.add_failures("read", "totals_row", rows.origin[DOUBT])
    problems.add_failures("read", "invalid_occurred_at", rows.origin[read.TIME_FAULT])
    enriched = None
    if mapping.agents and rows.height:
        from rowcall.tasks.enrich import enrich

        rows = (enriched := enrich(batch, rows, problems)).rows
    transformed = transform(rows, problems)
    values = validate(rows, transformed, problems)
    done = Evaluation(rows, problems, transformed, values, repeat(None, rows.height), enriched=enriched)
    if mapping.dataset.id == DOCUMENT:
        done.values = resources.with_content(done.values, transformed, problems)
    if mapping.has_subject:
        done.subjects = find_subjects(rows, transformed, batch, problems)
    if mapping.dataset.id == BENEFICIAL_OWNER and done.subjects:
        done.values, done.businesses = resources.with_business(done.values, done.subjects, batch, problems)
    if not mapping.writes_entities:
        done.keys = natural_keys(rows, done.values, _row_scope(batch, mapping), problems)
        done.parent_keys = parent_keys(rows, done.values, problems)
    return done


def _note_inputs(batch: Batch, done: Evaluation, roll: Roll) -> pl.Series:
    """Gives the rows that wait for an answer. What the stages made of them without it says nothing."""
    if (enriched := done.enriched) is None:
        return repeat(False, done.rows.height, pl.Boolean)
    from rowcall.tasks.enrich import subject_links

    done.problems.excuse(enriched.is_waiting)
    roll.questions = [
        each.drop("row").unique("input", maintain_order=True) for each in enriched.questions if each.height
    ]
    roll.links = subject_links(batch, enriched, done.sound_keys, done.subjects, done.problems.mask())
    roll.waiting_keys = done.sound_keys.filter(enriched.is_waiting).alias(KEY)
    roll.tally.filter_reasons += Counter({_WAITING: roll.waiting_keys.len()})
    return enriched.is_waiting


def _exclude(batch: Batch, done: Evaluation, exclusions: Exclusions) -> None:
    rows = done.rows
    for reference, missing in exclusions.orphans:
        if reference.child == rows.mapping.dataset.id:
            reject_orphans(reference, missing, done.values, ~done.transformed.is_tombstone, done.problems)
    if done.subjects and exclusions.shared.len():
        firsts = [done.subjects.first("hash", rows.height), *done.values.select(pl.selectors.matches("^_business$"))]
        for hashes in firsts:
            done.problems.add(
                "resolve", "identity_conflict", _CONFLICT, hashes.is_in(exclusions.shared.implode()).fill_null(False)
            )
    if exclusions.duplicates is not None:
        own = rows.origin.select(
            _mapping=pl.lit(rows.mapping.id), _order=batch.order(pl.col(PLACE)), _item="item"
        ).with_row_index("row")
        found = own.join(exclusions.duplicates, on=exclusions.duplicates.columns, how="semi", nulls_equal=True)
        done.problems.add_rows("upsert", "duplicate_key", _DUPLICATE, found["row"])


def _accept(batch: Batch, done: Evaluation, is_accepted: pl.Series, roll: Roll) -> None:
    rows, mapping, subjects = done.rows, done.rows.mapping, done.subjects
    envelope = rows.origin.select(
        "occurred_at",
        _order=batch.order(pl.col(PLACE)),
        _line=LINE,
        _subject=subjects.first("hash", rows.height) if subjects else pl.lit(None, pl.UInt128),
        _mapping=pl.lit(mapping.id, pl.Enum([each.id for each in batch.mappings])),
    )
    if not mapping.writes_entities:
        roll.records = done.values.hstack(envelope).with_columns(
            done.keys,
            record_digest(mapping.dataset),
            _item=rows.origin["item"],
            _record_type=done.transformed.record_types,
            _lifecycle=done.transformed.lifecycles,
            _parent=done.parent_keys,
        )
        roll.records = _kept(roll.records, is_accepted)
    if subjects is None:
        return
    businesses = [] if done.businesses is None else [done.businesses.with_columns(is_first=True)]
    for found in (subjects.identifiers, *businesses):
        roll.claims.append(claims_of(_kept(found, is_accepted.gather(found["row"])), rows.origin[LINE]))
    if mapping.writes_entities:
        values = done.values.with_columns(pl.col(each.name).fill_null(each) for each in subjects.fields)
        roll.entity_records.append(
            _kept(_entity_records(values, envelope, _identifiers_digest(subjects, rows.height)), is_accepted)
        )
    elif subjects.fields.width:
        says_something = (
            subjects.fields.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            & envelope["_subject"].is_not_null()
        )
        roll.entity_records.append(
            _kept(_entity_records(subjects.fields, envelope, None), is_accepted & says_something)
        )


def _kept(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    return frame if mask.all() else frame.filter(mask)


def _identifiers_digest(subjects: Subjects, height: int) -> pl.Series:
    """So that a changed identifier counts as an update."""
    each = subjects.identifiers.select("row", digest=(pl.col("hash") % 2**40).cast(pl.Int64))
    sums = each if subjects.identifiers["is_first"].all() else each.group_by("row").agg(pl.col("digest").sum())
    return sums["digest"].gather(placement(height, sums["row"]))


def _entity_records(values: pl.DataFrame, envelope: pl.DataFrame, identifiers: pl.Series | None) -> pl.DataFrame:
    """Without `identifiers`, these are fields from MDM input, which only fill blanks."""
    marks = [pl.lit(" ".join(values.columns))] if identifiers is None else [pl.lit(identifiers)]
    return values.hstack(envelope).with_columns(
        values_digest([*values.columns, "_subject", *marks]), _is_record=identifiers is not None
    )


def _row_scope(batch: Batch, mapping: Mapping) -> str:
    """What a row key holds besides the line. Each further mapping into the dataset makes a record of its own."""
    first = next((each.id for each in batch.mappings if each.dataset.id == mapping.dataset.id), mapping.id)
    return batch.revision.file + ("" if mapping.id == first else f"#{mapping.id}")


def _sightings(parents: Rows, readable: Rows, done: Evaluation, is_accepted: pl.Series) -> Sightings:
    is_tombstone = done.transformed.is_tombstone
    sightings = sight(done.rows, is_accepted & ~is_tombstone)
    sightings.add(sight(readable if readable.height else parents.where(parents.origin[FAULT].is_null())))
    if pointer := parents.mapping.declared.for_each:
        is_there = ~read.value_at(parents, pointer).is_kind(Kind.NIL)
        sightings.has_array = set(is_there.filter(parents.origin[FAULT].is_null()).unique())
    if is_tombstone.len() and is_tombstone.all():
        # Tombstones carry only their keys, so they cannot show that another key is gone.
        sightings.objects.clear()
    return sightings
