"""Deletes old versions, closed rejections and batches, except what a hold, a read contract or a later load needs."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import holds, metadata, publications, registry, rejection_log, restrictions
from rowcall.connectors.warehouse.stores.records import RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import NEW
from rowcall.connectors.warehouse.tables import BATCHES, OUTCOMES, REJECTIONS, REVISIONS
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.outcomes import OPEN
from rowcall.contracts.workspace.loading import Definitions


def prune(warehouse: Warehouse, definitions: Definitions, names: Sequence[str], age: timedelta) -> dict[str, Any]:
    """Prunes what is older than `age` from the named datasets, or from all if none is named, and counts it."""
    holds.check_datasets(warehouse, names)
    stores = {name: store_of(warehouse, dataset) for name, dataset in registry.registered(warehouse).items()}
    now, on_hold, contracts = datetime.now(UTC), holds.held(warehouse), publications.published(warehouse)
    report, cutoffs = {}, {}
    for name in names or [*stores, LEGAL_ENTITY]:
        days = _promised_days(contracts.get(name, []), now)
        report[name] = {"held": name in on_hold, "minimum_days": days, "history": 0, "rejections": 0}
        if name in on_hold:
            continue
        cutoffs[name] = cutoff = now - max(age, timedelta(days=days))
        report[name]["rejections"] = _prune_rejections(warehouse, name, cutoff)
        if name in stores:
            report[name]["history"] = _prune_history(stores[name], definitions, cutoff)
    batches = _prune_batches(warehouse, list(stores.values()), cutoffs, None if names or on_hold else now - age)
    metadata.mark_changed(warehouse, set())
    return {"datasets": report, "batches": batches}


def _promised_days(contracts: Sequence[ReadContract], now: datetime) -> int:
    """The most days of history that a read contract promises. A superseded one's promise lasts that many days more."""
    promises = ((contract.minimum_days, contract.superseded_at or now) for contract in contracts)
    return max((days for days, since in promises if since + timedelta(days=days) > now), default=0)


def _prune_rejections(warehouse: Warehouse, dataset: str, cutoff: datetime) -> int:
    is_old = (REJECTIONS.c.dataset == dataset, REJECTIONS.c.status != OPEN, REJECTIONS.c.closed_at < cutoff)
    count = rejection_log.count(warehouse, *is_old)
    warehouse.execute(REJECTIONS.delete().where(*is_old))
    return count


def _prune_history(store: RecordStore, definitions: Definitions, cutoff: datetime) -> int:
    """Deletes the versions that ended before the cutoff, both by their data's time and by the time of the load.

    It stores the batch and the time from which history is still whole, so that an earlier `--as-of` is refused.
    """
    warehouse, valid_to, ended_by = store.warehouse, store.past.c["_valid_to"], store.past.c["_ended_by"]
    is_old = (valid_to < cutoff) & ended_by.in_(sa.select(BATCHES.c.batch_id).where(BATCHES.c.finished_at < cutoff))
    newest = sa.select(sa.func.max(BATCHES.c.number).label("batch"), sa.func.max(valid_to).label("time"))
    batch, time = warehouse.frame(newest.where(BATCHES.c.batch_id == ended_by, is_old, *store.own(store.past))).row(0)
    if batch is None:
        return 0
    to_batch, to_time = metadata.PRUNED_TO_BATCH.of(store.dataset.id), metadata.PRUNED_TO_TIME.of(store.dataset.id)
    to_batch.write(warehouse, max(batch, to_batch.find(warehouse) or batch))
    to_time.write(warehouse, max(time, to_time.find(warehouse) or time))
    return restrictions.delete_versions(store, definitions, is_old)


def _prune_batches(
    warehouse: Warehouse, stores: Sequence[RecordStore], cutoffs: dict[str, datetime], refusals_before: datetime | None
) -> int:
    """Deletes the batches that are older than the cutoff of every dataset that they wrote to.

    One stays while a version or a rejection refers to it, or it is the last of its source, mapping or refused file.
    """
    number, batch_id = BATCHES.c.number, BATCHES.c.batch_id
    outcomes = sa.select(OUTCOMES.c.batch_id).where(OUTCOMES.c.batch_id == batch_id)
    is_expired = [(OUTCOMES.c.dataset == name) & (BATCHES.c.finished_at < cutoff) for name, cutoff in cutoffs.items()]
    is_old = BATCHES.c.is_committed & ~outcomes.where(~sa.or_(sa.false(), *is_expired)).exists()
    if refusals_before:
        is_old |= ~BATCHES.c.is_committed & (BATCHES.c.finished_at < refusals_before)
    old = warehouse.frame(sa.select(batch_id).where(is_old))
    last, is_unloaded = sa.select(sa.func.max(number)).correlate(None), REVISIONS.c.state == NEW
    last_numbers = sa.union_all(
        last.group_by(BATCHES.c.source, BATCHES.c.layout.is_(None)),
        last.where(OUTCOMES.c.batch_id == batch_id).group_by(OUTCOMES.c.mapping),
        last.where(REVISIONS.c.revision == BATCHES.c.revision, is_unloaded).group_by(REVISIONS.c.revision),
    )
    is_needed = number.in_(last_numbers) | BATCHES.c.revision.in_(sa.select(REJECTIONS.c.revision))
    needed = [sa.select(batch_id).where(is_needed)]
    for store in stores:
        needed.append(store.select(["batch_id"]))
        needed += [store.select([name], store.past) for name in ("batch_id", "_ended_by")]
    for query in needed:
        old = old.filter(~old["batch_id"].is_in(warehouse.frame(query.distinct()).to_series().implode()))
    for table in (OUTCOMES, BATCHES):
        warehouse.delete(table, old)
    return old.height
