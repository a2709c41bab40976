"""Identifier types that came from restricted fields. They stay restricted when the field, or its value, is gone."""

from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Condition, Warehouse
from rowcall.connectors.warehouse.schema.tables import ENTITIES, IDENTIFIERS, RESTRICTED_TYPES
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.definitions.settings import IGNORED_IN_TYPES
from rowcall.contracts.restricted import rows_name_types, types_from_restricted_fields

_TYPE = sa.func.translate(sa.func.lower(IDENTIFIERS.c.id_type), IGNORED_IN_TYPES, "", type_=sa.Text)
_WITH_ENTITY = IDENTIFIERS.join(ENTITIES, IDENTIFIERS.c.entity == ENTITIES.c.entity)


def public_identifiers(warehouse: Warehouse, definitions: Definitions) -> sa.Select[Any]:
    columns = ENTITIES.c.legal_entity_id, IDENTIFIERS.c.uri, IDENTIFIERS.c.id_type, IDENTIFIERS.c.id_number
    fields = (
        (dataset, each) for dataset in definitions.tables.values() for each in dataset.fields if each.is_restricted
    )
    return (
        sa.select(*columns)
        .select_from(_WITH_ENTITY)
        .where(_TYPE.not_in(sorted(definitions.settings.identity.restricted_types)))
        .where(_TYPE.not_in(sa.select(RESTRICTED_TYPES.c.id_type)))
        .where(
            *(
                ~test
                for pair in (fields if rows_name_types(definitions) else ())
                for test in _is_value_of(warehouse, *pair)
            )
        )
    )


def _is_value_of(warehouse: Warehouse, dataset: Dataset, field: Field) -> list[Condition]:
    """Tests for an identifier that is the field's value in one of its entity's records."""
    store = store_of(warehouse, dataset)
    return [
        sa.exists().where(
            records.c[stamp] == ENTITIES.c.legal_entity_id,
            sa.func.lower(sa.cast(records.c[field.column], sa.Text)) == sa.func.lower(IDENTIFIERS.c.id_number),
        )
        for stamp in store.stamps.values()
        for table in (store.live, store.past)
        for records in [store.select([field.column, stamp], table).subquery()]
    ]


def remember(warehouse: Warehouse, definitions: Definitions) -> None:
    """For before definitions change or history goes. A type is released when its field is declared unrestricted."""
    found = {*warehouse.frame(sa.select(RESTRICTED_TYPES)).rows(), *types_from_restricted_fields(definitions)}
    for dataset in registry.registered(warehouse).values():
        for field in (each for each in dataset.fields if each.is_restricted):
            for test in _is_value_of(warehouse, dataset, field):
                types = warehouse.frame(sa.select(_TYPE.label("type")).select_from(_WITH_ENTITY).where(test).distinct())
                found |= {(id_type, dataset.id, field.name) for id_type in types["type"]}
    shown = {
        (name, each.name)
        for name, dataset in definitions.tables.items()
        for each in dataset.fields
        if not each.is_restricted
    }
    warehouse.execute(RESTRICTED_TYPES.delete())
    kept = [row for row in found if row[1:] not in shown]
    warehouse.append(RESTRICTED_TYPES, pl.DataFrame(kept, RESTRICTED_TYPES.c.keys(), orient="row"))
