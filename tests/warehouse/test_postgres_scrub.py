"""An erasure on Postgres is reported as done only once no file or statistic has the subject's values."""

from pathlib import Path

import psycopg
import pytest

from tests.support.postgres import new_loader, query

SECRET = "Zebedee"


def loaded(space, storage="table"):
    new_loader(space)
    space.table({"id": "int", "name": {"type": "string", "queryable": True}}, dataset={"storage": storage})
    for day in (1, 2, 3):
        space.load(f"id,name\n1,{SECRET} {day}\n", f"{day}.csv")
    return space


def files_that_hold_it(space):
    query(space, "checkpoint")
    ((folder,),) = query(space, "show data_directory")
    relations = "pg_class where relkind in ('r', 'i') and relnamespace::regnamespace::text in ('public', 'rowcall')"
    paths = query(space, f"select relname, pg_relation_filepath(oid) from {relations}")
    return sorted(name for name, path in paths if SECRET.encode() in Path(folder, path).read_bytes())


def test_the_scrub_stays_owed_while_an_older_snapshot_is_open(on_postgres):
    space = loaded(on_postgres)
    with psycopg.connect(space.warehouse, application_name="nightly dump") as older:
        older.execute("set transaction isolation level repeatable read; select 1")
        code, result = space.json("erase", "t", "1", "--yes")
        assert (code, result["status"], result["errors"][0]["code"]) == (1, "failed", "scrub_owed")
        assert "nightly dump" in result["errors"][0]["message"]
        assert space.column("select name from t_history") == []
        assert "t" in files_that_hold_it(space)
        assert "An erasure is not finished" in space.command("ingest")[2]
    assert "erasure" not in space.command("rebuild")[2]
    assert files_that_hold_it(space) == []


def test_the_scrub_stays_owed_if_postgres_keeps_the_rows_for_a_reason_that_no_session_shows(on_postgres, monkeypatch):
    """As when a standby connects in the middle of it."""
    space = loaded(on_postgres)
    monkeypatch.setattr("rowcall.connectors.warehouse.engines.postgres_scrub._older_than", lambda *_: "")
    with psycopg.connect(space.warehouse) as older:
        older.execute("set transaction isolation level repeatable read; select 1")
        assert space.erase("t", "1")["errors"][0]["code"] == "scrub_owed"


def test_the_scrub_stays_owed_while_a_reader_holds_a_table(on_postgres):
    space = loaded(on_postgres)
    space.settings(wait_for_locks=0)
    with psycopg.connect(space.warehouse) as reader:
        reader.execute("lock t in access share mode")
        assert space.erase("t", "1")["errors"][0]["code"] == "scrub_owed"
    space.rebuild()
    assert files_that_hold_it(space) == []


@pytest.mark.parametrize("storage", ["table", "records"])
def test_the_statistics_lose_the_values_of_a_table_that_is_left_empty(on_postgres, storage):
    space = loaded(on_postgres, storage)
    space.load(f"id,name\n1,{SECRET} 4\n2,{SECRET} 4\n", "4.csv")
    query(space, "analyze")
    holding = f"select tablename from pg_stats where concat(most_common_vals, histogram_bounds) like '%{SECRET}%'"
    assert len(query(space, holding)) >= 2
    assert [space.erase("t", key)["status"] for key in "12"] == ["completed"] * 2
    assert query(space, holding) == []
    assert query(space, "select count(*) from analytics.t_history") == [(0,)]
