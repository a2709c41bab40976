"""Is this really you? Claimed details against an entity's own. No answer gives a stored value away."""

import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import ENTITIES, IDENTIFIERS
from rowcall.contracts.columns.values import to_text
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import UsageError, json_pointer, suggestion
from rowcall.contracts.types import conversion
from rowcall.tasks.entities.lookup import find_entity

LEAST_SIMILARITY = {"last_name": 0.85, "first_name": 0.80}
_CLAIMS = (*LEAST_SIMILARITY, "date_of_birth", "identifiers")


def verify(warehouse: Warehouse, reference: str, claims: Mapping[str, Any]) -> dict[str, Any]:
    for name in claims.keys() - _CLAIMS:
        raise UsageError.of("invalid_claims", f"`{name}` cannot be verified. {suggestion(name, _CLAIMS)}")
    claims = {name: claim for name, claim in claims.items() if claim is not None and claim != [] and str(claim).strip()}
    if not claims:
        raise UsageError.of(
            "no_claims", f"Nothing is claimed, so nothing can be verified. Give any of: {', '.join(_CLAIMS)}."
        )
    entity = find_entity(warehouse, reference).entity
    (row,) = warehouse.rows(sa.select(ENTITIES).where(ENTITIES.c.entity == entity))
    failed = list(_failed_fields(row, claims))
    if "identifiers" in claims:
        failed += _failed_identifiers(
            warehouse.rows(sa.select(IDENTIFIERS).where(IDENTIFIERS.c.entity == entity)), claims["identifiers"]
        )
    errors = [
        {"code": code, "message": message, "pointer": json_pointer(*path), "field": path[0]}
        for path, code, message in failed
    ]
    return {
        "status": "not_verified" if errors else "verified",
        "legal_entity_id": row["legal_entity_id"],
        "errors": errors,
    }


Failure = tuple[tuple[str | int, ...], str, str]


def _failed_fields(stored: dict[str, Any], claims: Mapping[str, Any]) -> Iterator[Failure]:
    for name in (name for name in _CLAIMS[:-1] if name in claims):
        if stored[name] is None:
            yield (name,), "not_on_record", f"The entity has no {name} to compare with."
        elif not _matches(name, claims[name], stored[name]):
            yield (name,), "mismatch", f"The {name} does not match."


def _matches(name: str, claimed: object, stored: object) -> bool:
    from rapidfuzz.distance import Jaro

    if name in LEAST_SIMILARITY:
        return round(Jaro.similarity(_plain(claimed), _plain(stored)), 9) >= LEAST_SIMILARITY[name]
    if (day := conversion.literal(str(claimed), Field(name=name, type="date")).values.item()) is None:
        raise UsageError.of("invalid_claims", "Write the date of birth as 1990-12-31.")
    return bool(day == stored)


def _plain(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", to_text(name)).casefold().split())


def _failed_identifiers(stored: list[dict[str, Any]], claimed: object) -> Iterator[Failure]:
    for index, each in enumerate(claimed if isinstance(claimed, list) else [None]):
        if not (
            isinstance(each, dict) and (each.get("system") or each.get("uri")) and to_text(each.get("value")).strip()
        ):
            raise UsageError.of(
                "invalid_claims", "`identifiers` is a list of objects, each with a `system` and a `value`."
            )
        value, id_type = to_text(each["value"]).strip(), each.get("id_type") or each.get("type")
        candidates = (
            own
            for own in stored
            if own["uri"] == (each.get("system") or each["uri"]) and id_type in (None, own["id_type"])
        )
        if not any(
            own["id_number"] == (value.lower() if own["id_type"].lower() == "email" else value) for own in candidates
        ):
            yield ("identifiers", index), "mismatch", "The entity has no such identifier."
