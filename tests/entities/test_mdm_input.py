"""The keys that MDM input takes, and what is said when it does less than was meant."""

import json
from datetime import date

import pytest

from tests.support.space import custom, subject

WHO = {"uri": "u", "type": "person", "value": "{{ msg.who }}"}


def declare(space, mdm_input, **options):
    space.dataset("t", {"id": "string"})
    config = mdm_input if "type" in mdm_input else custom(json.dumps(mdm_input, indent=1))
    space.mapping("m", "t", None, mdm_input_config=config, **options)
    space.source("m", path="inbox/{date}.*")
    return space


def mistakes(space):
    code, report = space.json("check")
    errors = report.get("errors", [])
    assert bool(code) == bool(errors)
    return [(error["code"], error["message"]) for error in errors]


def test_names_and_birth_date_have_a_second_spelling(space):
    born = "{{ msg.born | parse_date: '%d.%m.%Y' }}"
    fields = {"first_name": "{{ msg.first }}", "given_name": "Anon", "family_name": "Lee", "birth_date": born}
    declare(space, fields | {"identifiers": [WHO]}, if_invalid={"date_of_birth": "blank"})
    assert mistakes(space) == []
    batch = space.load("id,who,first,born\n1,a,Ann,02.01.1990\n2,b,,never\n", "2026-03-01.csv")
    assert [warning["code"] for warning in batch["warnings"]] == ["invalid_blanked"]
    assert space.rows("select first_name, last_name, date_of_birth from legal_entities order by 1") == [
        ("Ann", "Lee", date(1990, 1, 2)),
        ("Anon", "Lee", None),
    ]


def test_either_spelling_of_an_identifier_works_in_either_list(space):
    declare(space, {"identifiers": [{"system": "u", "id_type": "person", "id_number": "{{ msg.who }}"}]})
    space.mapping("person", "legal_entity", {"last_name": "Lee", "identifications": [WHO]})
    space.source("person", "m")
    assert mistakes(space) == []
    space.load("id,who\n1,a\n")
    assert space.rows("select id, last_name from legal_entities left join t using (legal_entity_id)") == [("1", "Lee")]


def test_an_unknown_key_fails_the_check_and_a_load_warns(space):
    declare(space, {"frist_name": "Ann", "identifiers": [WHO | {"contry": "US"}]})
    advice = "MDM input has no key `frist_name`, so its value is lost. Did you mean `first_name`?"
    assert sorted(mistakes(space)) == [
        ("unknown_mdm_key", "An identifier has no key `contry`, so its value is lost. Did you mean `country`?"),
        ("unknown_mdm_key", advice),
    ]
    (warning,) = space.load("id,who\n1,a\n2,b\n3,\n", "2026-03-01.csv")["warnings"]
    assert (warning["code"], warning["count"], warning["message"].endswith(advice)) == ("unknown_mdm_key", 2, True)


def test_an_unknown_key_from_the_data_is_counted_but_not_named(space):
    declare(space, custom("{{ msg.about | to_json }}"))
    abouts = [{"identifiers": [WHO | {"value": "a"}]} | more for more in ({}, {"Ann Lee": 1})]
    text = "".join(json.dumps({"id": n, "about": about}) + "\n" for n, about in enumerate(abouts))
    (warning,) = space.load(text, "2026-03-01.jsonl")["warnings"]
    assert (warning["code"], warning["count"], "Ann" in warning["message"]) == ("unknown_mdm_key", 1, False)


def test_records_with_no_entity_are_counted_on_repeated_lines_too(either, noted_lines, caplog):
    declare(either, subject("who", required=False), record_type="{{ msg.op }}")
    lines = "id,who,op\n" + "".join(f"{n},{f'p{n}' if n % 4 else 'N/A'},\n" for n in range(40))
    caplog.set_level("DEBUG", "rowcall")
    assert [either.load(lines, f"2026-03-0{day}.csv")["entities"]["without_entity"] for day in (1, 2)] == [10, 10]
    assert "lines repeat the last file" in caplog.text
    either.write("inbox/2026-03-03.csv", lines + "gone,,deleted\n,,\nx,,wrong\nnew,,\n")
    assert "11 records with no entity" in either.command("ingest")[1]
    assert either.column("select without_entity from rowcall.batches order by number") == [10, 10, 11]
    assert either.column("select count(*) from t where legal_entity_id is null") == [11]


@pytest.mark.parametrize(
    ("names", "is_refused"),
    [
        ({"patient_id": "a", "provider_id": "b"}, True),
        ({"RenderingProviderNPI": "a", "member": "b"}, True),
        ({"synthea_a": "PATIENT", "synthea_b": "PROVIDER"}, True),
        ({"patient_id": "a", "provider_patient_id": "b", "hospital_number": "c", "member_id": "payer_id"}, False),
        ({"provider_id": "a", "npi": "b"}, False),
        ({"customer_id": "a", "vendor_id": "b", "drivers_license": "c"}, False),
    ],
)
def test_identifiers_that_are_named_for_two_parties_fail_the_check(space, names, is_refused):
    listed = [{"uri": "u", "type": name, "value": f"{{{{ msg.{column} }}}}"} for name, column in names.items()]
    found = mistakes(declare(space, {"identifiers": listed}))
    assert [(code, "type `entity`" in message) for code, message in found] == [
        ("identifiers_of_two_parties", True)
    ] * is_refused


def test_a_row_may_be_about_one_party_or_the_other(space):
    patient, provider = (json.dumps(WHO | {"type": name}) for name in ("patient", "provider"))
    body = '{"identifiers": [{% if msg.role == "p" %}' + patient + "{% else %}" + provider + "{% endif %}]}"
    assert mistakes(declare(space, custom(body))) == []
