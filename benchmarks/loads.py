"""The clinic workspace against the loaders in peers.py."""

from functools import partial

from benchmarks.measure import HERE, ingest, slowdown, speed, timed
from tests.postgres import Cluster
from tests.prefect_server import Server

MILLION = 1_000_000
LIQUID_ROWS = 100_000


def rowcall(bench, files, rows, new_warehouse=None, **variables):
    workspace = bench.scratch(HERE / "clinic")
    variables |= {"ROWCALL_WAREHOUSE": new_warehouse()} if new_warehouse else {}
    return [
        ingest(workspace, file, f"clinic_2026-03-0{day}.csv", rows, **variables) for day, file in enumerate(files, 1)
    ]


def peer(bench, name, files, new_warehouse=None):
    folder, target = bench.scratch(), new_warehouse() if new_warehouse else "peer.duckdb"
    # dlt demands a password, though the throwaway cluster checks none.
    return [timed(HERE / "peers.py", name, file, target, folder=folder, CREDENTIALS__PASSWORD="x")[0] for file in files]


def nights(bench):
    return [bench.export(MILLION), bench.export(MILLION, changed=0.02)]


def against_dlt_arrow(warehouse, ours, theirs):
    yield speed(f"1M rows, first load, {warehouse}", ours[0], "dlt-arrow", theirs[0])
    yield speed(f"1M rows, next night with 2% changed, {warehouse}", ours[1], "dlt-arrow", theirs[1])


def on_duckdb(bench):
    ours, arrow, (liquid,), (by_hand,) = bench.medians(
        partial(rowcall, bench, nights(bench), MILLION),
        partial(peer, bench, "dlt-arrow", nights(bench)),
        partial(peer, bench, "dlt-liquid", [bench.export(LIQUID_ROWS)]),
        partial(peer, bench, "by-hand", nights(bench)[:1]),
    )
    ratio = (MILLION / ours[0].seconds) / (LIQUID_ROWS / liquid.seconds)
    yield (
        "1M rows, first load, DuckDB",
        str(ours[0]),
        f"dlt-liquid, 100,000 rows: {liquid}",
        f"{ratio:.1f} times the rows per second",
    )
    yield speed("1M rows, first load, DuckDB", ours[0], "by-hand", by_hand)
    yield from against_dlt_arrow("DuckDB", ours, arrow)


def on_postgres(bench):
    with Cluster() as cluster:
        ours, arrow = bench.medians(
            partial(rowcall, bench, nights(bench), MILLION, cluster.new_database),
            partial(peer, bench, "dlt-arrow", nights(bench), cluster.new_database),
        )
    yield from against_dlt_arrow("Postgres", ours, arrow)


def small(bench):
    def python(*arguments):
        return lambda: [timed(*arguments, folder=HERE / "clinic")[0]]

    files = [bench.export(100)]
    (ours,), (arrow,), (helping,), (checking,), (prefect,) = bench.medians(
        partial(rowcall, bench, files, 100),
        partial(peer, bench, "dlt-arrow", files),
        python("-m", "rowcall", "--help"),
        python("-m", "rowcall", "check"),
        python("-c", "from prefect import flow"),
    )
    yield speed("100 rows, whole command", ours, "dlt-arrow", arrow)
    yield speed("`--help`", helping, "importing Prefect", prefect)
    yield speed("`check`", checking, "importing Prefect", prefect)


def tracked(bench):
    files = nights(bench)[:1]
    with Server(bench.folder / "prefect") as server:
        (plain,), (followed,) = bench.medians(
            partial(rowcall, bench, files, MILLION), partial(rowcall, bench, files, MILLION, PREFECT_API_URL=server.url)
        )
    *row, _ = slowdown("1M rows, tracked by a Prefect server", followed, "untracked", plain)
    yield *row, f"{followed.seconds - plain.seconds:.2f} s more"


def on_dask(bench):
    from distributed import LocalCluster

    files, local = nights(bench)[:1], {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        (plain,), (spread,) = bench.medians(
            partial(rowcall, bench, files, MILLION),
            partial(rowcall, bench, files, MILLION, ROWCALL_DASK=cluster.scheduler_address),
        )
    yield slowdown("1M rows, two Dask workers on the same machine", spread, "threads", plain)
