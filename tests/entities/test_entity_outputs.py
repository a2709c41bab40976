"""`legal_entities` has CSV files, webhooks and a read contract, like a dataset."""

import csv
import json
from importlib.resources import files

import jsonschema
import pytest

from rowcall import RowcallError
from tests.support.receiver import receiving

IDENTIFIERS = [{"uri": "u", "id_type": name, "id_number": f"{{{{ msg.{name} }}}}"} for name in ("patient", "crm")]
PERSON = {"last_name": "{{ msg.last }}", "phone": "{{ msg.phone }}", "identifications": IDENTIFIERS}
ENVELOPE = json.loads(files("rowcall.contracts").joinpath("envelope.schema.json").read_text())


@pytest.fixture
def receiver():
    with receiving() as running:
        yield running


def declare(space, *adapters, restricted=("phone",)):
    space.settings(identity={"restricted": list(restricted)})
    space.mapping("person", "legal_entity", json.dumps(PERSON, indent=1))
    space.source("person", path="inbox/{date}.csv", max_deleted="100%")
    space.write("datasets/legal_entities.yaml", {"adapters": list(adapters)})


def load(space, day, *lines):
    return space.load("\n".join(["patient,crm,last,phone", *lines, ""]), f"2026-03-0{day}.csv")["batch_id"]


def id_of(space, reference):
    return space.entity(reference)["legal_entity_id"]


def heard(receiver):
    """Each change's type, key, last name and other entity."""
    envelopes = receiver.taken()
    for envelope in envelopes:
        jsonschema.validate(envelope, ENVELOPE)
        assert "phone" not in envelope["payload"]
    return [
        (
            envelope["recordType"],
            envelope["naturalKey"],
            envelope["payload"].get("last_name"),
            envelope.get("mergedInto") or envelope.get("splitFrom"),
        )
        for envelope in envelopes
    ]


@pytest.mark.slow
def test_a_webhook_hears_of_changes_merges_splits_reverts_and_erasures(either, receiver):
    space = either
    declare(space)
    load(space, 1, "P0,,Before,")
    declare(space, {"type": "webhook", "url": receiver.url})
    load(space, 2, "P1,,Lee,555", ",C1,Lea,")
    patient, contact = id_of(space, "P1"), id_of(space, "C1")
    assert heard(receiver) == [("created", patient, "Lee", None), ("created", contact, "Lea", None)]
    link = load(space, 3, "P1,C1,Li,", "P0,,Before,")
    merged = [("updated", patient, "Li", None), ("deleted", contact, None, patient)]
    assert heard(receiver) == merged
    space.command("batches", "revert", link)
    assert heard(receiver) == [("updated", patient, "Lee", None), ("created", contact, "Lea", patient)]
    space.merge_entities("P1", "C1")
    space.deliver()
    assert heard(receiver) == [("updated", patient, "Lea", None), ("deleted", contact, None, patient)]
    space.command("erase", "--entity", "P1", "--yes", "--dry-run")
    space.ingest()
    assert heard(receiver) == []
    space.command("erase", "--entity", "P1", "--yes")
    assert heard(receiver) == [("deleted", patient, None, None)]


@pytest.mark.slow
@pytest.mark.parametrize("status", [503, 400], ids=["waiting", "rejected"])
def test_an_erasure_takes_a_name_out_of_the_stored_changes_of_any_entity(either, receiver, status):
    space, receiver.answer = either, lambda _: status
    declare(space, {"type": "webhook", "url": receiver.url, "batch_size": 10})
    load(space, 1, "P1,,Lee,", ",C1,Erasmus,")
    patient, contact = id_of(space, "P1"), id_of(space, "C1")
    space.merge_entities("P1", "C1")
    space.deliver()
    space.split_entity("C1")
    space.deliver()
    assert space.command("rejects", "list")[0] == 0
    space.command("erase", "--entity", "C1", "--yes")
    assert "Erasmus" not in space.command("rejects", "export", "--stage", "deliver")[1]
    receiver.answer = lambda _: 200
    space.command("rejects", "replay", "--stage", "deliver")
    space.deliver(now=True)
    changes = heard(receiver)
    assert {change[2] for change in changes} == {"Lee", None}
    assert {key: kind for kind, key, *_ in changes} == {patient: "updated", contact: "deleted"}
    if not space.warehouse:
        assert not any(b"Erasmus" in path.read_bytes() for path in space.path.glob(".rowcall/*.duckdb*"))


@pytest.mark.slow
@pytest.mark.usefixtures("patched_outputs")
def test_a_csv_file_and_a_read_contract_follow_the_entities_and_hide_restricted_fields(either):
    def written(name="legal_entities.csv"):
        return list(csv.DictReader((space.path / "out" / name).read_text().splitlines()))

    space = either
    adapters = [{"type": "csv"}, {"type": "csv", "path": "calls.csv", "columns": ["last_name", {"tel": "phone"}]}]
    declare(space, *adapters, restricted=())
    load(space, 1, "P1,,Lee,555", ",C1,Lea,", "P2,,Roy,777")
    assert space.publish("legal_entities")["recordKeyFieldIds"] == ["legal_entity_id"]
    for day, line in enumerate(["P2,,Ray,", "P1,C1,Li,"], 2):
        load(space, day, line)
        expected = space.rows("select legal_entity_id::text, last_name, phone from legal_entities order by 1")
        assert [(row["legal_entity_id"], row["last_name"], row["phone"] or None) for row in written()] == expected
        assert space.read("legal_entities").select("legal_entity_id", "last_name", "phone").rows() == expected
    assert space.rows("select last_name, phone from legal_entities_v1 order by 1") == [("Li", "555"), ("Ray", "777")]

    declare(space, *adapters)
    assert space.read("legal_entities")["phone"].count() == 0
    space.ingest()
    assert "phone" not in written()[0]
    assert space.column("select count(phone) from legal_entities_v1") == [0]
    assert sorted(row["tel"] for row in written("calls.csv")) == ["555", "777"]
    assert (space.path / "out/calls.csv").stat().st_mode & 0o077 == 0
    assert "read_contract_drifted" in str(space.json("check")[1]["warnings"])
    assert space.publish("legal_entities")["contractVersion"] == "2"
    assert "phone" not in space.read("legal_entities")
    with pytest.raises(RowcallError, match="no history"):
        space.read("legal_entities", as_of="2026-03-02")
    with pytest.raises(RowcallError, match="no history"):
        space.publish("legal_entities", minimum_days=30)
    assert space.command("unpublish", "legal_entities")[0] == 0
    assert "legal_entities_v1" not in space.column("show tables")


def test_check_finds_the_mistakes_in_the_file(space):
    declare(space)
    adapters = [{"type": "csv", "path": "t.csv", "columns": ["record_id"]}, {"type": "webhook", "url": "nowhere"}]
    space.write("datasets/legal_entities.yaml", {"fields": [], "adapters": adapters})
    space.dataset("t", {"id": "string"}, adapters=[{"type": "csv"}])
    codes = [error["code"] for error in space.json("check")[1]["errors"]]
    assert codes == ["unknown_key", "unknown_field", "invalid_value", "duplicate_path"]
