"""A column that was renamed or misspelled never blanks a field, and one that is merely optional stops nothing."""

import json

import pytest


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "content"), [("f.csv", "id,stauts\n1,paid\n"), ("f.jsonl", lines({"id": 1, "stauts": "paid"}))]
)
def test_a_misspelled_column_refuses_the_first_file(space, name, content):
    space.table({"id": "string", "status": {"type": "string", "default": "new"}})
    assert "`aliases: {status: stauts}`" in space.refusal(content, name)
    space.source("t", optional_columns=["status"])
    assert space.load(content, name)["warnings"] == []


def test_a_field_that_nothing_feeds_is_a_warning(space):
    space.table({"id": "string", "status": "string", "first_name": "string"})
    (warning,) = space.load("id,last_name\n1,Lee\n")["warnings"]
    assert (warning["code"], "`status`, `first_name` of `t`" in warning["message"]) == ("unfed_field", True)
    assert space.load("id,last_name\n2,Kim\n")["warnings"] == []


def test_another_number_is_no_slip_of_the_pen(space):
    space.table({"id": "string", "address2": "string"})
    assert space.counts("id,address1\n1,High St\n") == {"read": 1, "created": 1}


@pytest.fixture
def nested(space):
    space.dataset("t", {"id": "string", "note": "string", "city": "string"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "note": "{{ msg.note }}", "city": "{{ msg.home.city }}"})
    space.source("m")
    space.load(lines({"id": 1, "note": "a", "extra": 1, "home": {"city": "Ely", "zip": 1}}), "a.jsonl")
    return space


def test_a_key_that_one_row_had_may_be_optional(nested):
    assert nested.counts(lines({"id": 2, "extra": 1, "home": {"zip": 2}}), "b.jsonl") == {"read": 1, "created": 1}


@pytest.mark.parametrize(
    ("row", "lost"),
    [
        ({"id": 2, "remark": "b", "home": {"city": "Ely"}}, "`note`"),
        ({"id": 2, "note": "b", "home": {"town": "Ely"}}, "`home.city`"),
    ],
)
def test_a_key_that_a_new_one_replaces_is_refused(nested, row, lost):
    assert f"no column {lost}" in nested.refusal(lines(row), "b.jsonl")


def test_a_key_that_many_rows_had_may_not_vanish(nested):
    nested.load(lines(*({"id": n, "note": "a"} for n in range(10))), "b.jsonl")
    assert "no column `note`" in nested.refusal(lines({"id": 2}), "c.jsonl")


def test_several_renamed_columns_get_one_message_with_the_likely_ones(space):
    old = ["Province/State", "Country/Region", "Last Update", "Latitude", "Longitude", "Confirmed", "Deaths"]
    space.dataset("t", {f"f{n}": "string" for n in range(len(old))}, key=None)
    space.mapping("m", "t", {f"f{n}": f'{{{{ msg["{name}"] }}}}' for n, name in enumerate(old)})
    space.source("m")
    content = "FIPS,Admin2,Province_State,Country_Region,Last_Update,Lat,Long_,Confirmed,Deaths\n1,a,b,c,d,2,3,4,5\n"
    (error,) = space.load(content)["errors"]
    aliases = "Country/Region: Country_Region, Last Update: Last_Update, Latitude: Lat, Longitude: Long_, Province/State: Province_State"
    assert f"`aliases: {{{aliases}}}`" in error["message"]
    space.write("sources/s.yaml", f"path: inbox/*\nmappings: [m]\naliases: {{{aliases}}}\n")
    assert space.counts(content) == {"read": 1, "created": 1}
