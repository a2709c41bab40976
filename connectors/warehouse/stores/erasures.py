"""Erasure's SQL: the searches and deletions, the fingerprints that are left, and the scrub that follows.

A *scrub* rewrites the warehouse's files, in which deleted rows can be read until then.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.current_user import user_name
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.sqltypes import UUID
from rowcall.connectors.warehouse.stores import metadata, rejection_log, restated, restrictions
from rowcall.connectors.warehouse.stores.changes import EVERYTHING, note, trim
from rowcall.connectors.warehouse.stores.records import KEY, VERSION_ID, RecordStore
from rowcall.connectors.warehouse.stores.registry import MAPPING
from rowcall.connectors.warehouse.stores.versions import keys_with
from rowcall.connectors.warehouse.tables import BATCHES, CONTENT, DEFINITIONS, ERASURES, OUTBOX, OUTCOMES, REJECTIONS
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.errors import Problem
from rowcall.contracts.outcomes import OPEN
from rowcall.contracts.workspace.loading import Definitions

_VERSION = [
    *VERSION_ID,
    KEY,
    CONTENT,
    "occurred_at",
    "_order",
    "_line",
    "_step",
    "_digest",
    "_parent",
    "_mapping",
    "_record_type",
]
VALUE = "value: "
"""What stands before the name of a field's column, so that it cannot clash with another."""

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
    key_fields: dict[str, list[list[str]]] = field(default_factory=dict)
    """For each other dataset, the fields that its key had at each erasure. A reload may give it another."""
    source_uris: dict[str, list[str]] = field(default_factory=dict)
    """For each source, the `uri` that it had at each erasure."""
    source_mappings: dict[str, list[str]] = field(default_factory=dict)
    """For each source, the mappings that it had at any erasure."""

    def fields_of(self, dataset: str) -> set[str]:
        """The dataset's fields that erased rows are known by."""
        return {
            name for sets in (self.field_sets, self.key_fields) for names in sets.get(dataset, ()) for name in names
        }


_LISTS = {
    "field_sets": metadata.ERASED_FIELD_SETS,
    "key_fields": metadata.ERASED_KEY_FIELDS,
    "source_uris": metadata.ERASED_SOURCE_URIS,
    "source_mappings": metadata.ERASED_SOURCE_MAPPINGS,
}


def read(warehouse: Warehouse) -> Erased:
    fingerprints = warehouse.frame(sa.select(ERASURES.c.fingerprint)).to_series()
    if fingerprints.is_empty():
        return Erased()
    return Erased(fingerprints, **{name: entry.read(warehouse) for name, entry in _LISTS.items()})


def mapping_versions(warehouse: Warehouse, mappings: Sequence[str], dataset: str) -> list[dict[str, Any]]:
    """The definitions with which these mappings wrote a dataset, up to the last erasure."""
    last, known = sa.select(sa.func.max(ERASURES.c.made_at)).scalar_subquery(), DEFINITIONS.c
    is_chosen = (known.kind == MAPPING, known.id.in_(mappings), known.dataset == dataset, known.registered_at <= last)
    texts = warehouse.frame(sa.select(known.definition).where(*is_chosen).order_by(known.id, known.version))
    return [load_json(text) for text in texts.to_series()]


def add(warehouse: Warehouse, erased: Erased) -> None:
    """Stores an erasure's fingerprints, has every output written afresh, and notes that a scrub is owed."""
    for attribute, entry in _LISTS.items():
        stored = entry.read(warehouse)
        for name, added in getattr(erased, attribute).items():
            stored[name] = [*(item for item in stored.get(name, []) if item not in added), *added]
        entry.write(warehouse, stored)
    rows = erased.fingerprints.drop_nulls().unique().to_frame("fingerprint")
    warehouse.append(ERASURES, rows, made_by=user_name(), made_at=datetime.now(UTC))
    trim(warehouse)
    owe_scrub(warehouse)


def versions(store: RecordStore, values: pl.Series, columns: Sequence[str] = ()) -> pl.DataFrame:
    """The versions whose column of the series' name holds one of its values. See `_versions` for the columns."""
    return pl.concat(
        store.warehouse.matching(_versions(store, table, columns), store.column(table, values.name), values)
        for table in (store.past, store.live)
    )


def all_versions(store: RecordStore, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Like `versions`, for the whole dataset, in pieces."""
    for table in (store.past, store.live):
        yield from store.warehouse.frames(_versions(store, table, columns))


def _versions(store: RecordStore, table: sa.Table, columns: Sequence[str]) -> sa.Select[Any]:
    """Selects what places each version, with `is_live`, `is_version`, `_withdrawn_by` and the given `columns`."""
    is_live = table is store.live
    return store.select([*_VERSION, *store.entity_columns], table).add_columns(
        *(store.column(table, name).label(VALUE + name) for name in columns),
        sa.cast(is_live, sa.Boolean).label("is_live"),
        (sa.cast(True, sa.Boolean) if is_live else store.is_version).label("is_version"),
        (sa.cast(sa.null(), UUID) if is_live else table.c["_withdrawn_by"]).label("_withdrawn_by"),
    )


def revisions_with_stale_rows(store: RecordStore) -> list[int]:
    is_stale = (OUTCOMES.c.batch_id == BATCHES.c.batch_id, OUTCOMES.c.dataset == store.dataset.id, OUTCOMES.c.stale > 0)
    return store.warehouse.frame(sa.select(BATCHES.c.revision).where(*is_stale)).to_series().to_list()


def rejected_rows(warehouse: Warehouse) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each file revision with its rejections, open or closed, but for those of webhooks."""
    is_row = ~rejection_log.IS_DELIVERY
    for revision in warehouse.frame(sa.select(REJECTIONS.c.revision).where(is_row).distinct())["revision"]:
        yield revision, rejection_log.entries(warehouse, is_row, REJECTIONS.c.revision == revision)


def delete_records(store: RecordStore, definitions: Definitions, versions: pl.DataFrame) -> pl.DataFrame:
    """Deletes versions, as `versions` gave them. Returns those whose keys have no version left.

    Where a key has others' versions too, a deletion that history does not show takes each one's place, so that no
    older one comes to life. It is known by having no record type.
    """
    restrictions.delete_versions(store, definitions, versions)
    is_shared = pl.col(KEY).is_in(keys_with(store, versions[KEY].unique()).implode())
    placing = [KEY, CONTENT, *VERSION_ID, "occurred_at", "_order", "_line", "_step", "_mapping", "_withdrawn_by"]
    blanks = versions.filter(is_shared).select(*placing, _ended_by="batch_id", _record_type=pl.lit(None, pl.String))
    store.append(blanks, store.past)
    return versions.filter(~is_shared)


def blank_parties(store: RecordStore, versions: pl.DataFrame) -> None:
    """Blanks each `entity` field in those of these versions that have null for its primary id."""
    restated.add(store.warehouse, store.dataset.id, versions.filter("is_live")["record_id"])
    for party in store.dataset.party_fields:
        blanks = versions.filter(pl.col(party.primary_column).is_null())
        blanks = blanks.with_columns(pl.lit(None, pl.String).alias(party.column))
        for table in (store.live, store.past):
            rows = blanks.filter(is_live=table is store.live)
            store.update(rows.select(*VERSION_ID, party.primary_column, party.column), VERSION_ID, table)


def delete_envelopes(warehouse: Warehouse, dataset: str, keys: pl.Series, record_ids: pl.Series) -> None:
    """Deletes the waiting or rejected webhook changes that carry these versions, and leaves their keys' others."""

    def carrying(table: sa.Table, text: str, *conditions: sa.ColumnElement[bool]) -> pl.DataFrame:
        query = sa.select(table.c.number, table.c[text]).where(table.c.dataset == dataset, *conditions)
        changes = warehouse.matching(query, table.c[KEY], keys.unique())
        return changes.filter(pl.col(text).cast(pl.String).str.contains_any(record_ids.to_list())).select("number")

    warehouse.delete(OUTBOX, carrying(OUTBOX, "envelope"))
    rejection_log.delete(warehouse, keys=carrying(REJECTIONS, "original", rejection_log.IS_DELIVERY))


def delete_rejections(warehouse: Warehouse, numbers: pl.Series) -> None:
    rejection_log.delete(warehouse, keys=numbers.to_frame("number"))


def owe_scrub(warehouse: Warehouse) -> None:
    metadata.SCRUB_STATE.write(warehouse, _OWED)


def drop_closed_tombstones(warehouse: Warehouse) -> None:
    """Deletes the erasures' tombstones that a webhook refused, once their rejections are closed."""
    if metadata.SCRUB_STATE.find(warehouse) and rejection_log.count(warehouse, *_CLOSED_TOMBSTONES):
        with warehouse.transaction():
            rejection_log.delete(warehouse, *_CLOSED_TOMBSTONES)
            note(warehouse, EVERYTHING)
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
