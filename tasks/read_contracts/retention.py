"""Holds, and pruning what neither a hold nor a read contract's `minimumDays` still needs."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.current_user import user_name
from rowcall.connectors.warehouse.engines.base import Condition, Warehouse
from rowcall.connectors.warehouse.schema.tables import BATCHES, CONTENTS, HOLDS, OUTCOMES, REJECTIONS, REVISIONS
from rowcall.connectors.warehouse.stores import metadata, publications, registry
from rowcall.connectors.warehouse.stores.history import pruned_marks
from rowcall.connectors.warehouse.stores.records import RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import NEW
from rowcall.contracts.definitions.builtin import DOCUMENT, LEGAL_ENTITY
from rowcall.contracts.errors import UsageError, suggestion
from rowcall.contracts.outcomes import OPEN
from rowcall.contracts.read_contracts import ReadContract


def _known(warehouse: Warehouse, wanted: Sequence[str]) -> list[str]:
    names = [*registry.registered(warehouse), LEGAL_ENTITY]
    for name in (name for name in wanted if name not in names):
        raise UsageError.of("unknown_dataset", f"The warehouse has no dataset `{name}`. {suggestion(name, names)}")
    return list(wanted) or names


def holds(warehouse: Warehouse, *conditions: Condition) -> list[dict[str, Any]]:
    return warehouse.rows(sa.select(HOLDS).where(*conditions).order_by(HOLDS.c.id))


def held(warehouse: Warehouse) -> set[str]:
    return {each["dataset"] for each in holds(warehouse, HOLDS.c.released_at.is_(None))}


def place_hold(warehouse: Warehouse, dataset: str, reason: str | None) -> dict[str, Any]:
    _known(warehouse, [dataset])
    hold = {"id": len(holds(warehouse)) + 1, "dataset": dataset, "reason": reason, "placed_by": user_name()}
    warehouse.execute(HOLDS.insert().values(**hold, placed_at=datetime.now(UTC)))
    return holds(warehouse)[-1]


def release_hold(warehouse: Warehouse, number: int) -> dict[str, Any]:
    if number not in [each["id"] for each in holds(warehouse, HOLDS.c.released_at.is_(None))]:
        raise UsageError.of("not_found", f"No hold {number} is in force. See `rowcall hold list`.")
    warehouse.execute(HOLDS.update().where(HOLDS.c.id == number).values(released_at=datetime.now(UTC)))
    return holds(warehouse, HOLDS.c.id == number)[0]


def prune(warehouse: Warehouse, wanted: Sequence[str], age: timedelta) -> dict[str, Any]:
    now, datasets, on_hold = datetime.now(UTC), registry.registered(warehouse), held(warehouse)
    contracts, report, cutoffs = publications.published(warehouse), {}, {}
    for name in _known(warehouse, wanted):
        days = _promised_days(contracts.get(name, []), now)
        report[name] = {"held": name in on_hold, "minimum_days": days, "history": 0, "rejections": 0}
        if name in on_hold:
            continue
        cutoffs[name] = cutoff = now - max(age, timedelta(days=days))
        report[name]["rejections"] = _prune_rejections(warehouse, name, cutoff)
        if name in datasets:
            report[name]["history"] = _prune_history(store_of(warehouse, datasets[name]), cutoff)
    stores = [store_of(warehouse, each) for each in datasets.values()]
    batches = _prune_batches(warehouse, stores, cutoffs, None if wanted or on_hold else now - age)
    metadata.mark_changed(warehouse, set())
    return {"datasets": report, "batches": batches}


def _promised_days(versions: Sequence[ReadContract], now: datetime) -> int:
    """A superseded version's promise stands for that many days more."""
    standing = (each for each in versions if (each.superseded_at or now) + timedelta(days=each.minimum_days) > now)
    return max((each.minimum_days for each in standing), default=0)


def _delete(warehouse: Warehouse, table: sa.Table, *conditions: Condition) -> int:
    found = int(warehouse.value(sa.select(sa.func.count().label("found")).select_from(table).where(*conditions)))
    warehouse.execute(table.delete().where(*conditions))
    return found


def _prune_rejections(warehouse: Warehouse, dataset: str, cutoff: datetime) -> int:
    is_old = (REJECTIONS.c.dataset == dataset, REJECTIONS.c.status != OPEN, REJECTIONS.c.closed_at < cutoff)
    return _delete(warehouse, REJECTIONS, *is_old)


def _prune_history(store: RecordStore, cutoff: datetime) -> int:
    """A version goes once it has ended before the cutoff, both by its data's time and by the time of the load."""
    warehouse, past = store.warehouse, store.past
    old_batches = sa.select(BATCHES.c.batch_id).where(BATCHES.c.finished_at < cutoff)
    is_old = [*store.own(past), past.c["_valid_to"] < cutoff, past.c["_ended_by"].in_(old_batches)]
    reach = sa.select(sa.func.max(BATCHES.c.number).label("batch"), sa.func.max(past.c["_valid_to"]).label("time"))
    ((batch, time),) = warehouse.frame(reach.where(BATCHES.c.batch_id == past.c["_ended_by"], *is_old)).rows()
    if batch is None:
        return 0
    marks, facts = pruned_marks(store.dataset.id), metadata.read_all(warehouse)
    batch, time = (
        max(batch, int(facts.get(marks[0], 0))),
        max(time, datetime.fromisoformat(facts.get(marks[1], str(time)))),
    )
    metadata.write(warehouse, dict(zip(marks, (batch, time), strict=True)))
    found = _delete(warehouse, past, *is_old)
    if store.dataset.id == DOCUMENT:
        drop_unused_contents(store)
    return found


def drop_unused_contents(documents: RecordStore) -> None:
    tables = (documents.live, documents.past)
    unused = (~sa.exists().where(each.c.content_digest == CONTENTS.c.digest) for each in tables)
    documents.warehouse.execute(CONTENTS.delete().where(*unused))


def _prune_batches(
    warehouse: Warehouse, stores: Sequence[RecordStore], cutoffs: dict[str, datetime], refusals_before: datetime | None
) -> int:
    """One stays while a record or rejection needs it, or it is the last of its source, mapping or refused file."""
    number, batch_id = BATCHES.c.number, BATCHES.c.batch_id
    logged = sa.select(OUTCOMES.c.batch_id).where(OUTCOMES.c.batch_id == batch_id)
    is_free = [(OUTCOMES.c.dataset == name) & (BATCHES.c.finished_at < cutoff) for name, cutoff in cutoffs.items()]
    is_old = BATCHES.c.is_committed & ~logged.where(~sa.or_(sa.false(), *is_free)).exists()
    if refusals_before:
        is_old |= ~BATCHES.c.is_committed & (BATCHES.c.finished_at < refusals_before)
    old = warehouse.frame(sa.select(batch_id).where(is_old))
    last, unloaded = sa.select(sa.func.max(number)).correlate(None), REVISIONS.c.state == NEW
    lasts = sa.union_all(
        last.group_by(BATCHES.c.source, BATCHES.c.layout.is_(None)),
        last.where(OUTCOMES.c.batch_id == batch_id).group_by(OUTCOMES.c.mapping),
        last.where(REVISIONS.c.revision == BATCHES.c.revision, unloaded).group_by(REVISIONS.c.revision),
    )
    is_needed = number.in_(lasts) | BATCHES.c.revision.in_(sa.select(REJECTIONS.c.revision))
    needed = [sa.select(batch_id).where(is_needed)]
    for store in stores:
        needed += [
            store.select(["batch_id"]),
            *(store.select([name], store.past) for name in ("batch_id", "_ended_by")),
        ]
    for query in needed:
        old = old.filter(~old["batch_id"].is_in(warehouse.frame(query.distinct()).to_series().implode()))
    for table in (OUTCOMES, BATCHES):
        warehouse.delete(table, old)
    return old.height
