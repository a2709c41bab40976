"""Folds keys' rows into versions, and compares those with the stored ones. Nothing here reads or writes.

A timeline is a frame of *events*, by `key` and then by position. An event is one of:
- a row of the batch (`is_new`), whose values are in the mapped rows at index `row`, or are stored already;
- an entry of the ledger;
- the beginning of a stored version, which stands in for all the entries of a stretch that the batch leaves alone;
- a removal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from rowcall.connectors.warehouse.stores.positions import revision_of
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.series import placement
from rowcall.contracts.definitions.dataset import CREATE, DELETE, UPDATE, Dataset
from rowcall.tasks.history.removals import HAS_NEXT
from rowcall.tasks.records.order import OUTCOME, outcome

IS_TOMBSTONE = pl.col("_digest").is_null()
IS_FIRST = pl.col("key").ne_missing(pl.col("key").shift())
_IS_LAST = ~HAS_NEXT.fill_null(False)
_PLACING = ["occurred_at", "_order", "_line", "_record_type"]


@dataclass
class Changes:
    """What a fold found must be stored. A negative content id stands for a new one."""

    rows: pl.DataFrame
    """The batch's rows, each with its content id and `_outcome`."""
    added: pl.DataFrame
    """The versions to add. Their values are those of the mapped `row`, or else those stored as content `source`."""
    changed: pl.DataFrame
    """Stored versions that end, end at another time, or are withdrawn, each with its new `_valid_to`."""
    moved: pl.DataFrame
    """Live versions that keep their values, but begin at another row."""
    vanished: pl.DataFrame
    """The live versions that go with no new deletion to show for it."""
    removed: pl.DataFrame
    """The `key` and `_mapping` of each removal of a live record."""


def with_removals(timeline: pl.DataFrame, removals: pl.DataFrame | None) -> pl.DataFrame:
    """Puts each removal right after the row that it ends."""
    if removals is None:
        return timeline
    ended = timeline.gather(removals["after"])
    tombstones = removals.select(
        "after",
        "_order",
        *ended["key", "_mapping"],
        occurred_at=pl.max_horizontal("occurred_at", ended["occurred_at"]),
        _step=pl.lit(0, pl.Int64),
        is_new=False,
        is_removal=True,
    )
    return pl.concat([timeline.with_row_index("after"), tombstones], how="diagonal").sort("after", maintain_order=True)


class Fold:
    """Makes a version wherever the values change."""

    def __init__(self, dataset: Dataset, compared: Sequence[str], first_load_of: int | None) -> None:
        """`compared` has the columns that stand for a row's values. `first_load_of` is the revision, if it is new."""
        self.dataset, self.compared, self.first_load_of = dataset, compared, first_load_of

    def changes(self, timeline: pl.DataFrame, stored: pl.DataFrame, key_count: int) -> Changes:
        """`stored` has the standing versions that the timeline is to replace."""
        differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in self.compared)
        timeline = timeline.with_columns(begins=IS_FIRST | differs)
        new_id = -(pl.col("begins") & pl.col(CONTENT).is_null()).cum_sum().cast(pl.Int64)
        live = stored.filter("is_live")
        live_at = placement(key_count, live["key"])
        timeline = self._with_outcomes(timeline.with_columns(pl.col(CONTENT).fill_null(new_id)), live, live_at)
        is_change = pl.col("_outcome").is_in(["created", "updated", "deleted"]).fill_null(False)
        versions = self._versions(timeline.with_columns(is_announced=is_change))
        rows = timeline.filter("is_new")
        removed = timeline.filter("is_removal", is_change).select("key", "_mapping")
        if stored.is_empty():
            none = stored.with_columns(is_withdrawn=False)
            added = versions.with_columns(pl.col("is_announced") | pl.col("is_live"))
            return Changes(rows, added, none, none, none, removed)
        applied = timeline.filter(is_change).unique("key", keep="last")
        return self._against(stored, versions, applied, live_at, rows, removed)

    def _same_as(self, rows: pl.DataFrame, others: pl.DataFrame) -> pl.Expr:
        return pl.all_horizontal(pl.lit(rows[name]).eq_missing(others[name]) for name in self.compared)

    def _with_outcomes(self, timeline: pl.DataFrame, live: pl.DataFrame, live_at: pl.Series) -> pl.DataFrame:
        """Applies the rows that are not stale one at a time, starting from the live record."""
        is_applied = pl.col("is_new") & ~pl.col("is_stale")
        if timeline["is_removal"].any():
            is_own = revision_of(pl.col("_order")) == (self.first_load_of or 0)
            # A row is stale too if a listing that stood before it came removes its key.
            timeline = timeline.with_columns(pl.col("is_stale") | is_followed_by(pl.col("is_removal") & ~is_own))
            is_held = ~pl.col("is_new") & ~(pl.col("is_removal").fill_null(False) & is_own)
            is_applied |= pl.col("is_removal") & is_own & ~is_followed_by(is_held)
        indexes = timeline.select(is_applied.fill_null(False)).to_series().arg_true()
        rows = timeline.select("key", *self.compared)
        rows = rows if indexes.len() == rows.height else rows.gather(indexes)
        stored = live.select(self.compared).gather(live_at.gather(rows["key"]))
        before = rows.select(
            pl.when(IS_FIRST).then(stored[name]).otherwise(pl.col(name).shift()) for name in self.compared
        )
        is_live = pl.lit(before["_digest"].is_not_null())
        outcomes = rows.select(outcome(is_live, self._same_as(rows, before), IS_TOMBSTONE)).to_series()
        if indexes.len() < timeline.height:
            outcomes = outcomes.gather(placement(timeline.height, indexes))
        return timeline.with_columns(pl.lit(outcomes).fill_null(pl.when("is_new").then(pl.lit("stale", OUTCOME))))

    def _versions(self, timeline: pl.DataFrame) -> pl.DataFrame:
        """The events that begin a version, each with when it ends."""
        versions = timeline if timeline["begins"].all() else timeline.filter("begins")
        deletion, usual = self.dataset.record_type(DELETE) or DELETE, self.dataset.record_type(UPDATE)
        types = [pl.lit(name, pl.Categorical) for name in (deletion, usual or self.dataset.record_type(CREATE))]
        is_bare = pl.col("is_bare").fill_null(IS_TOMBSTONE & IS_FIRST)
        next_time = pl.when(HAS_NEXT).then(pl.col("occurred_at").shift(-1))
        # A deletion that has no row of its own takes its key's fields from the version that it ends.
        borrows = IS_TOMBSTONE & ~IS_FIRST & pl.col("row").is_null()
        return versions.with_columns(
            pl.col("_record_type").fill_null(pl.when(IS_TOMBSTONE).then(types[0]).otherwise(types[1])),
            is_bare=is_bare,
            is_last=_IS_LAST,
            is_live=_IS_LAST & ~IS_TOMBSTONE,
            _valid_to=pl.when(~IS_TOMBSTONE).then(next_time).when(~is_bare).then("occurred_at"),
            row=pl.when(borrows).then(pl.col("row").shift()).otherwise("row"),
            source=pl.when(borrows).then(pl.col(CONTENT).shift()).otherwise(CONTENT),
        )

    def _against(
        self,
        stored: pl.DataFrame,
        versions: pl.DataFrame,
        applied: pl.DataFrame,
        live_at: pl.Series,
        rows: pl.DataFrame,
        removed: pl.DataFrame,
    ) -> Changes:
        """Keeps each stored version that the timeline still has. `applied` has the last change to each live record."""
        stored = stored.with_row_index("stored")
        live = stored.filter("is_live")
        was = live.gather(live_at.gather(versions["key"]))
        has_applied = pl.col("key").is_in(applied["key"].implode())
        is_as_was = self._same_as(versions, was) & ~has_applied
        versions = versions.with_columns(
            stored=self._matches(versions, stored), was=was["stored"], is_kept=pl.col("is_live") & is_as_was
        )
        # A live record that only begins elsewhere stays as it is, id and all. A past version never comes back to life.
        is_taken = (pl.col("stored") == pl.col("was")) & pl.col("key").is_in(
            versions.filter("is_kept")["key"].implode()
        )
        is_revived = pl.col("is_live") & pl.col("stored").ne_missing(pl.col("was"))
        moved = versions.filter("is_kept", is_revived)
        kept = pl.when("is_kept").then("was").when(~(is_taken.fill_null(False) | is_revived)).then("stored")
        versions = versions.with_columns(
            stored=kept, is_announced=pl.col("is_announced") | (pl.col("is_last") & ~is_as_was)
        )
        added = versions.filter(pl.col("stored").is_null()).with_columns(pl.col("is_announced") & ~pl.col("is_bare"))

        kept_versions = versions.drop_nulls("stored").select("stored", "is_live", "_valid_to", is_withdrawn=False)
        fates = stored.join(kept_versions, on="stored", how="left", suffix=":new")
        is_withdrawn = pl.col("is_withdrawn").fill_null(True)
        changed = fates.filter(is_withdrawn | pl.col("_valid_to").ne_missing(pl.col("_valid_to:new"))).with_columns(
            is_withdrawn=is_withdrawn,
            _valid_to=pl.coalesce("_valid_to:new", "_valid_to", pl.when("is_live").then("occurred_at")),
        )

        # Whatever else left a key with no live record, such as a backfill that no longer has it, is a removal.
        gone = pl.concat(frame.select("key", "_mapping") for frame in (live, applied)).unique("key", keep="last")
        gone = gone.join(versions.filter("is_live"), on="key", how="anti")
        vanished = live.join(gone, on="key", how="semi").join(
            added.filter("is_announced", "is_last"), on="key", how="anti"
        )
        unexplained = gone.join(applied.filter(IS_TOMBSTONE), on="key", how="anti")
        return Changes(rows, added, changed, moved, vanished, pl.concat([removed, unexplained]))

    def _matches(self, versions: pl.DataFrame, stored: pl.DataFrame) -> pl.Series:
        """For each version, the index of the stored one with the same values and beginning, or null."""
        names = ["key", *_PLACING, *self.compared, "is_bare"]
        # The live versions of a load that only goes forward are read without their record types.
        if stored["_record_type"].has_nulls():
            names.remove("_record_type")
        sides = [
            frame.select(*names, index)
            for frame, index in ((versions.with_row_index(), "index"), (stored.sort("_step"), "stored"))
        ]
        sides[0] = sides[0].join(sides[1], on=["key", "_order"], how="semi", maintain_order="left")
        if any(side.select("key", "_order").is_duplicated().any() for side in sides):
            # The elements of one line may have the same key.
            sides = [side.with_columns(twin=pl.int_range(pl.len()).over(names)) for side in sides]
            names.append("twin")
        pairs = sides[0].join(sides[1], on=names, nulls_equal=True)
        return pairs["stored"].gather(placement(versions.height, pairs["index"]))


def is_followed_by(test: pl.Expr) -> pl.Expr:
    """Whether an event of the same key, from this one on, meets the test."""
    return (pl.when(test).then("key").backward_fill() == pl.col("key")).fill_null(False)
