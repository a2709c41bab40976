"""What a webhook is sent, and what it is not."""

import json
import logging
from decimal import Decimal
from importlib.resources import files

import jsonschema
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.interfaces import TEXT, record, type_file
from tests.support.receiver import SECRET, hooked, receiving, tally

SCHEMA = json.loads(files("rowcall.contracts").joinpath("envelope.schema.json").read_text())
RESTRICTED = {"type": "string", "sensitivity": "restricted"}
# What receivers were first promised. Never edit this: a later schema must take it, and promise no less.
FIRST_ENVELOPE = {
    "recordId": "0b9f6c1e-52d7-5a43-8c55-3f0f4f7a9e21",
    "contractId": "orders",
    "recordType": "order.updated",
    "schemaVersion": 1,
    "naturalKey": "A|1",
    "occurredAt": "2026-03-01T00:00:00Z",
    "traceId": "7d1c2b0a-9e8f-4d6c-b5a4-93827160f5e4",
    "payload": {"total": 1},
}


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


def validate(envelope):
    jsonschema.validate(envelope, SCHEMA, format_checker=jsonschema.FormatChecker())


def test_the_schema_stays_backward_compatible():
    for record_type in ("order.created", "order.updated", "deleted"):
        validate(FIRST_ENVELOPE | {"recordType": record_type, "addedLater": True})
    assert set(SCHEMA["required"]) == set(FIRST_ENVELOPE)
    for name, value in FIRST_ENVELOPE.items():
        assert SCHEMA["properties"][name]["type"] == {str: "string", int: "integer", dict: "object"}[type(value)]


def test_only_changes_are_sent_as_signed_envelopes(either, receiver):
    fields = {
        "id": "string",
        "unitPrice": {"type": "decimal", "precision": 22, "scale": 2},
        "at": "timestamp",
        "ok": "boolean",
        "more": "json",
        "ssn": RESTRICTED,
    }
    hooked(either, receiver, fields, source={"path": "inbox/{date}.csv", "mode": "snapshot"})
    head = "id,unitPrice,at,ok,more,ssn\n"
    kept = '"é""\\",12345678901234567.10,2026-01-01T10:00:00+01:00,true,"{""n"": [0.10]}",s3\n'
    either.write("inbox/2026-03-02.csv", head + kept + "b,1,,,,\nc,1,,,,\n")
    either.ingest(dry_run=True)
    assert (either.deliver()["webhooks"], receiver.requests) == ({}, [])
    report = either.ingest()
    first = receiver.taken()
    assert (tally(report), first[0]["traceId"]) == ((3, 0, 0), report["batches"][0]["run_id"])
    assert (first[0]["naturalKey"], first[0]["occurredAt"]) == ('é"\\', "2026-03-02T00:00:00Z")
    assert first[0]["payload"] == {
        "id": 'é"\\',
        "unitPrice": Decimal("12345678901234567.10"),
        "at": "2026-01-01T09:00:00Z",
        "ok": True,
        "more": {"n": [Decimal("0.10")]},
    }
    assert {each["recordId"] for each in first} == set(either.column("select record_id::text from t"))

    either.write("inbox/2026-03-03.csv", head + kept + "b,2,,,,\n")
    either.ingest()
    either.load(head + "stale,1,,,,\n", "2026-03-01.csv")
    later = receiver.taken()
    assert [(each["recordType"], each["payload"].get("unitPrice")) for each in later] == [
        ("updated", 2),
        ("deleted", None),
    ]
    assert later[1]["payload"] == {"id": "c"}
    for request in receiver.requests:
        validate(envelope := Webhook(SECRET).verify(request.body, request.headers))
        assert request.headers["webhook-id"] == envelope["recordId"]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(request.body + b" ", request.headers)


def test_children_that_a_parent_drops_are_deleted(space, receiver):
    hooked(space, receiver, {"id": "string", "sku": "string"}, ["id", "sku"], dataset={"storage": "records"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "sku": "{{ item }}"}, for_each="/skus", parent_key=["id"])
    space.source("m")
    space.load('{"id": "o", "skus": ["x", "y"]}', "1.jsonl")
    space.load('{"id": "o", "skus": ["x"]}', "2.jsonl")
    sent = [(each["naturalKey"], each["recordType"]) for each in receiver.taken()]
    assert (sorted(sent[:2]), sent[2:]) == ([("o|x", "updated"), ("o|y", "updated")], [("o|y", "deleted")])


def test_a_version_that_a_backfill_brings_back_is_no_duplicate(space, receiver):
    hooked(space, receiver)
    space.write("inbox/f.csv", "id\na\n")
    for value in "121":
        space.mapping("m", "t", {"id": "{{ msg.id }}", "v": value})
        space.source("m")
        space.ingest(again=True)
    sent = receiver.taken()
    assert ([each["payload"]["v"] for each in sent], len({each["recordId"] for each in sent})) == ([1, 2, 1], 3)


def test_restricted_values_and_keys_go_only_where_columns_name_them(space, receiver):
    named = {"name": "named", "url": receiver.url + "2", "columns": [{"tax": "id"}, "contract_id", "legal_entity_id"]}
    adapters = [{"type": "webhook", "url": receiver.url}, {"type": "webhook", **named}]
    space.table({"id": RESTRICTED, "v": "int"}, dataset={"adapters": adapters}, mode="replace")
    space.load("id,v\n078-05,1\n")
    space.load("id,v\nother,1\n")
    plain, told = ([each for each in receiver.requests if each.path == path] for path in ("/hook", "/hook2"))
    assert not any(b"078-05" in each.body or "webhook-signature" in each.headers for each in plain)
    created, _, deleted = (each.envelopes[0] for each in plain)
    assert (deleted["naturalKey"], deleted["payload"]) == (created["naturalKey"], {})
    assert told[0].envelopes[0]["naturalKey"] == "078-05"
    assert told[0].envelopes[0]["payload"] == {"tax": "078-05", "contract_id": "t", "legal_entity_id": None}


def test_a_field_that_becomes_restricted_leaves_the_waiting_changes(space, receiver):
    hooked(space, receiver, {"id": "string", "name": "string", "v": "decimal"}, after_load=False)
    space.load("id,name,v\n078-05,Ann,0.123456789\n")
    hooked(space, receiver, {"id": RESTRICTED, "name": RESTRICTED, "v": "decimal"})
    space.deliver()
    assert (receiver.payloads(), b"078-05" in receiver.requests[0].body) == ([{"v": Decimal("0.123456789")}], False)


def test_a_heading_that_is_given_another_field_does_not_send_the_former_one(space, receiver):
    fields = {"id": "string", "ssn": RESTRICTED, "band": "string"}
    hooked(space, receiver, fields, after_load=False, columns={"key": "id", "tax": "ssn", "ssn": "ssn"})
    space.load("id,ssn,band\nrefused,078-05,low\n")
    receiver.answer = lambda _: 422
    space.deliver()
    space.load("id,ssn,band\nwaiting,078-05,low\n")
    receiver.answer = lambda _: 200
    hooked(space, receiver, fields, columns={"key": "id", "tax": "band", "ssn": "band"})
    space.replay()
    assert receiver.payloads() == [{"key": "refused"}, {"key": "waiting"}]


def test_credentials_come_from_the_environment_and_are_kept_nowhere(space, receiver, monkeypatch, caplog):
    other = "whsec_" + "A" * 32
    headers = {"Authorization": "Bearer ${TOKEN}", "X-Key": "hush-header"}
    hooked(space, receiver, url=receiver.url + "/hush-path?${TOKEN}", headers=headers, secret=["${KEY}", other])
    space.write("inbox/f.csv", "id,v\na,1\n")
    monkeypatch.setenv("KEY", SECRET)
    code, unset = space.json("ingest")
    assert (code, unset["errors"][0]["code"], tally(unset)) == (1, "environment_variable_unset", (0, 0, 1))
    monkeypatch.setenv("TOKEN", "hush\ntoken")
    shown = [space.command("deliver")]
    monkeypatch.setenv("TOKEN", "hush-token")
    receiver.answer = lambda _: (302, {"Location": receiver.url + "/hush-moved"})
    with caplog.at_level(logging.DEBUG):
        shown += [space.command(*each.split()) for each in ("deliver", "rejects show R1", "registry --json", "catalog")]
    (request,) = receiver.requests
    assert (request.path, request.headers["authorization"]) == ("/hook/hush-path?hush-token", "Bearer hush-token")
    assert all(Webhook(key).verify(request.body, request.headers) for key in (SECRET, other))
    assert ([each[0] for each in shown], "Redirects are not followed" in shown[2][1]) == ([1, 3, 0, 0, 0], True)
    stored = b"".join(path.read_bytes() for path in (space.path / ".rowcall").iterdir()) + space.output_bytes()
    for secret in ("hush", other, "127.0.0.1"):
        assert (secret.encode() in stored, secret in f"{shown}{caplog.text}") == (False, False)


@pytest.mark.parametrize(
    ("options", "pointer"),
    [
        ({"url": "ftp://hush"}, "url"),
        ({"url": None}, "url"),
        ({"url": "http://hush:port"}, "url"),
        ({"secret": "hush"}, "secret"),
        ({"headers": {"Webhook-Id": "hush"}}, "headers"),
        ({"headers": {"a b": "hush"}}, "headers"),
        ({"timeout": 0}, "timeout"),
        ({"backoff": "soon"}, "backoff"),
        ({"batch_size": 0}, "batch_size"),
        ({"columns": ["nope"]}, "columns"),
        ({"name": "a/b"}, "name"),
        ({"path": "t.csv"}, "path"),
        ({"type": "webhok"}, "type"),
    ],
)
def test_a_wrong_webhook_is_named_without_its_credentials(space, receiver, options, pointer):
    hooked(space, receiver, **options)
    code, result = space.json("check")
    assert (code, [each["pointer"] for each in result["errors"]]) == (2, [f"/adapters/0/{pointer}"])
    assert "hush" not in str(result)


def test_two_webhooks_need_two_names(space, receiver):
    space.table({"id": "string"}, dataset={"adapters": [{"type": "webhook", "url": receiver.url + n} for n in "12"]})
    assert space.json("check")[1]["errors"][0]["code"] == "duplicate_name"


def test_a_type_cannot_bring_a_webhook(space, receiver):
    own = {"x-rowcall": {"adapters": [{"type": "webhook", "url": receiver.url}]}}
    space.write("_types/task.md", type_file("task", record({"id": TEXT}), **own))
    assert [(each["code"], each["pointer"]) for each in space.json("check")[1]["errors"]] == [
        ("invalid_option", "/x-rowcall/adapters/0")
    ]
