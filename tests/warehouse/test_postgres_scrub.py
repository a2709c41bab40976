"""An erasure on Postgres is reported as done only once no file or statistic has the subject's values."""

import time
from pathlib import Path

import psycopg
import pytest

from tests.support.postgres import new_loader, query

pytestmark = pytest.mark.slow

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


def with_statistics(space):
    """One record, whose name the statistics hold."""
    loaded(space).load(f"id,name\n1,{SECRET}\n2,{SECRET}\n", "4.csv")
    query(space, "analyze; delete from t where id = 2")
    return space


def statistics_that_hold_it(space):
    return query(space, f"select tablename from pg_stats where concat(most_common_vals, histogram_bounds) ~ '{SECRET}'")


def test_emptying_a_table_shows_no_made_up_row_to_its_constraints_or_triggers(on_postgres):
    space = with_statistics(on_postgres)
    query(
        space,
        """create table allowed (id int primary key); insert into allowed values (1), (2);
        grant references on allowed to public;
        alter table t add foreign key (id) references allowed, add check (id > 0);
        create function refuse() returns trigger language plpgsql as 'begin raise ''a row came''; end';
        create trigger mine before insert on t for each row execute function refuse();
        create view public.theirs as select * from analytics.t""",
    )
    assert space.erase("t", "1")["status"] == "completed"
    assert statistics_that_hold_it(space) == []
    assert query(
        space, "select count(*) from pg_constraint where conrelid = 't'::regclass and contype in ('c', 'f')"
    ) == [(2,)]


@pytest.mark.parametrize(
    ("obstacle", "named"),
    [
        ("create view public.theirs as select name from t", "public.theirs"),
        ("create policy p on t using (name > '')", "policy"),
    ],
)
def test_statistics_that_cannot_be_dropped_stay_owed_and_stop_no_load(on_postgres, obstacle, named):
    space = with_statistics(on_postgres)
    query(space, obstacle)
    (error,) = space.erase("t", "1")["errors"]
    assert (error["code"], named in error["message"]) == ("scrub_owed", True)
    assert statistics_that_hold_it(space) == [("t",)]
    assert space.counts("id,name\n3,Al\n", "5.csv")["created"] == 1
    assert statistics_that_hold_it(space) == []


def test_a_scrub_that_an_earlier_run_left_waits_only_briefly_for_a_reader(on_postgres):
    space = loaded(on_postgres)
    space.settings(wait_for_locks=0)
    with psycopg.connect(space.warehouse) as reader:
        reader.execute("lock t in access share mode")
        space.erase("t", "1")
        space.settings(wait_for_locks="60s")
        started = time.monotonic()
        assert "An erasure is not finished" in space.command("ingest")[2]
        assert time.monotonic() - started < 60
