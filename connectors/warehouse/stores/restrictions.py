"""Keeps identifiers that hold a restricted field's value out of the outputs.

Their types are stored, so that they stay hidden when the field or its value is gone. So versions are deleted only here.
"""

from collections.abc import Collection, Iterable
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import VERSION_ID, RecordStore, store_of
from rowcall.connectors.warehouse.tables import CONTENTS, ENTITIES, IDENTIFIERS, RESTRICTED_TYPES
from rowcall.contracts.definitions.builtin import DOCUMENT
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.settings import IGNORED_IN_TYPES
from rowcall.contracts.mappings.identifiers import ALL_PARTS, NOT_PLAIN, normalized
from rowcall.contracts.workspace.loading import Definitions
from rowcall.contracts.workspace.restricted_identifiers import has_types_from_rows, types_from_restricted_fields

_TYPE = sa.func.translate(sa.func.lower(IDENTIFIERS.c.id_type), IGNORED_IN_TYPES, "", type_=sa.Text)
_WITH_ENTITY = IDENTIFIERS.join(ENTITIES, IDENTIFIERS.c.entity == ENTITIES.c.entity)


def every_identifier() -> sa.Select[Any]:
    """The query for all identifiers, restricted or not, each with its entity's id."""
    return sa.select(ENTITIES.c.legal_entity_id, *(IDENTIFIERS.c[part] for part in ALL_PARTS)).select_from(_WITH_ENTITY)


def public_identifiers(warehouse: Warehouse, definitions: Definitions, *chosen: Condition) -> sa.Select[Any]:
    """The query for the identifiers that outputs may show, each with its entity's id."""
    query = (
        every_identifier()
        # First, since after a `NOT IN` DuckDB would choose only once it had joined all identifiers.
        .where(*chosen)
        .where(_TYPE.not_in(sorted(definitions.settings.identity.restricted_types)))
        .where(_TYPE.not_in(sa.select(RESTRICTED_TYPES.c.id_type)))
    )
    if has_types_from_rows(definitions):
        for dataset, field in _restricted_fields(definitions.tables.values()):
            query = query.where(*(~test for test in _is_value_of(warehouse, dataset, field)))
    return query


def delete_versions(store: RecordStore, definitions: Definitions, versions: pl.DataFrame) -> None:
    """Deletes versions, given their `VERSION_ID` and `is_live`.

    It first stores the identifier types that they show to be restricted. Documents' unused contents go too.
    """
    warehouse = store.warehouse
    _remember(warehouse, definitions, [store.dataset])
    for table in (store.live, store.past):
        warehouse.delete(table, versions.filter(is_live=table is store.live).select(VERSION_ID), *store.own(table))
    store.note_change(is_whole=True)
    if store.dataset.id == DOCUMENT:
        is_used = (sa.exists().where(table.c.content_digest == CONTENTS.c.digest) for table in (store.live, store.past))
        warehouse.execute(CONTENTS.delete().where(*(~test for test in is_used)))


def remember(warehouse: Warehouse, definitions: Definitions) -> None:
    """Stores the identifier types that any dataset shows to be restricted, before new definitions are applied."""
    _remember(warehouse, definitions, registry.registered(warehouse).values())


def _remember(warehouse: Warehouse, definitions: Definitions, datasets: Collection[Dataset]) -> None:
    """Adds the types that come from these datasets' restricted fields, and drops those of fields now unrestricted."""
    restricted = {*warehouse.frame(sa.select(RESTRICTED_TYPES)).rows(), *types_from_restricted_fields(definitions)}
    for dataset, field in _restricted_fields(datasets):
        for test in _is_value_of(warehouse, dataset, field):
            types = warehouse.frame(sa.select(_TYPE.label("type")).select_from(_WITH_ENTITY).where(test).distinct())
            restricted |= {(id_type, dataset.id, field.name) for id_type in types["type"]}
    restricted |= _of_respelled_values(warehouse, datasets)
    unrestricted = {
        (name, field.name)
        for name, dataset in definitions.tables.items()
        for field in dataset.fields
        if not field.is_restricted
    }
    warehouse.execute(RESTRICTED_TYPES.delete())
    kept = [row for row in restricted if row[1:] not in unrestricted]
    warehouse.append(RESTRICTED_TYPES, pl.DataFrame(kept, RESTRICTED_TYPES.c.keys(), orient="row"))


def remember_respelled(warehouse: Warehouse, datasets: Iterable[Dataset]) -> None:
    """After a load whose rows name identifiers' types: stores those that `public_identifiers` could not tell."""
    if found := _of_respelled_values(warehouse, datasets):
        added = sorted(found - set(warehouse.frame(sa.select(RESTRICTED_TYPES)).rows()))
        warehouse.append(RESTRICTED_TYPES, pl.DataFrame(added, RESTRICTED_TYPES.c.keys(), orient="row"))


def _of_respelled_values(warehouse: Warehouse, datasets: Iterable[Dataset]) -> set[tuple[str, str, str]]:
    """Each identifier type with a dataset and a restricted field whose value it holds in another Unicode form."""
    found = set()
    for dataset, field in _restricted_fields(datasets):
        store = store_of(warehouse, dataset)
        for table in (store.live, store.past):
            text = sa.cast(store.column(table, field.column), sa.Text)
            query = (
                store.select([], table).add_columns(text.label("text")).where(text.regexp_match(f"(?s).*{NOT_PLAIN}.*"))
            )
            written = warehouse.frame(query.distinct())["text"]
            values = (plain := normalized(written)).filter(plain != written)
            if values.len():
                values = pl.concat([values, values.str.to_lowercase()])
                types = warehouse.matching(sa.select(_TYPE.label("type")), IDENTIFIERS.c.id_number, values)
                found |= {(id_type, dataset.id, field.name) for id_type in types["type"].unique()}
    return found


def _restricted_fields(datasets: Iterable[Dataset]) -> list[tuple[Dataset, Field]]:
    return [(dataset, field) for dataset in datasets for field in dataset.fields if field.is_restricted]


def _is_value_of(warehouse: Warehouse, dataset: Dataset, field: Field) -> list[Condition]:
    """Conditions, any of which says that an identifier is the field's value in one of its entity's versions."""
    store = store_of(warehouse, dataset)
    return [
        sa.exists().where(
            versions.c[entity_column] == ENTITIES.c.legal_entity_id,
            sa.func.lower(sa.cast(versions.c[field.column], sa.Text)) == sa.func.lower(IDENTIFIERS.c.id_number),
        )
        for entity_column in store.entity_columns.values()
        for table in (store.live, store.past)
        for versions in [store.select([field.column, entity_column], table).subquery()]
    ]
