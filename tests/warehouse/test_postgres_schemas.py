"""A Postgres warehouse keeps to its own schemas, in a database that others use."""

import pytest

from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.flows.run import open_run
from tests import format_1
from tests.format_1 import scenario
from tests.support.postgres import new_role, query, run_as, url_of
from tests.support.space import Space

NAMED = {"live": "Shop", "internal": "shop_internal", "analytics": "shop_views"}
RELATIONS = "select oid::regclass::text from pg_class where relnamespace::regnamespace::text in ('public', 'rowcall', 'analytics') order by 1"


def refusal(space):
    code, printed = space.json("ingest")
    assert code == 2
    return printed["errors"][0]["message"]


@pytest.mark.slow
def test_one_database_holds_two_warehouses(on_postgres, tmp_path):
    format_1.unpack(on_postgres).rebuild()
    before = query(on_postgres, RELATIONS), query(on_postgres, "select * from people order by id")
    second = Space(tmp_path / "second", on_postgres.warehouse)
    second.settings(schemas=NAMED, wait_for_run=0)
    with open_run(load_definitions(on_postgres.path)):
        scenario.play(second)
        second.edit("datasets/plain.yaml", "type: int", "type: long")
        second.edit("datasets/plain.yaml", "natural_key:", "schema_version: 2\nnatural_key:")
        second.apply()
        assert second.erase(entity="id:P1")["status"] == "completed"
    assert query(second, 'select count(*), (select count(*) from "Shop".people) from shop_views.people') == [(10, 10)]
    assert (query(on_postgres, RELATIONS), query(on_postgres, "select * from people order by id")) == before


def test_a_second_warehouse_cannot_take_the_views_of_the_first(on_postgres, tmp_path):
    on_postgres.table({"id": "int"})
    on_postgres.load("id\n1\n")
    second = Space(tmp_path / "second", on_postgres.warehouse)
    second.table({"id": "int"})
    second.settings(schemas=NAMED | {"analytics": "analytics"})
    assert "holds the views of another warehouse" in refusal(second)
    second.settings(schemas=NAMED | {"internal": "rowcall"})
    assert "needs its own `internal` schema" in refusal(second)


def test_a_schema_may_be_renamed_but_not_left_behind(on_postgres):
    on_postgres.table({"id": "int"})
    on_postgres.load("id\n1\n")
    on_postgres.settings(schemas={"analytics": "reports"})
    assert "has `analytics` as its `analytics` schema" in refusal(on_postgres)
    query(on_postgres, "alter schema analytics rename to reports")
    on_postgres.dataset("t", {"id": "long"}, schema_version=2)
    on_postgres.load("id\n5000000000\n", "g.csv")
    assert query(on_postgres, "select max(id) from reports.t") == [(5_000_000_000,)]


@pytest.mark.parametrize(
    ("theirs", "reason"),
    [
        ("drop schema analytics", "may not create it"),
        ("revoke create on schema analytics from public", "does not let this role"),
        ("create table analytics.t (theirs int)", "has a `t` that Rowcall did not make"),
        ("create table public.records (theirs int)", "table `records` that Rowcall did not make"),
        ("create table rowcall.batches (theirs int)", "holds tables that Rowcall did not make"),
    ],
)
def test_what_is_someone_elses_is_named_and_other_schemas_get_round_it(on_postgres, theirs, reason):
    for schema in ("public", "rowcall", "analytics", *NAMED.values()):
        query(on_postgres, f'create schema if not exists "{schema}"; grant all on schema "{schema}" to public')
    query(on_postgres, theirs)
    run_as(on_postgres, role := new_role(on_postgres))
    on_postgres.table({"id": "int"}, dataset={"storage": "records"})
    message = refusal(on_postgres)
    assert (reason in message, "under `schemas`" in message) == (True, True)
    on_postgres.write("rowcall.yaml", {"warehouse": url_of(on_postgres, role), "schemas": NAMED})
    assert on_postgres.counts("id\n1\n") == {"read": 1, "created": 1}


def test_renaming_the_internal_schema_builds_no_index_again(on_postgres):
    indexes = "select indexname from pg_indexes where schemaname <> 'pg_catalog' order by 1"
    on_postgres.table({"id": "int"})
    on_postgres.load("id\n1\n")
    before = query(on_postgres, indexes)
    query(on_postgres, "alter schema rowcall rename to inner_works")
    on_postgres.settings(schemas={"internal": "inner_works"})
    on_postgres.load("id\n2\n", "g.csv")
    assert query(on_postgres, indexes) == before
