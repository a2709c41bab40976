"""Trims the ledger with the history. Of old files it keeps only the entries that the remaining versions stand on."""

from datetime import datetime

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, metadata, shelf, versions
from rowcall.connectors.warehouse.stores.ledger import PARENTS, REPLACEMENT, ROWS, SNAPSHOT, Ledger, ledger_of
from rowcall.connectors.warehouse.stores.ledger_pages import as_entries
from rowcall.connectors.warehouse.stores.positions import (
    IN_ORDER,
    PLACES,
    POSITION,
    TIME,
    Positions,
    outermost,
    revision_of,
)
from rowcall.connectors.warehouse.stores.records import KEY, VERSION_ID, RecordStore
from rowcall.connectors.warehouse.tables import BATCHES, CONTENT, REVISIONS
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in


def pruned_to(ledger: Ledger) -> datetime | None:
    """The time up to which a dataset's history or ledger has been pruned."""
    entries = (metadata.PRUNED_TO_TIME, metadata.LEDGER_TRIMMED_TO)
    return max(filter(None, (entry.of(ledger.dataset).find(ledger.warehouse) for entry in entries)), default=None)


def mark_whole(store: RecordStore, is_new: bool) -> None:
    """Notes that a reload has just made a dataset's history whole. If its tables are new, no earlier batch is in it."""
    warehouse, name, ledger = store.warehouse, store.dataset.id, ledger_of(store.warehouse, store.dataset)
    if horizon := pruned_to(ledger):
        # A set-aside file was not read again, so the values that its old entries point at are still gone.
        ledger.forget(ledger.set_aside.filter(ledger.positions.time("first_at", "first_order") <= horizon)["revision"])
    for entry in (metadata.PRUNED_TO_TIME, metadata.LEDGER_TRIMMED_TO):
        entry.of(name).remove(warehouse)
    if is_new:
        metadata.PRUNED_TO_BATCH.of(name).write(warehouse, batch_log.last_number(warehouse))


def trim_records(store: RecordStore, old: pl.DataFrame, cutoff: datetime, timed: list[int]) -> pl.DataFrame:
    """Trims a dataset's ledger, given the `old` versions that are to go. Returns those that can now be deleted.

    `timed` has the revisions whose rows carry their own times.
    """
    ledger = _without_old_set_aside(ledger_of(store.warehouse, store.dataset), cutoff)
    stored = versions.of_all_keys(store).with_columns(ledger.positions.of_rows())
    stored = stored.join(old.with_columns(is_live=False, is_old=True), on=[*VERSION_ID, "is_live"], how="left")
    stored = stored.with_columns(pl.col("is_old").fill_null(False))
    if (horizon := _horizon(ledger, cutoff)) is None:
        return stored.filter("is_old").join(_contents_in_use(ledger, stored, None), on=CONTENT, how="anti")
    is_needed = pl.col(CONTENT).is_in(_contents_in_use(ledger, stored, horizon)[CONTENT].implode())
    bare = _keep_last_deletions(store, stored)
    stored = stored.update(bare.with_columns(is_old=False), on=VERSION_ID).with_columns(pl.col("is_old") & ~is_needed)

    lasts = _cut(ledger, ROWS, horizon)[1].join(stored.select(CONTENT, KEY).unique(CONTENT), on=CONTENT)
    standing = _anchored(stored.filter("is_standing"), lasts, ledger.positions, timed)
    # A key's last entry stays too, under the content id of the version that it belongs to.
    lasts = outermost(lasts, KEY).drop(CONTENT).sort(POSITION)
    begun = standing.sort(IN_ORDER).select(KEY, POSITION, CONTENT, "is_old", begun_at=POSITION)
    lasts = lasts.join_asof(begun, on=POSITION, by=KEY, check_sortedness=False)
    kept = [
        standing.filter(~pl.col("is_old"), ledger.positions.time() <= horizon),
        lasts.filter(~pl.col("is_old"), pl.col(POSITION) > pl.col("begun_at")),
    ]
    ledger.add(ROWS, pl.concat(map(as_entries, kept)), is_partial=True)
    ledger.add(PARENTS, _cut(ledger, PARENTS, horizon)[1], is_partial=True)
    listings = ledger.pages(SNAPSHOT, REPLACEMENT).filter(pl.col("last_at") <= horizon)
    ledger.rewrite(listings, lambda entries: entries, makes_partial=True)
    return stored.filter("is_old")


def _keep_last_deletions(store: RecordStore, stored: pl.DataFrame) -> pl.DataFrame:
    """Keeps the last deletion of each ended key, bare, or a late row would bring it back. Returns their ids."""
    has_ended = (pl.col("is_old") | ~pl.col("is_standing")).all().over(KEY)
    ended = stored.filter(has_ended, "is_standing").sort(IN_ORDER)
    # With its subject, so that an erasure of that still finds the key.
    subjects = pl.col(list(store.entity_columns)).last(ignore_nulls=True).over(KEY)
    bare = ended.with_columns(subjects).filter(pl.col("_digest").is_null()).unique(KEY, keep="last")
    store.update(bare.select(*VERSION_ID, *store.entity_columns, _valid_to=pl.lit(None, TIME)), VERSION_ID, store.past)
    return bare.select(VERSION_ID)


def trim_entities(warehouse: Warehouse, cutoff: datetime) -> None:
    """Keeps, of the old entries for each description, the first, and each source's last."""
    ledger = _without_old_set_aside(ledger_of(warehouse, built_in(LEGAL_ENTITY)), cutoff)
    shelf.tidy(ledger)
    if (horizon := _horizon(ledger, cutoff)) is not None:
        ledger.add(ROWS, pl.concat(map(as_entries, _cut(ledger, ROWS, horizon))).unique(), is_partial=True)


def _without_old_set_aside(ledger: Ledger, cutoff: datetime) -> Ledger:
    """Forgets the set-aside revisions of the paths that no batch has touched since the cutoff."""
    if ledger.set_aside.is_empty():
        return ledger
    same_path = (BATCHES.c.source == REVISIONS.c.source, BATCHES.c.file == REVISIONS.c.file)
    young = ledger.warehouse.frame(
        sa.select(REVISIONS.c.revision).where(*same_path, BATCHES.c.finished_at >= cutoff).distinct()
    )
    ledger.forget(ledger.set_aside.join(young, on="revision", how="anti")["revision"])
    return ledger.again()


def _horizon(ledger: Ledger, cutoff: datetime) -> datetime | None:
    """Stores and returns the time to trim to: as far as history is pruned, or files are older than `cutoff`."""
    warehouse = ledger.warehouse
    young = warehouse.frame(sa.select(BATCHES.c.revision).where(BATCHES.c.finished_at >= cutoff))
    old_pages = ledger.pages(ROWS).join(young, on="revision", how="anti")
    pages = old_pages.select(time=ledger.positions.time("last_at", "last_order"))
    trimmed = metadata.LEDGER_TRIMMED_TO.of(ledger.dataset)
    times = [
        pages.filter(pl.col("time") < cutoff).max().item(),
        metadata.PRUNED_TO_TIME.of(ledger.dataset).find(warehouse),
    ]
    horizon: datetime | None = max(filter(None, [*times, trimmed.find(warehouse)]), default=None)
    if horizon is not None:
        trimmed.write(warehouse, horizon)
    return horizon


def _contents_in_use(ledger: Ledger, stored: pl.DataFrame, horizon: datetime | None) -> pl.DataFrame:
    """The content ids that only old versions hold, though an entry past the horizon points at them."""
    contents = stored.filter(pl.col("is_old").all().over(CONTENT))[CONTENT].unique()
    pages, time = ledger.with_set_aside().pages(ROWS), ledger.positions.time
    if horizon is None:
        return ledger.read(pages, contents).select(CONTENT)
    entries = ledger.read(pages.filter(time("last_at", "last_order") > horizon), contents)
    return entries.filter(time() > horizon).select(CONTENT)


def _cut(ledger: Ledger, kind: str, horizon: datetime) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Takes out the entries up to the horizon. Returns, of those, each content's first and last."""
    time = ledger.positions.time
    pages = ledger.pages(kind).filter(time("first_at", "first_order") <= horizon)
    firsts = lasts = ledger.read(pages.clear())

    def keep(entries: pl.DataFrame) -> pl.DataFrame:
        nonlocal firsts, lasts
        old = entries.filter(time() <= horizon)
        firsts = outermost(pl.concat([firsts, old]), CONTENT, is_last=False)
        lasts = ledger.lasts(pl.concat([lasts, old]))
        return entries.filter(time() > horizon)

    ledger.rewrite(pages, keep, makes_partial=True)
    if kind == ROWS:
        ledger.mark_partial(pages["revision"])
    return firsts, lasts


def _anchored(standing: pl.DataFrame, entries: pl.DataFrame, positions: Positions, timed: list[int]) -> pl.DataFrame:
    """Gives a snapshot's removal the time of the row that it ended, where rows carry their own.

    A key that comes back with its old time must stand after its removal.
    """
    is_removal = (pl.col("_order") % PLACES == 0) & revision_of(pl.col("_order")).is_in(timed)
    removals = standing.filter(is_removal).select(KEY, "_order", removed_in=positions.of_files())
    rows = (
        frame.select(KEY, "occurred_at", file=positions.of_files()) for frame in (entries, standing.drop_nulls("_line"))
    )
    # After an earlier trim, the removal has an entry of its own with that time.
    ended = removals.join(pl.concat(rows), on=KEY).filter(pl.col("file") <= pl.col("removed_in"))
    times = ended.group_by(KEY, "_order").agg(pl.col("occurred_at").max())
    return standing.update(times, on=[KEY, "_order"]).with_columns(positions.of_rows())
