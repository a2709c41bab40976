"""Sorts keys by how much of their past a batch's rows need, and folds each kind.

Most rows say what their key already had, and need no fold. Most others come after all that is stored of their key,
and are folded onto its live record. Only a key with a late or a withdrawn row is folded from the ledger.
"""

from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.warehouse.stores.positions import IN_ORDER, POSITION, Span
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.series import counting, places_in, repeat
from rowcall.tasks.history.batch_listings import BatchListings
from rowcall.tasks.history.removals import Listings
from rowcall.tasks.history.stored import IS_REMOVAL, StoredKeys
from rowcall.tasks.history.timeline import IS_TOMBSTONE, Changes, Fold, is_followed_by, with_removals
from rowcall.tasks.records.order import outcome_of_repeat

_FLAGS = {"is_new": False, "is_stale": False, "is_removal": False, "is_open": True, "is_partial": False}
_EVENT = {"row": pl.UInt32, "is_bare": pl.Boolean, "_parent": pl.String}


@dataclass
class Folded:
    """What must be stored for some keys."""

    keys: pl.Series
    rows: pl.DataFrame
    """All the batch's rows of those keys."""
    unfolded: pl.DataFrame
    """Those of them that change no version, each with its `_outcome`. One from before the history has no content id."""
    changes: list[Changes] = field(default_factory=list)


class Triage:
    """Sorts some keys into those that need no fold, those that go forward and those to repair, and folds them."""

    def __init__(
        self, listings: BatchListings, stored: StoredKeys, rows: pl.DataFrame, withdrawn: pl.DataFrame, is_late: bool
    ) -> None:
        """`is_late` says whether the ledger holds anything at or after the rows, or the batch's listings."""
        self.stored, self.listings, self.is_late = stored, listings, is_late
        self.withdrawn = withdrawn.join(stored.contents, on=CONTENT)
        span = Span.of(rows, self.withdrawn, *self.listings.changed)
        self.last = stored.standing.select(POSITION, "_order", "key").clear()
        if span and (is_late or not self.listings.has_one_scope):
            self.last = stored.last_positions(span.first)
        self.rows = self._with_lateness(rows)

    def _with_lateness(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Marks what is stored after each row: an entry of its key (`is_stale`), a listing, or anything (`is_late`)."""
        if not self.is_late:
            return rows.with_columns(is_new=True, is_stale=False, is_late=False, is_outlisted=False)
        stored, position = self.stored, pl.col(POSITION)
        last = stored.by_key(self.last, rows["key"])[POSITION]
        # A removal has no entry of its own.
        removals = stored.standing.filter(IS_REMOVAL).group_by("key").agg(position.max())
        is_late = (position <= last) | (position <= stored.by_key(removals, rows["key"])[POSITION])
        parents = self.listings.late_parents
        parents_last = parents["last"].gather(places_in(parents["_parent"], rows["_parent"]))
        flags = {
            "is_stale": position < last,
            "is_late": is_late | parents_last.is_not_null() | self.listings.is_superseded | self.listings.is_reloaded,
            "is_outlisted": (position < parents_last) | self.listings.is_superseded,
        }
        return rows.with_columns(**{name: flag.fill_null(False) for name, flag in flags.items()}, is_new=True)

    def _marks(self, *keys: pl.Series) -> pl.Series:
        """For each key, whether it is among these."""
        return repeat(False, self.stored.keys.len(), pl.Boolean).scatter(pl.concat(keys), True)

    def _keys_under(self, parents: pl.Series) -> list[pl.Series]:
        frames = (self.rows, self.stored.standing) if parents.len() else (self.rows.clear(),)
        return [frame.filter(pl.col("_parent").is_in(parents.implode()))["key"] for frame in frames]

    def folded(self, refolded: pl.Series) -> Folded:
        """The keys in `refolded` are repaired, whatever their rows say."""
        stored, listings = self.stored, self.listings
        rows, pruned = self._without_pruned(self.rows)
        has_no_rows = ~self._marks(self.rows["key"])
        must_repair = self._marks(self.withdrawn["key"], *self._keys_under(listings.late_parents["_parent"]))
        if refolded.len():
            must_repair |= stored.keys.is_in(refolded.implode())
        if self.is_late or not listings.has_one_scope:
            must_repair |= has_no_rows
        is_quiet, quiet = self._marks(rows["key"].clear()), rows.clear()
        if stored.standing.height:
            is_quiet = ~(has_no_rows | must_repair | self._marks(*self._keys_that_change(rows)))
            quiet, rows = _among(rows, is_quiet), _among(rows, ~is_quiet)
        unfolded = pl.concat([quiet, pruned]).with_columns(outcome_of_repeat(pl.col("is_stale")))
        folded = Folded(stored.keys, self.rows, unfolded)

        must_repair |= self._marks(rows.filter("is_late")["key"])
        goes_forward = ~(must_repair | is_quiet)
        if goes_forward.any():
            folded.changes.append(self._forward(_among(rows, goes_forward), goes_forward))
        if must_repair.any():
            folded.changes.append(self._repair(_among(rows, must_repair), must_repair))
        return folded

    def _without_pruned(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Sets apart the late rows from before the point that history was pruned to. They are only stale."""
        if not self.is_late or (horizon := self.listings.horizon) is None:
            return rows, rows.clear()
        is_early = self.listings.ledger.positions.time() <= horizon
        is_pruned = is_early & pl.col("is_stale")
        return rows.filter(~is_pruned), rows.filter(is_pruned).with_columns(pl.lit(None, pl.Int64).alias(CONTENT))

    def _keys_that_change(self, rows: pl.DataFrame) -> list[pl.Series]:
        """The keys with a row that is not just its key's values at that position, said again."""
        stored, listings = self.stored, self.listings
        keys = self._keys_under(listings.repeated_parents)
        late, current = rows.filter("is_late"), rows.filter(~pl.col("is_late")) if self.is_late else rows
        live = stored.by_key(stored.standing.filter("is_live").select("key", CONTENT), current["key"])
        keys.append(current["key"].filter((current[CONTENT] != live[CONTENT]).fill_null(True)))
        if late.height and listings.has_one_scope and not self.listings.is_reloaded:
            # Where a key was ever removed, it matters which files had it.
            removed = late["key"].is_in(stored.standing.filter(IS_REMOVAL)["key"].implode())
            before = stored.in_effect(late)
            is_same = pl.all_horizontal(pl.col(name).eq_missing(before[name]) for name in stored.compared)
            late = late.filter(~(is_same & before[CONTENT].is_not_null() & pl.col("is_stale")) | removed)
        return [*keys, late["key"]]

    def _forward(self, rows: pl.DataFrame, is_chosen: pl.Series) -> Changes:
        """Folds rows onto each key's live version, or onto a deletion if it has none."""
        standing = _among(self.stored.standing, is_chosen)
        last = standing.filter(pl.col("is_live") | IS_TOMBSTONE)
        if not last["is_live"].all():
            last = last.sort("is_live", *IN_ORDER).unique("key", keep="last")
        is_distinct = rows["key"].n_unique() == rows.height
        timeline = _events(last, rows if is_distinct else rows.sort(IN_ORDER, maintain_order=True))
        if last.height or not is_distinct:
            timeline = timeline.sort("key", maintain_order=True)
        return self._changes(timeline, last, self.listings.own())

    def _repair(self, rows: pl.DataFrame, is_chosen: pl.Series) -> Changes:
        """Folds rows together with the ledger's entries around them."""
        span = None if self.listings.needs_all_entries else Span.of(rows, self.withdrawn, *self.listings.changed)
        entries, beyond = self.stored.events_near(is_chosen.arg_true(), span, self.last)
        entries = entries.join(self.withdrawn, on=["page", "_order", "_step", CONTENT], how="anti")
        rows = self._with_outlisted(rows)
        timeline = _events(beyond.with_columns(is_open=False), entries.drop("page"), rows)
        timeline = timeline.sort("key", *IN_ORDER, maintain_order=True)
        # A listing that is known only in part did not remove a record that is live, so it must have spared it.
        is_live = self._marks(self.stored.standing.filter("is_live")["key"]).gather(timeline["key"])
        # The elements of one line share a position, so only here can it show that a stored one comes after a new one.
        is_stale = pl.col("is_stale") | (pl.col("is_new") & is_followed_by(~pl.col("is_new") & ~pl.col("is_removal")))
        timeline = timeline.with_columns(pl.col("is_partial") | is_live, is_stale)
        return self._changes(
            timeline, _among(self.stored.standing, is_chosen), self.listings.all_for(timeline["_parent"])
        )

    def _with_outlisted(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Marks as stale the rows whose key a later listing lacks, which the warehouse held before the batch."""
        indexes = rows.select(pl.col("is_outlisted") & ~pl.col("is_stale")).to_series().arg_true()
        if indexes.is_empty():
            return rows
        # Each is asked about as if it were its key's only row.
        asked = rows.gather(indexes)
        alone = _events(asked.with_columns(key=counting(asked.height), _digest=0))
        removals = self.listings.stored_for(asked["_parent"]).removals(alone, self.stored.keys.gather(asked["key"]))
        if removals is None:
            return rows
        return rows.with_columns(rows["is_stale"].clone().scatter(indexes.gather(removals["after"]), True))

    def _changes(self, timeline: pl.DataFrame, standing: pl.DataFrame, listings: Listings) -> Changes:
        own, keys = self.listings, self.stored.keys
        timeline = with_removals(timeline, listings.removals(timeline, keys))
        fold = Fold(
            own.store.dataset,
            self.stored.compared,
            None if own.is_reloaded else own.batch.revision.revision,
        )
        return fold.changes(timeline, standing, keys.len())


def _among(rows: pl.DataFrame, is_chosen: pl.Series) -> pl.DataFrame:
    return rows if is_chosen.all() else rows.filter(is_chosen.gather(rows["key"]))


def _events(*frames: pl.DataFrame) -> pl.DataFrame:
    """Joins versions, entries and rows into one frame. The last of `frames` has the batch's rows."""
    names = [*frames[-1].columns, *_FLAGS, *_EVENT]
    parts = (frame.select(name for name in dict.fromkeys(names) if name in frame) for frame in frames)
    events = pl.concat(parts, how="diagonal")
    return events.with_columns(
        *(
            pl.col(name).fill_null(usual) if name in events else pl.lit(usual).alias(name)
            for name, usual in _FLAGS.items()
        ),
        *(pl.lit(None, dtype).alias(name) for name, dtype in _EVENT.items() if name not in events),
    )
