"""The way of one chunk's rows through one mapping, from filter to MDM."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import FAULT, PLACE
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts.columns.series import repeat
from rowcall.contracts.relations import Reference
from rowcall.tasks import read
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.capacity import reject_unstorable
from rowcall.tasks.checks.seen_keys import SeenKeys, sight
from rowcall.tasks.erasure import later_rows
from rowcall.tasks.filter import apply_filter
from rowcall.tasks.mapped.accepted import Accepted, accept
from rowcall.tasks.mapped.rejections import rejections_of, unreadable
from rowcall.tasks.mapped.rows import MappedRows, evaluate
from rowcall.tasks.records import nested_rows
from rowcall.tasks.records.parents import are_tombstones, parents_of
from rowcall.tasks.records.relations import reject_orphans
from rowcall.tasks.rows import Problems, Rows

_CONFLICT = (
    "The row's first identifier is shared by several people, so it names none of them. Put one of their own first;"
    " see `rowcall entity conflicts`."
)
_DUPLICATE = "The row creates a record that exists with other values. Send it as an update, or discard it."
_WAITING = "would need a call to an agent, which a dry run does not make"
_ERASED = "erased"
_OUTSIDE = "outside the backfill's dates"


@dataclass(frozen=True)
class Exclusions:
    """Rows to reject for what only the whole batch, or the warehouse, can show."""

    shared: pl.Series
    """Hashes of identifiers."""
    orphans: Sequence[tuple[Reference, pl.Series]] = ()
    """Relations, with the parents that are missing."""
    duplicates: pl.DataFrame | None = None
    last_row: bool = False
    """The file may be cut off in it."""


@dataclass
class Tally:
    """One mapping's roll call so far."""

    counts: Counter[str] = field(default_factory=Counter)
    filter_reasons: Counter[str] = field(default_factory=Counter)
    sightings: SeenKeys = field(default_factory=SeenKeys)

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
class Roll:
    mapping: str
    tally: Tally = field(default_factory=Tally)
    rejections: list[pl.DataFrame] = field(default_factory=list)
    accepted: Accepted = field(default_factory=Accepted)
    parents: pl.DataFrame | None = None
    evaluation: MappedRows | None = None
    questions: list[pl.DataFrame] = field(default_factory=list)
    links: pl.DataFrame | None = None
    """Whom the agents' inputs are about."""
    spared_keys: list[pl.Series] = field(default_factory=list)
    """Of filtered rows that a snapshot does not lack: those that want an answer, or only mention an erased subject."""
    skipped: tuple[pl.Series, pl.Series] | None = None
    """The places of the rows that the filter skipped, and its reasons."""
    erased_places: pl.Series | None = None
    """Of the rows whose text must not be kept."""
    subjects_places: pl.Series | None = None
    """Of those among them that are an erased subject's as a whole."""


def call_roll(batch: Batch, parents: Rows, exclusions: Exclusions) -> Roll:
    begun = _begin(batch, parents, exclusions)
    return _finish(batch, begun, repeat(False, begun.done.rows.height, pl.Boolean))


def call_rolls(batch: Batch, of_each_mapping: Sequence[Rows], exclusions: Exclusions) -> Iterator[Roll]:
    """A row that one mapping knows for an erased subject's must leave no trace through the others either."""
    if batch.erased.marks.is_empty():
        yield from (call_roll(batch, parents, exclusions) for parents in of_each_mapping)
        return
    begun = [_begin(batch, parents, exclusions) for parents in of_each_mapping]
    traces = later_rows.Traces(
        batch, [each.done for each in begun], [one for each in begun for one in each.roll.rejections]
    )
    for each, is_hit in zip(begun, traces.hits, strict=True):
        roll, goes_along = each.roll, traces.goes_along(each.done) & ~is_hit
        unread = [frame[KEY].filter(traces.has(frame)) for frame in roll.rejections]
        roll.rejections = [kept for frame in roll.rejections if (kept := frame.filter(~traces.has(frame))).height]
        roll.spared_keys += [*unread, each.done.sound_keys.filter(goes_along)]
        roll.tally.filter_reasons += Counter({_ERASED: int(is_hit.sum()) + sum(map(len, roll.spared_keys))})
        roll.erased_places, roll.subjects_places = traces.places, traces.whole
        yield _finish(batch, each._replace(parents=traces.unspoken_for(each.parents)), is_hit | goes_along)


class _Begun(NamedTuple):
    roll: Roll
    parents: Rows
    readable: Rows
    done: MappedRows


def _begin(batch: Batch, parents: Rows, exclusions: Exclusions) -> _Begun:
    roll = Roll(parents.mapping.id)
    rows = read.with_context(_replayed(batch, read.expanded(parents)), batch)
    roll.tally.counts["read"] = rows.height
    readable = _readable(batch, rows, roll)
    roll.evaluation = evaluate(batch, _passing(readable, roll))
    _exclude(batch, roll.evaluation, exclusions)
    return _Begun(roll, parents, readable, roll.evaluation)


def _finish(batch: Batch, begun: _Begun, is_erased: pl.Series) -> Roll:
    roll, parents, readable, done = begun
    if is_erased.any():
        done.problems.excuse(is_erased)
        done.enriched = done.enriched and done.enriched.without(is_erased)
    is_waiting = _note_inputs(batch, done, roll)
    is_rejected = done.problems.mask()
    if is_rejected.any():
        roll.rejections.append(rejections_of(done.rows, done.problems, done.sound_keys))
    is_accepted = ~(is_rejected | is_waiting | is_erased)
    roll.accepted = accept(batch, done, is_accepted)
    if parents.mapping.declared.parent_key and roll.accepted.records is not None:
        roll.parents = parents_of(batch, parents, roll.accepted.records, roll.rejections)
    roll.tally.sightings = _sightings(parents, readable, done, is_accepted)
    if done.transformed.is_tombstone.all() and are_tombstones(batch, parents):
        roll.tally.sightings.bare_rows = parents.height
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
    roll.tally.filter_reasons.update(dict(reasons.value_counts().iter_rows()))
    roll.skipped = rows.origin[PLACE].filter(is_skipped), reasons.cast(pl.Categorical)
    if failures.null_count() < rows.height:
        problems = Problems(rows.height)
        problems.add_failures("filter", "filter_failed", failures + ".")
        roll.rejections.append(rejections_of(rows, problems))
    return rows.where(~is_skipped & failures.is_null())


def _note_inputs(batch: Batch, done: MappedRows, roll: Roll) -> pl.Series:
    """Gives the rows that wait for an answer. What the stages made of them without it says nothing."""
    if (enriched := done.enriched) is None:
        return repeat(False, done.rows.height, pl.Boolean)
    from rowcall.tasks.enrich import subject_links

    done.problems.excuse(enriched.is_waiting)
    roll.questions = [
        each.drop("row").unique("input", maintain_order=True) for each in enriched.questions if each.height
    ]
    roll.links = subject_links(batch, enriched, done.sound_keys, done.subjects, done.problems.mask())
    roll.spared_keys.append(done.sound_keys.filter(enriched.is_waiting))
    roll.tally.filter_reasons += Counter({_WAITING: int(enriched.is_waiting.sum())})
    return enriched.is_waiting


def _exclude(batch: Batch, done: MappedRows, exclusions: Exclusions) -> None:
    rows = done.rows
    reject_unstorable(batch.capacity, done)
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


def _sightings(parents: Rows, readable: Rows, done: MappedRows, is_accepted: pl.Series) -> SeenKeys:
    is_tombstone = done.transformed.is_tombstone
    sightings = sight(done.rows, is_accepted & ~is_tombstone)
    sightings.add(sight(readable if readable.height else parents.where(parents.origin[FAULT].is_null())))
    if pointer := parents.mapping.declared.for_each:
        has_keys = nested_rows.items_at(parents, pointer).has_keys
        sightings.has_array = set(has_keys.filter(parents.origin[FAULT].is_null()).drop_nulls().unique())
    if is_tombstone.len() and is_tombstone.all():
        # Tombstones carry only their keys, so they cannot show that another key is gone.
        sightings.objects.clear()
    return sightings
