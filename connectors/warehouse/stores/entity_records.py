"""The entities, the descriptions that their fields come from, and the ids of entities that were merged away.

A description is what some row said of one primary id, its `_subject`. So it needs no change when entities regroup.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

import polars as pl
import polars_hash
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.sqltypes import schema_of
from rowcall.connectors.warehouse.stores import changes, registry
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.connectors.warehouse.stores.versions import is_from
from rowcall.connectors.warehouse.tables import (
    CHANGE,
    CONTENT,
    ENTITIES,
    ENTITY_FIELDS,
    ENTITY_RECORDS,
    IDENTIFIERS,
    LINKS,
    REDIRECTS,
)

FIELDS = list(ENTITY_FIELDS)
RECORD = schema_of(ENTITY_RECORDS.c)
_COLUMNS = ENTITY_RECORDS.c
SUMMARY = [CONTENT, "_subject", "_is_record", "_digest", "occurred_at", "_order"]


def entity_id(entity: pl.Expr, salt: str) -> pl.Expr:
    """The `legal_entity_id` that users see for an entity's number."""
    return polars_hash.concat_str(pl.lit(f"{salt}:"), entity.cast(pl.String)).uuidhash.uuid5()


def descriptions(warehouse: Warehouse, values: pl.Series, names: Sequence[str] = SUMMARY) -> pl.DataFrame:
    """Some columns of the descriptions whose column of the series' name holds one of its values."""
    return warehouse.matching(sa.select(*(_COLUMNS[name] for name in names)), _COLUMNS[values.name], values)


def all_descriptions(warehouse: Warehouse) -> pl.DataFrame:
    """The content id, `_subject` and `_is_record` of every description."""
    is_record = sa.cast(_COLUMNS["_is_record"], sa.Integer).label("_is_record")
    columns: list[Any] = [_COLUMNS[CONTENT], _COLUMNS["_subject"], is_record]
    return warehouse.integers(sa.select(*columns)).cast({"_is_record": pl.Boolean})


def first_said_since(warehouse: Warehouse, time: datetime) -> pl.DataFrame:
    """The descriptions whose first row is no earlier than this."""
    return warehouse.frame(sa.select(*(_COLUMNS[name] for name in SUMMARY)).where(_COLUMNS.occurred_at >= time))


def first_said_in(warehouse: Warehouse, revisions: Collection[int]) -> pl.DataFrame:
    """The descriptions whose first row is in one of these revisions."""
    query = sa.select(*(_COLUMNS[name] for name in SUMMARY))
    return warehouse.frame(query.where(is_from(ENTITY_RECORDS, revisions)))


def of_shared_identifiers(warehouse: Warehouse) -> pl.Series:
    """The content ids of the descriptions whose first identifier has become shared."""
    shared = warehouse.frame(sa.select(IDENTIFIERS.c.lead).where(IDENTIFIERS.c.is_shared))["lead"].drop_nulls()
    return descriptions(warehouse, shared.alias("_subject"), [CONTENT]).to_series()


def add_descriptions(warehouse: Warehouse, rows: pl.DataFrame) -> None:
    # Apart, as MDM input leaves most fields blank, and a blank column need not be sent.
    for kind in rows.select(name for name in RECORD if name in rows).partition_by("_is_record"):
        warehouse.append(ENTITY_RECORDS, kind.select(column.name for column in kind if column.count()))


def move_descriptions(warehouse: Warehouse, firsts: pl.DataFrame) -> None:
    """Stores the first positions that these descriptions have now, for their links too."""
    for table in (ENTITY_RECORDS, LINKS):
        warehouse.update(table, firsts.select(CONTENT, "occurred_at", "_order", "_line"), [CONTENT])


def delete_descriptions(warehouse: Warehouse, contents: pl.Series) -> pl.Series:
    """Deletes descriptions with their links. Returns the numbers of the identifiers that those led to."""
    linked = warehouse.matching(sa.select(LINKS.c.other), LINKS.c[CONTENT], contents)["other"]
    for table in (ENTITY_RECORDS, LINKS):
        warehouse.delete(table, contents.to_frame())
    return linked


def entities(warehouse: Warehouse, numbers: pl.Series | Sequence[int]) -> pl.DataFrame:
    return warehouse.matching(sa.select(ENTITIES), ENTITIES.c.entity, pl.Series(numbers)).sort("entity")


def entity_with_id(warehouse: Warehouse, legal_entity_id: str) -> int | None:
    """The number of the entity that has this id, or that it was merged into."""
    redirect = sa.select(REDIRECTS.c.legal_entity_id).where(REDIRECTS.c.merged_id == legal_entity_id)
    merged_into = warehouse.value(redirect)
    query = sa.select(ENTITIES.c.entity).where(ENTITIES.c.legal_entity_id == (merged_into or legal_entity_id))
    entity: int | None = warehouse.value(query)
    return entity


def last_changes(warehouse: Warehouse, entity_ids: pl.Series) -> pl.DataFrame:
    """Those of these ids that are an entity's, each with the number of its last change."""
    query = sa.select(ENTITIES.c.legal_entity_id, ENTITIES.c[CHANGE])
    return warehouse.matching(query, ENTITIES.c.legal_entity_id, entity_ids)


def merged_ids(warehouse: Warehouse, legal_entity_id: str) -> list[str]:
    """The ids of the entities that were merged into this one."""
    query = sa.select(REDIRECTS.c.merged_id).where(REDIRECTS.c.legal_entity_id == legal_entity_id)
    return warehouse.frame(query).to_series().to_list()


def dataset_records(warehouse: Warehouse, legal_entity_id: str) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each dataset's name, with the key, `_order` and `_line` of its live records that name this entity.

    `fields` lists where each does: in `legal_entity_id`, or in `entity` fields.
    """
    for name, dataset in registry.registered(warehouse).items():
        store = store_of(warehouse, dataset)
        names = {"legal_entity_id": "legal_entity_id"} | {field.column: field.name for field in dataset.party_fields}
        is_about = sa.or_(*(store.column(store.live, column) == legal_entity_id for column in names))
        live = warehouse.frame(store.select([KEY, "_order", "_line", *names]).where(is_about))
        naming = (pl.when(pl.col(column) == legal_entity_id).then(pl.lit(field)) for column, field in names.items())
        yield name, live.select(KEY, "_order", "_line", fields=pl.concat_list(naming).list.drop_nulls())


def add_entities(warehouse: Warehouse, rows: pl.DataFrame, salt: str) -> None:
    if rows.height:
        rows = rows.with_columns(legal_entity_id=entity_id(pl.col("entity"), salt))
        warehouse.append(ENTITIES, rows, _change=changes.note(warehouse, changes.ENTITIES))


def save_entities(warehouse: Warehouse, rows: pl.DataFrame, salt: str) -> pl.Series:
    """Stores those of these entities that are new, or whose fields differ from the stored ones, and returns them."""
    stored = warehouse.matching(
        sa.select(*(ENTITIES.c[name] for name in rows.columns)), ENTITIES.c.entity, rows["entity"]
    )
    changed = rows.join(stored, on=rows.columns, how="anti", nulls_equal=True)
    warehouse.delete(ENTITIES, changed.select("entity").join(stored, on="entity", how="semi"))
    add_entities(warehouse, changed, salt)
    return changed["entity"]


def move(warehouse: Warehouse, moves: pl.DataFrame, salt: str) -> None:
    """Follows each `primary_id` from `was_entity` to `entity`, in every dataset's versions.

    An entity whose lowest primary id moves is deleted, and its id redirects.
    """
    if moves.is_empty():
        return
    moves = moves.select("entity", "was_entity", lead="primary_id", legal_entity_id=entity_id(pl.col("entity"), salt))
    merged_away = moves.filter(pl.col("was_entity") == pl.col("lead"))["lead"]
    warehouse.delete(ENTITIES, merged_away.to_frame("entity"))
    # The redirects show which entities were merged away, but nothing shows one that has no identifier left.
    changes.note(warehouse, changes.ENTITIES, is_whole=moves["entity"].has_nulls())
    _redirect(warehouse, moves, merged_away, salt)
    for dataset in registry.registered(warehouse).values():
        store_of(warehouse, dataset).follow(moves.select("legal_entity_id", primary_id="lead"))


def _redirect(warehouse: Warehouse, moves: pl.DataFrame, merged_away: pl.Series, salt: str) -> None:
    """Points each id that was ever an entity's straight at today's. An id that a split revives has no redirect."""
    earlier = warehouse.matching(sa.select(REDIRECTS.c.lead), REDIRECTS.c.lead, moves["lead"])
    warehouse.delete(REDIRECTS, earlier)
    was_an_entity = pl.col("lead").is_in(pl.concat([earlier["lead"], merged_away]).implode())
    redirected = moves.filter(was_an_entity, pl.col("lead") != pl.col("entity"))
    warehouse.append(REDIRECTS, redirected.select("lead", "legal_entity_id", merged_id=entity_id(pl.col("lead"), salt)))


def delete(warehouse: Warehouse, primary_ids: pl.Series) -> None:
    """Deletes whole entities, given all their primary ids, with their redirects."""
    changes.note(warehouse, changes.ENTITIES, is_whole=True)
    for table, column in ((REDIRECTS, "lead"), (ENTITIES, "entity")):
        warehouse.delete(table, primary_ids.to_frame(column))


def entities_by_id(warehouse: Warehouse, entity_ids: list[str]) -> list[dict[str, Any]]:
    return warehouse.rows(sa.select(ENTITIES).where(ENTITIES.c.legal_entity_id.in_(entity_ids)))
