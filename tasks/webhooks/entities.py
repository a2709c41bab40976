"""Queues the changes to `legal_entities` for its webhooks.

They are the difference since the last time, so whatever changed an entity needs to know nothing of webhooks, and a
run that dies leaves its changes to the next.
"""

from datetime import UTC, datetime
from uuid import uuid4

import polars as pl
import polars_hash

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import deliveries, entity_records, queued_entities
from rowcall.connectors.warehouse.stores.entity_records import entity_id
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.warehouse.tables import CHANGE
from rowcall.contracts.datasets.envelopes import MERGED_INTO, SPLIT_FROM, Envelopes
from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.definitions.dataset import CREATE, DELETE, UPDATE
from rowcall.contracts.definitions.entities import ENTITY_ID, LEGAL_ENTITIES, EntityDataset
from rowcall.tasks.webhooks.outbox import ROWS_PER_PIECE, queue


def follow_entity_webhooks(warehouse: Warehouse, dataset: EntityDataset) -> None:
    """Call it before a run changes anything. A first webhook hears of what changes from then on."""
    queued_entities.keep_track(warehouse, bool(dataset.webhooks))


def queue_entity_changes(
    warehouse: Warehouse, dataset: EntityDataset, salt: str, run_id: str, is_erasure: bool = False
) -> None:
    """Queues the new and changed entities, and then those that went. A disabled webhook gets an erasure's changes."""
    if not queued_entities.is_behind(warehouse):
        return
    webhooks = [webhook for webhook in dataset.webhooks if webhook.enabled or is_erasure]

    def add(webhook: Webhook, changes: pl.DataFrame, other_entity: str) -> None:
        changes = changes.with_columns(
            pl.col(ENTITY_ID).alias(KEY),
            occurred_at=pl.lit(datetime.now(UTC)),
            _line=pl.lit(None, pl.Int64),
            _turn=pl.int_range(pl.len()),
        )
        is_plain = pl.col(other_entity).is_null()
        kinds = [changes.filter(is_plain).drop(other_entity), changes.filter(~is_plain)]
        # No one batch made them, but a change without a `batch_id` would count as holding an erased key.
        queue(warehouse, Envelopes(dataset, webhook, salt), kinds, run_id, {"batch_id": run_id})

    with warehouse.transaction():
        written, gone = queued_entities.take_changes(warehouse)
        for webhook in webhooks:
            for some in written.iter_slices(ROWS_PER_PIECE):
                add(webhook, _written(warehouse, some, salt), SPLIT_FROM)
            add(webhook, _deletions(gone, salt), MERGED_INTO)


def purge_entity_changes(warehouse: Warehouse, dataset: EntityDataset, salt: str, run_id: str) -> None:
    """Queues what an erasure did to the entities, and deletes each stored envelope that has earlier fields.

    After merges and splits, any entity's earlier fields may be the subject's.
    """
    queue_entity_changes(warehouse, dataset, salt, run_id, is_erasure=True)
    keys = deliveries.keys_with_envelopes(warehouse, LEGAL_ENTITIES)
    current = entity_records.last_changes(warehouse, keys).select(_change_id(salt)).to_series()
    deliveries.purge_outdated(warehouse, LEGAL_ENTITIES, current)


def _change_id(salt: str) -> pl.Expr:
    return polars_hash.concat_str(pl.lit(salt), ENTITY_ID, pl.col(CHANGE).cast(pl.String)).uuidhash.uuid5()


def _written(warehouse: Warehouse, written: pl.DataFrame, salt: str) -> pl.DataFrame:
    rows = entity_records.entities(warehouse, written["entity"]).join(written, on="entity", maintain_order="left")
    return rows.with_columns(
        pl.when(pl.col("split_from").is_not_null()).then(entity_id(pl.col("split_from"), salt)).alias(SPLIT_FROM),
        _change_id=_change_id(salt),
        _record_type=pl.when("is_new").then(pl.lit(CREATE)).otherwise(pl.lit(UPDATE)),
    )


def _deletions(gone: pl.DataFrame, salt: str) -> pl.DataFrame:
    return gone.select(
        entity_id(pl.col("entity"), salt).alias(ENTITY_ID),
        pl.col("merged_into").alias(MERGED_INTO),
        _change_id=entity_id(pl.col("entity"), str(uuid4())),
        _record_type=pl.lit(DELETE),
    )
