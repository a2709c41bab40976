"""The entities, the records that their fields come from, and the ids of entities that were merged away.

An entity record is what one row said of one primary id, its `_subject`. So it needs no change when entities regroup.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import polars_hash
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.sqltypes import schema_of
from rowcall.connectors.warehouse.stores import metadata, registry
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.connectors.warehouse.tables import ENTITIES, ENTITY_FIELDS, ENTITY_RECORDS, REDIRECTS
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY

FIELDS = list(ENTITY_FIELDS)
RECORD = schema_of(ENTITY_RECORDS.c)
RECORD_KEY = ["_subject", "_digest"]


def entity_id(entity: pl.Expr, salt: str) -> pl.Expr:
    """The `legal_entity_id` that users see for an entity's number."""
    return polars_hash.concat_str(pl.lit(f"{salt}:"), entity.cast(pl.String)).uuidhash.uuid5()


def records(warehouse: Warehouse, primary_ids: pl.Series) -> pl.DataFrame:
    """The entity records of these primary ids, each at the position of the last line that repeated it."""
    stored = warehouse.matching(sa.select(ENTITY_RECORDS), ENTITY_RECORDS.c["_subject"], primary_ids)
    return Repeats(warehouse, LEGAL_ENTITY).advanced(stored)


def record_lines(warehouse: Warehouse, primary_ids: pl.Series) -> pl.DataFrame:
    """The `_order` and `_mapping` of the lines that wrote these primary ids' records, and that last repeated them."""
    columns = ENTITY_RECORDS.c
    written = warehouse.matching(sa.select(columns["_order"], columns["_mapping"]), columns["_subject"], primary_ids)
    return pl.concat([written, Repeats(warehouse, LEGAL_ENTITY).advanced(written)])


def replace_records(warehouse: Warehouse, stored: pl.DataFrame, kept: pl.DataFrame, key: list[str]) -> None:
    """Puts `kept` in the place of `stored`, writing only what differs. `key` tells one record from another."""
    positioned = [*RECORD_KEY, "occurred_at", "_order"]
    warehouse.delete(ENTITY_RECORDS, stored.join(kept, on=key, how="anti").select(key))
    moved = kept.join(stored, on=key, how="semi").join(stored, on=positioned, how="anti")
    warehouse.update(ENTITY_RECORDS, moved.select(*positioned, "_line", "_mapping"), key)
    warehouse.append(ENTITY_RECORDS, kept.join(stored, on=key, how="anti", maintain_order="left"))


def entities(warehouse: Warehouse, numbers: pl.Series | Sequence[int]) -> pl.DataFrame:
    return warehouse.matching(sa.select(ENTITIES), ENTITIES.c.entity, pl.Series(numbers)).sort("entity")


def entity_with_id(warehouse: Warehouse, legal_entity_id: str) -> int | None:
    """The number of the entity that has this id, or that it was merged into."""
    redirect = sa.select(REDIRECTS.c.legal_entity_id).where(REDIRECTS.c.merged_id == legal_entity_id)
    merged_into = warehouse.value(redirect)
    query = sa.select(ENTITIES.c.entity).where(ENTITIES.c.legal_entity_id == (merged_into or legal_entity_id))
    entity: int | None = warehouse.value(query)
    return entity


def merged_ids(warehouse: Warehouse, legal_entity_id: str) -> list[str]:
    """The ids of the entities that were merged into this one."""
    query = sa.select(REDIRECTS.c.merged_id).where(REDIRECTS.c.legal_entity_id == legal_entity_id)
    return warehouse.frame(query).to_series().to_list()


def dataset_records(warehouse: Warehouse, legal_entity_id: str) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each dataset's name, with the key, `_order` and `_line` of its live records about this entity."""
    for name, dataset in registry.registered(warehouse).items():
        store = store_of(warehouse, dataset)
        is_about = sa.or_(*(store.live.c[column] == legal_entity_id for column in store.entity_columns.values()))
        yield name, warehouse.frame(store.select([KEY, "_order", "_line"]).where(is_about))


def save_entities(warehouse: Warehouse, new: pl.DataFrame, old: pl.DataFrame, salt: str, batch_id: str | None) -> None:
    """Adds the `new` entities, and rewrites those of the `old` whose fields differ from the stored ones."""
    query = sa.select(*(ENTITIES.c[name] for name in old.columns))
    stored = warehouse.matching(query, ENTITIES.c.entity, old["entity"])
    changed = old.join(stored, on=old.columns, how="anti", nulls_equal=True)
    warehouse.delete(ENTITIES, changed.select("entity"))
    rows = pl.concat([new, changed]).with_columns(legal_entity_id=entity_id(pl.col("entity"), salt))
    warehouse.append(ENTITIES, rows, batch_id=batch_id)


def move(warehouse: Warehouse, moves: pl.DataFrame, salt: str) -> None:
    """Follows each `primary_id` from `was_entity` to `entity`, in every dataset's versions.

    An entity whose lowest primary id moves is deleted, and its id redirects.
    """
    if moves.is_empty():
        return
    moves = moves.select("entity", "was_entity", lead="primary_id", legal_entity_id=entity_id(pl.col("entity"), salt))
    merged_away = moves.filter(pl.col("was_entity") == pl.col("lead"))["lead"]
    warehouse.delete(ENTITIES, merged_away.to_frame("entity"))
    _redirect(warehouse, moves, merged_away, salt)
    datasets = registry.registered(warehouse)
    for dataset in datasets.values():
        store = store_of(warehouse, dataset)
        for primary_column, entity_column in store.entity_columns.items():
            ids = moves.select(pl.col("lead").alias(primary_column), pl.col("legal_entity_id").alias(entity_column))
            for table in (store.live, store.past):
                store.update(ids, primary_column, table)
    metadata.mark_changed(warehouse, set(datasets))


def _redirect(warehouse: Warehouse, moves: pl.DataFrame, merged_away: pl.Series, salt: str) -> None:
    """Points each id that was ever an entity's straight at today's. An id that a split revives has no redirect."""
    earlier = warehouse.matching(sa.select(REDIRECTS.c.lead), REDIRECTS.c.lead, moves["lead"])
    warehouse.delete(REDIRECTS, earlier)
    was_an_entity = pl.col("lead").is_in(pl.concat([earlier["lead"], merged_away]).implode())
    redirected = moves.filter(was_an_entity, pl.col("lead") != pl.col("entity"))
    warehouse.append(REDIRECTS, redirected.select("lead", "legal_entity_id", merged_id=entity_id(pl.col("lead"), salt)))


def delete(warehouse: Warehouse, primary_ids: pl.Series) -> None:
    """Deletes whole entities, given all their primary ids, with their entity records and redirects."""
    for table, column in ((ENTITY_RECORDS, "_subject"), (REDIRECTS, "lead"), (ENTITIES, "entity")):
        warehouse.delete(table, primary_ids.to_frame(column))


def entities_by_id(warehouse: Warehouse, entity_ids: list[str]) -> list[dict[str, Any]]:
    return warehouse.rows(sa.select(ENTITIES).where(ENTITIES.c.legal_entity_id.in_(entity_ids)))
