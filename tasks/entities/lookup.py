"""Finds an entity, and shows the evidence for it."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, entity_rules, identifier_graph
from rowcall.connectors.warehouse.stores.ledger import ledger_of
from rowcall.connectors.warehouse.stores.positions import revision_of
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.contracts.columns.series import repeat
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.contracts.mappings.identifiers import ALL_PARTS, COUNTRY, normalized, tidied, tidied_countries
from rowcall.tasks.entities import countries, fields

_MOST_LISTED = 100
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class EntityMatch(NamedTuple):
    entity: int
    identifier: int | None
    """The number of the identifier that matched, or None if the entity was found by its id."""


def find_entity(warehouse: Warehouse, reference: str) -> EntityMatch:
    """Finds an entity by its id, an id that was merged into it, or an identifier. Raises unless there is just one."""
    entity_id = reference.strip().lower()
    if _UUID.fullmatch(entity_id) and (entity := entity_records.entity_with_id(warehouse, entity_id)):
        return EntityMatch(entity, None)
    matches = find_identifiers(warehouse, reference)
    entities = matches["entity"].drop_nulls().unique()
    if entities.len() > 1:
        at = "@" * bool(matches[COUNTRY].count())
        kinds = sorted({f"{row['uri']}:{row['id_type']}{at}{row[COUNTRY] or ''}" for row in matches.to_dicts()})
        message = (
            f"Several entities have that value ({', '.join(kinds)}). Write it as URI:TYPE{at and '@COUNTRY'}:VALUE."
        )
        raise UsageError.of("entity_ambiguous", message)
    if entities.is_empty() and matches["is_shared"].any():
        raise RowcallError.of("entity_not_found", "That identifier is shared, so it names no one entity.")
    if entities.is_empty():
        raise RowcallError.of("entity_not_found", "No entity has that id or identifier.")
    return EntityMatch(entities.item(), matches.drop_nulls("entity").item(0, "number"))


def find_identifiers(warehouse: Warehouse, reference: str) -> pl.DataFrame:
    """Finds the stored identifiers that match `VALUE`, `TYPE:VALUE` or `URI:TYPE:VALUE`. E-mails ignore letter case.

    `TYPE@COUNTRY` keeps those of one country, and `TYPE@` those with none.
    """
    pieces, matches = reference.strip().split(":"), []
    splits = [(":".join(pieces[:start]), ":".join(pieces[start:])) for start in range(len(pieces))]
    values = pl.Series([value for _, value in splits])
    candidates = identifier_graph.with_values(warehouse, normalized(pl.concat([values, values.str.to_lowercase()])))
    for prefix, value in splits:
        rows = candidates.filter(pl.col("id_number") == tidied(candidates["id_type"], repeat(value, candidates.height)))
        kind, at, country = prefix.rpartition("@")
        matches.append(_of_kind(rows, prefix) if prefix else rows)
        matches += [_of_country(warehouse, _of_kind(rows, kind), country)] if at else []
    return pl.concat(matches).unique("number").sort("number")


def _of_kind(identifiers: pl.DataFrame, kind: str) -> pl.DataFrame:
    is_email = pl.col("id_type").str.to_lowercase() == "email"
    spellings = (pl.col("id_type"), pl.concat_str("uri", "id_type", separator=":"))
    tests = ((text == kind) | (is_email & (text.str.to_lowercase() == kind.lower())) for text in spellings)
    return identifiers.filter(pl.any_horizontal(tests))


def _of_country(warehouse: Warehouse, identifiers: pl.DataFrame, country: str) -> pl.DataFrame:
    exact = identifiers.filter(pl.col(COUNTRY).eq_missing(tidied_countries(pl.Series([country])).item()))
    return exact if exact.height else identifiers.filter(countries.is_open(warehouse))


def spelled_out(reference: str) -> pl.DataFrame:
    """The parts of an identifier that is given in full, as they would be stored."""
    uri, kind, value = reference.strip().rsplit(":", 2)
    id_type, _, country = kind.partition("@")
    given = pl.DataFrame([(uri, id_type, value, country)], ALL_PARTS, orient="row")
    tidy = {"id_number": tidied(given["id_type"], given["id_number"]), COUNTRY: tidied_countries(given[COUNTRY])}
    return given.with_columns(**tidy)


def entity_fields(row: dict[str, Any]) -> dict[str, Any]:
    """A stored entity's id and fields, with the JSON ones parsed."""
    parsed = {name: load_json(row[name]) for name in ("address", "attributes") if row[name]}
    return {name: row[name] for name in ("legal_entity_id", *entity_records.FIELDS)} | parsed


def show_entity(warehouse: Warehouse, reference: str) -> dict[str, Any]:
    """An entity's fields, with its identifiers, links, rules and records, and the line that each came from."""
    entity, revisions = find_entity(warehouse, reference).entity, Revisions(warehouse)
    (row,) = entity_records.entities(warehouse, [entity]).to_dicts()
    members = identifier_graph.members(warehouse, [entity]).sort("number")
    counts, records = {}, []
    for name, live in entity_records.dataset_records(warehouse, row["legal_entity_id"]):
        if live.height:
            counts[name] = live.height
            oldest = live.sort("_order").head(_MOST_LISTED)
            listed = oldest.select(
                dataset=pl.lit(name), key=KEY, fields="fields", revision=revision_of(pl.col("_order")), line="_line"
            )
            records += listed.to_dicts()
    origins = fields.origins(ledger_of(warehouse, built_in(LEGAL_ENTITY)), entity)
    return entity_fields(row) | {
        "fields": _with_files(origins.to_dicts(), revisions),
        "identifiers": _with_files(
            _at_first_rows(warehouse, members).select(*ALL_PARTS, "revision", "line").to_dicts(), revisions
        ),
        "links": _with_files(identifier_graph.links_of_entity(warehouse, entity), revisions),
        "merged_ids": entity_records.merged_ids(warehouse, row["legal_entity_id"]),
        "rules": entity_rules.naming(warehouse, members["number"]),
        "record_counts": counts,
        "records": _with_files(records, revisions),
    }


def _at_first_rows(warehouse: Warehouse, members: pl.DataFrame) -> pl.DataFrame:
    """An entity's identifiers, each with the `revision` and `line` of the first standing row that has it."""
    placing = ["occurred_at", "_order", "_line"]
    described = entity_records.descriptions(
        warehouse, members["primary_id"].drop_nulls().alias("_subject"), ["_subject", *placing]
    )
    described = described.join(members, left_on="_subject", right_on="primary_id").select("number", *placing)
    linked = identifier_graph.links_from(warehouse, members["number"]).select(pl.col("other").alias("number"), *placing)
    firsts = pl.concat([described, linked]).sort(placing).unique("number", keep="first")
    return members.update(firsts.select("number", revision=revision_of(pl.col("_order")), line="_line"), on="number")


def conflicts(warehouse: Warehouse) -> dict[str, Any]:
    """Reports the refused links, and each shared identifier with the first identifiers of the rows that listed it."""
    revisions, named_by, types = Revisions(warehouse), defaultdict(list), defaultdict[object, list[str | None]](list)
    for link in _with_files(identifier_graph.links_to_shared(warehouse), revisions):
        origin = {name: link[name] for name in ("source", "file", "line")}
        named_by[parts := tuple(link["to"].values())].append(link["from"] | origin)
        types[parts] += link["entity_types"]
    refused = _with_files(identifier_graph.refused_links(warehouse), revisions)
    return {
        "conflicts": [
            dict(zip(ALL_PARTS, parts, strict=True))
            | {
                "count": len(named_by[parts]),
                "named_by": named_by[parts][:_MOST_LISTED],
                "reason": _reason(types[parts]),
            }
            for parts in identifier_graph.shared(warehouse).iter_rows()
        ],
        "refused_links": [link | {"reason": _reason(link["entity_types"])} for link in refused],
    }


def _reason(entity_types: list[str | None]) -> str | None:
    return "individual_and_business" if len(set(entity_types) - {None}) > 1 else None


def _with_files(rows: list[dict[str, Any]], revisions: Revisions) -> list[dict[str, Any]]:
    """Puts the `source` and `file` in the place of each row's `revision`."""
    for row in rows:
        revision, line = revisions.by_number[row.pop("revision")], row.pop("line")
        row |= {"source": revision.source, "file": revision.file, "line": line}
    return rows


def entities_of(warehouse: Warehouse, primary_ids: pl.Series) -> list[dict[str, Any]]:
    """The entities that these primary ids belong to, each with its fields and identifiers."""
    entities = identifier_graph.with_primary_ids(warehouse, primary_ids)["entity"].unique()
    members = identifier_graph.members(warehouse, entities).sort("number")
    return [
        entity_fields(row) | {"identifiers": members.filter(entity=row["entity"]).select(ALL_PARTS).to_dicts()}
        for row in entity_records.entities(warehouse, entities).to_dicts()
    ]
