"""`why`: how a record came to be what it is. And a document's content."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import BATCHES, CONTENTS, ENTITIES, REJECTIONS
from rowcall.connectors.warehouse.stores import registry, rejection_log
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.definitions.builtin import DOCUMENT
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.errors import RowcallError, UsageError, suggestion
from rowcall.contracts.types import conversion
from rowcall.tasks.batch import revision_of
from rowcall.tasks.entities.lookup import entity_fields
from rowcall.tasks.validate import key_text

_VERSION = ["record_id", "batch_id", "legal_entity_id", "occurred_at", "_record_type", "_mapping", "_line", "_order"]
_ROW_KEY = (
    " With `strategy: row` a key is a file and a line, as in `inbox/orders.csv|2`; `for_each` adds the element,"
    " counted from 0, and each further mapping adds `#MAPPING` to the file. The column `natural_key` lists them."
)


def registered_store(warehouse: Warehouse, name: str) -> RecordStore:
    datasets = registry.registered(warehouse)
    if name not in datasets:
        raise UsageError.of("unknown_dataset", f"The warehouse has no dataset `{name}`. {suggestion(name, datasets)}")
    return store_of(warehouse, datasets[name])


def stored_key(dataset: Dataset, parts: Sequence[str], timezone: str) -> pl.Series:
    """The key as it is stored, from its parts or from itself."""
    if len(parts) == len(dataset.key_fields):
        typed = [
            conversion.literal(part, field, timezone).values
            for part, field in zip(parts, dataset.key_fields, strict=True)
        ]
        return key_text(typed).fill_null("|".join(parts)).alias(KEY)
    return pl.Series(KEY, ["|".join(parts)])


def why(warehouse: Warehouse, name: str, parts: Sequence[str], timezone: str) -> dict[str, Any]:
    store, revisions = registered_store(warehouse, name), Revisions(warehouse)
    key, fields = stored_key(store.dataset, parts, timezone), store.dataset.fields
    live, past = (
        store.matching([*_VERSION, *(each.column for each in fields)], key, table) for table in (store.live, store.past)
    )
    versions = pl.concat([past, live]).with_columns(_revision=revision_of(pl.col("_order")))
    numbers = warehouse.matching(
        sa.select(BATCHES.c.batch_id, BATCHES.c.number.label("_batch")), BATCHES.c.batch_id, versions["batch_id"]
    )
    rejections = rejection_log.listed(warehouse, [REJECTIONS.c.dataset == name, REJECTIONS.c.natural_key == key.item()])
    reached = Positions(warehouse, name).of_live(live.select("occurred_at", "_order", key.head(live.height)), key)
    later = reached.join(live, on="_order", how="anti").select(revision_of(pl.col("_order"))).to_series()
    if not (versions.height or rejections or later.len()):
        message = f"{name} has no record, history or rejection with that key."
        raise RowcallError.of("key_not_found", message + _ROW_KEY * store.dataset.has_row_key)
    entity = warehouse.rows(
        sa.select(ENTITIES).where(ENTITIES.c.legal_entity_id.in_(live["legal_entity_id"].drop_nulls().to_list()))
    )
    return {
        "dataset": name,
        "key": key.item(),
        "status": "live" if live.height else "deleted" if versions.height or later.len() else "rejected",
        "last_seen_in": revisions.by_number[later.item()].file if later.len() and live.height else None,
        "entity": entity_fields(entity[0]) if entity else None,
        "versions": [
            {
                **{column.lstrip("_"): row[column] for column in _VERSION[:-1]},
                "source": revisions.by_number[row["_revision"]].source,
                "file": revisions.by_number[row["_revision"]].file,
                "values": {
                    each.name: load_json(row[each.column])
                    if each.type == "json" and row[each.column]
                    else row[each.column]
                    for each in fields
                },
            }
            for row in versions.join(numbers, on="batch_id").sort("_batch").to_dicts()
        ],
        "rejections": rejections,
    }


def document_content(warehouse: Warehouse, reference: str) -> bytes:
    """By a document's id, or by a digest that one of its versions had."""
    found = registered_store(warehouse, DOCUMENT).matching(["content_digest"], pl.Series(KEY, [reference]))
    content: bytes | None = warehouse.value(
        sa.select(CONTENTS.c.content).where(CONTENTS.c.digest == (found.item() if found.height else reference))
    )
    if content is None:
        raise RowcallError.of("document_not_found", "No document with content has that id or digest.")
    return content
