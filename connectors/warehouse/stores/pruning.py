"""Deletes old versions, closed rejections and batches, except what a hold, a read contract or a later load needs."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import (
    changes,
    holds,
    ledger_trimming,
    metadata,
    publications,
    registry,
    rejection_log,
    restrictions,
)
from rowcall.connectors.warehouse.stores.records import VERSION_ID, RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import NEW
from rowcall.connectors.warehouse.tables import BATCHES, CHECKS, OUTCOMES, PROFILES, REJECTIONS, REVISIONS
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.entities import LEGAL_ENTITIES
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
        else:
            report[name]["rejections"] += _prune_rejections(warehouse, LEGAL_ENTITIES, cutoff)
            ledger_trimming.trim_entities(warehouse, cutoff)
    batches = _prune_batches(warehouse, list(stores.values()), cutoffs, None if names or on_hold else now - age)
    changes.trim(warehouse)
    return {"datasets": report, "batches": batches}


def _promised_days(contracts: Sequence[ReadContract], now: datetime) -> int:
    """The most days of history that a read contract promises. A superseded one's promise lasts that many days more."""
    promises = ((contract.minimum_days, contract.superseded_at or now) for contract in contracts)
    return max((days for days, since in promises if since + timedelta(days=days) > now), default=0)


def _prune_rejections(warehouse: Warehouse, dataset: str, cutoff: datetime) -> int:
    is_old = (REJECTIONS.c.dataset == dataset, REJECTIONS.c.status != OPEN, REJECTIONS.c.closed_at < cutoff)
    count = rejection_log.count(warehouse, *is_old)
    rejection_log.delete(warehouse, *is_old)
    return count


def _prune_history(store: RecordStore, definitions: Definitions, cutoff: datetime) -> int:
    """Deletes the versions that ended before the cutoff, both by their data's time and by the time of the load.

    It stores the batch and the time from which history is still whole, so that an earlier `--as-of` is refused.
    """
    warehouse, past = store.warehouse, store.past.c
    old_batches = sa.select(BATCHES.c.batch_id).where(BATCHES.c.finished_at < cutoff)
    has_ended = store.is_in_history & (past["_valid_to"] < cutoff) & past["_ended_by"].in_(old_batches)
    is_old = has_ended | past["_withdrawn_by"].in_(old_batches)
    number = sa.select(BATCHES.c.number).where(BATCHES.c.batch_id == past["_ended_by"]).scalar_subquery()
    names = [*VERSION_ID, "_valid_to", "_withdrawn_by"]
    old = warehouse.frame(store.select(names, store.past).add_columns(number.label("batch")).where(is_old))
    times = old.filter(pl.col("_withdrawn_by").is_null())["_valid_to"]
    to_batch, to_time = metadata.PRUNED_TO_BATCH.of(store.dataset.id), metadata.PRUNED_TO_TIME.of(store.dataset.id)
    if old.height:
        to_batch.write(warehouse, max(old["batch"].sort()[-1], to_batch.find(warehouse) or 0))
    if times.len():
        to_time.write(warehouse, max(time := times.sort()[-1], to_time.find(warehouse) or time))
    sources = [source.id for source in definitions.sources.values() if source.occurred_at]
    timed = warehouse.frame(sa.select(REVISIONS.c.revision).where(REVISIONS.c.source.in_(sources)))["revision"]
    gone = ledger_trimming.trim_records(store, old.select(VERSION_ID), cutoff, timed.to_list())
    if gone.height:
        restrictions.delete_versions(store, definitions, gone)
    return old["_valid_to"].count()


def _prune_batches(
    warehouse: Warehouse, stores: Sequence[RecordStore], cutoffs: dict[str, datetime], others_before: datetime | None
) -> int:
    """Deletes the batches that are older than the cutoff of every dataset that they mapped rows for.

    One stays while a version or a rejection refers to it, or it is the last of its source, mapping or refused file.
    """
    number, batch_id = BATCHES.c.number, BATCHES.c.batch_id
    outcomes = sa.select(OUTCOMES.c.batch_id).where(OUTCOMES.c.batch_id == batch_id)
    is_expired = [(OUTCOMES.c.dataset == name) & (BATCHES.c.finished_at < cutoff) for name, cutoff in cutoffs.items()]
    is_old = outcomes.exists() & ~outcomes.where(~sa.or_(sa.false(), *is_expired)).exists()
    if others_before:
        is_old |= ~outcomes.exists() & (BATCHES.c.finished_at < others_before)
    old = warehouse.frame(sa.select(batch_id).where(is_old))
    last, is_unloaded = sa.select(sa.func.max(number)).correlate(None), REVISIONS.c.state == NEW
    last_numbers = sa.union_all(
        last.group_by(BATCHES.c.source, BATCHES.c.layout.is_(None)),
        last.where(OUTCOMES.c.batch_id == batch_id).group_by(OUTCOMES.c.mapping),
        last.where(REVISIONS.c.revision == BATCHES.c.revision, is_unloaded).group_by(REVISIONS.c.revision),
    )
    is_needed = number.in_(last_numbers) | BATCHES.c.revision.in_(sa.select(REJECTIONS.c.revision))
    needed = [sa.select(batch_id).where(is_needed | batch_id.in_(sa.select(REJECTIONS.c.batch_id)))]
    for store in stores:
        needed.append(store.select(["batch_id"]))
        needed += [
            store.select([name], store.past).where(store.is_version)
            for name in ("batch_id", "_ended_by", "_withdrawn_by")
        ]
    for query in needed:
        old = old.filter(~old["batch_id"].is_in(warehouse.frame(query.distinct()).to_series().implode()))
    for table in (PROFILES, CHECKS, OUTCOMES, BATCHES):
        warehouse.delete(table, old)
    return old.height
