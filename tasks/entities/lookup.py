"""Finding an entity, and showing the evidence for it."""

import json
import re
from dataclasses import dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Condition, Warehouse
from rowcall.connectors.warehouse.schema.tables import (
    ENTITIES,
    ENTITY_FIELDS,
    ENTITY_RULES,
    IDENTIFIERS,
    LINKS,
    REDIRECTS,
)
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.contracts.identifiers import PARTS
from rowcall.tasks.batch import revision_of

MOST_LISTED = 100
_is_uuid = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch


@dataclass(frozen=True)
class Found:
    entity: int
    identifier: int | None
    """The identifier that it was found by, if it was not by its id."""


def find_entity(warehouse: Warehouse, reference: str) -> Found:
    """By its id, an id that was merged into it, or an identifier as `VALUE`, `TYPE:VALUE` or `URI:TYPE:VALUE`."""
    if _is_uuid(entity_id := reference.strip().lower()):
        redirected = warehouse.value(sa.select(REDIRECTS.c.legal_entity_id).where(REDIRECTS.c.merged_id == entity_id))
        if entity := warehouse.value(
            sa.select(ENTITIES.c.entity).where(ENTITIES.c.legal_entity_id == (redirected or entity_id))
        ):
            return Found(entity, None)
    matches = find_identifiers(warehouse, reference)
    entities = matches["entity"].drop_nulls().unique()
    if entities.len() > 1:
        kinds = ", ".join(sorted({f"{uri}:{id_type}" for uri, id_type in matches.select("uri", "id_type").iter_rows()}))
        raise UsageError.of(
            "entity_ambiguous", f"Several entities have that value ({kinds}). Write it as URI:TYPE:VALUE."
        )
    if entities.is_empty():
        reason = (
            "That identifier is shared, so it names no one entity"
            if matches["is_shared"].any()
            else "No entity has that id or identifier"
        )
        raise RowcallError.of("entity_not_found", f"{reason}.")
    return Found(entities.item(), matches.drop_nulls("entity").item(0, "number"))


def find_identifiers(warehouse: Warehouse, reference: str) -> pl.DataFrame:
    parts = reference.strip().split(":")
    values = [":".join(parts[start:]) for start in range(len(parts))]
    found = warehouse.frame(
        sa.select(IDENTIFIERS).where(IDENTIFIERS.c.id_number.in_([*values, *(each.lower() for each in values)]))
    )
    given = pl.lit(reference.strip())
    spellings = (pl.concat_str(PARTS[start:], separator=":") for start in range(3))
    is_email = pl.col("id_type").str.to_lowercase() == "email"
    return found.filter(
        pl.any_horizontal(
            (each == given) | (is_email & (each.str.to_lowercase() == reference.strip().lower())) for each in spellings
        )
    )


def entity_fields(row: dict[str, Any]) -> dict[str, Any]:
    documents = {name: load_json(row[name]) for name in ("address", "attributes") if row[name]}
    return {name: row[name] for name in ("legal_entity_id", *ENTITY_FIELDS)} | documents


def show_entity(warehouse: Warehouse, reference: str) -> dict[str, Any]:
    entity, revisions = find_entity(warehouse, reference).entity, Revisions(warehouse)
    (row,) = warehouse.rows(sa.select(ENTITIES).where(ENTITIES.c.entity == entity))
    members = warehouse.frame(
        sa.select(IDENTIFIERS).where(IDENTIFIERS.c.entity == entity).order_by(IDENTIFIERS.c.number)
    )
    merged = sa.select(REDIRECTS.c.merged_id).where(REDIRECTS.c.legal_entity_id == row["legal_entity_id"])
    own = sa.select(IDENTIFIERS.c.number).where(IDENTIFIERS.c.entity == entity)
    counts, records = _records(warehouse, row["legal_entity_id"], revisions)
    return entity_fields(row) | {
        "identifiers": [{name: each[name] for name in PARTS} | _seen(each, revisions) for each in members.to_dicts()],
        "links": _links(warehouse, revisions, LINKS.c.first.in_(own)),
        "merged_ids": warehouse.frame(merged)["merged_id"].to_list(),
        "rules": _rules(warehouse, set(members["number"])),
        "record_counts": counts,
        "records": records,
    }


def _seen(row: dict[str, Any], revisions: Revisions) -> dict[str, Any]:
    revision = revisions.by_number[row["revision"]]
    return {"source": revision.source, "file": revision.file, "line": row["line"]}


def _links(warehouse: Warehouse, revisions: Revisions, condition: Condition) -> list[dict[str, Any]]:
    ends = {"from": IDENTIFIERS.alias(), "to": IDENTIFIERS.alias()}
    named = (table.c[part].label(f"{end} {part}") for end, table in ends.items() for part in PARTS)
    query = sa.select(LINKS, *named, (ends["from"].c.is_shared | ends["to"].c.is_shared).label("is_shared"))
    query = query.where(LINKS.c.first == ends["from"].c.number, LINKS.c.other == ends["to"].c.number, condition)
    return [
        {end: {part: link[f"{end} {part}"] for part in PARTS} for end in ends}
        | {"status": "refused" if link["is_refused"] else "shared" if link["is_shared"] else "active"}
        | _seen(link, revisions)
        for link in warehouse.rows(query.order_by(LINKS.c.revision, LINKS.c.line, LINKS.c.other))
    ]


def _rules(warehouse: Warehouse, numbers: set[int]) -> list[dict[str, Any]]:
    return [
        {name: rule[name] for name in ("number", "kind", "reason", "made_by", "made_at", "is_active")}
        for rule in warehouse.rows(sa.select(ENTITY_RULES).order_by(ENTITY_RULES.c.number))
        if numbers.intersection(json.loads(rule["one_side"]) + json.loads(rule["other_side"]))
    ]


def _records(warehouse: Warehouse, entity_id: str, revisions: Revisions) -> tuple[dict[str, int], list[dict[str, Any]]]:
    counts, records = dict[str, int](), []
    for name, dataset in registry.registered(warehouse).items():
        store = store_of(warehouse, dataset)
        is_about = sa.or_(*(store.live.c[stamp] == entity_id for stamp in store.stamps.values()))
        found = warehouse.frame(store.select([KEY, "_order", "_line"]).where(is_about))
        counts |= {name: found.height} if found.height else {}
        listed = (
            found.sort("_order").head(MOST_LISTED).with_columns(revision=revision_of(pl.col("_order")), line="_line")
        )
        records += [{"dataset": name, "key": row[KEY]} | _seen(row, revisions) for row in listed.to_dicts()]
    return counts, records


def conflicts(warehouse: Warehouse) -> dict[str, Any]:
    """Shared identifiers, each with the first identifiers of the rows that named it; and refused links."""
    revisions = Revisions(warehouse)
    naming: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for link in _links(
        warehouse, revisions, LINKS.c.other.in_(sa.select(IDENTIFIERS.c.number).where(IDENTIFIERS.c.is_shared))
    ):
        naming.setdefault(tuple(link["to"].values()), []).append(
            link["from"] | {name: link[name] for name in ("source", "file", "line")}
        )
    shared = warehouse.frame(
        sa.select(*(IDENTIFIERS.c[part] for part in PARTS))
        .where(IDENTIFIERS.c.is_shared)
        .order_by(IDENTIFIERS.c.number)
    )
    return {
        "conflicts": [
            dict(zip(PARTS, parts, strict=True))
            | {"count": len(naming.get(parts, [])), "named_by": naming.get(parts, [])[:MOST_LISTED]}
            for parts in shared.iter_rows()
        ],
        "refused_links": _links(warehouse, revisions, LINKS.c.is_refused),
    }


def entities_of(warehouse: Warehouse, identifiers: pl.Series) -> list[dict[str, Any]]:
    owners = sa.select(IDENTIFIERS.c.entity).where(IDENTIFIERS.c.number.in_(identifiers.to_list()))
    entities = warehouse.rows(sa.select(ENTITIES).where(ENTITIES.c.entity.in_(owners)).order_by(ENTITIES.c.entity))
    named = sa.select(*(IDENTIFIERS.c[part] for part in PARTS)).order_by(IDENTIFIERS.c.number)
    return [
        entity_fields(each) | {"identifiers": warehouse.rows(named.where(IDENTIFIERS.c.entity == each["entity"]))}
        for each in entities
    ]
