"""`identity.prefer` ranks the sources that an entity's fields come from."""

import json
from itertools import permutations

import pytest

from rowcall.connectors.warehouse.stores import ledger
from tests.support.space import custom, slow

FIELDS = {"last_name": "{{ msg.last }}", "phone": "{{ msg.phone }}"}
IDENTIFIER = {"uri": "u", "id_type": "patient", "id_number": "{{ msg.id }}"}
PREFER = {"*": ["ehr", "billing"], "phone": "crm"}


def declare(space, prefer=PREFER):
    """Three sources share a mapping, and `visits` has the same fields as MDM input."""
    space.settings(identity={"prefer": prefer})
    space.mapping("person", "legal_entity", json.dumps(FIELDS | {"identifications": [IDENTIFIER]}, indent=1))
    space.dataset("t", {"id": "string"})
    subject = FIELDS | {"identifiers": [{"uri": "u", "type": "patient", "value": "{{ msg.id }}"}]}
    space.mapping("visit", "t", {"id": "{{ msg.id }}"}, mdm_input_config=custom(json.dumps(subject, indent=1)))
    for name in ("ehr", "billing", "crm", "visits"):
        space.source("visit" if name == "visits" else "person", name=name, path=f"inbox/{name}_{{date}}.csv")


def load(space, source, day, *lines):
    return space.load("\n".join(["id,last,phone", *lines, ""]), f"{source}_2026-03-{day:02}.csv")["batch_id"]


def golden(space):
    return space.rows("select last_name, phone from legal_entities order by all")


def origins(space, reference="P1"):
    return {origin["field"]: (origin["file"], origin["line"]) for origin in space.entity(reference)["fields"]}


FILES = [("ehr", 1, "P1,Old,111"), ("ehr", 2, "P1,Lee,"), ("billing", 3, "P1,LEE,333")]


@pytest.mark.parametrize("files", [FILES, *map(slow, list(permutations(FILES))[1:])])
def test_the_best_source_with_a_value_wins_in_any_order(space, files):
    declare(space)
    for file in files:
        load(space, *file)
    assert golden(space) == [("Lee", "111")]
    load(space, "crm", 1, "P2,Roy,", "P1,Lea,222")
    assert golden(space) == [("Lee", "222"), ("Roy", None)]
    assert origins(space) == {"last_name": ("inbox/ehr_2026-03-02.csv", 2), "phone": ("inbox/crm_2026-03-01.csv", 3)}
    assert "phone 222 crm inbox/crm_2026-03-01.csv 3" in " ".join(space.command("entity", "show", "P1")[1].split())


def test_a_changed_ranking_applies_to_stored_entities_and_is_reported(either):
    space = either
    declare(space, {})
    load(space, "ehr", 1, "P1,Lee,111", "P2,Roy,222", "P3,Fox,")
    load(space, "billing", 2, "P1,LEE,111", "P2,ROY,999", "P3,Fox,")
    before = golden(space)
    declare(space)
    note = "the fields of 2 of the entities: last_name in 2, phone in 1."
    assert note in "".join(space.command("ingest", "--dry-run")[1:])
    assert golden(space) == before
    assert note in "".join(space.command("ingest")[1:])
    assert golden(space) == [("Fox", None), ("Lee", "111"), ("Roy", "222")]
    assert "prefer" not in "".join(space.command("ingest")[1:])
    declare(space, {})
    space.ingest()
    assert golden(space) == before


@pytest.mark.slow
def test_mdm_input_of_a_better_source_wins_while_that_source_has_it(either):
    space = either
    declare(space, {"*": ["visits"]})
    space.source("visit", name="crm", path="inbox/crm_{date}.csv")
    load(space, "billing", 1, "P1,LEE,")
    load(space, "crm", 2, "P1,Lee,")
    assert golden(space) == [("LEE", None)]
    batch = load(space, "visits", 3, "P1,Lee,")
    assert golden(space) == [("Lee", None)]
    space.command("batches", "revert", batch)
    assert golden(space) == [("LEE", None)]
    space.command("batches", "restore", batch)
    assert origins(space) == {"last_name": ("inbox/visits_2026-03-03.csv", 2)}
    assert golden(space) == [("Lee", None)]


@pytest.mark.parametrize("shortened_by", ["summary", "prune"])
@pytest.mark.slow
def test_a_source_keeps_its_say_when_the_ledger_is_shortened(space, monkeypatch, shortened_by):
    """The best source says the same as another, which says it both first and last."""
    if shortened_by == "summary":
        monkeypatch.setattr(ledger, "_LEAST_COST_TO_SUMMARISE", 0)
    declare(space, {})
    for day, (source, name) in enumerate([("crm", "Lee"), ("ehr", "Lee"), ("crm", "Lee"), ("billing", "LEE")], 1):
        space.write(f"inbox/{source}_2020-03-0{day}.csv", f"id,last,phone\nP1,{name},\n")
    space.ingest()
    if shortened_by == "prune":
        assert space.command("prune", "--older-than", "0s")[0] == 0
    declare(space)
    space.ingest()
    assert origins(space) == {"last_name": ("inbox/ehr_2020-03-02.csv", 2)}
    assert golden(space) == [("Lee", None)]


def test_check_finds_the_mistakes_in_a_ranking(space):
    declare(space, {"*": ["ehr", "biling", "ehr"], "phon": ["crm"]})
    code, report = space.json("check")
    assert code == 2
    assert sorted(error["message"] for error in report["errors"]) == [
        "There is no field `phon`. Did you mean `phone`?",
        "There is no source `biling`. Did you mean `billing`?",
        "`ehr` is listed twice. Remove one.",
    ]
    declare(space, {"*": ["plain"]})
    space.source("t", name="plain", path="plain.csv")
    assert "preference_unused" in [warning["code"] for warning in space.json("check")[1]["warnings"]]
