"""The outbox: the changes that wait for each webhook, numbered in the order in which they were made."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.tables import OUTBOX

_COLUMNS = OUTBOX.c
_PAGE_CHARACTERS = 2**25
_FIRSTS = sa.select(sa.func.min(_COLUMNS.number)).group_by(_COLUMNS.adapter, _COLUMNS.natural_key)
_IS_FIRST_OF_KEY = _COLUMNS.number.in_(_FIRSTS.correlate(None))


@dataclass(frozen=True)
class DeliveryFailure:
    """A webhook's last failure, and the time until which it is left alone."""

    reason: str
    until: datetime


@dataclass(frozen=True)
class Backlog:
    """How many changes wait for a webhook, when the next is due, and its last failure."""

    waiting: int
    due_at: datetime
    failure: DeliveryFailure | None


def add(warehouse: Warehouse, changes: pl.DataFrame, **shared: object) -> None:
    """Queue changes under new numbers. None is given twice, since a sender may hold one after its change is gone."""
    last = metadata.LAST_CHANGE.read(warehouse)
    put_back(warehouse, changes.with_columns(number=pl.int_range(pl.len()) + last + 1), **shared)
    metadata.LAST_CHANGE.write(warehouse, last + changes.height)


def put_back(warehouse: Warehouse, changes: pl.DataFrame, **shared: object) -> None:
    """Queue changes that have their numbers already, due at once."""
    warehouse.append(OUTBOX, changes, attempt_count=0, due_at=datetime.now(UTC), **shared)
    warehouse.index(OUTBOX, [_COLUMNS.number])


def keep_last_changes(warehouse: Warehouse, dataset: str) -> None:
    """Delete a dataset's waiting changes, but for the last of each webhook and key."""
    is_own = _COLUMNS.dataset == dataset
    lasts = sa.select(sa.func.max(_COLUMNS.number)).where(is_own).group_by(_COLUMNS.adapter, _COLUMNS.natural_key)
    earlier = sa.except_(sa.select(_COLUMNS.number).where(is_own), lasts)
    warehouse.delete(OUTBOX, warehouse.frame(earlier))


def backlogs(warehouse: Warehouse) -> dict[str, Backlog]:
    """The backlog of each webhook for which changes wait."""
    size: sa.Label[Any] = sa.func.count().label("waiting")
    counted = sa.select(_COLUMNS.adapter, size).group_by(_COLUMNS.adapter)
    if not (counts := dict(warehouse.frame(counted).iter_rows())):
        return {}
    soonest = sa.select(_COLUMNS.adapter, sa.func.min(_COLUMNS.due_at).label("due_at")).where(_IS_FIRST_OF_KEY)
    by_webhook = {}
    for adapter, due_at in sorted(warehouse.frame(soonest.group_by(_COLUMNS.adapter)).iter_rows()):
        stored = metadata.WEBHOOK_FAILURE.of(adapter).read(warehouse)
        failure = DeliveryFailure(stored[0], datetime.fromisoformat(stored[1])) if stored else None
        by_webhook[adapter] = Backlog(counts[adapter], max(due_at, failure.until) if failure else due_at, failure)
    return by_webhook


def record_failure(warehouse: Warehouse, adapter: str, failure: DeliveryFailure | None) -> None:
    metadata.WEBHOOK_FAILURE.of(adapter).write(warehouse, failure and [failure.reason, failure.until.isoformat()])


def page(warehouse: Warehouse, adapter: str, limit: int, due_by: datetime | None = None) -> pl.DataFrame:
    """A webhook's next changes, oldest first.

    It has only each key's first change, so that even a resend after a crash cannot follow a newer one.
    """
    size: sa.Label[Any] = sa.func.length(_COLUMNS.envelope, type_=sa.BigInteger).label("size")
    wanted = sa.select(_COLUMNS.number, size).where(_COLUMNS.adapter == adapter, _IS_FIRST_OF_KEY)
    wanted = wanted.where(_COLUMNS.due_at <= due_by) if due_by else wanted
    sizes = warehouse.frame(wanted.order_by(_COLUMNS.number).limit(limit))
    fitting = sizes.filter(pl.col("size").cum_sum() - pl.col("size") < _PAGE_CHARACTERS)
    return changes(warehouse, fitting["number"])


def changes(warehouse: Warehouse, numbers: pl.Series) -> pl.DataFrame:
    query = sa.select(OUTBOX).where(_COLUMNS.number.between(numbers.min() or 0, numbers.max() or 0))
    return warehouse.matching(query, _COLUMNS.number, numbers).sort("number")


def make_due(warehouse: Warehouse) -> None:
    """Make every waiting change due now, and end each webhook's pause."""
    now = datetime.now(UTC)
    for adapter in backlogs(warehouse):
        record_failure(warehouse, adapter, None)
    warehouse.execute(OUTBOX.update().where(_COLUMNS.due_at > now).values(due_at=now))
