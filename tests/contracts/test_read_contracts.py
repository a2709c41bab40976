"""Publishing a read contract, and reading through it."""

import io
import json
from datetime import date, time
from decimal import Decimal

import polars as pl
import pytest

from rowcall import RowcallError
from tests.support.postgres import query
from tests.support.space import STORAGES, slow

FIELDS = {"id": "string", "code": "string", "n": "int", "ssn": {"type": "string", "sensitivity": "restricted"}}
ROWS = "id,code,n,ssn\nb,x,2,hush2\na,y,2,hush1\n"


def loaded(space, fields=FIELDS, rows=ROWS, key=("id",), **dataset):
    space.table(fields, key, dataset)
    space.load(rows, "1.csv")
    return space


def refusal(space, *arguments):
    code, printed = space.json(*arguments)
    (error,) = printed["errors"]
    return code, error["code"]


def test_publish_prints_the_document_and_is_idempotent(either):
    code, document = loaded(either).json("publish", "t")
    varying = {name: document[name] for name in ("workspaceId", "schemaHash", "publishedAt")}
    assert (code, document) == (
        0,
        varying
        | {
            "dataProductId": "t",
            "contractVersion": "1",
            "servePathId": "t_v1",
            "serveRepresentationVersion": "1",
            "fields": [
                {"fieldId": name, "name": name, "type": kind, "nullable": name != "id", "sensitivity": "internal"}
                for name, kind in (("id", "string"), ("code", "string"), ("n", "int"))
            ],
            "recordKeyFieldIds": ["id"],
            "recordKeyUniqueWithinPublication": True,
            "recordKeyAnchored": False,
            "permittedMatchKeySets": [["id"]],
            "supersededAt": None,
            "publicationRetention": {
                "minimumDays": 0,
                "historicalPublicationsQueryable": True,
                "retentionHoldSupported": True,
            },
        },
    )
    either.load("id,code,n,ssn\nc,z,3,\n", "2.csv")
    assert either.publish("t") == document == either.json("read", "t", "--contract")[1]
    assert either.read("t").rows() == [("a", "y", 2), ("b", "x", 2), ("c", "z", 3)]


def test_a_refusal_has_its_code_and_publishes_nothing(either):
    loaded(either, rows=ROWS + "c,,3,\n")
    cases = [
        (["publish", "t", "--key", "id", "--anchored"], (2, "bad_request")),
        (["publish", "t", "--key", *"abcdefghi"], (2, "bad_request")),
        (["publish", "t", "--key", "ssn"], (2, "bad_request")),
        (["publish", "t", "--key", "nope"], (2, "bad_request")),
        (["publish", "t", "--key", "id,id"], (2, "bad_request")),
        (["publish", "t", "--key", "n"], (1, "source_record_key_not_unique")),
        (["publish", "t", "--key", "code"], (1, "source_record_key_missing")),
        (["publish", "nope"], (2, "not_found")),
        (["read", "t"], (2, "not_found")),
        (["read", "t", "--contract"], (2, "not_found")),
    ]
    assert [(arguments, refusal(either, *arguments)) for arguments, _ in cases] == cases
    assert "rowcall publish t" in either.command("read", "t")[2]


def test_a_dataset_that_is_not_all_there_is_not_published(space):
    space.table(FIELDS, max_rejected=0)
    assert refusal(space, "publish", "t") == (1, "publication_incomplete")
    space.load(ROWS, "1.csv")
    refused = space.load("id,code,n,ssn\nc,z,x,\n", "2.csv")
    assert refusal(space, "publish", "t") == (1, "publication_incomplete")
    space.dismiss(refused["batch_id"])
    assert space.publish("t")["contractVersion"] == "1"


def test_a_dataset_with_nothing_to_serve_is_not_published(space):
    loaded(space, {"ssn": FIELDS["ssn"]}, key=["ssn"])
    assert refusal(space, "publish", "t") == (1, "source_schema_empty")


@pytest.mark.parametrize("key", [None, ["ssn"]])
def test_without_a_served_key_the_identity_must_be_declared(either, key):
    loaded(either, key=key)
    assert refusal(either, "publish", "t") == (1, "source_record_key_unconfigured")
    document = either.publish("t", anchored=True)
    assert [document[name] for name in ("recordKeyAnchored", "recordKeyFieldIds", "permittedMatchKeySets")] == [
        True,
        [],
        [],
    ]
    assert either.publish("t") == document
    assert either.read("t").columns == either.sql("from t_v1").columns == ["record_id", "id", "code", "n"]
    assert either.publish("t", key=["code"])["contractVersion"] == "2"
    assert b"hush" not in either.output_bytes()


def test_a_key_that_later_rows_repeat_stops_the_read(either):
    loaded(either).publish("t", key=["code"])
    assert either.read("t")["id"].to_list() == ["b", "a"]
    either.load("id,code,n,ssn\nc,x,3,\n", "2.csv")
    assert refusal(either, "read", "t") == (1, "source_record_key_not_unique")


@STORAGES
def test_a_version_keeps_its_shape_and_goes_stale_only_when_published_over(either, storage):
    first = loaded(either, storage=storage).publish("t")
    frame = either.read("t")
    renamed = {
        "key": {"type": "string", "renamed_from": "id"},
        "n": "long",
        "code": "string",
        "more": "date",
        "ssn": FIELDS["ssn"],
    }
    either.dataset("t", renamed, ["key"], storage=storage, schema_version=2)
    assert [each["code"] for each in either.apply()["warnings"]] == ["read_contract_drifted"]
    assert (either.read_contract("t"), either.read("t", 1).schema) == (first, frame.schema)
    second = either.publish("t")
    assert (second["contractVersion"], second["recordKeyFieldIds"]) == ("2", ["key"])
    assert second["schemaHash"] != first["schemaHash"]
    assert either.read_contract("t", 1) == first | {"supersededAt": second["publishedAt"]}
    assert refusal(either, "read", "t", "--version", "1") == (1, "read_contract_stale")
    assert refusal(either, "read", "t", "--version", "3") == (2, "not_found")
    for same in (either.read("t", 1, allow_stale=True), either.sql("from t_v1 order by id")):
        assert (same.schema, same.rows()) == (frame.schema, frame.rows())
    assert either.read("t").columns == ["key", "n", "code", "more"]
    assert either.rows("select version, superseded_at is null from rowcall.read_contracts order by 1") == [
        (1, False),
        (2, True),
    ]
    if either.warehouse:
        assert query(either, "select * from analytics.t_v1 order by id") == frame.rows()


def decimal(precision, scale):
    return {"type": "decimal", "precision": precision, "scale": scale}


@pytest.mark.parametrize(
    ("narrow", "wide", "fitting", "outgrown"),
    [
        ("int", "long", "-2147483648", "2147483648"),
        slow("int", "double", "7", "7.5"),
        slow("long", decimal(30, 2), "9223372036854775807", "0.01"),
        (decimal(4, 2), decimal(9, 3), "99.99", "1.005"),
        slow(decimal(2, 2), decimal(9, 2), "-0.99", "1"),
        slow("uuid", "string", "6ecb46fa-24ba-4b5d-93ee-b8b6c6b97655", "n/a"),
    ],
)
def test_a_value_that_the_frozen_type_cannot_hold_is_never_rounded(either, narrow, wide, fitting, outgrown):
    loaded(either, {"id": "string", "v": narrow}, f"id,v\na,{fitting}\nb,\n").publish("t")
    frame = either.read("t")
    either.dataset("t", {"id": "string", "v": wide}, schema_version=2)
    either.apply()
    assert either.read("t").rows() == either.rows("from t_v1 order by id") == frame.rows()
    assert either.counts(f"id,v\nc,{outgrown}\n", "2.csv")["created"] == 1
    assert refusal(either, "read", "t") == (1, "read_contract_outgrown")
    with pytest.raises(RowcallError, match="cannot hold a newer value"):
        either.sql("from t_v1")
    if either.warehouse:
        with pytest.raises(Exception, match="cannot hold a newer value"):
            query(either, "select * from analytics.t_v1")


def test_a_null_in_a_field_that_was_frozen_as_required_stops_the_read(space):
    loaded(space, {"id": "string", "v": {"type": "int", "required": True}}, "id,v\na,1\n").publish("t")
    space.dataset("t", {"id": "string", "v": "int"})
    space.load("id,v\nb,\n", "2.csv")
    assert refusal(space, "read", "t") == (1, "read_contract_outgrown")


def test_a_field_that_becomes_restricted_is_served_by_no_version(either):
    loaded(either, FIELDS | {"ssn": "string"}).publish("t")
    either.table(FIELDS)
    assert either.read("t")["ssn"].count() == 0
    either.apply()
    assert either.read("t")["ssn"].to_list() == either.column("select ssn from t_v1") == [None, None]
    assert b"hush" not in either.output_bytes()


@pytest.mark.slow
@STORAGES
def test_as_of_reads_from_history(either, storage):
    either.dataset("t", {"id": "string", "n": "int"}, storage=storage)
    either.source("t", path="inbox/{date}.csv", mode="snapshot")
    days = {1: [("a", 1), ("b", 1)], 3: [("a", 2)], 5: [("a", 2), ("b", 3)]}
    batches = {
        day: either.load("id,n\n" + "".join(f"{key},{n}\n" for key, n in rows), f"2026-03-0{day}.csv")["batch_id"]
        for day, rows in days.items()
    }
    either.publish("t")
    for day, rows in days.items():
        for point in (
            batches[day],
            batches[day][:8],
            date(2026, 3, day),
            f"2026030{day}",
            f"2026-03-0{day + 1}T23:59:59Z",
        ):
            assert either.read("t", as_of=point).rows() == rows
    assert either.read("t", as_of="2026-02-28").rows() == []
    assert refusal(either, "read", "t", "--as-of", "last week") == (2, "bad_request")


def test_a_file_that_cannot_be_written_is_named(space):
    space.table({"id": "string"})
    space.load("id\n1\n")
    space.publish("t")
    assert refusal(space, "read", "t", "--out", space.path / "rowcall.yaml/t.csv") == (1, "file_unwritable")


def test_every_format_keeps_the_values(either, tmp_path):
    fields = {
        "id": "string",
        "p": {"type": "decimal", "scale": 2, "precision": 22},
        "j": "json",
        "ok": "boolean",
        "at": "time",
    }
    either.table(fields)
    either.load(
        '{"id": "=1+1", "p": 12345678901234567.80, "j": {"a": [0.10]}, "ok": true, "at": "09:30"}\n{"id": "é\\n"}',
        "1.jsonl",
    )
    either.publish("t")
    first = {
        "id": "=1+1",
        "p": Decimal("12345678901234567.80"),
        "j": {"a": [Decimal("0.10")]},
        "ok": True,
        "at": "09:30:00",
    }
    rows = [first, dict.fromkeys(fields) | {"id": "é\n"}]
    assert either.json("read", "t") == (0, rows)
    assert [
        json.loads(line, parse_float=Decimal)
        for line in either.command("read", "t", "--format", "jsonl")[1].splitlines()
    ] == rows
    assert either.json("read", "t", "--out", tmp_path / "t.parquet")[1]["rows"] == 2
    assert pl.read_parquet(tmp_path / "t.parquet").rows() == either.read("t").rows()
    assert either.read("t").item(0, "at") == time(9, 30)
    for options, text in (((), "'=1+1"), (("--raw",), "=1+1")):
        assert pl.read_csv(io.StringIO(either.command("read", "t", *options)[1]))["id"].to_list() == [text, "é\n"]
    assert either.json("read", "t", "--as-of", "2000-01-01") == (0, [])


def test_a_record_was_valid_until_the_snapshot_that_removed_it(either):
    either.table({"id": "string"}, path="inbox/{date}.csv", mode="snapshot", occurred_at="at")
    for day, keys in (("01-02", "12"), ("06-01", "1"), ("09-01", "12")):
        either.load("id,at\n" + "".join(f"{key},2026-01-01\n" for key in keys), f"2026-{day}.csv")
        either.publish("t")
        assert either.read("t", as_of="2026-03-01")["id"].to_list() == ["1", "2"]
        assert either.read("t", as_of="2026-12-01")["id"].to_list() == list(keys)
