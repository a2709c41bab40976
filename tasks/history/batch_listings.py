"""The listings of one dataset that a batch adds and takes back, beside those that stand. See `removals.py`."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

import polars as pl

from rowcall.connectors.warehouse.stores import versions
from rowcall.connectors.warehouse.stores.ledger import (
    OWNER,
    PARENTS,
    PARTIAL,
    REPLACEMENT,
    ROWS,
    SNAPSHOT,
    SPARED,
    Ledger,
)
from rowcall.connectors.warehouse.stores.ledger_pages import as_entries, key_hash
from rowcall.connectors.warehouse.stores.ledger_trimming import pruned_to
from rowcall.connectors.warehouse.stores.positions import PLACES, POSITION, Span, revision_of
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.series import places_in
from rowcall.tasks.batch import Ingest
from rowcall.tasks.history.removals import SCOPES, Listings
from rowcall.tasks.mapped.file import DatasetRows, MappedFile


class BatchListings:
    """Holds the entries that are `added` and `withdrawn`, by kind, and answers what they may bear on."""

    def __init__(self, store: RecordStore, ledger: Ledger, mapped: MappedFile, rows: DatasetRows) -> None:
        self.store, self.ledger, self.batch = store, ledger, mapped.batch
        batch, source = mapped.batch, mapped.batch.source
        self.number: int = ledger.positions.files["listing"][batch.revision.revision]
        """The revision whose listing has the batch's rows: its own, or the one that closes its snapshot."""
        self.is_part = not batch.revision.is_closing and (bool(source.parts) or self.number != batch.revision.revision)
        self.is_closed = batch.revision.is_closing or (
            self.is_part and self.number != batch.revision.revision and ledger.has(self.number)
        )
        """Whether the batch closes a snapshot in parts, or is a part of a closed one."""
        self.is_reloaded = ledger.has(batch.revision.revision) or ledger.has(self.number)
        """Whether the revision has entries already, or its snapshot a listing."""
        self.kind = SNAPSHOT if source.mode == "snapshot" else REPLACEMENT
        self.lists_all = (source.mode != "changes" or rows.dataset.has_row_key) and rows.dataset in batch.datasets
        """Whether each of the source's files is a listing, or a part of one."""
        self.file = self._entries(
            pl.DataFrame({"occurred_at": [batch.revision.occurred_at], "_order": [self.number * PLACES]})
        )
        self.parents = pl.concat(rows.parents) if rows.parents else None
        self.added = {kind: self.file.clear() for kind in (*SCOPES, PARENTS, SPARED)}
        self.withdrawn = {kind: mapped.coverage.replaced(ledger, kind) for kind in (PARENTS, SPARED)}
        for kind in (*SCOPES, PARTIAL):
            old = ledger.of_revision(kind, batch.revision.revision)
            self.withdrawn[kind] = old if batch.is_whole_file and (kind == PARTIAL or not self.is_part) else old.clear()
        if self.lists_all and batch.is_whole_file and not (mapped.may_be_cut_off or self.is_part):
            self.added[self.kind] = self.file
        if self.parents is not None:
            self.added[PARENTS] = self._entries(self.parents.with_columns(key_hash("_parent", batch.hash_seed)))
        # A row key names a line, not a thing, so a rejected line says nothing for the record that stood there before.
        if rows.unlanded and not rows.dataset.has_row_key and (self.lists_all or self.parents is not None):
            spared = pl.concat(rows.unlanded).with_columns(
                key_hash(KEY, batch.hash_seed), occurred_at=batch.revision.occurred_at
            )
            self.added[SPARED] = self._entries(spared)
        if self.lists_all and self.is_part and mapped.may_be_cut_off:
            # It may lack any key, as if one of its rows had a key that is unknown.
            unknown = self._entries(self.file.select("occurred_at", _order=batch.first_order))
            self.added[SPARED] = pl.concat([self.added[SPARED], unknown])
        self.horizon = pruned_to(ledger) if isinstance(batch.mode, Ingest) else None
        """The time up to which late rows are only stale. A backfill or a replay asks for the past, and so has none."""
        if self.horizon:
            self._distrust_pruned(self.horizon)

    def _distrust_pruned(self, horizon: datetime) -> None:
        """Marks the late listings from before the pruned point as partly known, since their rows are only stale."""
        is_early = self.ledger.positions.time() <= horizon
        self.added[self.kind] = self.added[self.kind].with_columns(is_partial=is_early & self.is_superseded)
        if self.parents is not None:
            last = self.late_parents["last"].gather(places_in(self.late_parents["_parent"], self.parents["_parent"]))
            is_late = (pl.col(POSITION) < last).fill_null(False)
            self.added[PARENTS] = self.added[PARENTS].with_columns(is_partial=is_early & is_late)

    def _entries(self, rows: pl.DataFrame) -> pl.DataFrame:
        entries = as_entries(rows).with_columns(page=pl.lit(None, pl.Int64), is_partial=False)
        return entries.with_columns(self.ledger.positions.of_rows())

    @property
    def changed(self) -> list[pl.DataFrame]:
        """The positions that bound what these listings change, and the revisions that are turned."""
        own_file = (
            [self.file]
            if self.lists_all or self.is_closed or any(self.withdrawn[kind].height for kind in SCOPES)
            else []
        )
        turned = [self.ledger.turned[end].to_frame(POSITION) for end in ("first", "last")]
        return [*own_file, self.added[PARENTS], self.withdrawn[PARENTS], *turned]

    def own(self) -> Listings:
        """The batch's own listings, which are all that matter after the live records."""
        by_kind = {kind: entries for kind, entries in self.added.items() if kind != SPARED}
        return Listings(by_kind, self.added[SPARED], self.ledger.positions, self.batch.hash_seed)

    def stored_for(self, parents: pl.Series) -> Listings:
        """The stored listings that the batch leaves standing: of every file, and of these parents."""
        hashes = parents.drop_nulls().unique().to_frame().select(key_hash("_parent", self.batch.hash_seed)).to_series()
        by_kind = {kind: self._files(kind) for kind in SCOPES} | {PARENTS: self._standing(PARENTS, hashes)}
        return Listings(by_kind, self._standing(SPARED), self.ledger.positions, self.batch.hash_seed)

    def all_for(self, parents: pl.Series) -> Listings:
        """Those, and the batch's own."""
        stored = self.stored_for(parents)
        by_kind = {kind: pl.concat([entries, self.added[kind]]) for kind, entries in stored.by_kind.items()}
        return replace(stored, by_kind=by_kind, spared=pl.concat([stored.spared, self.added[SPARED]]))

    def _standing(self, kind: str, contents: pl.Series | None = None) -> pl.DataFrame:
        stored = self.ledger.read(self.ledger.pages(kind), contents)
        return stored.join(self.withdrawn[kind], on=["page", "_order", "_step", CONTENT], how="anti", nulls_equal=True)

    def _files(self, kind: str) -> pl.DataFrame:
        """The stored listings that are whole files, but for one that the batch takes back."""
        pages = self.ledger.pages(kind)
        if self.lists_all and kind == self.kind:
            # Format 1 did not note which files were listings, so that goes by the source as it is today.
            unmarked = self.of_own_scope(self.ledger.pages(PARTIAL))
            pages = pl.concat([pages, unmarked.join(pages, on="revision", how="anti")])
        if self.batch.is_whole_file and not self.is_part:
            pages = pages.filter(pl.col("revision") != self.batch.revision.revision)
        files = pages.select(_order=pl.col("revision").cast(pl.Int64) * PLACES)
        entries = self._entries(files.with_columns(occurred_at=self.ledger.positions.file("date")))
        return entries.with_columns(pages["is_partial"])

    def of_own_scope(self, pages: pl.DataFrame, kind: str | None = None) -> pl.DataFrame:
        scopes = self.ledger.positions.files[SCOPES[kind or self.kind]]
        return pages.filter(scopes.gather(pages["revision"]) == scopes[self.batch.revision.revision])

    def _pages_ever(self, *kinds: str) -> pl.DataFrame:
        """The pages that stand before the batch or after it."""
        pages, turned = self.ledger.pages(*kinds), self.ledger.turned
        return pl.concat([pages, turned.filter(pl.col("kind").is_in(kinds))]) if turned.height else pages

    @cached_property
    def _kinds(self) -> list[str]:
        """The kinds of whole-file listing that the dataset has."""
        return [kind for kind in SCOPES if self._pages_ever(kind).height or (self.lists_all and kind == self.kind)]

    @cached_property
    def has_one_scope(self) -> bool:
        """Whether it cannot matter which file a key's last row came from."""
        pages = self._pages_ever(ROWS, *SCOPES)
        return all(self.of_own_scope(pages, kind).height == pages.height for kind in self._kinds)

    @cached_property
    def is_superseded(self) -> bool:
        """Whether a later file of the same scope is a listing."""
        later = (self._files(kind).filter(pl.col(POSITION) > self.file[POSITION]) for kind in self._kinds)
        revisions = (files.select(revision=revision_of(pl.col("_order"))) for files in later)
        return any(self.of_own_scope(files, kind).height for files, kind in zip(revisions, self._kinds, strict=True))

    @property
    def needs_all_entries(self) -> bool:
        """Whether files are listings while rows carry their own times, so that the two are in different orders."""
        if not self._kinds or self.ledger.positions.ignores_row_times:
            return False
        date = self.ledger.positions.file("date", "first_order")
        timed = self._pages_ever(ROWS).filter((pl.col("first_at") != date) | (pl.col("last_at") != date))
        return self.batch.source.occurred_at is not None or timed.height > 0

    @cached_property
    def late_parents(self) -> pl.DataFrame:
        """Each `_parent` that has a stored row at or after one of the batch's, with that row's position as `last`."""
        if self.parents is None or (span := Span.of(self.added[PARENTS])) is None:
            return pl.DataFrame(schema={"_parent": pl.String, "last": pl.Int128})
        owners = self.added[PARENTS].select(CONTENT, pl.col(CONTENT).alias(OWNER))
        owners = owners.unique() if self.ledger.reaches(span.first) else owners.clear()
        last = self.ledger.latest(PARENTS, owners, span.first).select(CONTENT, last=POSITION)
        parents = self.added[PARENTS].with_columns(self.parents["_parent"]).join(last, on=CONTENT)
        return parents.filter(pl.col(POSITION) <= pl.col("last")).select("_parent", "last").unique()

    @cached_property
    def repeated_parents(self) -> pl.Series:
        """The parents that have several rows in the batch."""
        if self.parents is None:
            return pl.Series("_parent", [], pl.String)
        parents = self.parents.unique(["_parent", "_order"])["_parent"]
        return parents.filter(parents.is_duplicated()).unique()

    @cached_property
    def earlier(self) -> pl.DataFrame:
        """The pages of this scope's earlier files, back to the last one that was a whole listing."""
        kinds = (ROWS, SPARED, self.kind)
        pages = self.of_own_scope(self.ledger.pages(*kinds))
        pages = pages.with_columns(_order="first_order").with_columns(self.ledger.positions.of_files())
        pages = pages.filter(pl.col(POSITION) < self.file[POSITION])
        for listing in (
            pages.filter(kind=self.kind, is_partial=False).sort(POSITION, descending=True).iter_rows(named=True)
        ):
            spared = self.ledger.read(
                pages.filter(pl.col(POSITION) == pl.lit(listing[POSITION], pl.Int128), kind=SPARED)
            )
            if not spared[CONTENT].has_nulls():
                return pages.filter(pl.col(POSITION) >= listing[POSITION])
        return pages

    def earlier_contents(self) -> pl.Series:
        """The contents that those files had. This one can remove only their keys, and the keys that they spared."""
        pages = self.earlier.filter(kind=ROWS) if self.lists_all else self.ledger.headers.clear()
        return self.ledger.contents(pages)

    def doubtful_contents(self) -> pl.Series:
        """Those of `earlier_contents` whose keys the batch may remove. A snapshot that is not closed removes none."""
        if not self.is_closed:
            return self.ledger.contents(self.ledger.headers.clear()) if self.is_part else self.earlier_contents()
        is_own = self.ledger.positions.file("listing", "first_order") == self.number
        earlier, in_parts = self.earlier_contents(), self.ledger.contents(self.ledger.pages(ROWS).filter(is_own))
        return earlier.filter(~earlier.is_in(in_parts.implode()))

    def other_keys(self, present: pl.Series, is_late: bool) -> pl.Series:
        """The keys that these listings may remove or bring back, besides those of `doubtful_contents`."""
        store, seed, keys = self.store, self.batch.hash_seed, [present.clear()]
        if self.lists_all and (self.is_closed or not self.is_part):
            spared = self.ledger.read(self.earlier.filter(kind=SPARED)).join(self.added[SPARED], on=CONTENT, how="anti")
            if (spared := spared.drop_nulls(CONTENT)).height:
                spared = spared.join(present.to_frame().select(key_hash(KEY, seed)), on=CONTENT, how="anti")
            if spared.height:
                every = versions.all_keys(store).to_frame()
                keys.append(every.filter(key_hash(KEY, seed).is_in(spared[CONTENT].implode()))[KEY])
        if self.parents is not None:
            parents = self.parents["_parent"].unique()
            keys.append(versions.keys_with(store, parents) if is_late else store.matching([KEY], parents)[KEY])
        if self.is_reloaded:
            keys += (versions.keys_removed_by(store, number) for number in {self.batch.revision.revision, self.number})
        return pl.concat(keys)

    def save(self) -> None:
        for kind, entries in self.added.items():
            for (is_partial,), some in entries.partition_by("is_partial", as_dict=True).items():
                self.ledger.add(kind, some, is_partial)
        for entries in self.withdrawn.values():
            self.ledger.withdraw(entries)
