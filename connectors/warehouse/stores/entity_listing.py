"""Reads many entities at once, to compare them or to list them for a steward. It writes nothing."""

from collections.abc import Sequence

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import restrictions
from rowcall.connectors.warehouse.tables import ENTITIES, IDENTIFIERS, REDIRECTS
from rowcall.contracts.mappings.identifiers import COUNTRY
from rowcall.contracts.workspace.loading import Definitions

AS_TYPED = pl.concat_str(
    "uri", pl.concat_str("id_type", COUNTRY, separator="@", ignore_nulls=True), "id_number", separator=":"
)
"""An identifier as commands take it."""


def all_entities(warehouse: Warehouse, columns: Sequence[str]) -> pl.DataFrame:
    """Some columns of every entity, oldest first."""
    return warehouse.frame(sa.select(*(ENTITIES.c[name] for name in columns))).sort("entity")


def with_ids(warehouse: Warehouse, ids: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
    """Each of these well-formed ids that is known, as `id`, with the entity that has it or that it was merged into."""
    ids = ids.unique()
    redirects = warehouse.matching(sa.select(REDIRECTS), REDIRECTS.c.merged_id, ids)
    today = ids.to_frame("id").join(redirects, left_on="id", right_on="merged_id", how="left")
    today = today.select("id", legal_entity_id=pl.coalesce("legal_entity_id", "id"))
    query = sa.select(*(ENTITIES.c[name] for name in columns))
    entities = warehouse.matching(query, ENTITIES.c.legal_entity_id, today["legal_entity_id"].unique())
    return today.join(entities, on="legal_entity_id")


def identifiers(
    warehouse: Warehouse, definitions: Definitions, entities: pl.Series, with_restricted: bool
) -> pl.DataFrame:
    """These entities' identifiers, each with its `legal_entity_id`."""
    query = (
        restrictions.every_identifier() if with_restricted else restrictions.public_identifiers(warehouse, definitions)
    )
    return warehouse.matching(query, ENTITIES.c.entity, entities)


def public_identifiers(warehouse: Warehouse, definitions: Definitions, numbers: pl.Series) -> pl.DataFrame:
    """The `number` and `text` of those of these identifiers that are not restricted."""
    query = restrictions.public_identifiers(warehouse, definitions).add_columns(IDENTIFIERS.c.number)
    return warehouse.matching(query, IDENTIFIERS.c.number, numbers).select("number", text=AS_TYPED)
