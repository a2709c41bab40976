"""Queues a change for each webhook in the outbox, in the transaction that changes the record."""

from datetime import UTC, datetime
from uuid import uuid4

import polars as pl
import polars_hash

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import outbox
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.contracts.datasets.envelopes import Envelopes
from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.definitions.dataset import DELETE, Dataset
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.batch import Batch, Ingest

_ROWS_PER_PIECE = 2**16


def declared_webhooks(definitions: Definitions) -> dict[str, tuple[Dataset, Webhook]]:
    """Returns every webhook with its dataset, keyed by the webhook's id, which is `dataset/name`."""
    return {
        webhook.id(name): (dataset, webhook)
        for name, dataset in definitions.datasets.items()
        for webhook in dataset.webhooks
    }


def queue_versions(store: RecordStore, batch: Batch, versions: pl.DataFrame) -> None:
    """Queue records' new versions for their dataset's enabled webhooks."""
    webhooks = [webhook for webhook in store.dataset.webhooks if webhook.enabled]
    if not (versions.height and webhooks):
        return
    change_id = pl.col("record_id")
    if not isinstance(batch.mode, Ingest):
        # A backfill can bring back an earlier version, id and all, which a receiver would drop as a duplicate.
        past = store.matching(["record_id", "batch_id"], versions["record_id"], store.past)
        earlier = past.filter(pl.col("batch_id") != batch.id)["record_id"]
        is_back = change_id.is_in(earlier.implode())
        change_id = pl.when(is_back).then(_id_from(batch.id, "record_id")).otherwise(change_id)
    changes = versions.with_columns(_change_id=change_id, batch_id=pl.lit(batch.id)).sort("_order")
    revision = batch.revision
    origin = {"batch_id": batch.id, "revision": revision.revision, "source": revision.source, "file": revision.file}
    for webhook in webhooks:
        _queue(store.warehouse, Envelopes(store.dataset, webhook, batch.salt), changes, batch.run_id, origin)


def queue_tombstones(warehouse: Warehouse, dataset: Dataset, keys: pl.Series, salt: str, run_id: str) -> None:
    """Queue a deletion with an empty payload for each key. A disabled webhook gets them too, once it is enabled."""
    changes = pl.DataFrame({KEY: keys.unique()}).with_columns(
        _change_id=_id_from(str(uuid4()), KEY),
        _record_type=pl.lit(dataset.record_type(DELETE) or DELETE),
        _line=pl.lit(None, pl.Int64),
        occurred_at=pl.lit(datetime.now(UTC)),
    )
    for webhook in dataset.webhooks:
        _queue(warehouse, Envelopes(dataset, webhook, salt), changes, run_id, {})


def _id_from(seed: str, column: str) -> pl.Expr:
    return polars_hash.concat_str(pl.lit(seed), column).uuidhash.uuid5()


def _queue(
    warehouse: Warehouse, envelopes: Envelopes, changes: pl.DataFrame, run_id: str, origin: dict[str, object]
) -> None:
    name = envelopes.dataset.id
    shared = origin | {"adapter": envelopes.webhook.id(name), "dataset": name, "shape": envelopes.visibility}
    for piece in changes.iter_slices(_ROWS_PER_PIECE):
        rows = piece.select(KEY, "occurred_at", line="_line", envelope=envelopes.of(piece, run_id))
        outbox.add(warehouse, rows, **shared)
