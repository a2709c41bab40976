"""Entities: links, guards, fields and corrections."""

import base64
import hashlib
import json
from datetime import date
from decimal import Decimal

import pytest

from rowcall import DefinitionError, RowcallError, UsageError
from tests.support.linking import groups, link, stamps
from tests.support.space import custom, nonzero, subject

PERSON = """{"first_name": "{{ msg.first }}", "last_name": "{{ msg.last }}", "phone": "{{ msg.phone }}",
  "date_of_birth": "{{ msg.born }}", "identifications": [{"uri": "u", "id_type": "patient_id", "id_number": "{{ msg.patient_id }}"}]}"""


@pytest.mark.slow
def test_links_are_transitive_and_the_oldest_id_survives(linked):
    link(linked, 1, a="patient:1 email:A@x.example", b="crm:7 phone:555", c="shop:9", d="patient:2")
    before = stamps(linked)
    link(linked, 2, a="patient:1 member:M")
    link(linked, 3, c="shop:9 phone:555")
    batch = link(linked, 4, e="web:3 email:a@X.example phone:555")
    assert nonzero(batch["entities"]) == {"entities_matched": 1, "entities_merged": 1}
    assert stamps(linked) == dict.fromkeys("abce", before["a"]) | {"d": before["d"]}
    assert set(linked.rows("from legal_entity_redirects")) == {(before["b"], before["a"]), (before["c"], before["a"])}
    assert (
        set(linked.column("from legal_entities"))
        == set(linked.column("select legal_entity_id from t_history"))
        == {before["a"], before["d"]}
    )
    shown = linked.entity(before["c"])
    assert shown == linked.entity("email:A@x.example") == linked.entity("u:crm:7")
    assert [(each["to"]["id_number"], each["file"][-7], each["line"]) for each in shown["links"]][:3] == [
        ("a@x.example", "1", 1),
        ("555", "1", 2),
        ("M", "2", 1),
    ]
    assert shown["record_counts"] == {"t": 4}


def test_rejected_and_filtered_rows_link_nothing(linked):
    link(linked, 1, a="patient:1", b="crm:1")
    both = ["patient:1", "crm:1"]
    linked.load(
        "\n".join(map(json.dumps, [{"id": "", "ids": both}, {"id": "x", "ids": both, "skip": "y"}])), "2026-03-02.jsonl"
    )
    linked.dataset("t", {"id": "string", "v": "string"}, record_types=["created"], schema_version=2)
    linked.load(json.dumps({"id": "a", "v": "other", "ids": both}), "2026-03-03.jsonl")
    assert linked.rejected("code") == [("required",), ("duplicate_key",)]
    assert groups(linked) == ["a", "b"]


def test_placeholders_blocked_values_and_blank_types(linked):
    linked.settings(identity={"blocked": ["Test@x.example"]})
    junk = {
        f"j{n}": f"patient:{value}" for n, value in enumerate(["", "n/a", "NULL", "Unknown", "-", "-1", "000-00-0000"])
    }
    link(
        linked,
        1,
        a="patient:1 email:test@x.example",
        b="crm:1 email:test@x.example",
        c="patient:N/A crm:1",
        d=":5",
        **junk,
    )
    assert groups(linked) == ["a", "bc"]
    assert linked.rejected("stage", "code") == [("mdm", "mdm_input_invalid")] + [
        ("mdm", "mdm_identifier_missing")
    ] * len(junk)


def test_what_stands_for_no_value_joins_no_strangers(space):
    stand_ins = ["TBD", "\\N", "(null)", "<NA>", "Not Provided", "#REF!", "[object Object]", "(000) 000-0000", "***"]
    stand_ins += ["XXX-XX-XXXX", "999-99-9999", "\u2014", "none@none.com", "No.Email@shop.example", "no@email.com"]
    real = ["9999", "XX", "X1", "N", "TBD-7", "nat", "na@shop.example", "anemail@none.example", "100", "\u4e2d"]
    space.dataset("t", {"id": "string"})
    space.mapping("m", "t", None, mdm_input_config=subject("p", required=False))
    space.source("m")
    space.load("id,p\n" + "".join(f"{side} {value},{value}\n" for value in stand_ins + real for side in "ab"))
    joined = space.column("select min(id) from t where legal_entity_id is not null group by legal_entity_id")
    assert sorted(joined) == sorted(f"a {value}" for value in real)
    assert space.column("select count(*) from t") == [2 * len(stand_ins + real)]


def test_blocking_a_value_undoes_its_merges(linked):
    link(linked, 1, a="patient:1 phone:555", b="crm:1 phone:555")
    linked.settings(identity={"blocked": ["555"]})
    linked.ingest()
    assert groups(linked) == ["a", "b"]


def test_an_optional_subject(either):
    either.dataset("t", {"id": "string"})
    either.mapping("m", "t", None, mdm_input_config=subject("p", required=False))
    either.source("m")
    either.load("id,p\n1,\n2,P\n")
    assert either.column("select legal_entity_id is null from t order by id") == [True, False]
    assert either.counts("id,p\n1,P\n2,P\n") == {"read": 2, "updated": 1, "unchanged": 1}


def test_a_household_stays_separate_people(linked):
    link(linked, 1, a="patient:1 member:M", c="claim:1 member:M")
    assert groups(linked) == ["ac"]
    batch = link(linked, 2, b="patient:2 member:M", d="member:M email:d@x.example")
    assert batch["entities"]["identifiers_shared"] == 1
    assert groups(linked) == ["a", "b", "c"]
    assert linked.rejected("line", "stage", "code") == [(2, "resolve", "identity_conflict")]
    assert linked.column("select distinct id_type from legal_entity_identifications order by 1") == ["claim", "patient"]
    (conflict,) = linked.entity_conflicts()["conflicts"]
    assert (conflict["id_number"], [each["id_number"] for each in conflict["named_by"]]) == ("M", ["1", "1", "2"])
    linked.settings(identity={"limits": {"patient": 2}})
    linked.replay()
    assert groups(linked) == ["abcd"]


def test_a_chain_that_would_join_two_patients_breaks_at_its_newest_link(linked):
    link(linked, 1, a="patient:1 email:e@x.example", b="crm:1 email:e@x.example phone:555", c="patient:2")
    link(linked, 2, c="patient:2 phone:555", d="patient:3 patient:1")
    assert groups(linked) == ["ab", "c", "d"]
    found = linked.entity_conflicts()
    assert [each["id_number"] for each in found["conflicts"]] == ["555"]
    assert [(each["from"]["id_number"], each["to"]["id_number"]) for each in found["refused_links"]] == [("3", "1")]


@pytest.mark.slow
def test_merges_and_splits_outlive_later_files_and_backfills(linked):
    rows = {"a": "patient:1 email:e@x.example", "b": "crm:1 email:e@x.example phone:7", "c": "patient:2"}
    link(linked, 1, **rows)
    first = stamps(linked)
    assert linked.merge_entities(first["c"], "patient:1", reason="one person")["rules"][0]["reason"] == "one person"
    assert len(linked.split_entity(first["a"], "crm:1")["entities"]) == 2
    link(linked, 2, **rows, d="crm:1 patient:2", e="web:1 phone:7")
    linked.backfill("s", "2026-03-01", "2026-03-02")
    assert groups(linked) == ["ac", "bde"]
    linked.split_entity("patient:2")
    assert (stamps(linked)["a"], stamps(linked)["c"]) == (first["a"], first["c"])
    linked.merge_entities("patient:1", "crm:1")
    link(linked, 3, **rows)
    assert groups(linked) == ["abde", "c"]
    with pytest.raises(UsageError, match="already"):
        linked.merge_entities("patient:1", "web:1")


@pytest.fixture
def people(either):
    either.mapping("person", "legal_entity", PERSON)
    either.source("person", path="inbox/{date}.csv", optional_columns=["first", "last", "phone", "born"])
    return either


@pytest.mark.slow
def test_fields_take_the_newest_value_that_is_not_blank(people):
    fields = "select first_name, last_name, phone from legal_entities"
    assert people.counts("patient_id,first,last,phone\n1,An,Old,111\n1,Ann,Old,\n", "2026-03-02.csv") == {
        "read": 2,
        "created": 1,
        "updated": 1,
    }
    assert people.counts("patient_id,first,last,phone\n1,,New,\n", "2026-03-03.csv") == {"read": 1, "updated": 1}
    assert people.counts("patient_id,first,last,phone\n1,,New,\n", "2026-03-05.csv") == {"read": 1, "unchanged": 1}
    assert people.rows(fields) == [("Ann", "New", "111")]
    assert people.counts("patient_id,first,last,phone\n1,,Late,444\n", "2026-03-04.csv") == {"read": 1, "stale": 1}
    people.load("patient_id,first,last,phone\n1,Early,Early,000\n", "2026-03-01.csv")
    assert people.rows(fields) == [("Ann", "New", "444")]


def test_a_backfill_takes_back_a_wrong_field(people):
    people.edit("mappings/person.yaml", "msg.phone", "msg.last")
    people.load("patient_id,last,phone\n1,Lee,\n", "2026-03-01.csv")
    people.mapping("person", "legal_entity", PERSON)
    people.backfill("s", "2026-03-01", "2026-03-01")
    assert people.rows("select last_name, phone from legal_entities") == [("Lee", None)]


def test_mdm_input_only_fills_blanks_and_merged_entities_pool_their_fields(people):
    people.dataset("t", {"id": "string"})
    carried = """{"last_name": "Typed", "email": "{{ msg.email }}", "ignored": 1, "identifiers": [
      {"system": "u", "type": "crm", "value": "{{ msg.id }}"}, {"system": "u", "type": "patient_id", "value": "{{ msg.p }}"}]}"""
    people.mapping("m", "t", None, mdm_input_config=custom(carried))
    people.source("m", name="crm", path="inbox/crm.csv")
    people.load("patient_id,last\n1,Lee\n", "2026-03-01.csv")
    people.load("id,p,email\n7,,lee@x.example\n", "crm.csv")
    assert people.column("select last_name from legal_entities order by 1") == ["Lee", "Typed"]
    people.load("id,p,email\n7,1,\n", "crm.csv")
    assert people.rows("select last_name, email from legal_entities") == [("Lee", "lee@x.example")]


def test_verify(people):
    people.load("patient_id,first,last,born\nP1,Jonathan,Smithson,1990-12-31\nP2,,,\n", "2026-03-01.csv")
    entity = people.entity("P1")["legal_entity_id"]
    right = {
        "first_name": "JONATHON",
        "last_name": "smithsen",
        "date_of_birth": date(1990, 12, 31),
        "identifiers": [{"system": "u", "value": "P1"}],
    }
    assert people.verify_entity(entity, **right)["status"] == "verified"
    # Jaro gives Jon 0.79 against Jonathan, Jona 0.83, and Smit 0.83 against Smithson.
    wrong = {
        "first_name": "Jon",
        "last_name": "Smit",
        "date_of_birth": "1990-12-30",
        "identifiers": [{"system": "u", "value": "p1"}],
    }
    answer = people.verify_entity(entity, **wrong)
    assert (answer["status"], {error["field"] for error in answer["errors"]}) == ("not_verified", set(wrong))
    assert "Smithson" not in str(answer)
    assert people.command("entity", "verify", entity, "--first-name", "Jona", "--identifier", "u=P1")[0] == 0
    assert people.verify_entity("P2", last_name="Lee")["errors"][0]["code"] == "not_on_record"
    for nothing in ({}, {"last_name": " ", "identifiers": []}):
        with pytest.raises(UsageError, match="Nothing is claimed"):
            people.verify_entity(entity, **nothing)


def test_beneficial_owners_link_an_owner_and_a_business(either):
    fields = {
        "business_uri": "irs",
        "business_id_type": "tax_id",
        "business_id_number": "{{ msg.ein }}",
        "percentage": "{{ msg.share }}",
    }
    either.mapping("own", "beneficial_owner", fields, mdm_input_config=subject("ssn"), record_type="{{ msg.op }}")
    firm = {
        "business_name": "{{ msg.name }}",
        "identifications": [
            {"uri": "u", "id_type": "firm", "id_number": "{{ msg.name }}"},
            {"uri": "irs", "id_type": "tax_id", "id_number": "{{ msg.ein }}"},
        ],
    }
    either.mapping("firm", "legal_entity", firm)
    either.source("own", path="inbox/owners.csv")
    either.source("firm", name="firms", path="inbox/firms.csv")
    either.load("name,ein\nAcme,12-3456789\n", "firms.csv")
    owners = "ssn,ein,share,op\n999-11-2222,12-3456789,60.5,\n999-33-4444,12-3456789,39.5,\n999-55-6666,12-3456789,101,\n999-55-6666,N/A,1,\n"
    assert either.counts(owners, "owners.csv") == {"read": 4, "created": 2, "rejected": 2}
    assert either.counts("ssn,ein,share,op\n999-33-4444,12-3456789,,deleted\n", "owners.csv") == {
        "read": 1,
        "deleted": 1,
    }
    query = (
        "select business_name, percentage from beneficial_owner o join legal_entities e on e.legal_entity_id ="
        " business_entity_id"
    )
    assert either.rows(query) == [("Acme", Decimal("60.5"))]
    assert b"999-11" not in either.output_bytes()
    assert "3456789" not in str(either.rows("from beneficial_owner_history"))


def test_documents_are_stored_once_and_can_be_fetched(either):
    content = bytes(range(256)) * 3 + b"!"
    either.mapping("doc", "document", {"document_id": "{{ msg.id }}", "content": "{{ msg.data }}"})
    either.source("doc")
    data = base64.b64encode(content).decode()
    assert either.counts(f"id,data\na,{data}\nb,{data}\nc,***\nd,\n") == {"read": 4, "created": 3, "rejected": 1}
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    assert either.rows("select content_digest, content_bytes from document order by document_id") == [
        (digest, 769)
    ] * 2 + [(None, None)]
    assert either.document("b") == either.document(digest) == content
    with pytest.raises(RowcallError, match="No document"):
        either.document("d")


def test_messages_and_action_logs(either):
    either.mapping(
        "say",
        "message",
        {"message_id": "{{ msg.id }}", "direction": "outbound", "body": "{{ msg.text }}"},
        mdm_input_config=subject("p"),
    )
    either.mapping("act", "action_log", {"action_id": "{{ msg.id }}", "action": "sent"}, mdm_input_config=subject("p"))
    either.source("say", "act")
    either.load("id,text,p\n1,hello,P\n")
    assert either.rows("select body, action from message join action_log using (legal_entity_id)") == [
        ("hello", "sent")
    ]


def test_a_retired_type_says_what_to_use(space):
    space.write("mappings/m.yaml", {"resource_type": "patient", "template_config": custom("{}")})
    with pytest.raises(DefinitionError, match=r"/resource_type.*dataset.*legal_entity mapping"):
        space.check()
