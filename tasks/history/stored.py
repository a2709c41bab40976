"""Reads what the warehouse holds for some keys: their versions, and their last entries in the ledger."""

from functools import cached_property

import polars as pl

from rowcall.connectors.warehouse.stores import versions
from rowcall.connectors.warehouse.stores.ledger import OWNER, ROWS, Ledger
from rowcall.connectors.warehouse.stores.positions import PLACES, POSITION, Span, outermost, revision_of
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.series import counting, placement, places_in

IS_REMOVAL = pl.col("_digest").is_null() & pl.col("_line").is_null()


class StoredKeys:
    """Some keys, each known by its index `key`, with their stored versions."""

    def __init__(self, store: RecordStore, ledger: Ledger, keys: pl.Series, past_keys: pl.Series) -> None:
        """`keys` are distinct. Past versions are read only for `past_keys`."""
        self.keys, self.ledger = keys, ledger
        self.compared = ["_digest", *store.entity_columns]
        stored = versions.of_keys(store, keys, past_keys)
        self.versions = stored.drop(KEY).with_columns(
            ledger.positions.of_rows(),
            key=self.index_of(stored[KEY]),
            is_bare=~pl.col("is_live") & pl.col("_valid_to").is_null(),
        )
        self.standing = self.versions.filter("is_standing")

    def index_of(self, keys: pl.Series) -> pl.Series:
        return places_in(self.keys, keys) if keys.len() else counting(0)

    def by_key(self, rows: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
        """Looks `keys` up in a frame that has at most one row for each."""
        return rows.gather(placement(self.keys.len(), rows["key"]).gather(keys))

    @cached_property
    def contents(self) -> pl.DataFrame:
        """Each content id of these keys, with what stands for its values."""
        # What an erasure left in a version's place never becomes a version.
        is_erased = pl.col("is_bare") & pl.col("_record_type").is_null()
        contents = self.versions.select(
            CONTENT, "key", *self.compared, "_parent", is_bare=pl.when(is_erased).then(True)
        )
        return contents if self.versions["is_live"].all() else contents.unique(CONTENT, maintain_order=True)

    @property
    def owners(self) -> pl.DataFrame:
        return self.contents.select(CONTENT, pl.col("key").alias(OWNER))

    def last_positions(self, since: int | None) -> pl.DataFrame:
        """Each `key` with the position of its last entry. One that is before `since` may be left out."""
        return self.ledger.latest(ROWS, self.owners, since).select(POSITION, "_order", key=OWNER)

    def events_near(self, keys: pl.Series, span: Span | None, last: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The stored events that a change within `span` needs, or with None all: the ledger's entries, and versions.

        Only the entries within the span and the one on each side are read. Beyond those nothing can change, so
        there the versions stand for the entries. `last` is what `last_positions` gave.
        """
        is_wanted, position = pl.col("key").is_in(keys.implode()), pl.col(POSITION)
        owners, standing = self.owners.filter(pl.col(OWNER).is_in(keys.implode())), self.standing.filter(is_wanted)
        entries = self.ledger.within(ROWS, owners, span)
        if span is None:
            return self._with_values(entries.with_columns(is_open=True)), standing.clear()

        def neighbours(known: pl.DataFrame, is_beyond: pl.Expr, is_before: bool) -> pl.DataFrame:
            expected = owners.join(known.filter(is_beyond), left_on=OWNER, right_on="key", how="semi")
            found = pl.concat([entries.filter(is_beyond), self.ledger.beside(ROWS, expected, span, is_before)])
            return outermost(found, OWNER, is_last=is_before)

        before, after = neighbours(standing, position < span.first, True), neighbours(last, position > span.last, False)
        inside = entries.filter(position >= span.first, position <= span.last)
        near = [before.with_columns(is_open=True), inside.with_columns(is_open=True), after.with_columns(is_open=False)]
        low, high = (self.by_key(side.rename({OWNER: "key"}), standing["key"]) for side in (before, after))
        is_earlier = (position < low[POSITION]) | ((position == low[POSITION]) & (pl.col("_step") < low["_step"]))
        is_later = (position > high[POSITION]) | ((position == high[POSITION]) & (pl.col("_step") > high["_step"]))
        return self._with_values(pl.concat(near)), standing.filter(
            is_earlier.fill_null(position < span.first) | is_later
        )

    def _with_values(self, entries: pl.DataFrame) -> pl.DataFrame:
        if entries["is_partial"].any():
            # Format 1 placed a snapshot's removal at the time of the row that it ended, but dated it by the snapshot.
            date = pl.when(pl.col("_order") % PLACES == 0).then(self.ledger.positions.file("date"))
            entries = entries.with_columns(pl.max_horizontal("occurred_at", date))
        return entries.drop(OWNER).join(self.contents, on=CONTENT)

    def in_effect(self, rows: pl.DataFrame) -> pl.DataFrame:
        """For each row, the content of the version that its key had just before the row's position."""
        columns = [CONTENT, *self.compared]
        asked = rows.select("key", POSITION).with_row_index()
        only = self.standing.filter(~pl.col("key").is_duplicated())
        found = self.by_key(only.select("key", POSITION, *columns), rows["key"])
        found = found.select(pl.when(pl.col(POSITION) < rows[POSITION]).then(pl.col(columns)).name.keep())
        several = (
            self.standing.join(only, on="key", how="anti").sort(POSITION, "_step").select("key", POSITION, *columns)
        )
        asked = asked.join(several, on="key", how="semi").sort(POSITION)
        met = asked.join_asof(several, on=POSITION, by="key", allow_exact_matches=False, check_sortedness=False)
        return pl.DataFrame([found[name].clone().scatter(met["index"], met[name]) for name in columns])


def with_state(store: RecordStore, ledger: Ledger, rows: pl.DataFrame, replaced: list[int]) -> pl.DataFrame:
    """Adds each row's position, and its key's `_last_position`, `_stored_digest` and so on. A lower one may be null.

    A key that the `replaced` revisions had last is shown as it was before them.
    """
    rows, keys = rows.with_columns(ledger.positions.of_rows()), rows[KEY].unique()
    since = (Span.of(rows) or Span(0, 0)).first
    needs_past = ledger.reaches(since) or any(map(ledger.has, replaced))
    stored = StoredKeys(store, ledger, keys, keys if needs_past else keys.clear())
    live, last = stored.standing.filter("is_live"), stored.last_positions(None if needs_past and replaced else since)
    is_replaced = revision_of(pl.col("_order")).is_in(replaced)
    if (own := last.filter(is_replaced)).height:
        before = outermost(stored.standing.filter(~is_replaced).join(own, on="key", how="semi"), "key")
        live, last = (
            pl.concat([now.join(own, on="key", how="anti"), before.select(now.columns)]) for now in (live, last)
        )
    indexes = stored.index_of(rows[KEY])
    compared = stored.by_key(live, indexes).select(pl.col(stored.compared).name.prefix("_stored"))
    return rows.with_columns(*compared, _last_position=stored.by_key(last, indexes)[POSITION])
