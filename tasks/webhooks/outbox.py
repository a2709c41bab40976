"""Queues a change for each webhook in the outbox, in the transaction that changes the record."""

from collections.abc import Mapping
from datetime import UTC, datetime
from uuid import uuid4

import polars as pl
import polars_hash

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import outbox, restated
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.contracts.datasets.envelopes import Envelopes
from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.definitions.dataset import CREATE, DELETE, UPDATE, Dataset
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.batch import Batch, Reload

ROWS_PER_PIECE = 2**16
_OF_RECORD = [KEY, "record_id", "batch_id", "occurred_at", "_record_type", "_line", "legal_entity_id"]


def declared_webhooks(definitions: Definitions) -> dict[str, tuple[Dataset, Webhook]]:
    """Returns every webhook with its dataset, keyed by the webhook's id, which is `dataset/name`."""
    return {
        webhook.id(name): (dataset, webhook)
        for name, dataset in definitions.served.items()
        for webhook in dataset.webhooks
    }


def queue_versions(store: RecordStore, batch: Batch, versions: pl.DataFrame, tombstones: pl.DataFrame) -> None:
    """Queue the new versions and deletions that are marked `_is_announced`, each key's in order."""
    if not _announces(store.dataset, batch):
        return
    kinds = [rows.filter("_is_announced").with_columns(_change_id="record_id") for rows in (versions, tombstones)]
    _queue_in_order(store, batch, kinds)


def queue_removals(store: RecordStore, batch: Batch, keys: pl.Series) -> None:
    """Queue a deletion for each of these live records, which no row says any more."""
    if keys.len() and _announces(store.dataset, batch):
        records = store.matching([KEY, *(field.column for field in store.dataset.key_fields)], keys)
        _queue_in_order(store, batch, [_deletions(store.dataset, records, batch.id)])


def _announces(dataset: Dataset, batch: Batch) -> bool:
    """A reload announces only where it has got to in the end; see `queue_difference`."""
    is_reloaded = isinstance(batch.mode, Reload) and dataset.id in batch.mode.datasets
    return not is_reloaded and any(webhook.enabled for webhook in dataset.webhooks)


def queue_difference(store: RecordStore, batch: Batch, before: Dataset, gone: pl.DataFrame, keys: pl.Series) -> None:
    """Queue what a reload changed: a deletion for each record that is `gone`, then the live records of `keys`.

    `gone` has the keys and key fields of the dataset as it was `before`.
    """
    dataset, origin = store.dataset, {"batch_id": batch.id}
    for webhook in (webhook for webhook in dataset.webhooks if webhook.enabled):
        queue(
            store.warehouse,
            Envelopes(before, webhook, batch.salt),
            [_deletions(before, gone, batch.id)],
            batch.run_id,
            origin,
        )
        for some in keys.to_frame().iter_slices(ROWS_PER_PIECE):
            records = store.matching([*_OF_RECORD, *(field.column for field in dataset.fields)], some[KEY]).sort(KEY)
            # A version that is made anew has its old id, which a receiver may have seen.
            change_id = polars_hash.concat_str(pl.lit(batch.id), "record_id").uuidhash.uuid5()
            records = records.with_columns(_change_id=change_id, _turn=pl.int_range(pl.len()))
            queue(store.warehouse, Envelopes(dataset, webhook, batch.salt), [records], batch.run_id, origin)


def queue_restated(warehouse: Warehouse, definitions: Definitions, salt: str, run_id: str) -> None:
    """Queue an update for each live record whose `entity` fields changed with no new version, as in a merge."""
    if (waiting := restated.waiting(warehouse)).is_empty():
        return
    with warehouse.transaction():
        for dataset, webhook in declared_webhooks(definitions).values():
            envelopes, parties = Envelopes(dataset, webhook, salt), {field.column for field in dataset.party_fields}
            if not webhook.enabled or parties.isdisjoint(envelopes.members.values()):
                continue
            store, names = store_of(warehouse, dataset), [*_OF_RECORD, *(field.column for field in dataset.fields)]
            for some in waiting.filter(dataset=dataset.id).iter_slices(ROWS_PER_PIECE):
                records = (
                    store.matching(names, some["record_id"])
                    .sort(KEY)
                    .with_columns(
                        _change_id=polars_hash.concat_str(pl.lit(str(uuid4())), "record_id").uuidhash.uuid5(),
                        _record_type=pl.lit(dataset.record_type(UPDATE) or dataset.record_type(CREATE)),
                        _turn=pl.int_range(pl.len()),
                    )
                )
                for (batch_id,), of_batch in records.group_by("batch_id", maintain_order=True):
                    queue(warehouse, envelopes, [of_batch], run_id, {"batch_id": batch_id})
        restated.clear(warehouse)


def _queue_in_order(store: RecordStore, batch: Batch, kinds: list[pl.DataFrame]) -> None:
    revision = batch.revision
    origin = {"batch_id": batch.id, "revision": revision.revision, "source": revision.source, "file": revision.file}
    kinds = [rows.with_columns(batch_id=pl.lit(batch.id)) for rows in kinds if rows.height]
    for webhook in store.dataset.webhooks:
        if webhook.enabled and kinds:
            queue(store.warehouse, Envelopes(store.dataset, webhook, batch.salt), kinds, batch.run_id, origin)


def queue_tombstones(warehouse: Warehouse, dataset: Dataset, keys: pl.Series, salt: str, run_id: str) -> None:
    """Queue a deletion with an empty payload for each key. A disabled webhook gets them too, once it is enabled."""
    changes = _deletions(dataset, keys.unique().to_frame(KEY), str(uuid4()))
    for webhook in dataset.webhooks:
        queue(warehouse, Envelopes(dataset, webhook, salt), [changes], run_id, {})


def _deletions(dataset: Dataset, keys: pl.DataFrame, seed: str) -> pl.DataFrame:
    """Deletions that are no version, and so get an id of their own."""
    return keys.with_columns(
        _change_id=polars_hash.concat_str(pl.lit(seed), KEY).uuidhash.uuid5(),
        _record_type=pl.lit(dataset.record_type(DELETE) or DELETE),
        _line=pl.lit(None, pl.Int64),
        occurred_at=pl.lit(datetime.now(UTC)),
        _turn=pl.int_range(pl.len()),
    )


def queue(
    warehouse: Warehouse, envelopes: Envelopes, kinds: list[pl.DataFrame], run_id: str, origin: Mapping[str, object]
) -> None:
    """Queue changes in the order of their `_turn`. Each of `kinds` has its own columns, and so its own payload."""
    name = envelopes.dataset.id
    shared = {**origin} | {"adapter": envelopes.webhook.id(name), "dataset": name, "shape": envelopes.visibility}
    turns = pl.concat(rows["_turn"] for rows in kinds).unique().sort()
    for some in turns.to_frame().iter_slices(ROWS_PER_PIECE):
        pieces = (rows.filter(pl.col("_turn").is_between(some["_turn"][0], some["_turn"][-1])) for rows in kinds)
        changes = pl.concat(
            piece.select("_turn", KEY, "occurred_at", line="_line", envelope=envelopes.of(piece, run_id))
            for piece in pieces
        )
        outbox.add(warehouse, changes.sort("_turn", maintain_order=True).drop("_turn"), **shared)
