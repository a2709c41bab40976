"""Erasing a party blanks the `entity` fields that name it, and keeps their records."""

import pytest

from rowcall import RowcallError
from tests.support.receiver import receiving
from tests.support.space import STORAGES, subject
from tests.support.visits import declare, id_of, night, party, providers


@pytest.mark.slow
@STORAGES
def test_the_field_is_blank_in_every_version_and_stays_so(either, storage):
    with receiving() as receiver:
        hook = {"type": "webhook", "url": receiver.url}
        declare(either, {"type": "entity", "required": True}, storage=storage, adapters=[hook])
        night(either, 1, "a,P1,N1,Ashworth,1", "b,P2,N1,Ashworth,1")
        night(either, 2, "a,P1,N1,Ashworth,2", "b,P2,N2,Bell,1", "c,P2,N1,Ashworth,x")
        either.publish("visits")
        erased = id_of(either, "N1")
        report = either.erase(entity="N1")
        assert (report["datasets"], report["blanked"]) == ({}, {"visits": {"records": 1, "past_versions": 2}})
        assert receiver.payloads()[-1] == {"id": "a", "fee": 2, "provider": None}

        history = [("a", None), ("a", None), ("b", None), ("b", "Bell")]
        assert providers(either, "visits_history") == history
        assert either.read("visits")["provider"].to_list() == [None, id_of(either, "N2")]
        assert either.rejections() == []
        assert night(either, 3, "a,P1,N1,Ashworth,2") == {"read": 1, "unchanged": 1}
        either.reload("visits")
    assert providers(either, "visits_history") == history
    assert not any(text.encode() in either.output_bytes() for text in ("Ashworth", erased))
    with pytest.raises(RowcallError, match="No entity"):
        either.entity("N1")


@pytest.mark.slow
def test_versions_that_differed_only_in_the_party_become_one(space):
    declare(space)
    for day, npi in enumerate(["", "N1", "", "N2"], 1):
        night(space, day, f"a,P1,{npi},,1")
    space.erase(entity="N1")
    query = "select day(_valid_from), day(_valid_to), provider is null from visits_history order by 1"
    assert space.rows(query) == [(1, 4, True), (4, None, False)]
    record_id = space.column("select record_id from visits")
    space.erase(entity="N2")
    assert space.rows(query) == [(1, None, True)]
    assert space.column("select record_id from visits") == record_id


@pytest.mark.slow
def test_a_line_that_also_describes_the_party_keeps_its_records(space):
    space.dataset("loads", {"id": "string", "carrier": "entity"})
    space.dataset("notes", {"id": "string"})
    space.mapping("load", "loads", {"id": "{{ msg.id }}", "carrier": party("carrier")})
    carrier = [{"uri": "u", "id_type": "carrier", "id_number": "{{ msg.carrier }}"}]
    space.mapping("carrier", "legal_entity", {"business_name": "{{ msg.name }}", "identifications": carrier})
    space.source("carrier", "load", "notes", path="inbox/{date}.csv", mode="snapshot")
    space.load("id,carrier,name\na,C1,Acme\n", "2026-03-01.csv")
    space.hold("loads")
    with pytest.raises(RowcallError, match="loads is under a hold"):
        space.erase(entity="C1")
    space.release_hold(1)
    assert "These records stay" in space.command("erase", "--entity", "C1", "--yes")[1]
    assert space.rows("select id, carrier from loads join notes using (id)") == [("a", None)]
    space.load("id,carrier,name\na,C1,Acme\nb,C1,Acme\n", "2026-03-02.csv")
    assert space.rows("select id, carrier from loads join notes using (id) order by id") == [("a", None), ("b", None)]
    assert space.rows("from legal_entities") == []


@pytest.mark.slow
def test_erasing_a_patient_or_a_visit_spares_the_provider_of_other_visits(space):
    declare(space)
    night(space, 1, "a,P1,N1,Ash,1", "b,P2,N2,Bell,1", "c,P3,N3,Cole,1", "d,P4,P4,,1")
    night(space, 2, "e,P5,N1,Ash,1")
    night(space, 3, "f,P6,N2,Bell,1")
    space.revert(third := space.batches()[-1]["batch_id"])
    space.erase(entity="P1")
    space.erase("visits", "b")
    space.erase("visits", "c")
    space.restore(third)
    assert providers(space) == [("d", None), ("e", "Ash"), ("f", "Bell")]
    assert "Cole" not in space.column("select last_name from legal_entities")
    assert night(space, 4, "g,P7,N3,Cole,1") == {"read": 1, "created": 1}
    assert providers(space)[-1] == ("g", "Cole")


@pytest.mark.slow
def test_a_restore_brings_back_the_patient_but_not_the_erased_party(space):
    declare(space)
    night(space, 1, "a,P1,N1,Ash,1")
    space.revert(batch := space.batches()[0]["batch_id"])
    space.erase(entity="u:npi:N1")
    space.restore(batch)
    assert space.rows("select legal_entity_id::text, provider from visits") == [(id_of(space, "P1"), None)]
    assert space.column("select id_number from legal_entity_identifications") == ["P1"]


def test_an_entity_that_another_record_names_outlasts_its_own_record(space):
    space.dataset("t", {"id": "string", "referrer": "entity"})
    referrer = {"identifiers": [{"uri": "u", "type": "person", "value": "{{ msg.by }}"}]}
    space.mapping("m", "t", {"id": "{{ msg.id }}", "referrer": referrer}, mdm_input_config=subject("person"))
    space.source("m")
    space.load("id,person,by\na,P1,P1\nb,P2,P1\n")
    assert space.erase("t", "a")["entities"] == 0
    assert space.rows("select id, referrer::text from t") == [("b", id_of(space, "P1"))]


def test_a_record_that_holds_the_partys_identifier_goes_whole(space):
    business = {"business_uri": "u", "business_id_type": "firm", "business_id_number": "{{ msg.firm }}"}
    space.mapping("own", "beneficial_owner", business, mdm_input_config=subject("person"))
    space.source("own")
    space.load("person,firm\nP1,F1\nP1,F2\n")
    assert space.erase(entity="F1")["datasets"] == {"beneficial_owner": {"records": 1, "past_versions": 0}}
    assert space.counts("person,firm\nP1,F1\nP1,F2\n", "g.csv") == {"read": 2, "filtered": 1, "unchanged": 1}
