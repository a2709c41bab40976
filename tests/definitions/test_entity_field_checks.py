"""What `check` and `try` say of fields of type `entity`."""

import json

import pytest

from rowcall import RowcallError
from tests.support.visits import declare, party

NPI = {"uri": "u", "type": "npi", "value": "{{ msg.npi }}"}


def problems(space):
    with pytest.raises(RowcallError) as raised:
        space.check()
    return raised.value.problems


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("{{ msg.npi }}", "mdm_input_invalid"),
        ([NPI], "mdm_input_invalid"),
        ({"last_name": "{{ msg.name }}"}, "mdm_identifier_missing"),
        ({"identifiers": [{"type": "npi", "value": "{{ msg.npi }}"}]}, "mdm_input_invalid"),
        ({"identifiers": [NPI], "frist_name": "{{ msg.name }}"}, "unknown_mdm_key"),
        ({"identifiers": [NPI | {"value": "{{ msg.npi | uuid }}"}]}, "unstable_key"),
    ],
)
@pytest.mark.parametrize("is_json", [False, True])
def test_a_mistake_in_the_template_names_the_field(space, written, code, is_json):
    declare(space)
    template = {"id": "{{ msg.id }}", "provider": written}
    space.mapping("visit", "visits", json.dumps(template, indent=1) if is_json else template)
    assert [(problem.code, "`provider" in problem.message) for problem in problems(space)] == [(code, True)]


@pytest.mark.parametrize(
    "written",
    [
        '{% if msg.npi != blank %}{"identifiers": [' + json.dumps(NPI) + "]}{% else %}null{% endif %}",
        "{{ msg.provider | to_json }}",
    ],
)
def test_a_party_may_be_conditional_or_passed_on(space, written):
    declare(space)
    space.mapping("visit", "visits", '{"id": "{{ msg.id }}", "provider": ' + written + " }")
    assert space.check()["warnings"] == []
    rows = [{"id": "a", "npi": "N1", "provider": {"identifiers": [NPI | {"value": "N1"}]}}, {"id": "b"}]
    space.source("visit")
    space.load("\n".join(map(json.dumps, rows)), "f.jsonl")
    assert space.rows("select id, provider is null from visits order by id") == [("a", False), ("b", True)]


@pytest.mark.parametrize(
    ("provider", "options", "code"),
    [
        ({}, {"key": ["provider"]}, "invalid_key"),
        ({"default": "N1"}, {}, "invalid_option"),
        ({"identified_by": ["id", "id", "fee"]}, {}, "invalid_value"),
        ({"identified_by": ["uri", "kind", "number"]}, {}, "unknown_field"),
    ],
)
def test_a_mistake_in_the_dataset_is_refused(space, provider, options, code):
    declare(space, {"type": "entity"} | provider, **options)
    assert problems(space)[0].code == code


def test_a_restricted_lookup_may_be_a_partys_identifier_but_not_its_name(space):
    declare(space)
    space.dataset("staff", {"id": "string", "ssn": {"type": "string", "sensitivity": "restricted"}})
    provider, lookups = (
        {"identifiers": [NPI | {"value": "{{ lookup.staff.ssn }}"}]},
        {"staff": {"dataset": "staff", "key": "{{ msg.npi }}"}},
    )
    space.mapping("visit", "visits", {"id": "{{ msg.id }}", "provider": provider}, lookups=lookups)
    space.source("staff", name="staff", path="inbox/staff.csv")
    space.load("id,ssn\nN1,hush\n", "staff.csv")
    assert space.counts("id,npi\na,N1\n", "2026-03-01.csv")["created"] == 1
    assert b"hush" not in space.output_bytes()
    provider["last_name"] = "{{ lookup.staff.ssn }}"
    space.mapping("visit", "visits", {"id": "{{ msg.id }}", "provider": provider}, lookups=lookups)
    assert [problem.code for problem in problems(space)] == ["restricted_lookup"]


def test_try_and_mapping_tests_show_the_party_and_what_is_left_blank(space):
    declare(space)
    provider = party("npi") | {"birth_date": '{{ msg.born | parse_date: "{D}/{M}/{YYYY}" }}'}
    row = {"id": "a", "npi": "N1", "born": "soon"}
    expected = {"transformed": {"provider": {"identifiers": [{"value": "N1"}]}}, "blanked": "provider.date_of_birth"}
    options = {"if_invalid": "blank", "tests": [{"row": row, "expect": expected}]}
    space.mapping("visit", "visits", {"id": "{{ msg.id }}", "provider": provider}, **options)
    assert space.check()["tests_passed"] == 1
    assert space.try_mapping("visit", row)["transformed"]["provider"]["birth_date"] is None
