"""The `why` command, which shows each version of a record and where it came from; and a document's content."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, entity_records, records, registry, rejection_log
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import Revision, Revisions
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.definitions.builtin import DOCUMENT
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import RowcallError, UsageError, suggestion
from rowcall.contracts.types import conversion
from rowcall.tasks.batch import revision_of
from rowcall.tasks.entities.lookup import entity_fields
from rowcall.tasks.validate import key_text

_VERSION_COLUMNS = ["record_id", "batch_id", "legal_entity_id", "occurred_at", "_record_type", "_mapping", "_line"]
_ROW_KEY_HINT = (
    " With `strategy: row` a key is a file and a line, as in `inbox/orders.csv|2`; `for_each` adds the element,"
    " counted from 0, and each further mapping adds `#MAPPING` to the file. The column `natural_key` lists them."
)


def registered_store(warehouse: Warehouse, name: str) -> RecordStore:
    """Returns a dataset's record store, even if its definition file is gone. Raises if the warehouse lacks it."""
    datasets = registry.registered(warehouse)
    if name not in datasets:
        raise UsageError.of("unknown_dataset", f"The warehouse has no dataset `{name}`. {suggestion(name, datasets)}")
    return store_of(warehouse, datasets[name])


def stored_key(dataset: Dataset, parts: Sequence[str], timezone: str) -> pl.Series:
    """Builds a stored `natural_key` from `parts`, which is either one value for each key field or the whole key."""
    if len(parts) != len(dataset.key_fields):
        return pl.Series(KEY, ["|".join(parts)])
    pairs = zip(parts, dataset.key_fields, strict=True)
    typed = [conversion.literal(part, field, timezone).values for part, field in pairs]
    return key_text(typed).fill_null("|".join(parts)).alias(KEY)


def why(warehouse: Warehouse, name: str, parts: Sequence[str], timezone: str) -> dict[str, Any]:
    """One key's status, its versions with their files and lines, its entity, and its rejections."""
    store, revisions = registered_store(warehouse, name), Revisions(warehouse)
    key, fields = stored_key(store.dataset, parts, timezone), store.dataset.fields
    columns = [*_VERSION_COLUMNS, "_order", *(field.column for field in fields)]
    live, past = store.matching(columns, key), store.matching(columns, key, store.past)
    versions = pl.concat([past, live]).with_columns(_revision=revision_of(pl.col("_order")))
    versions = versions.join(batch_log.batch_numbers(warehouse, versions["batch_id"]), on="batch_id").sort("_batch")
    rejections = rejection_log.rejections_of_key(warehouse, name, key.item())
    # A later row that left the record unchanged, or deleted it, has a position but no version.
    position = Positions(warehouse, name).of_live(live.select("occurred_at", "_order", key.head(live.height)), key)
    later = position.join(live, on="_order", how="anti").select(revision_of(pl.col("_order"))).to_series()
    was_loaded = live.height or past.height or later.len()
    if not (was_loaded or rejections):
        hint = _ROW_KEY_HINT if store.dataset.has_row_key else ""
        raise RowcallError.of("key_not_found", f"{name} has no record, history or rejection with that key.{hint}")
    entities = entity_records.entities_by_id(warehouse, live["legal_entity_id"].drop_nulls().to_list())
    return {
        "dataset": name,
        "key": key.item(),
        "status": "live" if live.height else "deleted" if was_loaded else "rejected",
        "last_seen_in": revisions.by_number[later.item()].file if later.len() and live.height else None,
        "entity": entity_fields(entities[0]) if entities else None,
        "versions": [_version(row, fields, revisions.by_number[row["_revision"]]) for row in versions.to_dicts()],
        "rejections": rejections,
    }


def _version(row: dict[str, Any], fields: Sequence[Field], revision: Revision) -> dict[str, Any]:
    values = {}
    for field in fields:
        value = row[field.column]
        values[field.name] = load_json(value) if field.type == "json" and value else value
    origin = {column.lstrip("_"): row[column] for column in _VERSION_COLUMNS}
    return origin | {"source": revision.source, "file": revision.file, "values": values}


def document_content(warehouse: Warehouse, reference: str) -> bytes:
    """A document's bytes, found by its id or by the digest of any of its versions."""
    digests = registered_store(warehouse, DOCUMENT).matching(["content_digest"], pl.Series(KEY, [reference]))
    content = records.document_content(warehouse, digests.item() if digests.height else reference)
    if content is None:
        raise RowcallError.of("document_not_found", "No document with content has that id or digest.")
    return content
