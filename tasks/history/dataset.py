"""Works out what a batch does to one dataset's records and history. Nothing here writes."""

from collections.abc import Iterator
from functools import cached_property

import polars as pl

from rowcall.connectors.warehouse.stores import versions
from rowcall.connectors.warehouse.stores.ledger import OWNER, PARTIAL, ROWS, Ledger
from rowcall.connectors.warehouse.stores.ledger_pages import ENTRY
from rowcall.connectors.warehouse.stores.positions import POSITION, Span, revision_of
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.serials import are_among
from rowcall.contracts.columns.series import counting, placement, places_in
from rowcall.contracts.definitions.dataset import DELETE
from rowcall.tasks.batch import Reload
from rowcall.tasks.history.batch_listings import BatchListings
from rowcall.tasks.history.stored import StoredKeys
from rowcall.tasks.history.triage import Folded, Triage
from rowcall.tasks.history.turned import keys_to_refold
from rowcall.tasks.mapped.file import DatasetRows, MappedFile

_KEYS_AT_ONCE, _LATE_AT_ONCE = 2**20, 2**21


class DatasetHistory:
    """One dataset's share of a batch: the rows that it adds, and the entries that it takes back."""

    def __init__(self, store: RecordStore, ledger: Ledger, mapped: MappedFile, rows: DatasetRows) -> None:
        self.store, self.ledger, self.batch, self.rows = store, ledger, mapped.batch, rows
        self.listings = BatchListings(store, ledger, mapped, rows)
        self.withdrawn = self._without_old_removals(mapped.coverage.replaced(ledger, ROWS))
        """The entries that the revision made before, and that this batch replaces."""
        self.repeated = mapped.repeated_entries(store.dataset.id)
        """The entries of the lines that the line cache spared. Those that are folded leave it."""
        self._live_contents = mapped.repeated.live_contents.get(store.dataset.id) if mapped.repeated else None
        self._refolded = keys_to_refold(self.listings)

    def _without_old_removals(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Leaves out the removals that format 1 stored for keys which the file still lacks, and would not remove."""
        is_removal = entries["is_partial"] & entries["_line"].is_null()
        is_old = self.batch.revision.is_of_format_1(self.store.warehouse)
        if not (is_old and self.listings.lists_all and is_removal.any()) or isinstance(self.batch.mode, Reload):
            return entries
        removed = self.store.matching([CONTENT, KEY], entries[CONTENT].filter(is_removal), self.store.past)
        lacking = removed.join(self.present.to_frame(), on=KEY, how="anti")
        kept = lacking.join(self._removed_anyway(lacking[KEY].unique()).to_frame(), on=KEY, how="anti")[CONTENT]
        return entries.filter(~(is_removal & entries[CONTENT].is_in(kept.implode())))

    def _removed_anyway(self, keys: pl.Series) -> pl.Series:
        """Those of these keys whose removal follows from the file's listing, though some files are known only in part.

        Their last known row is of its scope, and no file in between could be taken to have removed them.
        """
        stored, own = StoredKeys(self.store, self.ledger, keys, keys), self.batch.revision.revision
        earlier = self.ledger.headers.filter(pl.col("revision") < own)
        last = self.ledger.latest_in(earlier.filter(kind=ROWS), stored.owners).join(stored.contents, on=CONTENT)
        last = last.with_columns(revision=revision_of(pl.col("_order"))).drop_nulls("_digest")
        last_partial = self.listings.of_own_scope(earlier.filter(kind=PARTIAL))["revision"].max() or 0
        follows = self.listings.of_own_scope(last).filter(pl.col("is_partial") | (pl.col("revision") >= last_partial))
        return keys.gather(follows[OWNER])

    @cached_property
    def present(self) -> pl.Series:
        """The keys of the mapped rows."""
        return self.rows.records.column(KEY, pl.String)

    @cached_property
    def withdrawn_keys(self) -> pl.Series:
        return versions.keys_with(self.store, self.withdrawn.drop_nulls("_line")[CONTENT].unique())

    @cached_property
    def _unsettled_keys(self) -> pl.Series:
        """The keys of the repeated lines that may be more than `unchanged`."""
        if not self.repeated.height:
            return pl.Series(KEY, [], pl.String)
        is_settled = self._settle()
        return versions.keys_with(self.store, self.repeated.contents.filter(~is_settled).unique())

    def _settle(self) -> pl.Series:
        """Finds, without their keys, the repeated lines that stand within their key's live version, and so change none.

        It marks those that are stale.
        """
        listings = self.listings
        if not self._is_late and self._live_contents is not None:
            return are_among(self.repeated.contents, self._live_contents)
        live = self.store.read([CONTENT, "occurred_at", "_order"]).select(CONTENT, self.ledger.positions.of_rows())
        is_within, is_stale = pl.concat(self._beside_stored(some, live) for some in self.repeated.pieces(_LATE_AT_ONCE))
        self.repeated = self.repeated.with_stale(is_stale)
        # A row before others may decide whether a listing removes its key.
        may_be_stale = listings.has_one_scope and not listings.needs_all_entries and listings.horizon is None
        return is_within & ((is_stale & may_be_stale) | (~is_stale & (not listings.is_superseded)))

    def _beside_stored(self, entries: pl.DataFrame, live: pl.DataFrame) -> pl.DataFrame:
        """For each entry, whether it comes after the start of its live version, and before its content's last row."""
        owners = entries.select(CONTENT, pl.col(CONTENT).alias(OWNER)).unique(CONTENT)
        last = self.ledger.latest(ROWS, owners, self.ledger.positions.first_of(entries))
        began, last_said = (rows[POSITION].gather(places_in(rows[CONTENT], entries[CONTENT])) for rows in (live, last))
        own = entries.select(self.ledger.positions.of_rows()).to_series()
        return pl.DataFrame({"is_within": began < own, "is_stale": own < last_said}).fill_null(False)

    @cached_property
    def _is_late(self) -> bool:
        """Whether the ledger holds anything at or after the batch's listings or its repeated lines."""
        listings, span = self.listings, Span.of(*self.listings.changed)
        is_reached = self.ledger.reaches_any(self.repeated.firsts) or bool(span and self.ledger.reaches(span.first))
        is_repair = listings.is_reloaded or listings.is_closed or self.ledger.turned.height > 0
        return is_reached or is_repair or listings.is_superseded

    def fold_other_keys(self) -> list[Folded]:
        """Folds the keys that the batch bears on though it mapped no row of theirs, such as those that it removes."""
        listings = self.listings
        has_listings = listings.lists_all or listings.parents is not None or listings.is_reloaded
        if self._refolded.is_empty() and (self.ledger.headers.is_empty() or not (has_listings or self.repeated.height)):
            return []
        earlier = self.listings.doubtful_contents()
        earlier = earlier.filter(~are_among(earlier, self.repeated.contents)) if earlier.len() else earlier
        others = [self._unsettled_keys, versions.keys_with(self.store, pl.concat([earlier, self.withdrawn[CONTENT]]))]
        if has_listings:
            others.append(self.listings.other_keys(self.present, self._is_late))
        keys = pl.concat([*others, self._refolded]).unique().to_frame()
        keys = keys.join(self.present.to_frame(), on=KEY, how="anti") if keys.height else keys
        return [self._fold(some[KEY], None) for some in keys.iter_slices(_KEYS_AT_ONCE)]

    def parts(self) -> Iterator[pl.DataFrame]:
        """The mapped rows, in parts to `fold`. Folding them with their keys' past takes several times their memory."""
        return self.rows.records.parts(keeps_small=self._is_late or self.ledger.reaches_any(self.listings.file))

    def fold(self, records: pl.DataFrame) -> Folded:
        """Folds some of the mapped rows, which must be all those of their keys. Their subjects are primary ids."""
        is_distinct = records[KEY].hash().n_unique() == records.height
        return self._fold(records[KEY] if is_distinct else records[KEY].unique(maintain_order=True), records)

    def fold_again(self, keys: pl.Series) -> Folded:
        """Folds these keys from the ledger alone, once the values of their stored versions have changed."""
        stored = StoredKeys(self.store, self.ledger, keys, keys)
        return Triage(self.listings, stored, self._as_events(None), self.withdrawn, is_late=True).folded(keys)

    def _fold(self, keys: pl.Series, records: pl.DataFrame | None) -> Folded:
        rows = self._as_events(records)
        is_late = self._is_late or self.ledger.reaches_any(rows)
        past_keys = keys
        if not is_late and (records is not None or self.listings.has_one_scope):
            # Going forward, only a deletion or a repeated line of an older version has any use for the past.
            needs = [
                self._unsettled_keys,
                *([] if records is None else [records[KEY].filter(rows["_digest"].is_null())]),
            ]
            past_keys = keys.filter(keys.is_in(pl.concat(needs).implode())) if any(map(len, needs)) else keys.clear()
        stored = StoredKeys(self.store, self.ledger, keys, past_keys)
        if records is not None:
            rows = rows.with_columns(
                key=counting(keys.len()) if keys.len() == rows.height else stored.index_of(records[KEY])
            )
        rows = self._with_repeated(_with_contents(rows, stored), stored)
        return Triage(self.listings, stored, rows, self.withdrawn, is_late).folded(self._refolded)

    def _as_events(self, records: pl.DataFrame | None) -> pl.DataFrame:
        compared = dict.fromkeys(["_digest", *self.store.entity_columns], pl.Int64())
        schema = pl.Schema(ENTRY | compared | {"_parent": pl.String(), "row": pl.UInt32(), "key": pl.UInt32()})
        events = schema.to_frame()
        if records is not None:
            is_kept = pl.col("_lifecycle") != DELETE
            values = {name: pl.when(is_kept).then(name) for name in (*compared, "_parent")}
            placing = (name for name in ENTRY if name != CONTENT)
            events = records.select(*placing, **values, **{CONTENT: None}, row=counting(records.height), key=None)
        return events.select(schema.names()).cast(schema).with_columns(self.ledger.positions.of_rows())

    def _with_repeated(self, rows: pl.DataFrame, stored: StoredKeys) -> pl.DataFrame:
        """Adds the repeated lines of these keys to the rows."""
        if not self.repeated.height:
            return rows
        if not (is_taken := are_among(self.repeated.contents, stored.contents[CONTENT])).any():
            return rows
        taken, self.repeated = pl.concat(self.repeated.where(is_taken).pieces()), self.repeated.where(~is_taken)
        taken = taken.drop("is_stale").join(stored.contents, on=CONTENT, maintain_order="left")
        return pl.concat([rows, taken.with_columns(self.ledger.positions.of_rows())], how="diagonal")


def _with_contents(rows: pl.DataFrame, stored: StoredKeys) -> pl.DataFrame:
    """Gives each row whose values are stored already their content id."""
    if rows.is_empty() or stored.contents.is_empty():
        return rows
    values, contents = ["key", *stored.compared], stored.contents
    if contents.height > stored.versions["is_live"].sum():
        # The live version's comes first, and is the one that the line cache can go by.
        contents = contents.unique(values, keep="first")
    pairs = rows.select(values).with_row_index().join(contents.select(*values, CONTENT), on=values, nulls_equal=True)
    return rows.with_columns(pairs[CONTENT].gather(placement(rows.height, pairs["index"])))
