"""Reads a dataset's records as they are now, as they were after some batch, or as they were at some time."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition
from rowcall.connectors.warehouse.schema import frozen
from rowcall.connectors.warehouse.sqltypes import by_code_point, schema_of
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.connectors.warehouse.tables import BATCHES
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import RowcallError

AsOf = int | datetime | None
"""A batch's number, a time, or None for now."""

_COUNT = sa.select(sa.func.count().label("records"))


class RecordsAsOf:
    """The versions of a dataset's records that were live at one point. Raises if history is pruned that far."""

    def __init__(self, store: RecordStore, as_of: AsOf) -> None:
        self.warehouse, self.dataset, self._records = store.warehouse, store.dataset, _versions_as_of(store, as_of)

    def count_blank(self, fields: Sequence[Field]) -> int:
        """How many records lack a value in at least one of these fields."""
        return self._count(sa.or_(*(column.is_(None) for column in self._columns(fields))))

    def count_repeated(self, key: Sequence[Field]) -> int:
        """How many values of this key belong to more than one record."""
        columns = self._columns(key)
        repeated = sa.select(*columns).group_by(*columns).having(sa.func.count() > 1)
        return int(self.warehouse.value(_COUNT.select_from(repeated.subquery())))

    def count_too_wide(self, published: Field, current: Field) -> int:
        """How many records have a value in a field that the type it was published with cannot hold."""
        fits = frozen.holds(published, current, self._records.c[current.column])
        return 0 if fits is None else self._count(~fits)

    def read_through(self, contract: ReadContract, key: Sequence[Field]) -> Iterator[pl.DataFrame]:
        """The records with a read contract's columns, sorted by its key. `key` has that key's fields of today."""
        columns = self._records.c
        query = sa.select(*frozen.frozen_columns(contract, self.dataset, columns.__getitem__))
        # First by the key as it is served, so that numbers which are now stored as strings keep their order.
        order = [query.selected_columns[field.column] for field in contract.key_fields]
        order += self._columns(key) or [columns["_order"], columns[KEY]]
        query = query.select_from(self._records).order_by(*by_code_point(order))
        return chain([pl.DataFrame(schema=schema_of(query.selected_columns))], self.warehouse.frames(query))

    def _columns(self, fields: Sequence[Field]) -> list[sa.ColumnElement[Any]]:
        return [self._records.c[field.column] for field in fields]

    def _count(self, condition: Condition) -> int:
        return int(self.warehouse.value(_COUNT.where(condition)))


def _versions_as_of(store: RecordStore, as_of: AsOf) -> sa.Subquery:
    names = [*(field.column for field in store.dataset.fields), "record_id", KEY, "_order"]
    live, past = store.select(names), store.select(names, store.past)
    if as_of is None:
        return live.subquery()
    _check_not_pruned(store, as_of)
    begun, ended = ("batch_id", "_ended_by") if isinstance(as_of, int) else ("occurred_at", "_valid_to")
    # A batch's answer never changes, so it has the versions that were withdrawn since.
    is_version = store.past.c["_digest"].is_not(None) & (sa.true() if isinstance(as_of, int) else store.is_in_history)
    versions = sa.union_all(
        live.where(_is_until(store.live.c[begun], as_of)),
        past.where(is_version, _is_until(store.past.c[begun], as_of), ~_is_until(store.past.c[ended], as_of)),
    ).subquery()
    if isinstance(as_of, int):
        return versions
    # Spans overlap where a row comes back with an old time: after a snapshot removed it, or in a file's new revision.
    rank = sa.func.row_number().over(partition_by=versions.c[KEY], order_by=versions.c["_order"].desc())
    ranked = sa.select(versions, rank.label("_rank")).subquery()
    return sa.select(*(ranked.c[name] for name in names)).where(ranked.c["_rank"] == 1).subquery()


def _is_until(column: sa.ColumnElement[Any], as_of: int | datetime) -> Condition:
    """Whether the column's time, or its batch, is no later than `as_of`."""
    if isinstance(as_of, datetime):
        return column <= as_of
    return column.in_(sa.select(BATCHES.c.batch_id).where(BATCHES.c.number <= as_of))


def _check_not_pruned(store: RecordStore, as_of: int | datetime) -> None:
    batch = metadata.PRUNED_TO_BATCH.of(store.dataset.id).find(store.warehouse)
    time = metadata.PRUNED_TO_TIME.of(store.dataset.id).find(store.warehouse)
    if as_of < (batch or 0) if isinstance(as_of, int) else time and as_of < time:
        message = (
            f"The history of {store.dataset.id} has been pruned or made anew, and no longer reaches back that far."
        )
        raise RowcallError.of("history_pruned", message)
