"""An erased subject stays out when keys or identifiers are later spelled in another way."""

import json

import pytest

from tests.support.space import custom

FILE = "id,patient,doctor,v\na1,p1,d1,1\na2,p2,d1,2\na3,p3,d2,3\n"


def who(column, kind="patient", filters=""):
    return {"identifiers": [{"uri": "{{ msg.source_uri }}", "type": kind, "value": f"{{{{ msg.{column}{filters} }}}}"}]}


def declare(space, key="{{ msg.id }}", about=None, doctor=None, uri="clinic", name="m", v="{{ msg.v }}", is_keyed=True):
    space.dataset("t", {"id": "string", "v": "int", "doctor": "entity"}, ("id",) if is_keyed else None)
    space.write("mappings/about.liquid", json.dumps(about or who("patient"), indent=1))
    record = json.dumps({"id": key, "v": v, "doctor": doctor or who("doctor", "npi")}, indent=1)
    mapping = {"template_config": custom(record), "mdm_input_config": {"type": "custom", "file": "about.liquid"}}
    space.write(f"mappings/{name}.yaml", mapping | {"generic_table_id": "t"})
    space.source(name, path="inbox/{date}.csv", uri=uri, max_deleted="100%")


def erase(space, *subject, **options):
    declare(space, **options)
    space.load(FILE, "2026-03-01.csv")
    assert space.command("erase", *subject, "--yes")[0] == 0


def read_again_and_next_night(space):
    assert space.command("reload", "t")[0] == 0
    return space.counts(FILE, "2026-03-02.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "change"),
    [
        (("t", "a1"), {"key": "EU-{{ msg.id | upcase }}"}),
        (("t", "a1"), {"key": "{{ msg.patient }}", "name": "renamed"}),
        (("--entity", "p1"), {"about": who("patient", "mrn", " | upcase")}),
        (("--entity", "p1"), {"uri": "hospital"}),
    ],
    ids=["key", "mapping", "identifier", "uri"],
)
def test_the_subject_stays_out(either, subject, change):
    erase(either, *subject)
    declare(either, **change)
    assert read_again_and_next_night(either) == {"read": 3, "filtered": 1, "unchanged": 2}
    assert either.column("select distinct v from t_history order by 1") == [2, 3]


@pytest.mark.slow
def test_a_row_with_no_key_stays_out_when_its_values_are_mended(space):
    erase(space, "t", "inbox/2026-03-01.csv|2", is_keyed=False)
    declare(space, v="{{ msg.v | times: 100 }}", is_keyed=False)
    assert space.command("reload", "t")[0] == 0
    assert space.column("select v from t order by 1") == [200, 300]


def test_an_erased_party_stays_blank(space):
    erase(space, "--entity", "d1")
    declare(space, doctor=who("doctor", "npi", " | upcase"))
    read_again_and_next_night(space)
    assert space.column("select id from t where doctor is null order by 1") == ["a1", "a2"]


@pytest.mark.slow
def test_a_mapping_that_named_the_wrong_party_keeps_nobody_else_out(space):
    erase(space, "--entity", "d2", about=who("doctor", "npi"))
    declare(space)
    read_again_and_next_night(space)
    assert space.rows("select id, doctor is null from t order by 1") == [("a1", False), ("a2", False), ("a3", True)]
