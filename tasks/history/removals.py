"""Finds where in a key's timeline it was removed.

A *listing* has all the records of some scope: a snapshot those of its source, a replaced file those of its path, and a
parent's row its children. A record is removed by the first listing that lacks it, if its last row was of that scope.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from rowcall.connectors.warehouse.stores.ledger import PARENTS, REPLACEMENT, SNAPSHOT
from rowcall.connectors.warehouse.stores.ledger_pages import key_hash
from rowcall.connectors.warehouse.stores.positions import PLACES, POSITION, Positions
from rowcall.connectors.warehouse.tables import CONTENT

SCOPES = {SNAPSHOT: "source", REPLACEMENT: "path"}
"""For each kind of listing that is a whole file, the column of `Positions.files` that tells its scope."""

HAS_NEXT = pl.col("key") == pl.col("key").shift(-1)


@dataclass
class Listings:
    by_kind: dict[str, pl.DataFrame]
    """The ledger's entries for them."""
    spared: pl.DataFrame
    """The entries for rows that did not land. A listing with one whose key is unknown removes nothing."""
    positions: Positions
    seed: int

    def removals(self, timeline: pl.DataFrame, keys: pl.Series) -> pl.DataFrame | None:
        """The listing that removes a record `after` some of the timeline's rows, with that row's index.

        `timeline` is in order, and its `key` is an index into `keys`. Only gaps after `is_open` rows are judged.
        """
        found = [
            removals
            for kind, listings in self.by_kind.items()
            if listings.height
            for removals in self._removals(kind, listings, timeline, keys)
        ]
        return pl.concat(found).sort(POSITION).unique("after", keep="first") if found else None

    def _removals(
        self, kind: str, listings: pl.DataFrame, timeline: pl.DataFrame, keys: pl.Series
    ) -> Iterator[pl.DataFrame]:
        # A row is `at` some place in its scope's order of listings, and is part of the `listing` there.
        if kind == PARENTS:
            scope, at, listing = key_hash("_parent", self.seed), pl.col(POSITION), pl.col("_order")
        else:
            scope, at = self.positions.file(SCOPES[kind]), self.positions.of_files()
            listing = self.positions.file("listing") * PLACES
        spared = self.spared.select(CONTENT, listing=listing)
        listings = listings.select(
            POSITION, "occurred_at", "is_partial", scope=CONTENT if kind == PARENTS else scope, listing=listing
        ).join(spared.filter(pl.col(CONTENT).is_null()), on="listing", how="anti")
        rows = timeline.select("key", POSITION, "is_open", "is_partial", scope=scope, at=at, listing=listing)
        gaps = _gaps(rows.with_columns(pl.col("is_open") & timeline["_digest"].is_not_null()), listings)
        if gaps.is_empty():
            return
        hashes = gaps.select("key", text=keys.gather(gaps["key"])).select("key", key_hash("text", self.seed)).unique()
        listed = pl.concat([spared.join(hashes, on=CONTENT).select("key", "listing"), rows.select("key", "listing")])
        listed = listed.join(gaps, on="key", how="semi")
        yield from _first_lacking(gaps, listings.filter(~pl.col("is_partial")), listed)
        # Of a listing that is known only in part, the ledger can say only that it lacks a key which never came again.
        last_gaps = gaps.filter(pl.col("until").is_null(), ~pl.col("is_partial"))
        yield from _first_lacking(last_gaps, listings.filter("is_partial"), listed)


def _gaps(rows: pl.DataFrame, listings: pl.DataFrame) -> pl.DataFrame:
    """The stretches (`since`, `until`) in which a row is its key's last, and a listing of the row's scope may lie."""
    at, scope, next_position = pl.col("at"), pl.col("scope"), pl.col(POSITION).shift(-1)
    ends = listings.group_by("scope").agg(first=pl.col(POSITION).min(), last=pl.col(POSITION).max())

    positions = listings[POSITION].sort()

    def open_ones(rows: pl.DataFrame) -> pl.DataFrame:
        # Most gaps are between two files in a row, with no listing of any scope inside.
        following = positions.extend_constant(None, 1).gather(positions.search_sorted(rows["since"], side="right"))
        has_listing = following.is_not_null() & (following < rows["until"]).fill_null(True)
        gaps = rows.filter("is_open", has_listing).join(ends, on="scope")
        return gaps.filter(pl.col("since") < pl.col("last"), (pl.col("until") > pl.col("first")).fill_null(True))

    leaves_scope = scope.ne_missing(scope.shift(-1))
    until = pl.when(HAS_NEXT).then(pl.when(leaves_scope).then(next_position).otherwise(at.shift(-1)))
    rows = rows.with_row_index("after").with_columns(since=at, until=until)
    # Where rows carry their own times, a later file's row may stand before an earlier one's, so all rows count.
    rows = rows.join(open_ones(rows), on="key", how="semi", maintain_order="left").with_columns(
        since=at.cum_max().over("key", "scope"),
        until=pl.min_horizontal(
            at.cum_min(reverse=True).shift(-1).over("key", "scope"),
            pl.when(leaves_scope).then(next_position).backward_fill().over("key"),
        ),
    )
    return open_ones(rows).select("after", "key", "scope", "since", "until", "is_partial")


def _first_lacking(gaps: pl.DataFrame, listings: pl.DataFrame, listed: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Steps through each gap's listings until one does not have the key."""
    listings = listings.drop("is_partial").sort(POSITION)
    while gaps.height and listings.height:
        met = gaps.sort("since").join_asof(
            listings,
            left_on="since",
            right_on=POSITION,
            by="scope",
            strategy="forward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        met = met.drop_nulls(POSITION).filter((pl.col(POSITION) < pl.col("until")).fill_null(True))
        lacking = met.join(listed, on=["key", "listing"], how="anti")
        if lacking.height:
            yield lacking.select("after", POSITION, "occurred_at", _order="listing")
        gaps = met.join(lacking, on="after", how="anti").with_columns(since=POSITION).select(gaps.columns)
