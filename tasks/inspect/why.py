"""The `why` command, which shows each version of a record and where it came from; and a document's content."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, entity_records, records, registry, rejection_log
from rowcall.connectors.warehouse.stores.ledger import ROWS, ledger_of
from rowcall.connectors.warehouse.stores.positions import IN_ORDER, PLACES, POSITION, Positions
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.definitions.builtin import DOCUMENT
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import RowcallError, UsageError, suggestion
from rowcall.contracts.types import conversion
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
    ledger = ledger_of(warehouse, store.dataset)
    columns = [*_VERSION_COLUMNS, CONTENT, "_order", "_step", "_digest", *(field.column for field in fields)]
    live, past = store.matching(columns, key), store.matching([*columns, "_valid_to", "_withdrawn_by"], key, store.past)
    stored = pl.concat([past, live.with_columns(_is_live=True)], how="diagonal").with_columns(
        ledger.positions.of_rows()
    )
    entries = ledger.read(ledger.pages(ROWS), stored[CONTENT].unique()).sort(IN_ORDER)
    versions = _in_order(
        stored.filter(pl.col("_is_live") | pl.col("_valid_to").is_not_null()), entries, ledger.positions
    )
    rejections, was_loaded = rejection_log.rejections_of_key(warehouse, name, key.item()), stored.height
    # A later row that left the record unchanged has an entry but no version.
    later = entries.tail(1).join(live, on="_order", how="anti")["_order"] // PLACES
    if not (was_loaded or rejections):
        hint = _ROW_KEY_HINT if store.dataset.has_row_key else ""
        raise RowcallError.of("key_not_found", f"{name} has no record, history or rejection with that key.{hint}")
    return {
        "dataset": name,
        "key": key.item(),
        "status": "live" if live.height else _status_if_gone(stored),
        "last_seen_in": revisions.by_number[later.item()].file if later.len() and live.height else None,
        "entity": _entity(warehouse, live["legal_entity_id"]),
        "parties": {field.name: _entity(warehouse, live[field.column]) for field in store.dataset.party_fields},
        "versions": _with_lookups(warehouse, name, [_version(row, fields, revisions) for row in versions.to_dicts()]),
        "rejections": rejections,
    }


def _status_if_gone(versions: pl.DataFrame) -> str:
    if versions.is_empty():
        return "rejected"
    return "deleted" if versions["_withdrawn_by"].has_nulls() else "withdrawn"


def _entity(warehouse: Warehouse, ids: pl.Series) -> dict[str, Any] | None:
    entities = entity_records.entities_by_id(warehouse, ids.drop_nulls().to_list())
    return entity_fields(entities[0]) if entities else None


def _in_order(versions: pl.DataFrame, entries: pl.DataFrame, positions: Positions) -> pl.DataFrame:
    """Sorts one key's versions as its timeline has them, and gives each standing one the `lines` that said it."""
    versions, entries = versions.with_row_index("_index"), entries.with_columns(file=positions.of_files())
    # A snapshot's removal follows the last row of an earlier file, even if a later file's row has an earlier time.
    removals = versions.filter(pl.col("_order") % PLACES == 0).select(
        "_index", removed_in=positions.of_files(), removed_at=POSITION
    )
    ended = removals.join(entries, how="cross").filter(
        pl.col("file") < pl.col("removed_in"), pl.col(POSITION) < pl.col("removed_at")
    )
    versions = versions.update(ended.group_by("_index").agg(pl.col(POSITION).max(), _step=pl.lit(2**62)), on="_index")
    is_withdrawn = pl.col("_withdrawn_by").is_not_null()
    begins = versions.filter(~is_withdrawn).select("_index", *IN_ORDER)
    said = pl.concat([begins, entries.drop_nulls("_line")], how="diagonal").sort(IN_ORDER, maintain_order=True)
    lines = (
        said.with_columns(pl.col("_index").forward_fill())
        .drop_nulls("_line")
        .group_by("_index")
        .agg(_lines=pl.struct("_order", "_line"))
    )
    return versions.join(lines, on="_index", how="left").sort(*IN_ORDER, ~is_withdrawn, "_index")


def _line(order: int, line: int | None, revisions: Revisions) -> dict[str, Any]:
    revision = revisions.by_number[order // PLACES]
    return {"source": revision.source, "file": revision.file, "line": line}


def _version(row: dict[str, Any], fields: Sequence[Field], revisions: Revisions) -> dict[str, Any]:
    values = {}
    for field in fields:
        value = row[field.column]
        values[field.name] = load_json(value) if field.type == "json" and value else value
    origin = {column.lstrip("_"): row[column] for column in _VERSION_COLUMNS}
    lines = [_line(line["_order"], line["_line"], revisions) for line in row["_lines"] or ()]
    origin |= _line(row["_order"], row["_line"], revisions)
    return origin | {"withdrawn_by": row["_withdrawn_by"], "lines": lines, "values": values}


def _with_lookups(warehouse: Warehouse, dataset: str, versions: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Adds to each version which of its fields were `looked_up`, and where, by the mapping that its batch used."""
    entries = (entry for entry in registry.history(warehouse, dataset) if entry["kind"] == registry.MAPPING)
    looked_up = {(entry["id"], entry["version"]): entry["definition"].get("looked_up") for entry in entries}
    batch_ids = pl.Series([version["batch_id"] for version in versions], dtype=pl.String)
    used = batch_log.definitions_used(warehouse, batch_ids) if any(looked_up.values()) else {}
    for version in (version for version in versions if version["line"]):
        for entry in used.get(version["batch_id"], ()):
            is_its_mapping = (entry["kind"], entry["id"]) == (registry.MAPPING, version["mapping"])
            if is_its_mapping and (fields := looked_up.get((entry["id"], entry["version"]))):
                version["looked_up"] = fields
    return versions


def document_content(warehouse: Warehouse, reference: str) -> bytes:
    """A document's bytes, found by its id or by the digest of any of its versions."""
    digests = registered_store(warehouse, DOCUMENT).matching(["content_digest"], pl.Series(KEY, [reference]))
    content = records.document_content(warehouse, digests.item() if digests.height else reference)
    if content is None:
        raise RowcallError.of("document_not_found", "No document with content has that id or digest.")
    return content
