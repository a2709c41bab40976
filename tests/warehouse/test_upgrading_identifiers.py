"""The identifiers that Rowcall 0.1.0 stored come under today's rules, and the upgrade says what that changed."""

import pytest

from tests import format_1
from tests.format_1.travellers import NFC, ROWS


@pytest.fixture
def old(either):
    return format_1.unpack(either, "travellers_")


def ids(space):
    return dict(space.rows("select id, legal_entity_id from trips"))


def test_the_upgrade_merges_twins_parts_types_and_says_so(old):
    before = ids(old)
    assert (before["nfc"] != before["nfd"], before["owner"] == before["firm"]) == (True, True)
    regrouping = old.ingest()["regrouping"]
    after = ids(old)
    assert regrouping["changes"] == {"legal_entity": {"added": 1, "changed": 3, "removed": 2}}
    assert regrouping["notes"][0].startswith("Regrouped by the upgrade. Entities: 1 parted from others, 2 merged")
    assert after == before | {"nfc": before["nfd"], "crm": before["staff"], "firm": after["firm"]}
    assert after["firm"] not in before.values()
    assert old.entity(before["nfc"])["legal_entity_id"] == old.entity(NFC)["legal_entity_id"] == before["nfd"]
    assert old.column("select id_number from legal_entity_identifications where id_number like '%staff%'") == [
        "staff@example.org"
    ]
    assert [batch["kind"] for batch in old.batches()] == ["ingest", "regroup"]
    assert "regrouping" not in old.ingest()


@pytest.mark.slow
def test_rows_that_always_had_a_country_keep_their_entities_and_the_erased_stay_out(old):
    old.rebuild()
    before = ids(old)
    batch = old.load(ROWS, "trips_2026-03-02.csv")
    assert (batch["entities"]["entities_created"], batch["filter_reasons"]["trip"]) == (1, {"erased": 2})
    after = ids(old)
    assert (after == before | {"fr": after["fr"]}, after["fr"] != after["us"]) == (True, True)
    assert old.entity("card@US:X1234567")["legal_entity_id"] == before["us"]
    old.backfill("trips", "2026-03-01", "2026-03-02")
    assert (ids(old), set(old.column("from legal_entities"))) == (after, set(after.values()))


def test_an_identifier_whose_country_is_not_known_yet_is_erased_under_it(old):
    assert old.erase(entity="u:card@DE:Y7654321")["entities"] == 1
    old.load(ROWS, "trips_2026-03-02.csv")
    assert "de" not in ids(old)


def test_stored_identifiers_have_no_country_once_no_mapping_writes_one(old):
    written = (old.path / "mappings/trip.yaml").read_text()
    old.edit("mappings/trip.yaml", ', "country": "{{ msg.country }}"', "")
    old.rebuild()
    before = ids(old)
    old.write("mappings/trip.yaml", written)
    old.load(ROWS, "trips_2026-03-02.csv")
    assert ids(old)["de"] != before["de"]
