"""Visits that are about a patient, and name their provider in an `entity` field."""

from tests.support.space import subject

HEADER = "id,patient,npi,name,fee\n"


def party(*columns, **fields):
    """MDM input for a `fields` template, with an identifier for each column, whose type is the column's name."""
    listed = [{"uri": "u", "type": name, "value": f"{{{{ msg.{name} }}}}"} for name in columns]
    return {"identifiers": listed, **{name: f"{{{{ msg.{column} }}}}" for name, column in fields.items()}}


def declare(space, provider="entity", name="provider", **dataset):
    space.dataset("visits", {"id": "string", "fee": "int", name: provider}, **dataset)
    template = {"id": "{{ msg.id }}", "fee": "{{ msg.fee }}", name: party("npi", last_name="name")}
    space.mapping("visit", "visits", template, mdm_input_config=subject("patient"))
    space.source("visit", path="inbox/{date}.csv")
    return space


def night(space, day, *lines):
    """Loads a day's file, and returns its counts."""
    return space.counts(HEADER + "".join(f"{line}\n" for line in lines), f"2026-03-{day:02}.csv")


def id_of(space, identifier):
    return space.entity(identifier)["legal_entity_id"]


def providers(space, view="visits", column="provider"):
    """Each row's key and its provider's last name, in order of key and time."""
    names = dict(space.rows("select legal_entity_id, last_name from legal_entities")) | {None: None}
    return [(key, names[id]) for key, id in space.rows(f"select id, {column} from {view} order by id, occurred_at")]
