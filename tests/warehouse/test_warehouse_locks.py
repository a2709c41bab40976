"""A run that waits says for whom, gives up when told to, and holds nobody else up meanwhile."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from tests.support import postgres
from tests.support.postgres import query
from tests.support.receiver import hooked, receiving
from tests.support.space import Space


def paused_load(space):
    """A run that has written its rows and not committed them, until it is sent a line."""
    script = Path(__file__).parents[1] / "support/interrupted.py"
    command = [sys.executable, script, "rowcall.tasks.history.saving:HistoryWriter.finish", "1", "pause", space.path]
    run = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert run.stdout.readline() == "paused\n"
    return run


def test_waiting_for_another_run_names_it_and_can_time_out(either):
    either.table({"id": "int"})
    either.write("inbox/f.csv", "id\n1\n")
    first = paused_load(either)
    either.settings(wait_for_run="1s")
    code, printed, said = either.command("ingest", "--json")
    first.communicate("\n")
    (error,) = json.loads(printed)["errors"]
    assert (code, error["code"], first.returncode) == (1, "warehouse_locked", 0)
    assert f"rowcall {first.pid} on " in error["message"]
    assert "Waiting for another run" in said


def test_a_corrupt_file_is_not_taken_for_a_locked_one(tmp_path):
    space = Space(tmp_path / "timeclock")
    space.table({"id": "int"})
    space.write(".rowcall/warehouse.duckdb", "not a database " * 1000)
    (error,) = space.json("ingest")[1]["errors"]
    assert (error["code"], "not a valid DuckDB database" in error["message"]) == ("warehouse_failed", True)


@pytest.mark.slow
def test_a_file_that_another_program_has_open_is_locked(space, monkeypatch):
    space.table({"id": "int"})
    space.load("id\n1\n")
    script = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", script, space.path / ".rowcall/warehouse.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        errors = space.json("ingest")[1].get("errors")
        other.communicate(b"\n")
    assert errors[0]["code"] == "warehouse_locked"


@pytest.fixture
def analyst(on_postgres):
    """A session that has read the views, and left its transaction open."""
    on_postgres.table({"id": "int"})
    on_postgres.load("id\n1\n")
    with psycopg.connect(on_postgres.warehouse, application_name="notebook") as connection:
        connection.execute("select from analytics.t, analytics.batches, analytics.freshness")
        yield connection


def test_an_open_transaction_does_not_hold_up_a_new_title(on_postgres, analyst):
    on_postgres.settings(wait_for_locks=0)
    on_postgres.dataset("t", {"id": "int"}, title="Things")
    assert on_postgres.counts("id\n2\n", "g.csv") == {"read": 1, "created": 1}
    assert "Things" in query(on_postgres, "select obj_description('analytics.t'::regclass)")[0][0]


@pytest.mark.slow
def test_a_change_names_who_holds_it_up_lets_others_read_and_goes_on(on_postgres, analyst):
    on_postgres.dataset("t", {"id": "long"}, schema_version=2)
    run = on_postgres.process("apply")
    assert f"held by session {analyst.info.backend_pid} of rowcall, notebook" in run.stderr.readline()
    with psycopg.connect(on_postgres.warehouse, autocommit=True, options="-c lock_timeout=3s") as other:
        for _ in range(10):
            assert other.execute("select id, pg_sleep(0.2) from analytics.t").fetchone()[0] == 1
    analyst.rollback()
    run.communicate()
    assert (run.returncode, query(on_postgres, "select pg_typeof(id)::text from analytics.t")) == (0, [("bigint",)])


def test_a_change_gives_up_and_changes_nothing(on_postgres, analyst):
    on_postgres.settings(wait_for_locks="1s")
    on_postgres.dataset("t", {"id": "int", "n": "int"}, schema_version=2)
    (error,) = on_postgres.json("apply")[1]["errors"]
    assert (error["code"], "notebook" in error["message"]) == ("warehouse_locked", True)
    assert query(on_postgres, "select max(version) from rowcall.definitions") == [(1,)]


@pytest.fixture
def pooled(on_postgres, cluster):
    if postgres.pgbouncer_program() is None:
        (pytest.fail if os.environ.get("ROWCALL_REQUIRE_POSTGRES") else pytest.skip)("PgBouncer is not installed")
    with postgres.pgbouncer(cluster, "transaction") as port:
        yield Space(on_postgres.path, on_postgres.warehouse.replace(f":{cluster.port}/", f":{port}/"))


@pytest.mark.slow
def test_a_pooler_in_transaction_mode_is_left_with_no_lock_setting_or_table(pooled):
    state = """select current_setting('search_path'), current_setting('lock_timeout'), current_setting('work_mem'),
        (select count(*) from pg_class where relpersistence = 't'),
        (select count(*) from pg_locks join pg_database d on d.oid = database
            where locktype = 'advisory' and datname = current_database())"""
    query(pooled, "create temporary table anothers as select 1; select * from anothers; drop table anothers")
    before = query(pooled, state)
    with receiving() as receiver:
        hooked(pooled, receiver)
        pooled.load("id,v\n1,1\n2,2\n")
        assert pooled.counts("id,v\n1,3\n", "g.csv") == {"read": 1, "updated": 1}
        assert pooled.erase("t", "2")["status"] == "completed"
    assert (len(receiver.taken()), len(pooled.batches())) == (4, 2)
    assert query(pooled, state) == before


@pytest.mark.slow
def test_behind_such_a_pooler_one_run_writes_and_a_killed_one_frees_its_lock(pooled):
    pooled.table({"id": "int"})
    pooled.write("inbox/f.csv", "id\n1\n")
    first = paused_load(pooled)
    pooled.settings(wait_for_run=0)
    errors = pooled.json("ingest")[1].get("errors")
    first.kill()
    first.communicate()
    assert errors[0]["code"] == "warehouse_locked"
    pooled.settings(wait_for_run="10s")
    assert pooled.ingest()["batches"][0]["mappings"]["t"]["created"] == 1
