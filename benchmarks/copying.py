"""`rowcall copy` of the clinic warehouse: from DuckDB to Postgres, and from there to DuckDB again."""

import json

from benchmarks.measure import HERE, ingest, slowdown, timed
from benchmarks.targets import verdict
from tests.support.postgres import Cluster


def there_and_back(bench, rows):
    def copy(workspace, url, **variables):
        cost, printed = timed("-m", "rowcall", "copy", "--to", url, "--json", folder=workspace, **variables)
        assert json.loads(printed)["tables"]["appointments"] > rows / 2
        return cost

    def move():
        workspace = bench.scratch(HERE / "clinic")
        load = ingest(workspace, bench.export(rows), "clinic_2026-03-01.csv", rows)
        with Cluster() as cluster:
            url = cluster.new_database()
            return [load, copy(workspace, url), copy(workspace, "duckdb:///back.duckdb", ROWCALL_WAREHOUSE=url)]

    ((load, *copies),) = bench.medians(move)
    for way, cost in zip(("DuckDB to Postgres", "Postgres to DuckDB"), copies, strict=True):
        row = slowdown(f"{rows:,} rows copied and checked, {way}", cost, "their load", load)
        yield verdict(row, "under 2 GiB", cost.gibibytes < 2)
