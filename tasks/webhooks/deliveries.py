"""How changes leave the outbox, delivered or rejected, and how a rejected one gets back in."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Condition, Warehouse
from rowcall.connectors.warehouse.schema.tables import OUTBOX, REJECTIONS
from rowcall.connectors.warehouse.stores import erasures, metadata, outbox, rejection_log
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.warehouse.stores.rejection_log import IS_DELIVERY
from rowcall.contracts.outcomes import ADAPTER_REMOVED, DELIVER, OPEN, REPLAYED, SUPERSEDED

# A rejection has the webhook as its `mapping`, and the change's number as its `place`.
_SHARED = ("batch_id", "revision", "source", "file", "line", "occurred_at", "dataset", KEY, "shape")
_WAITING = sa.select(OUTBOX.c.adapter.label("mapping"), OUTBOX.c.natural_key, OUTBOX.c.number.label("place"))
_PAGE = 20_000
_GONE = "gone webhook "


def gone_address(warehouse: Warehouse, adapter: str) -> str | None:
    """The digest of the URL at which this webhook answered 410, and to which nothing more is sent."""
    return metadata.read_all(warehouse).get(_GONE + adapter)


def record_gone_address(warehouse: Warehouse, adapter: str, address: str | None) -> None:
    if address:
        metadata.write(warehouse, {_GONE + adapter: address})
    else:
        metadata.remove(warehouse, _GONE + adapter)


def record_delivered(warehouse: Warehouse, adapter: str, numbers: pl.Series) -> int:
    """A key's newer change carries the whole record, and supersedes its rejections.

    Returns how many of those, and of erasures' tombstones, went: either leaves work for the end of a run.
    """
    entries = warehouse.frame(_entries(REJECTIONS.c.mapping == adapter, REJECTIONS.c.status == OPEN))
    if entries.height:
        delivered = warehouse.matching(_WAITING, OUTBOX.c.number, numbers)
        entries = entries.filter(_has_newer(entries, delivered))
    closed = _close(warehouse, entries, SUPERSEDED)
    of_erasures = sa.select(OUTBOX.c.number).where(OUTBOX.c.batch_id.is_(None))
    if erased := int(warehouse.frame(of_erasures)["number"].is_in(numbers.implode()).sum()):
        erasures.owe_scrub(warehouse)
    warehouse.delete(OUTBOX, numbers.to_frame("number"))
    return closed + erased


def record_failed(warehouse: Warehouse, verdicts: pl.DataFrame) -> int:
    """Returns how many were rejected. A change that was erased while it was being sent stays erased."""
    later, lost = verdicts.filter(pl.col("code").is_null()), verdicts.drop_nulls("code")
    warehouse.update(OUTBOX, later.select("number", "attempt_count", "due_at"), ["number"])
    changes = outbox.changes(warehouse, lost["number"]).drop("attempt_count")
    return _reject(warehouse, changes.join(lost.drop("due_at"), on="number", maintain_order="left"))


def reject_stranded(warehouse: Warehouse, adapter: str) -> int:
    message = "No webhook has this name now. Declare it again and replay, or discard this."
    count = 0
    while (page := outbox.page(warehouse, adapter, _PAGE)).height:
        count += _reject(warehouse, page.with_columns(code=pl.lit(ADAPTER_REMOVED), message=pl.lit(message)))
    return count


def _reject(warehouse: Warehouse, changes: pl.DataFrame) -> int:
    if changes.is_empty():
        return 0
    error = pl.struct(pl.lit(None, pl.String).alias("field"), "code", "message").struct.json_encode()
    verdict = ["code", "message", "errors", "attempt_count"]
    rows = changes.with_columns(errors="[" + error + "]").select(
        *_SHARED, *verdict, mapping="adapter", place="number", original=pl.col("envelope").cast(pl.Binary)
    )
    earlier = sa.select(REJECTIONS.c.number, REJECTIONS.c.place, REJECTIONS.c.attempt_count.label("before"))
    replayed = rows.join(warehouse.matching(earlier.where(IS_DELIVERY), REJECTIONS.c.place, rows["place"]), on="place")
    reopened = replayed.select(
        "number", *verdict, status=pl.lit(OPEN), closed_at=pl.lit(None, pl.Datetime("us", "UTC"))
    )
    warehouse.update(REJECTIONS, reopened.with_columns(pl.col("attempt_count") + replayed["before"]), ["number"])
    rejection_log.add(warehouse, rows.join(replayed, on="place", how="anti", maintain_order="left"), stage=DELIVER)
    warehouse.delete(OUTBOX, changes.select("number"))
    metadata.mark_changed(warehouse, set(), has_delta=True)
    return changes.height


def _close(warehouse: Warehouse, entries: pl.DataFrame, status: str) -> int:
    if entries.height:
        now = pl.lit(datetime.now(UTC))
        moments = dict.fromkeys(["closed_at", *["replayed_at"] * (status == REPLAYED)], now)
        warehouse.update(REJECTIONS, entries.select("number", status=pl.lit(status), **moments), ["number"])
        metadata.mark_changed(warehouse, set(), has_delta=True)
    return entries.height


def requeue(
    warehouse: Warehouse, conditions: Sequence[Condition], declared: Collection[str]
) -> dict[str, Counter[str]]:
    """Put rejected changes back, but for those whose key has a newer one. Counts them by webhook and new status."""
    entries = warehouse.frame(_entries(*conditions))
    keys = entries[KEY].unique()
    # A rejected change counts as newer too, since one that timed out may have arrived.
    others = warehouse.matching(_entries(), REJECTIONS.c.natural_key, keys).drop("number")
    waiting = warehouse.matching(_WAITING, OUTBOX.c.natural_key, keys)
    entries = entries.with_columns(has_newer=_has_newer(entries, pl.concat([others, waiting])))
    counts: dict[str, Counter[str]] = {}
    for (adapter,), own in entries.partition_by("mapping", as_dict=True).items():
        if adapter not in declared:
            counts[adapter] = Counter({OPEN: own.height})
            continue
        newest = own.filter(~pl.col("has_newer"))
        for piece in newest.iter_slices(_PAGE):
            whole = warehouse.matching(sa.select(REJECTIONS), REJECTIONS.c.number, piece["number"])
            changes = whole.select(*_SHARED, number="place", envelope=pl.col("original").cast(pl.String))
            outbox.put_back(warehouse, changes, adapter=adapter)
        outbox.note_trouble(warehouse, adapter, None)
        record_gone_address(warehouse, adapter, None)
        closed = {REPLAYED: newest, SUPERSEDED: own.filter("has_newer")}
        counts[adapter] = Counter({status: _close(warehouse, rows, status) for status, rows in closed.items()})
    return counts


def _entries(*conditions: Condition) -> sa.Select[Any]:
    return sa.select(*(REJECTIONS.c[name] for name in ("number", "mapping", KEY, "place"))).where(
        IS_DELIVERY, *conditions
    )


def _has_newer(entries: pl.DataFrame, changes: pl.DataFrame) -> pl.Series:
    newest = changes.group_by("mapping", KEY).agg(newest=pl.col("place").max())
    beside = entries.join(newest, on=["mapping", KEY], how="left", maintain_order="left")
    return (beside["newest"] > beside["place"]).fill_null(False)
