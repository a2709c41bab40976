import gc
import os
import tempfile
from pathlib import Path

import pytest

from tests.support import linking, postgres
from tests.support.space import Space, slow

for name in [
    name
    for name in os.environ
    if name.startswith("PREFECT_") or name in ("ROWCALL_WAREHOUSE", "ROWCALL_OUTPUT", "ROWCALL_DEBUG")
]:
    del os.environ[name]
# As the command does; with every test module imported, each collection is slow.
gc.set_threshold(200_000)
_prefect_home = tempfile.TemporaryDirectory(prefix="rowcall-prefect-")
os.environ |= {"PREFECT_HOME": _prefect_home.name, "DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}


def pytest_collection_modifyitems(items):
    """Starts the model's trials early. Each takes minutes, and one that came last would leave the other workers idle."""
    items.sort(key=lambda item: not item.name.startswith("test_the_warehouse_follows_from_the_files"))


@pytest.fixture(scope="session")
def test_data():
    if "ROWCALL_TEST_DATA" not in os.environ:
        pytest.skip("ROWCALL_TEST_DATA does not name the folder of third-party test data")
    return Path(os.environ["ROWCALL_TEST_DATA"])


@pytest.fixture(scope="session")
def has_postgres():
    if postgres.programs() is None:
        (pytest.fail if os.environ.get("ROWCALL_REQUIRE_POSTGRES") else pytest.skip)("Postgres is not installed")


@pytest.fixture(scope="session")
def cluster(has_postgres):
    # Autovacuum would visit each of the hundreds of databases every minute.
    with postgres.Cluster("fsync=off", "autovacuum_naptime=1d") as running:
        yield running


@pytest.fixture
def space(tmp_path):
    return Space(tmp_path / "space")


@pytest.fixture(params=["duckdb", slow("postgres")])
def new_space(request, tmp_path):
    """Makes workspaces, on each warehouse in turn. The run on Postgres is left to `make test-slow`."""

    def make(name="space"):
        url = request.getfixturevalue("cluster").new_database() if request.param == "postgres" else None
        return Space(tmp_path / name, url)

    return make


@pytest.fixture
def either(new_space):
    return new_space()


@pytest.fixture
def on_postgres(cluster, tmp_path):
    return Space(tmp_path / "space", cluster.new_database())


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes small files span many blocks and spill to disk, as huge ones do."""
    monkeypatch.setattr("rowcall.connectors.readers.block.BLOCK_BYTES", 5_000)
    monkeypatch.setattr("rowcall.connectors.spool.MEMORY_BYTES", 60_000)
    monkeypatch.setattr("rowcall.connectors.spool._HASHES_AT_ONCE", 1_000)
    monkeypatch.setattr("rowcall.connectors.warehouse.engines.duck._ROWS_PER_INSERT", 1_000)


@pytest.fixture
def coded_columns(monkeypatch):
    """Makes work on short columns be done once for each distinct value, as it is on long ones."""
    monkeypatch.setattr("rowcall.contracts.columns.column.FEWEST_ROWS_CODED", 2)
    monkeypatch.setattr("rowcall.contracts.columns.column.ROWS_PER_CODE", 2)


@pytest.fixture
def patched_outputs(monkeypatch):
    """Makes small outputs be brought up to date in a copy, as large ones are."""
    monkeypatch.setattr("rowcall.tasks.outputs.WORTH_PATCHING_BYTES", 0)
    monkeypatch.setattr("rowcall.connectors.outputs.projection.ROWS_PER_PAGE", 3)


@pytest.fixture
def noted_lines(monkeypatch):
    """Makes the lines of small files be noted and passed over when they come again, as those of large ones are."""
    monkeypatch.setattr("rowcall.flows.fetch.SMALL_BYTES", 0)


@pytest.fixture
def linked(either):
    return linking.declare(either)
