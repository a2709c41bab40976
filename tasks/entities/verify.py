"""Checks claimed personal details against an entity's stored ones. The result never reveals a stored value."""

import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, identifier_graph
from rowcall.contracts.columns.series import repeat
from rowcall.contracts.columns.values import to_text
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import UsageError, json_pointer, suggestion
from rowcall.contracts.mappings.identifiers import COUNTRY, tidied, tidied_countries
from rowcall.contracts.types import conversion
from rowcall.tasks.entities import countries
from rowcall.tasks.entities.lookup import find_entity

_LEAST_SIMILARITY = {"last_name": 0.85, "first_name": 0.80}
_FIELDS = (*_LEAST_SIMILARITY, "date_of_birth")
_CLAIMS = (*_FIELDS, "identifiers")


def verify(warehouse: Warehouse, reference: str, claims: Mapping[str, Any]) -> dict[str, Any]:
    """Says whether the claimed names, date of birth and identifiers all fit the entity, and which do not."""
    if unknown := [name for name in claims if name not in _CLAIMS]:
        raise UsageError.of("invalid_claims", f"`{unknown[0]}` cannot be verified. {suggestion(unknown[0], _CLAIMS)}")
    claims = {name: claim for name, claim in claims.items() if claim is not None and claim != [] and str(claim).strip()}
    if not claims:
        message = f"Nothing is claimed, so nothing can be verified. Give any of: {', '.join(_CLAIMS)}."
        raise UsageError.of("no_claims", message)
    entity = find_entity(warehouse, reference).entity
    (row,) = entity_records.entities(warehouse, [entity]).to_dicts()
    errors = list(_field_errors(row, claims))
    if "identifiers" in claims:
        members = identifier_graph.members(warehouse, [entity]).with_columns(is_open=countries.is_open(warehouse))
        errors += _identifier_errors(members, claims["identifiers"])
    status = "not_verified" if errors else "verified"
    return {"status": status, "legal_entity_id": row["legal_entity_id"], "errors": errors}


def _error(code: str, message: str, field: str, *indexes: int) -> dict[str, str]:
    return {"code": code, "message": message, "pointer": json_pointer(field, *indexes), "field": field}


def _field_errors(stored: dict[str, Any], claims: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    for name in (name for name in _FIELDS if name in claims):
        if stored[name] is None:
            yield _error("not_on_record", f"The entity has no {name} to compare with.", name)
        elif not _matches(name, claims[name], stored[name]):
            yield _error("mismatch", f"The {name} does not match.", name)


def _matches(name: str, claimed: object, stored: object) -> bool:
    """Whether a claimed name is close enough to the stored one, or a claimed date is the same day."""
    from rapidfuzz.distance import Jaro

    if name in _LEAST_SIMILARITY:
        return round(Jaro.similarity(_normalized(claimed), _normalized(stored)), 9) >= _LEAST_SIMILARITY[name]
    if (day := conversion.literal(str(claimed), Field(name=name, type="date")).values.item()) is None:
        raise UsageError.of("invalid_claims", "Write the date of birth as 1990-12-31.")
    return bool(day == stored)


def _normalized(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", to_text(name)).casefold().split())


def _identifier_errors(stored: pl.DataFrame, claimed: object) -> Iterator[dict[str, str]]:
    if not (isinstance(claimed, list) and all(map(_is_identifier, claimed))):
        raise UsageError.of("invalid_claims", "`identifiers` is a list of objects, each with a `system` and a `value`.")
    for index, claim in enumerate(claimed):
        uri, id_type = claim.get("system") or claim["uri"], claim.get("id_type") or claim.get("type")
        value = repeat(to_text(claim.get("value", claim.get("id_number"))), stored.height)
        tests = [pl.col("uri") == to_text(uri), pl.col("id_number") == tidied(stored["id_type"], value)]
        if id_type:
            tests.append(pl.col("id_type") == to_text(id_type))
        if country := tidied_countries(pl.Series([to_text(claim.get(COUNTRY))])).item():
            tests.append((pl.col(COUNTRY) == country) | pl.col("is_open"))
        if stored.filter(tests).is_empty():
            yield _error("mismatch", "The entity has no such identifier.", "identifiers", index)


def _is_identifier(claim: object) -> bool:
    if not isinstance(claim, dict):
        return False
    return bool(
        (claim.get("system") or claim.get("uri")) and to_text(claim.get("value", claim.get("id_number"))).strip()
    )
