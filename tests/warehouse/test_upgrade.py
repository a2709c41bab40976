"""A warehouse that Rowcall 0.1.0 wrote is upgraded whole, and loads on."""

from decimal import Decimal

import pytest
import sqlalchemy as sa

from rowcall.connectors.warehouse import tables
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.flows.run import reading
from tests import format_1
from tests.format_1 import scenario
from tests.support.receiver import receiving
from tests.support.space import nonzero

VIEWS = [
    *(name + suffix for name in ("people", "stock", *scenario.TYPED) for suffix in ("", "_history")),
    *("legal_entities", "legal_entity_redirects", "legal_entity_identifications", "plain_v1", "rowcall.rejections"),
]


@pytest.fixture
def old(either):
    return format_1.unpack(either)


def counts(report):
    return {name: nonzero(counts) for batch in report["batches"] for name, counts in batch["mappings"].items()}


@pytest.mark.slow
def test_the_upgrade_keeps_every_value_and_id(old):
    def shown():
        return {view: old.sql(f"select columns(*)::text from {view} order by all") for view in VIEWS}

    before = shown()
    assert old.json("batches")[1]["errors"][0]["code"] == "warehouse_outdated"
    assert old.ingest()["batches"] == []
    assert old.column("select warnings::text from rowcall.batches") == ["[]"] * 6
    for view, after in shown().items():
        assert after.select(before[view].columns).rows() == before[view].rows()
    assert old.entity("id:P3")["legal_entity_id"] == old.entity("id:P2")["legal_entity_id"]
    assert old.read("plain", version=1).select("id", "price").rows() == [(1, Decimal("13.00")), (2, None)]


@pytest.mark.slow
def test_the_same_rows_are_unchanged_and_the_erased_subject_stays_out(old, noted_lines):
    old.write("inbox/people_2026-03-04.csv", scenario.second_people())
    old.write("inbox/things_2026-03-04.jsonl", scenario.things("13.00"))
    old.write("inbox/stock_2026-03-04.xlsx", scenario.workbook())
    assert counts(old.ingest()) == {
        "entity": {"read": 13, "unchanged": 12, "filtered": 1},
        "person": {"read": 13, "unchanged": 11, "filtered": 1, "rejected": 1},
        **{name: {"read": 3, "unchanged": 2, "rejected": 1} for name in ("stock", *scenario.TYPED)},
    }
    assert old.column("select id from people_history where id = 'P4'") == []


@pytest.mark.slow
def test_a_late_row_is_stale_against_lines_that_were_passed_over(old):
    """P2's record is from March 1. Only the list of repeated lines knows that March 3 had it too."""
    old.edit("sources/people.yaml", "mappings:", "resent: adds\nmappings:")
    old.write("inbox/people_2026-03-02.csv", "id,name,email,ssn\nP2,Late,p2@example.org,\n")
    assert counts(old.ingest())["person"] == {"read": 1, "stale": 1}


@pytest.mark.slow
def test_old_files_stand_as_a_base_until_they_are_backfilled(old):
    def files():
        return [line["file"][-6:-4] for line in old.why("people", "P2")["versions"][0]["lines"]]

    old.rebuild()
    shown, erased = old.rows("from people order by id"), old.erase(entity="id:P5", dry_run=True)
    assert (files(), len(erased["files"] + erased["other_files"])) == (["01", "03"], 3)
    old.backfill("people", "2026-03-01", "2026-03-03")
    assert (files(), old.rows("from people order by id")) == (["01", "02", "03"], shown)
    assert old.entity("id:P3")["legal_entity_id"] == old.entity("email:p2@example.org")["legal_entity_id"]


@pytest.mark.slow
def test_old_rejections_replay_and_the_waiting_changes_are_delivered(old, monkeypatch):
    old.edit("datasets/people.yaml", "max_length: 20", "max_length: 40")
    old.edit("datasets/stock.yaml", "maximum: 100", "maximum: 1000")
    for name in scenario.TYPED:
        old.edit(f"datasets/{name}.yaml", "- shut", "- shut\n  - lost")
        old.edit(f"datasets/{name}.yaml", "natural_key:", "schema_version: 2\nnatural_key:")
    assert old.replay()["status"] == "completed"
    assert old.rejections() == []
    assert old.column("select name from people where id = 'P13'") == ["A name that is far too long"]
    assert old.rows("select text, price from shared where id = 3") == [("café", Decimal("12.50"))]
    with receiving() as receiver:
        monkeypatch.setenv("HOOK_URL", receiver.url)
        old.deliver()
    assert sorted((payload["sku"], payload["count"]) for payload in receiver.payloads()) == [
        ("S1", 4),
        ("S2", 500),
        ("S3", 6),
    ]


# As 0.1.0 stored them. If a library comes to give others, every stored row would load as an update.
RECORDS = {
    ("plain", "1"): ("1ce7d5c7-0df0-5016-aa9b-9e2927a47d47", 1613257798721703180, None),
    ("plain", "2"): ("3133f1fa-ad43-5ab7-94c8-a590825b2d44", -6016284415944967714, None),
    ("nested", "2"): ("7e354914-db0d-5069-bc36-d6411f764e5e", -2709330939850363999, None),
    ("people", "P2"): (
        "aa9c21ea-58d1-5778-9385-b344067fa7c3",
        444587333394764945,
        "ed0611d4-480a-5d80-8d80-d0d61ed0a122",
    ),
}
FINGERPRINTS = [
    "05bbc600aa136dca2b313a1155c4b577f8e0bf6d5252f7f98617dbce4032e190",
    "66d7905d0a41da00547b18ef2c33c48390e1373c6f1973c09c7a3539e7acca6f",
    "6ad00110a94d4b28e51956e4618ea11ac468e1f98e8dbed1c72bf17829fd9b19",
    "6d15aa20269988027c2262b1e8eae1fe38fbaa27d68e8efe645c4576f4230efe",
    "7bd7cc856f89521cc7feb263228ac6fab7f7454dd4380696b28fc398f713d1e2",
    "e4d15debb6b4a8238b3ef51dc1e088372f43d9a63dbf2375192a72bddf5e6cd2",
]
DEFINITIONS = {
    ("dataset", "plain"): "sha256:e610b78dfc14fad8b3125118e49ae182fa2f2108a93bdc7c7719c131e33c5a2a",
    ("adapter", "stock/webhook"): "sha256:44a07bc8f1966466af454e6e078b4fea24ab257a09889740c116573d7d0c066f",
    ("mapping", "plain"): "sha256:fd00bc3579a6739701928435124c0d13430b0bf3a89f0eadca053278b49a88bd",
    ("mapping", "entity"): "sha256:49e1e9ad569c0af6f255304a8ee5313ada6494b6d68967476d1cf0367d4ff7ba",
}
# Format 2 sorts the keys of JSON before it takes a digest.
JSON_DIGEST, ENTITY_DIGEST = 180340932571572310, -9175093956687101333


@pytest.mark.parametrize("fill", [scenario.play, format_1.unpack], ids=["loaded today", "upgraded"])
def test_ids_and_digests_are_pinned(space, fill):
    fill(space)
    space.rebuild()
    with reading(space.path) as warehouse:
        columns = ["natural_key", "record_id", "_digest", "legal_entity_id"]
        records = {
            (name, key): tuple(stored)
            for name, dataset in registry.registered(warehouse).items()
            for key, *stored in warehouse.frame(store_of(warehouse, dataset).select(columns)).rows()
        }
        definitions = registry.newest(warehouse)
        fingerprints = warehouse.frame(sa.select(tables.ERASURES.c.fingerprint)).to_series()
        entity = tables.ENTITY_RECORDS.c
        entity_digest = warehouse.value(sa.select(entity["_digest"]).where(entity.first_name == "Person 5"))
    assert {name: records[name] for name in RECORDS} == RECORDS
    assert (records["nested", "1"][1], records["shared", "1"][1]) == (JSON_DIGEST, JSON_DIGEST)
    assert entity_digest == ENTITY_DIGEST
    assert sorted(fingerprints) == FINGERPRINTS
    assert {name: definitions[name]["digest"] for name in DEFINITIONS} == DEFINITIONS
