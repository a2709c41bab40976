"""`rowcall entity`."""

import json
from typing import Annotated, Any

from cyclopts import App, Parameter

from rowcall.cli.app import COMMON, Common, app
from rowcall.cli.terminal import print_fields, print_records, say
from rowcall.contracts.errors import UsageError

entity = App(name="entity", help="People and businesses: evidence, checks and corrections.")
app.command(entity)

Reference = Annotated[
    str, Parameter(help="An entity's id, or an identifier as VALUE, TYPE:VALUE or URI:TYPE[@COUNTRY]:VALUE.")
]
Reason = Annotated[str | None, Parameter(help="Why; kept with the rule.")]
_MIXED = "it would join an individual and a business"


@entity.command
def show(reference: Reference, /, *, common: Common = COMMON) -> None:
    """Show an entity's fields and records, and the file and line that gave each field and link."""
    common.print(common.workspace.entity(reference), _show_entity)


@entity.command
def verify(
    reference: Reference,
    /,
    *,
    first_name: str | None = None,
    last_name: str | None = None,
    date_of_birth: str | None = None,
    identifier: Annotated[
        list[str] | None, Parameter(help="SYSTEM=VALUE; may be repeated.", consume_multiple=False)
    ] = None,
    claims: Annotated[str, Parameter(help="The claims as one JSON object.")] = "{}",
    common: Common = COMMON,
) -> int:
    """Check claimed details against an entity's own."""
    try:
        claimed = {**json.loads(claims)}
    except (ValueError, TypeError):
        raise UsageError.of("invalid_claims", "`--claims` must be a JSON object.") from None
    options: dict[str, Any] = {"first_name": first_name, "last_name": last_name, "date_of_birth": date_of_birth}
    pairs = (pair.split("=", 1) for pair in identifier or ())
    options["identifiers"] = [dict(zip(("system", "value"), pair, strict=False)) for pair in pairs]
    claimed |= {name: value for name, value in options.items() if value}
    result = common.workspace.verify_entity(reference, **claimed)
    errors = [f"  {error['pointer']}: {error['message']}" for error in result["errors"]]
    common.print(result, lambda _: say(result["status"], *errors))
    return int(result["status"] != "verified")


@entity.command
def merge(one: Reference, other: Reference, /, *, reason: Reason = None, common: Common = COMMON) -> None:
    """Make two entities one, now and in later loads. The older id survives."""
    common.print(common.workspace.merge_entities(one, other, reason), _show_entity)


@entity.command
def split(
    reference: Reference,
    /,
    *identifiers: Annotated[str, Parameter(help="The identifiers to split off; the first argument, if none is given.")],
    reason: Reason = None,
    common: Common = COMMON,
) -> None:
    """Keep some identifiers apart from the rest of their entity, now and in later loads."""
    common.print(common.workspace.split_entity(reference, *identifiers, reason=reason), _show_sides)


@entity.command
def conflicts(*, common: Common = COMMON) -> None:
    """List the shared identifiers and refused links, which join no entities."""

    def show_conflicts(result: dict[str, Any]) -> None:
        shared = [
            conflict
            | {"named_by": ", ".join(other["id_number"] for other in conflict["named_by"][:5]), "why": _why(conflict)}
            for conflict in result["conflicts"]
        ]
        print_records(shared, *_parts(shared), "count", "named_by", *["why"] * any(row["why"] for row in shared))
        _show_links(result["refused_links"], "Refused links")
        if not shared and not result["refused_links"]:
            say("No conflicts.")

    common.print(common.workspace.entity_conflicts(), show_conflicts)


def _show_entity(result: dict[str, Any]) -> None:
    print_fields({name: result[name] or None for name in ("legal_entity_id", "record_counts")})
    say(*(f"Merged into it: {merged}" for merged in result["merged_ids"]))
    fields = [origin | {"value": result[origin["field"]]} for origin in result["fields"]]
    print_records(fields, "field", "value", "source", "file", "line", title="Fields")
    print_records(result["identifiers"], *_parts(result["identifiers"]), "file", "line", title="Identifiers")
    _show_links(result["links"], "Links")
    print_records(result["rules"], "number", "kind", "is_active", "made_by", "made_at", "reason", title="Rules")
    records = [record | {"fields": ", ".join(record["fields"])} for record in result["records"]]
    print_records(records, "dataset", "key", "fields", "file", "line", title="Records")


def _show_sides(result: dict[str, Any]) -> None:
    sides = result["entities"]
    print_records(sides, "legal_entity_id", "first_name", "last_name", "business_name")
    kept = [side | identifier for side in sides for identifier in side["identifiers"]]
    print_records(kept, "legal_entity_id", *_parts(kept), title="Identifiers")


def _show_links(links: list[dict[str, Any]], title: str) -> None:
    from rowcall.contracts.mappings.identifiers import written_out

    rows = [link | {end: written_out(link[end]) for end in ("from", "to")} | {"why": _why(link)} for link in links]
    print_records(rows, "from", "to", "status", "file", "line", *["why"] * any(row["why"] for row in rows), title=title)


def _why(conflict: dict[str, Any]) -> str | None:
    return _MIXED if conflict.get("reason") else None


def _parts(identifiers: list[dict[str, Any]]) -> list[str]:
    """The columns for identifiers. Most have no country."""
    return ["uri", "id_type", "id_number", *["country"] * any(identifier["country"] for identifier in identifiers)]
