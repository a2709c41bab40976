"""Reaching Postgres, and losing it."""

from contextlib import suppress

import pytest

from rowcall.connectors.warehouse.engines.postgres import PostgresWarehouse
from rowcall.contracts.errors import WarehouseError
from tests.support.postgres import free_port, query
from tests.support.space import subject


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://rowcall@127.0.0.1:{closed},127.0.0.1:{port}/{database}?target_session_attrs=read-write",
        "postgres:///{database}?host=127.0.0.1&port={port}&user=rowcall&options=-c%20geqo%3Doff&client_encoding=latin1",
        "postgresql+psycopg://rowcall@127.0.0.1:{port}/{database}",
    ],
)
def test_a_url_means_what_it_does_to_libpq(on_postgres, cluster, url):
    database = on_postgres.warehouse.rpartition("/")[2]
    on_postgres.write(
        "rowcall.yaml", {"warehouse": url.format(closed=free_port(), port=cluster.port, database=database)}
    )
    on_postgres.table({"id": "string"})
    on_postgres.load("id\n€\n")
    assert query(on_postgres, "select id from t") == [("€",)]


def test_a_url_that_libpq_refuses_is_not_quoted(space):
    space.settings(warehouse="postgresql://loader:hu%sh@127.0.0.1/shop")
    code, _, said = space.command("batches")
    assert (code, "cannot read the `warehouse` URL" in said, "hu%sh" in said) == (2, True, False)


@pytest.mark.parametrize("method", ["append", "frames", "execute"])
def test_a_connection_that_is_lost_is_reported_as_that_whatever_comes_next(on_postgres, monkeypatch, method):
    """The first call may be another thread's, so the loss is already known when this one comes."""
    on_postgres.dataset("t", {"id": "string"})
    on_postgres.mapping("m", "t", None, mdm_input_config=subject("id"))
    on_postgres.source("m")
    on_postgres.apply()
    on_postgres.write("inbox/f.csv", "id\na\n")
    original = getattr(PostgresWarehouse, method)

    def after_a_restart(warehouse, *arguments, **options):
        others = "pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
        query(on_postgres, f"select pg_terminate_backend(pid, 5000) from {others}")
        with suppress(WarehouseError):
            execute(warehouse, "SELECT")
        return original(warehouse, *arguments, **options)

    execute = PostgresWarehouse.execute
    with monkeypatch.context() as restarting:
        restarting.setattr(PostgresWarehouse, method, after_a_restart)
        assert on_postgres.json("ingest")[1]["errors"][0]["code"] == "warehouse_unreachable"
    assert on_postgres.ingest()["batches"][0]["mappings"]["m"]["created"] == 1
