"""The identifiers, and the links between those that came in one row.

An identifier is primary while some row lists it first. It then gets a *primary id* for good, counted up by age and
stored as `lead`. An entity's number is the lowest primary id among its identifiers.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.sqltypes import schema_of
from rowcall.connectors.warehouse.stores import changes, entity_rules, metadata
from rowcall.connectors.warehouse.stores.positions import PLACES
from rowcall.connectors.warehouse.tables import (
    CHANGE,
    CONTENT,
    ENTITIES,
    IDENTIFIERS,
    LINKS,
    SHELVED_DESCRIPTIONS,
    SHELVED_LINKS,
)
from rowcall.contracts.mappings.identifiers import ALL_PARTS, COUNTRY

_SELECT = sa.select(
    *(
        column.label("primary_id") if column.name == "lead" else column
        for column in IDENTIFIERS.c
        if column.name != CHANGE
    )
)
_SHARED_NUMBERS = sa.select(IDENTIFIERS.c.number).where(IDENTIFIERS.c.is_shared)
ENTITY_TYPE, ENTITY_TYPES = "legal_entity_type", pl.Enum(["individual", "business"])
"""The column of a primary identifier's own type, and what it is held as while entities are grouped."""
IDENTIFIER = schema_of(_SELECT.selected_columns)
LINK = schema_of(LINKS.c[name] for name in ("first", "other", "is_refused", "occurred_at", "_order"))


def all_identifiers(warehouse: Warehouse) -> pl.DataFrame:
    return warehouse.frame(_SELECT)


def with_values(warehouse: Warehouse, values: pl.Series) -> pl.DataFrame:
    """The identifiers that have one of these values, under any uri and type."""
    return warehouse.matching(_SELECT, IDENTIFIERS.c.id_number, values)


def with_primary_ids(warehouse: Warehouse, primary_ids: pl.Series) -> pl.DataFrame:
    return warehouse.matching(_SELECT, IDENTIFIERS.c.lead, primary_ids)


def with_numbers(warehouse: Warehouse, numbers: pl.Series) -> pl.DataFrame:
    return warehouse.matching(_SELECT, IDENTIFIERS.c.number, numbers)


def members(warehouse: Warehouse, entities: pl.Series | Sequence[int]) -> pl.DataFrame:
    """The identifiers of these entities."""
    return warehouse.matching(_SELECT, IDENTIFIERS.c.entity, pl.Series(entities))


def merged_primary_ids(warehouse: Warehouse, entities: pl.Series | None) -> pl.DataFrame:
    """These entities, or all, each with its primary ids as `_subject`, but for the lowest, which is its own number."""
    query = sa.select(IDENTIFIERS.c.entity, IDENTIFIERS.c.lead.label("_subject"))
    query = query.where(IDENTIFIERS.c.lead != IDENTIFIERS.c.entity)
    return warehouse.frame(query) if entities is None else warehouse.matching(query, IDENTIFIERS.c.entity, entities)


def shared(warehouse: Warehouse) -> pl.DataFrame:
    """The parts of each identifier that several entities name, and which so links none. Oldest first."""
    query = sa.select(*(IDENTIFIERS.c[part] for part in ALL_PARTS)).where(IDENTIFIERS.c.is_shared)
    return warehouse.frame(query.order_by(IDENTIFIERS.c.number))


def dormant(warehouse: Warehouse) -> pl.DataFrame:
    """The identifiers that no row has any more, whether it stands or is set aside."""
    shelved = (
        sa.exists().where(SHELVED_LINKS.c.other == IDENTIFIERS.c.number),
        sa.exists().where(SHELVED_DESCRIPTIONS.c["_subject"] == IDENTIFIERS.c.lead),
    )
    return warehouse.frame(
        _SELECT.where(IDENTIFIERS.c.entity.is_(None), ~IDENTIFIERS.c.is_shared, *(~test for test in shelved))
    )


def last_numbers(warehouse: Warehouse) -> tuple[int, int]:
    """The highest identifier number and primary id ever stored. An erasure does not free them."""
    return metadata.LAST_IDENTIFIER.read(warehouse), metadata.LAST_PRIMARY_ID.read(warehouse)


def save_identifiers(warehouse: Warehouse, new: pl.DataFrame, changed: pl.DataFrame) -> None:
    """Adds identifiers, stores the state of changed ones, and moves `last_numbers` on."""
    if changed.height:
        states = changed.select(
            "number", "id_number", "entity", "is_shared", "is_primary", ENTITY_TYPE, lead="primary_id"
        )
        states = states.with_columns(_change=changes.note(warehouse, changes.IDENTIFIERS))
        warehouse.update(IDENTIFIERS, states, ["number", "id_number"])
    if new.height:
        rows = new.select(IDENTIFIER.names()).rename({"primary_id": "lead"})
        warehouse.append(IDENTIFIERS, rows, _change=changes.note(warehouse, changes.IDENTIFIERS))
    for counter, column in ((metadata.LAST_IDENTIFIER, "number"), (metadata.LAST_PRIMARY_ID, "primary_id")):
        highest = pl.concat([new.select(column), changed.select(column)]).max().item() or 0
        if highest > counter.read(warehouse):
            counter.write(warehouse, highest)


def save_countries(warehouse: Warehouse, countries: pl.DataFrame) -> None:
    """Stores the `country` of each identifier's `number`."""
    if countries.height:
        warehouse.update(IDENTIFIERS, countries.select("number", pl.col(COUNTRY).cast(pl.String)), ["number"])
        changes.note(warehouse, changes.IDENTIFIERS, is_whole=True)


def save_types(warehouse: Warehouse, types: pl.DataFrame) -> pl.Series:
    """Stores the type of each primary id, given as `_subject`. Returns the numbers of the identifiers that change."""
    query = sa.select(
        IDENTIFIERS.c.number, IDENTIFIERS.c.lead.label("_subject"), IDENTIFIERS.c[ENTITY_TYPE].label("was")
    )
    stored = warehouse.matching(query, IDENTIFIERS.c.lead, types["_subject"])
    changed = stored.join(types, on="_subject").filter(pl.col("was").ne_missing(pl.col(ENTITY_TYPE)))
    warehouse.update(IDENTIFIERS, changed.select("number", ENTITY_TYPE), ["number"])
    return changed["number"]


def link_ends(warehouse: Warehouse, firsts: pl.Series) -> pl.DataFrame:
    """The links from these identifiers, once for each description that has them, with its content id."""
    return warehouse.matching(sa.select(LINKS.c.first, LINKS.c.other, LINKS.c[CONTENT]), LINKS.c.first, firsts)


def links_from(warehouse: Warehouse, firsts: pl.Series) -> pl.DataFrame:
    """The links from these identifiers, each once, oldest first."""
    return _oldest_of_each(warehouse.matching(sa.select(LINKS), LINKS.c.first, firsts))


def _oldest_of_each(links: pl.DataFrame) -> pl.DataFrame:
    links = links.sort("occurred_at", "_order", "first", "other").with_columns(
        pl.col("is_refused").any().over("first", "other")
    )
    return links.unique(["first", "other"], keep="first", maintain_order=True)


def add_links(warehouse: Warehouse, links: pl.DataFrame) -> None:
    warehouse.append(LINKS, links.select(LINKS.c.keys()))


def refuse_links(warehouse: Warehouse, links: pl.DataFrame) -> None:
    warehouse.update(LINKS, links.select("first", "other", "is_refused"), ["first", "other"])


def refused_ends(warehouse: Warehouse) -> pl.DataFrame:
    """The `first` and `other` of each refused link, once."""
    return warehouse.frame(sa.select(LINKS.c.first, LINKS.c.other).where(LINKS.c.is_refused).distinct())


def reopen_conflicts(warehouse: Warehouse) -> pl.DataFrame:
    """Lifts every refusal. Returns the identifiers to regroup: the ends of those links, and of shared identifiers'."""
    is_conflict = LINKS.c.is_refused | LINKS.c.other.in_(_SHARED_NUMBERS) | LINKS.c.first.in_(_SHARED_NUMBERS)
    links = warehouse.frame(sa.select(LINKS.c.first, LINKS.c.other).where(is_conflict))
    warehouse.execute(LINKS.update().where(LINKS.c.is_refused).values(is_refused=False))
    return with_numbers(warehouse, pl.concat([links["first"], links["other"]]).unique())


def links_of_entity(warehouse: Warehouse, entity: int) -> list[dict[str, Any]]:
    numbers = sa.select(IDENTIFIERS.c.number).where(IDENTIFIERS.c.entity == entity)
    return _described_links(warehouse, LINKS.c.first.in_(numbers))


def links_to_shared(warehouse: Warehouse) -> list[dict[str, Any]]:
    return _described_links(warehouse, LINKS.c.other.in_(_SHARED_NUMBERS))


def refused_links(warehouse: Warehouse) -> list[dict[str, Any]]:
    return _described_links(warehouse, LINKS.c.is_refused)


def _described_links(warehouse: Warehouse, condition: Condition) -> list[dict[str, Any]]:
    """Links, oldest first: each one's `from` and `to`, their `entity_types`, and its `status`, revision and line."""
    ends = {"from": IDENTIFIERS.alias(), "to": IDENTIFIERS.alias()}
    parts = (table.c[part].label(f"{end} {part}") for end, table in ends.items() for part in ALL_PARTS)
    types = (
        sa.select(ENTITIES.c[ENTITY_TYPE])
        .where(ENTITIES.c.entity == table.c.entity)
        .scalar_subquery()
        .label(f"{end} type")
        for end, table in ends.items()
    )
    query = sa.select(LINKS, *parts, *types, (ends["from"].c.is_shared | ends["to"].c.is_shared).label("is_shared"))
    query = query.where(LINKS.c.first == ends["from"].c.number, LINKS.c.other == ends["to"].c.number, condition)
    return [
        {end: {part: link[f"{end} {part}"] for part in ALL_PARTS} for end in ends}
        | {"entity_types": [link[f"{end} type"] for end in ends]}
        | {"status": "refused" if link["is_refused"] else "shared" if link["is_shared"] else "active"}
        | {"revision": link["_order"] // PLACES, "line": link["_line"]}
        for link in _oldest_of_each(warehouse.frame(query)).to_dicts()
    ]


def save_settings_digest(warehouse: Warehouse, digest: str) -> None:
    """Records which identity settings the entities now follow."""
    metadata.IDENTITY_DIGEST.write(warehouse, digest)


def delete(warehouse: Warehouse, numbers: pl.Series) -> None:
    """Deletes identifiers with their links, and takes them out of the rules."""
    for table, end in product((LINKS, SHELVED_LINKS), ("first", "other")):
        warehouse.delete(table, numbers.to_frame(end))
    warehouse.delete(IDENTIFIERS, numbers.to_frame("number"))
    changes.note(warehouse, changes.IDENTIFIERS, is_whole=True)
    entity_rules.forget(warehouse, numbers)
