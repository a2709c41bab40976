"""A field of type `entity` names another party, and holds that entity's id."""

import csv
import json
import shutil

import pytest

from tests.support import interfaces
from tests.support.receiver import receiving
from tests.support.space import STORAGES, subject
from tests.support.visits import declare, id_of, night, party, providers


@pytest.mark.slow
@STORAGES
def test_the_id_follows_merges_and_splits_everywhere(either, storage):
    either.write("_contracts/seen.md", interfaces.interface(interfaces.record({"by": interfaces.TEXT}), "ex.seen"))
    with receiving() as receiver:
        adapters = [{"type": "csv"}, {"type": "webhook", "url": receiver.url}]
        implements = [interfaces.claim({"by": "provider"}, "ex.seen")]
        declare(either, storage=storage, adapters=adapters, implements=implements)
        night(either, 1, "a,P1,N1,Ash,1", "b,P1,N2,Bell,1")
        assert night(either, 2, "a,P1,N1,Ash,1", "b,P1,N2,Bell,2") == {"read": 2, "unchanged": 1, "updated": 1}
        either.publish("visits")
        either.approve_interface("ex.seen")
        ash, bell = id_of(either, "N1"), id_of(either, "N2")
        assert len({ash, bell, id_of(either, "P1")}) == 3

        heard = []

        def shown():
            """The provider of the visit `b`, wherever it is shown."""
            either.deliver()
            heard.extend(receiver.payloads())
            *_, last_row = csv.DictReader((either.path / "out/visits.csv").read_text().splitlines())
            views = ("visits", "visits_history", "visits_v1")
            return {
                *(id for view in views for id in either.column(f"select provider::text from {view} where id = 'b'")),
                *(version["values"]["provider"] for version in either.why("visits", "b")["versions"]),
                *set(either.read_interface("ex.seen").records["by"]) - {ash},
                last_row["provider"],
                either.read("visits")["provider"][-1],
                [payload for payload in heard if payload["id"] == "b"][-1]["provider"],
            }

        assert shown() == {bell}
        either.merge_entities("N1", "N2")
        assert shown() == {ash}
        either.split_entity("N1", "N2")
        assert shown() == {bell}
        assert [payload["id"] for payload in heard] == ["a", "b", "b", "b", "b"]


@pytest.mark.slow
@STORAGES
def test_another_party_is_a_new_version_which_can_be_taken_back(either, storage):
    declare(either, storage=storage)
    night(either, 1, "a,P1,N1,Ash,1")
    assert night(either, 3, "a,P1,N3,Cole,1") == {"read": 1, "updated": 1}
    assert night(either, 2, "a,P1,N2,Bell,1") == {"read": 1, "stale": 1}
    assert providers(either, "visits_history") == [("a", "Ash"), ("a", "Bell"), ("a", "Cole")]
    cole = id_of(either, "N3")
    (third,) = (batch["batch_id"] for batch in either.batches() if "03-03" in batch["file"])
    either.revert(third)
    assert providers(either) == [("a", "Bell")]
    assert "Cole" not in either.column("select last_name from legal_entities")
    either.restore(third)
    assert either.column("select provider::text from visits") == [cole]

    either.edit("mappings/visit.yaml", "{{ msg.npi }}", '{{ msg.npi | replace: "3", "1" }}')
    assert either.reload("visits")["batches"][0]["changes"]["visits"] == {"added": 0, "changed": 1, "removed": 0}
    assert either.column("select provider::text from visits") == [id_of(either, "N1")]


@pytest.mark.slow
@STORAGES
def test_the_field_is_added_filled_renamed_and_removed(either, storage):
    declare(either)
    either.dataset("visits", {"id": "string", "fee": "int"}, storage=storage)
    either.mapping("visit", "visits", None, mdm_input_config=subject("patient"))
    night(either, 1, "a,P1,N1,Ash,1", "b,P2,,,1", "c,P2,N2,Bell,1")
    declare(either, storage=storage, schema_version=2)
    counts = either.backfill("s", "2026-03-01", "2026-03-01")["batches"][0]["mappings"]["visit"]
    assert (counts["updated"], counts["unchanged"]) == (2, 1)

    name = "the_clinician_who_saw_the_patient_and_signed_the_notes_after"
    declare(
        either,
        {"type": "entity", "renamed_from": "provider", "deprecated": True},
        name,
        storage=storage,
        schema_version=3,
    )
    either.merge_entities("N1", "N2")
    assert providers(either, column=name) == [("a", "Bell"), ("b", None), ("c", "Bell")]

    either.dataset("visits", {"id": "string", "fee": "int"}, storage=storage, schema_version=4)
    either.mapping("visit", "visits", None, mdm_input_config=subject("patient"))
    assert night(either, 2, "a,P1,N1,Ash,1") == {"read": 1, "unchanged": 1}
    assert either.entity("N1")["record_counts"] == {}


def test_parties_do_not_link_to_the_subject_or_to_each_other(space):
    space.dataset("t", {"id": "string", "guardian": "entity", "payer": "entity"})
    template = {"id": "{{ msg.id }}", "guardian": party("guardian", "phone"), "payer": party("payer", "phone", "tin")}
    space.mapping("m", "t", json.dumps(template, indent=1), mdm_input_config=subject("child", "phone"))
    space.source("m")
    space.load("id,child,guardian,payer,phone,tin\na,C1,G1,Y1,555-0100,T1\n")
    query = "select string_agg(id_number, ' ' order by id_number) from legal_entity_identifications group by legal_entity_id"
    assert sorted(space.column(query)) == ["555-0100 C1", "G1", "T1 Y1"]
    shown = space.entity("G1")
    assert (shown["record_counts"], shown["records"][0]["key"]) == ({"t": 1}, "a")
    assert [space.entity(name)["records"][0]["fields"] for name in ("C1", "G1")] == [["legal_entity_id"], ["guardian"]]
    assert space.why("t", "a")["parties"]["payer"]["legal_entity_id"] == id_of(space, "Y1")


def test_a_party_with_no_identifier_is_blank_or_rejects_its_row(space):
    declare(space)
    batch = space.load("id,patient,npi,name,fee\na,P1,,,1\nb,P1,N/A,Bell,1\nc,P1,N1,Ash,1\n", "2026-03-01.csv")
    assert providers(space) == [("a", None), ("b", None), ("c", "Ash")]
    (warning,) = batch["warnings"]
    assert (warning["code"], warning["count"]) == ("invalid_blanked", 1)
    assert "In line 3, `provider` has no usable identifier" in warning["message"]

    declare(space, {"type": "entity", "required": True})
    space.reload("visits")
    assert sorted(space.rejected("line", "code")) == [(line, "mdm_identifier_missing") for line in (2, 3)]
    space.edit("mappings/visit.yaml", "{{ msg.npi }}", '{{ msg.npi | replace: "N/A", "N2" }}')
    space.replay()
    assert providers(space) == [("b", "Bell"), ("c", "Ash")]


@pytest.mark.parametrize(
    ("written", "code", "pointer"),
    [
        ("N1", "mdm_input_invalid", "/provider"),
        ([{"uri": "u", "type": "npi", "value": "N1"}], "mdm_input_invalid", "/provider"),
        ({"identifiers": [{"uri": "u", "value": "N1"}]}, "mdm_input_invalid", "/provider.identifiers[].type"),
        (
            {"identifiers": [{"uri": "u", "type": "npi", "value": "N1"}], "email": "x"},
            "invalid_email",
            "/provider.email",
        ),
    ],
)
def test_an_error_names_the_field_and_may_leave_it_blank(space, written, code, pointer):
    space.table({"id": "string", "provider": "entity"})
    row = {"id": "a", "provider": written}
    assert [(error["code"], error["pointer"]) for error in space.try_mapping("t", row)["errors"]] == [(code, pointer)]
    space.table({"id": "string", "provider": {"type": "entity", "if_invalid": "blank"}})
    assert [warning["code"] for warning in space.load(json.dumps(row), "f.jsonl")["warnings"]] == ["invalid_blanked"]
    assert (space.rows("select id, provider from t"), space.rows("from legal_entities")) == ([("a", None)], [])


def test_a_tombstone_needs_no_party_and_a_create_must_name_the_same(space):
    declare(space, {"type": "entity", "required": True})
    space.edit("mappings/visit.yaml", "template_config:", "record_type: '{{ msg.op }}'\ntemplate_config:")
    header = "id,patient,npi,name,fee,op\n"
    space.load(header + "a,P1,N1,,1,created\nb,P1,N1,,1,created\nc,P1,N1,,1,\n", "2026-03-01.csv")
    rows = "a,P1,N1,,1,created\nb,P1,N2,,1,created\nc,,,,,deleted\n"
    assert space.counts(header + rows, "2026-03-02.csv") == {"read": 3, "unchanged": 1, "rejected": 1, "deleted": 1}
    assert space.rejected() == [(3, "duplicate_key")]


def test_a_key_that_comes_twice_with_two_parties_is_a_conflict(space):
    declare(space)
    space.source("visit", checks=[{"measure": "conflicting_keys", "of": "visits", "max": 0}])
    assert "check_failed" in space.refusal("id,patient,npi,name,fee\na,P1,N1,,1\na,P1,N2,,1\n")
    space.source("visit")
    batch = space.load("id,patient,npi,name,fee\nb,P1,N1,,1\nb,P1,N2,,1\n")
    assert [warning["code"] for warning in batch["warnings"]] == ["conflicting_keys"]


def test_a_party_whose_first_identifier_is_shared_rejects_its_row(space):
    space.dataset("t", {"id": "string", "by": "entity"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "by": party("npi", "clinic")})
    space.source("m")
    space.load("id,npi,clinic\na,N1,C1\nb,N2,C1\nc,,C1\n")
    assert space.rejected("line", "code") == [(4, "identity_conflict")]


def test_a_restricted_field_stays_out_of_the_outputs_and_another_is_not_exposed(space):
    hidden = {"sensitivity": "restricted"}
    space.dataset(
        "t",
        {"id": "string", "licence": {"type": "string", **hidden}, "by": "entity", "of": {"type": "entity", **hidden}},
    )
    template = {"id": "{{ msg.id }}", "licence": "{{ msg.licence }}", "by": party("licence"), "of": party("case")}
    space.mapping("m", "t", template)
    space.source("m")
    space.load("id,licence,case\na,hush-1,hush-2\n")
    assert {"by", "of"} & set(space.sql("from t").columns) == {"by"}
    assert b"hush" not in space.output_bytes()


def test_a_record_can_be_keyed_by_its_partys_identifier(space):
    holder = {"type": "entity", "identified_by": ["uri", "kind", "number"]}
    space.dataset(
        "t", {"uri": "string", "kind": "string", "number": "string", "holder": holder}, ("uri", "kind", "number")
    )
    space.mapping("m", "t", {"holder": party("npi", last_name="name")})
    space.source("m")
    assert space.check()["warnings"] == []
    assert space.counts("npi,name\n N1 ,Ash\nN1,Ash\n") == {"read": 2, "created": 1, "unchanged": 1}
    assert space.rows("select natural_key, holder::text from t") == [("u|npi|N1", id_of(space, "N1"))]


@pytest.mark.slow
def test_repeated_lines_keep_their_parties(space, noted_lines, caplog):
    declare(space)
    lines = [f"v{number},P{number % 7},N{number % 3},Name {number % 3},1" for number in range(40)]
    night(space, 1, *lines)
    space.merge_entities("N0", "N1")
    with caplog.at_level("DEBUG", "rowcall"):
        assert night(space, 2, *lines) == {"read": 40, "unchanged": 40}
    assert "repeat the last file" in caplog.text
    space.revert(space.batches()[0]["batch_id"])
    assert space.rows("select count(*), count(distinct provider) from visits") == [(40, 2)]
    assert space.entity("N2")["last_name"] == "Name 2"


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["table", "records"])
def test_a_copy_still_follows_splits(space, cluster, storage):
    declare(space, {"type": "entity", "queryable": True, "required": True}, storage=storage)
    night(space, 1, "a,P1,N1,Ash,1", "b,P1,N2,Bell,1")
    space.merge_entities("N1", "N2")
    url = cluster.new_database()
    space.copy(url)
    space.write("rowcall.yaml", {"warehouse": url})
    space.split_entity("N1", "N2")
    assert providers(space) == [("a", "Ash"), ("b", "Bell")]


def test_synthea_encounters_join_to_their_patients_and_providers(space, test_data):
    (space.path / "inbox").mkdir()
    for name in ("patients.csv", "encounters.csv"):
        shutil.copy(test_data / "data/synthea" / name, space.path / "inbox")
    patient = [{"uri": "u", "id_type": "PATIENT", "id_number": "{{ msg.Id }}"}]
    space.mapping("patient", "legal_entity", {"last_name": "{{ msg.LAST }}", "identifications": patient})
    space.dataset("encounters", {"id": "string", "provider": "entity", "organization": "entity"})
    parties = {"provider": party("PROVIDER"), "organization": party("ORGANIZATION") | {"legal_entity_type": "business"}}
    space.mapping("encounter", "encounters", {"id": "{{ msg.Id }}", **parties}, mdm_input_config=subject("PATIENT"))
    space.source("patient", name="patients", path="inbox/patients.csv")
    space.source("encounter", name="encounters", path="inbox/encounters.csv")
    assert space.check()["warnings"] == []
    assert space.ingest()["status"] == "completed"

    with (space.path / "inbox/encounters.csv").open() as file:
        expected = [(row["Id"], row["PATIENT"], row["PROVIDER"], row["ORGANIZATION"]) for row in csv.DictReader(file)]
    joined = space.rows(
        """select id, patient.id_number, provider.id_number, organization.id_number from encounters e
        join legal_entity_identifications patient on patient.legal_entity_id = e.legal_entity_id
        join legal_entity_identifications provider on provider.legal_entity_id = e.provider
        join legal_entity_identifications organization on organization.legal_entity_id = e.organization"""
    )
    # A merged entity would have a second identifier, and so join twice.
    assert sorted(joined) == sorted(expected)
    named = "select count(distinct legal_entity_id) from encounters join legal_entities using (legal_entity_id)"
    assert space.column(f"{named} where last_name is not null") == [27]


def test_a_beneficial_owners_business_may_be_written_as_mdm_input(space):
    business = {"business_entity_id": party("firm", business_name="name")}
    space.mapping("own", "beneficial_owner", business, mdm_input_config=subject("person"), record_type="{{ msg.op }}")
    space.source("own")
    assert space.check()["warnings"] == []
    space.load("person,firm,name,op\nP1,hush,Acme,\nP2,hush,,\nP2,hush,,deleted\n")
    joined = "from beneficial_owner join legal_entities e on e.legal_entity_id = business_entity_id"
    assert space.rows(f"select business_id_type, business_name {joined}") == [("firm", "Acme")]
    assert b"hush" not in space.output_bytes()
