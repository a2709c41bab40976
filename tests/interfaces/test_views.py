"""Loading into types, approving interfaces, and reading through them."""

import json
from datetime import date
from decimal import Decimal

import duckdb
import polars as pl
import psycopg
import pytest

from tests.support.interfaces import (
    TEXT,
    claim,
    codes,
    install,
    interface,
    load,
    problems,
    record,
    sha,
    type_file,
    write_pack,
)

TASK = record(
    {
        "title": TEXT | {"minLength": 2},
        "cost": {"type": "number"},
        "due": TEXT | {"format": "date"},
        'it\'s "odd" :x %s': {"type": "array"},
    },
    "title",
)
ODD, VIEW = 'it\'s "odd" :x %s', '"ex.task@1.0.0"'


def tickets(space, title="summary", **options):
    fields = {
        "id": {"type": "string", "sensitivity": "restricted"},
        "summary": "string",
        "note": "string",
        "on": "date",
    }
    fields["fee"] = {"type": "decimal", "precision": 20, "scale": 2}
    space.dataset("tickets", fields, implements=[claim({"title": title, "cost": "fee", "due": "on"})], **options)


def chores(space):
    schema = record({"what": TEXT, "mins": {"type": "integer"}, "tags": {"type": "array"}}, "what")
    claims = [claim({"title": "what", "cost": "mins", f"/{ODD}": "tags"})]
    space.write(
        "_types/chore.md",
        type_file(
            "chores",
            schema,
            implements=claims,
            **{"x-rowcall": {"naturalKey": {"fields": "what"}, "storage": "records"}},
        ),
    )


def test_the_union_holds_valid_mapped_values_and_nothing_else(either, tmp_path):
    either.write("_contracts/task.md", interface(TASK))
    tickets(either)
    chores(either)
    load(
        either,
        "tickets",
        "id,summary,note,on,fee\nSECRET1,=Lease,UNMAPPED,2026-03-01,123456789012345678.10\nSECRET2,Q,,,\n",
    )
    assert codes(either.read_interface, "ex.task") == ["interface_not_approved"]
    assert [each["status"] for each in either.approve_interface("ex.task")["implementations"]] == ["approved"] * 2
    load(either, "chores", [{"what": "Mow", "mins": 30, "tags": ["a", 1]}])

    found = either.read_interface("ex.task", out=tmp_path / "a.parquet")
    expected = [
        ("chores", "Mow", "Mow", Decimal(30), None, '["a",1]'),
        ("tickets", None, "=Lease", Decimal("123456789012345678.10"), date(2026, 3, 1), None),
    ]
    assert found.records.columns == ["_dataset", "_record_id", "_natural_key", "title", "cost", "due", ODD]
    assert (
        found.records.drop("_record_id").rows()
        == expected
        == pl.read_parquet(tmp_path / "a.parquet").drop("_record_id").rows()
    )
    assert either.rows(f"select * exclude (_record_id) from {VIEW} order by 1") == expected
    assert found.invalid["record_id"].to_list() == either.column(
        "select record_id::text from tickets where summary = 'Q'"
    )
    assert either.rows("select dataset, code, pointer from rowcall.interface_problems") == [
        ("tickets", "data_contract_record_invalid", "/title")
    ]
    with duckdb.connect(either.path / "out/analytics.duckdb", read_only=True) as connection:
        assert connection.sql(f"select count(*) from {VIEW}").fetchall() == [(2,)]

    code, out, err = either.command("interface", "read", "ex.task", "--json")
    (error,) = json.loads(out)["errors"]
    assert (code, error["details"]["count"], error["details"]["fields"]) == (3, 1, {"title": "summary"})
    assert [each["view"] for each in json.loads(out, parse_float=Decimal)["records"]] == found.views()
    assert ("data_contract_record_invalid" in err, "SECRET" in out + err, "UNMAPPED" in out + err) == (
        True,
        False,
        False,
    )
    assert b"SECRET" not in either.output_bytes()

    if either.warehouse:
        with psycopg.connect(either.warehouse, autocommit=True) as connection:
            connection.execute(f"create view mine as select title from analytics.{VIEW}")
            assert sorted(connection.execute("select * from mine")) == [("=Lease",), ("Mow",)]
            tickets(either, title="note")
            either.approve_interface("ex.task")
            assert sorted(connection.execute("select * from mine")) == [("Mow",), ("UNMAPPED",)]
            assert codes(either.revoke_interface, "ex.task") == ["warehouse_failed"]
            connection.execute("drop view mine")
            either.approve_interface("ex.task", "chores")
            assert connection.execute(f"select title, cost from analytics.{VIEW}").fetchall() == [("Mow", 30)]
    else:
        assert (
            either.command("interface", "read", "ex.task", "--dataset", "chores", "--out", tmp_path / "a.jsonl")[0] == 0
        )
        assert json.loads((tmp_path / "a.jsonl").read_text())["view"] == {"title": "Mow", "cost": 30, ODD: ["a", 1]}
        either.read_interface("ex.task", out=tmp_path / "a.csv")
        assert ",'=Lease," in (tmp_path / "a.csv").read_text()


@pytest.mark.slow
def test_a_later_or_changed_implementation_never_joins_silently(space):
    def read():
        found = space.read_interface("ex.task")
        return found.records["title"].to_list(), [each.code for each in (*found.errors, *found.warnings)]

    space.write("_contracts/task.md", interface(TASK))
    tickets(space)
    load(space, "tickets", "id,summary,note\n1,Lease,Private\n")
    space.approve_interface("ex.task")
    chores(space)
    tickets(space, adapters=[{"type": "csv"}], description="This changes no record")
    load(space, "chores", "what\nMow\n")
    assert read() == (["Lease"], ["implementation_not_approved"])
    assert space.column(f"select title from {VIEW}") == ["Lease"]
    assert codes(space.read_interface, "ex.task", "chores") == ["implementation_not_approved"]

    space.approve_interface("ex.task")
    tickets(space, title="note")
    assert read() == (["Mow"], ["implementation_changed"])
    assert [each["code"] for each in space.check()["warnings"]] == ["implementation_changed"]
    assert [each["status"] for each in space.interface("ex.task")["implementations"]] == ["approved", "changed"]

    space.edit("_contracts/task.md", "minLength: 2", "minLength: 1")
    assert codes(space.read_interface, "ex.task") == ["implementation_changed"] * 2
    assert "the interface changed" in space.command("ingest")[2]
    assert space.column(f"select title from {VIEW}") == []
    assert space.json("interface", "revoke", "ex.task") == (0, {"revoked": "ex.task@1.0.0"})
    assert codes(space.sql, f"select * from {VIEW}") == ["invalid_query"]


def test_a_column_holds_every_implementation_exactly(space):
    nested = {"type": "json", "schema": record({"n": {"type": "integer"}})}
    wanted = {
        "a": {"type": "number"},
        "b": {"type": "number"},
        "c": TEXT,
        "d": {"type": "integer"},
        "e": {"type": ["string", "null"]},
    }
    space.write("_contracts/task.md", interface(record(wanted, "e")))
    fields = {"a": "a", "b": "b", "c": "c", "d": "d", "e": "e"}
    space.dataset(
        "x", {"a": "double", "b": "double", "c": "date", "d": "int", "e": "string"}, key=(), implements=[claim(fields)]
    )
    space.dataset(
        "y",
        {"a": "int", "b": "long", "c": "string", "d": nested, "e": "string"},
        key=(),
        implements=[claim(fields | {"d": "d.n"})],
    )
    load(space, "x", [{"a": 0.5, "b": 0.25, "c": "2026-03-01", "d": 1, "e": "e"}])
    load(space, "y", [{"a": 2, "b": 2**53 + 1, "c": "soon", "d": {"n": 2**40}}, {"d": {"n": 2**70}}])
    space.approve_interface("ex.task")
    found = space.read_interface("ex.task")
    assert found.records.select(*wanted).rows() == [
        (0.5, "0.25", "2026-03-01", 1, "e"),
        (2.0, str(2**53 + 1), "soon", 2**40, None),
    ]
    assert found.views()[1] == {"a": 2, "b": 2**53 + 1, "c": "soon", "d": 2**40, "e": None}
    assert found.invalid["pointer"].to_list() == ["/d"]


def test_a_definitions_time_with_no_offset_is_in_the_workspaces_zone(space, tmp_path):
    space.settings(timezone="Asia/Tokyo")
    space.dataset("t", {"id": "string"})
    load(space, "t", "id\n1\n")
    stored = (space.path / "datasets/t.yaml").read_text()
    at = {"type": "timestamp", "default": "2026-03-01 09:00", "minimum": "2026-01-01 00:00"}
    space.dataset("t", {"id": "string", "at": at}, schema_version=2, implements=[claim({"at": "at"})])
    files = {
        "_contracts/task.md": interface(record({"at": {"const": "2026-03-01T00:00:00Z"}})),
        "datasets/t.yaml": (space.path / "datasets/t.yaml").read_text(),
    }
    space.write("datasets/t.yaml", stored)
    install(space, write_pack(tmp_path / "pack", files), adopt={"datasets/t.yaml": sha(stored)})
    space.apply()
    space.edit("datasets/t.yaml", "2026-01-01 00:00", "2025-12-31T20:00:00Z")
    assert codes(space.plan) == ["incompatible_change"]


def test_a_type_is_a_dataset_like_any_other(space):
    properties = {
        "sku": TEXT | {"pattern": "[0-9]"},
        "@kind": {"const": "part"},
        "unitPrice": {"type": "number", "multipleOf": 0.01, "minimum": 0},
        "size": {"$ref": "#/$defs/size"},
        "sizes": {"type": "array", "items": {"$ref": "#/$defs/size"}},
        "made": TEXT | {"format": "date"},
        "state": {"enum": ["new", "used"]},
        "maker": {"type": ["string", "null"]},
        "taxId": TEXT,
    }
    schema = record(properties, "sku", "maker", **{"$defs": {"size": {"type": "integer", "maximum": 9}}})
    own = {
        "natural_key": {"fields": ["sku"]},
        "adapters": [{"type": "csv"}],
        "fields": {"taxId": {"sensitivity": "restricted"}},
    }
    space.write(
        "_types/a.md", type_file("parts", schema, collection={"read_defaults": {"state": "new"}}, **{"x-rowcall": own})
    )
    space.source("parts")
    content = "sku,@kind,unit price,size,sizes,made,tax id\nA1,part,1.10,3,[1],1 Mar 2026,SECRET\nB,,,,,,\nC1,,,10,,,\nD1,,,,[10],,\n"
    assert space.counts(content) == {"read": 4, "rejected": 3, "created": 1}
    assert space.rejected() == [(3, "pattern_mismatch"), (4, "above_maximum"), (5, "schema_mismatch")]
    assert space.rows("select sku, kind, unit_price, size, made, state from parts") == [
        ("A1", "part", Decimal("1.10"), 3, date(2026, 3, 1), "new")
    ]
    assert b"SECRET" not in space.output_bytes()

    space.edit(
        "_types/a.md",
        "      taxId:\n        type: string\n",
        "      taxId:\n        type: string\n      more: {type: string}\n",
    )
    (problem,) = problems(space.check)
    assert (problem.file, problem.pointer, "needs `version: 2`" in problem.message) == ("_types/a.md", "/version", True)


def test_a_row_must_meet_the_whole_of_its_types_schema(space):
    properties = {"id": TEXT, "n": {"type": "integer", "exclusiveMinimum": 0}, "unit": TEXT, "op": TEXT}
    schema = record(properties, "id", "n", dependentRequired={"unit": ["op"]})
    space.write("_types/a.md", type_file("t", schema, **{"x-rowcall": {"natural_key": {"fields": ["id"]}}}))
    space.mapping("m", "t", {name: f"{{{{ msg.{name} }}}}" for name in properties}, record_type="{{ msg.op }}")
    space.source("m")
    assert space.counts("id,n,unit,op\na,1,,\nb,0,,\nc,1,kg,\nd,x,,\ne,,,deleted\n") == {
        "read": 5,
        "rejected": 3,
        "created": 1,
        "unchanged": 1,
    }
    assert space.rejected() == [(3, "schema_mismatch"), (4, "schema_mismatch"), (5, "invalid_long")]
    assert "`/n` breaks `exclusiveMinimum: 0`" in space.rejections()[0]["message"]
