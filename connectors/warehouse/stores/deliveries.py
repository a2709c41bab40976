"""Records what became of the outbox's changes, delivered or rejected, and queues rejected ones again."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.stores import erasures, metadata, outbox, rejection_log
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.warehouse.stores.rejection_log import IS_DELIVERY
from rowcall.connectors.warehouse.tables import OUTBOX, REJECTIONS
from rowcall.contracts.definitions.dataset import DELETE
from rowcall.contracts.outcomes import ADAPTER_REMOVED, DELIVER, OPEN, REPLAYED, SUPERSEDED

# A rejection has the webhook as its `mapping`, and the change's number as its `place`.
_SHARED_COLUMNS = ("batch_id", "revision", "source", "file", "line", "occurred_at", "dataset", KEY, "shape")
_WAITING = sa.select(OUTBOX.c.adapter.label("mapping"), OUTBOX.c.natural_key, OUTBOX.c.number.label("place"))
_PAGE = 20_000
_ENVELOPES: list[tuple[Any, ...]] = [(OUTBOX.c.envelope,), (REJECTIONS.c.original, IS_DELIVERY)]


def gone_address(warehouse: Warehouse, adapter: str) -> str | None:
    """The digest of the URL at which this webhook answered 410, and to which nothing more is sent."""
    return metadata.GONE_WEBHOOK.of(adapter).find(warehouse)


def record_gone_address(warehouse: Warehouse, adapter: str, address: str | None) -> None:
    if address:
        metadata.GONE_WEBHOOK.of(adapter).write(warehouse, address)
    else:
        metadata.GONE_WEBHOOK.of(adapter).remove(warehouse)


def record_delivered(warehouse: Warehouse, adapter: str, numbers: pl.Series) -> int:
    """Remove delivered changes, and close the rejections of their keys' older changes, as each has the whole record.

    Returns how many rejections were closed and erasures' tombstones removed: either leaves work for the end of a run.
    """
    rejections = warehouse.frame(_rejected_changes(REJECTIONS.c.mapping == adapter, REJECTIONS.c.status == OPEN))
    if rejections.height:
        delivered = warehouse.matching(_WAITING, OUTBOX.c.number, numbers)
        rejections = rejections.filter(_has_newer(rejections, delivered))
    closed = _close(warehouse, rejections, SUPERSEDED)
    of_erasures = sa.select(OUTBOX.c.number).where(OUTBOX.c.batch_id.is_(None))
    if erased := int(warehouse.frame(of_erasures)["number"].is_in(numbers.implode()).sum()):
        erasures.owe_scrub(warehouse)
    warehouse.delete(OUTBOX, numbers.to_frame("number"))
    return closed + erased


def record_failed(warehouse: Warehouse, failures: pl.DataFrame) -> int:
    """Postpone the failed changes that have no error code, reject the others, and return how many were rejected.

    A change that was erased while it was being sent stays erased.
    """
    postponed, rejected = failures.filter(pl.col("code").is_null()), failures.drop_nulls("code")
    warehouse.update(OUTBOX, postponed.select("number", "attempt_count", "due_at"), ["number"])
    changes = outbox.changes(warehouse, rejected["number"]).drop("attempt_count")
    return _reject(warehouse, changes.join(rejected.drop("due_at"), on="number", maintain_order="left"))


def reject_stranded(warehouse: Warehouse, adapter: str) -> int:
    """Reject all that waits for a webhook that is no longer declared, and return the count."""
    message = "No webhook has this name now. Declare it again and replay, or discard this."
    count = 0
    while (page := outbox.page(warehouse, adapter, _PAGE)).height:
        count += _reject(warehouse, page.with_columns(code=pl.lit(ADAPTER_REMOVED), message=pl.lit(message)))
    return count


def _reject(warehouse: Warehouse, changes: pl.DataFrame) -> int:
    """Move changes from the outbox to the rejections. One that was replayed reopens its earlier rejection."""
    if changes.is_empty():
        return 0
    error = pl.struct(pl.lit(None, pl.String).alias("field"), "code", "message").struct.json_encode()
    error_columns = ["code", "message", "errors", "attempt_count"]
    rows = changes.with_columns(errors="[" + error + "]").select(
        *_SHARED_COLUMNS, *error_columns, mapping="adapter", place="number", original=pl.col("envelope").cast(pl.Binary)
    )
    earlier = sa.select(REJECTIONS.c.number, REJECTIONS.c.place, REJECTIONS.c.attempt_count.label("before"))
    replayed = rows.join(warehouse.matching(earlier.where(IS_DELIVERY), REJECTIONS.c.place, rows["place"]), on="place")
    reopened = replayed.select(
        "number", *error_columns, status=pl.lit(OPEN), closed_at=pl.lit(None, pl.Datetime("us", "UTC"))
    )
    rejection_log.update(warehouse, reopened.with_columns(pl.col("attempt_count") + replayed["before"]))
    rejection_log.add(warehouse, rows.join(replayed, on="place", how="anti", maintain_order="left"), stage=DELIVER)
    warehouse.delete(OUTBOX, changes.select("number"))
    return changes.height


def _close(warehouse: Warehouse, rejections: pl.DataFrame, status: str) -> int:
    if rejections.height:
        now = pl.lit(datetime.now(UTC))
        moments = {"closed_at": now, "replayed_at": now} if status == REPLAYED else {"closed_at": now}
        rejection_log.update(warehouse, rejections.select("number", status=pl.lit(status), **moments))
    return rejections.height


def requeue(
    warehouse: Warehouse, conditions: Sequence[Condition], declared: Collection[str]
) -> dict[str, Counter[str]]:
    """Queue rejected changes again, unless their key has a newer one. Returns counts by webhook and new status."""
    rejections = warehouse.frame(_rejected_changes(*conditions))
    keys = rejections[KEY].unique()
    # A rejected change counts as newer too, since one that timed out may have arrived.
    others = warehouse.matching(_rejected_changes(), REJECTIONS.c.natural_key, keys).drop("number")
    waiting = warehouse.matching(_WAITING, OUTBOX.c.natural_key, keys)
    rejections = rejections.with_columns(has_newer=_has_newer(rejections, pl.concat([others, waiting])))
    counts: dict[str, Counter[str]] = {}
    for (adapter,), of_webhook in rejections.partition_by("mapping", as_dict=True).items():
        if adapter not in declared:
            counts[adapter] = Counter({OPEN: of_webhook.height})
            continue
        newest = of_webhook.filter(~pl.col("has_newer"))
        for piece in newest.iter_slices(_PAGE):
            whole = warehouse.matching(sa.select(REJECTIONS), REJECTIONS.c.number, piece["number"])
            changes = whole.select(*_SHARED_COLUMNS, number="place", envelope=pl.col("original").cast(pl.String))
            outbox.put_back(warehouse, changes, adapter=adapter)
        outbox.record_failure(warehouse, adapter, None)
        record_gone_address(warehouse, adapter, None)
        closed = {REPLAYED: newest, SUPERSEDED: of_webhook.filter("has_newer")}
        counts[adapter] = Counter({status: _close(warehouse, rows, status) for status, rows in closed.items()})
    return counts


def purge(warehouse: Warehouse, dataset: str, keys: pl.Series) -> None:
    """Delete these keys' waiting changes, and their rejections at stage `deliver`, open or closed."""
    warehouse.delete(OUTBOX, keys.to_frame(KEY), OUTBOX.c.dataset == dataset)
    rejection_log.delete(warehouse, REJECTIONS.c.dataset == dataset, IS_DELIVERY, keys=keys.to_frame(KEY))


def keys_with_envelopes(warehouse: Warehouse, dataset: str) -> pl.Series:
    """The keys of a dataset that have a change which waits or was rejected."""
    keys = (sa.select(text.table.c[KEY]).where(text.table.c.dataset == dataset, *more) for text, *more in _ENVELOPES)
    return warehouse.frame(sa.union(*keys)).to_series()


def purge_outdated(warehouse: Warehouse, dataset: str, current: pl.Series) -> None:
    """Delete a dataset's waiting and rejected changes, but for deletions and those with a `current` `recordId`."""
    for text, *conditions in _ENVELOPES:
        query = sa.select(text.table.c.number, text).where(text.table.c.dataset == dataset, *conditions)
        member = pl.col(text.name).cast(pl.String).str.json_path_match
        is_outdated = (member("$.recordType") != DELETE) & ~member("$.recordId").is_in(current.implode())
        outdated = [piece.filter(is_outdated).select("number") for piece in warehouse.frames(query)]
        numbers = pl.concat([pl.DataFrame(schema={"number": pl.Int64}), *outdated])
        if text.table is REJECTIONS:
            rejection_log.delete(warehouse, keys=numbers)
        else:
            warehouse.delete(OUTBOX, numbers)


def _rejected_changes(*conditions: Condition) -> sa.Select[Any]:
    columns = (REJECTIONS.c[name] for name in ("number", "mapping", KEY, "place"))
    return sa.select(*columns).where(IS_DELIVERY, *conditions)


def _has_newer(rejections: pl.DataFrame, changes: pl.DataFrame) -> pl.Series:
    """For each rejected change, whether `changes` has a later one for the same webhook and key."""
    newest = changes.group_by("mapping", KEY).agg(newest=pl.col("place").max())
    joined = rejections.join(newest, on=["mapping", KEY], how="left", maintain_order="left")
    return (joined["newest"] > joined["place"]).fill_null(False)
