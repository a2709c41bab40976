"""Erasure's SQL: the searches and deletions, the fingerprints that are left, and the scrub that follows.

A *scrub* rewrites the warehouse's files, in which deleted rows can be read until then.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.current_user import user_name
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import metadata, rejection_log, restrictions
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.connectors.warehouse.tables import BATCHES, ERASURES, OUTBOX, OUTCOMES, POSITIONS, REJECTIONS
from rowcall.contracts.errors import Problem
from rowcall.contracts.outcomes import OPEN
from rowcall.contracts.workspace.loading import Definitions

_VERSION = ["record_id", KEY, "occurred_at", "_order", "_digest", "_parent", "_subject", "_mapping"]
_OWED, _DONE = "owed", "done"
# An erasure's tombstone comes from no batch, and holds the erased key.
_CLOSED_TOMBSTONES = (rejection_log.IS_DELIVERY, REJECTIONS.c.batch_id.is_(None), REJECTIONS.c.status != OPEN)


@dataclass(frozen=True)
class Erased:
    """What erased subjects' rows are known by, if they come again."""

    fingerprints: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    """The fingerprints of their keys, identifiers and values."""
    field_sets: dict[str, list[list[str]]] = field(default_factory=dict)
    """For each dataset keyed by row number, the sets of fields whose values some of the fingerprints stand for."""


def read(warehouse: Warehouse) -> Erased:
    fingerprints = warehouse.frame(sa.select(ERASURES.c.fingerprint)).to_series()
    return Erased(fingerprints, metadata.ERASED_FIELD_SETS.read(warehouse)) if fingerprints.len() else Erased()


def add(warehouse: Warehouse, erased: Erased, datasets: set[str]) -> None:
    """Stores an erasure's fingerprints, marks its datasets as changed, and notes that a scrub is owed."""
    field_sets = read(warehouse).field_sets
    for name, added in erased.field_sets.items():
        field_sets[name] = [*(fields for fields in field_sets.get(name, []) if fields not in added), *added]
    metadata.ERASED_FIELD_SETS.write(warehouse, field_sets)
    rows = erased.fingerprints.drop_nulls().unique().to_frame("fingerprint")
    warehouse.append(ERASURES, rows, made_by=user_name(), made_at=datetime.now(UTC))
    metadata.mark_changed(warehouse, datasets)
    owe_scrub(warehouse)


def versions(store: RecordStore, values: pl.Series, columns: Sequence[str] = ()) -> pl.DataFrame:
    """The past and live versions whose column of the series' name holds one of its values, with `is_live`."""
    names = [*_VERSION, *store.entity_columns.values(), *columns]
    return pl.concat(
        store.matching(names, values, table).with_columns(is_live=table is store.live)
        for table in (store.past, store.live)
    )


def all_versions(store: RecordStore, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Like `versions`, for the whole dataset, in pieces."""
    for table in (store.past, store.live):
        for piece in store.warehouse.frames(store.select([*_VERSION, *store.entity_columns.values(), *columns], table)):
            yield piece.with_columns(is_live=table is store.live)


def keys_with(store: RecordStore, values: pl.Series) -> pl.Series:
    """The keys of the versions that `versions` gives."""
    return pl.concat(store.matching([KEY], values, table)[KEY] for table in (store.live, store.past)).unique()


def keys_on_lines(store: RecordStore, orders: pl.Series) -> pl.Series:
    """The keys that these lines wrote a version of, or gave their present position."""
    positioned = sa.select(POSITIONS.c[KEY]).where(POSITIONS.c.scope == store.dataset.id)
    unchanged = store.warehouse.matching(positioned, POSITIONS.c["_order"], orders)[KEY]
    return pl.concat([keys_with(store, orders.alias("_order")), unchanged]).unique()


def revisions_with_stale_rows(store: RecordStore) -> list[int]:
    is_stale = (OUTCOMES.c.batch_id == BATCHES.c.batch_id, OUTCOMES.c.dataset == store.dataset.id, OUTCOMES.c.stale > 0)
    return store.warehouse.frame(sa.select(BATCHES.c.revision).where(*is_stale)).to_series().to_list()


def rejected_rows(warehouse: Warehouse) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each file revision with its rejections, open or closed, but for those of webhooks."""
    is_row = ~rejection_log.IS_DELIVERY
    for revision in warehouse.frame(sa.select(REJECTIONS.c.revision).where(is_row).distinct())["revision"]:
        yield revision, rejection_log.entries(warehouse, is_row, REJECTIONS.c.revision == revision)


def delete_records(store: RecordStore, definitions: Definitions, keys: pl.Series, record_ids: pl.Series) -> None:
    """Deletes the live records of `keys`, and the past versions among `record_ids`."""
    key, record_id = store.live.c[KEY], store.past.c.record_id
    with (
        store.warehouse.staged(keys.to_frame(), [key]) as live,
        store.warehouse.staged(record_ids.to_frame(), [record_id]) as past,
    ):
        restrictions.delete_versions(store, definitions, record_id.in_(sa.select(past)), key.in_(sa.select(live)))


def delete_envelopes(warehouse: Warehouse, dataset: str, keys: pl.Series, record_ids: pl.Series) -> None:
    """Deletes the waiting or rejected webhook changes that carry these versions, and leaves their keys' others."""
    places = ((OUTBOX, "envelope", sa.true()), (REJECTIONS, "original", rejection_log.IS_DELIVERY))
    for table, text, is_change in places:
        query = sa.select(table.c.number, table.c[text]).where(table.c.dataset == dataset, is_change)
        changes = warehouse.matching(query, table.c[KEY], keys.unique())
        has_version = pl.col(text).cast(pl.String).str.contains_any(record_ids.to_list())
        warehouse.delete(table, changes.filter(has_version).select("number"))


def delete_rejections(warehouse: Warehouse, numbers: pl.Series) -> None:
    warehouse.delete(REJECTIONS, numbers.to_frame("number"))


def owe_scrub(warehouse: Warehouse) -> None:
    metadata.SCRUB_STATE.write(warehouse, _OWED)


def drop_closed_tombstones(warehouse: Warehouse) -> None:
    """Deletes the erasures' tombstones that a webhook refused, once their rejections are closed."""
    if metadata.SCRUB_STATE.find(warehouse) and rejection_log.count(warehouse, *_CLOSED_TOMBSTONES):
        with warehouse.transaction():
            warehouse.execute(REJECTIONS.delete().where(*_CLOSED_TOMBSTONES))
            metadata.mark_changed(warehouse, set())
            owe_scrub(warehouse)


def scrub_if_owed(warehouse: Warehouse) -> Problem | None:
    """Scrubs, or says why that must wait. Every run ends with it, and so makes up for one that died or had to wait."""
    if metadata.SCRUB_STATE.find(warehouse) != _OWED:
        return None
    if (awaited := warehouse.scrub()) is None:
        metadata.SCRUB_STATE.write(warehouse, _DONE)
        return None
    message = (
        f"An erasure is not finished: its rows are deleted, but stay in the warehouse's files until {awaited}. Then"
        " run `rowcall rebuild`, or wait for the next run."
    )
    return Problem("scrub_owed", message)
