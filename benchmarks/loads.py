"""Loading the clinic workspace: by Rowcall in its several ways, and by the loaders in peers.py."""

import json
from functools import partial

from benchmarks.measure import HERE, ingest, slowdown, speed, timed
from benchmarks.workers import with_files
from tests.support.prefect_server import Server

MILLION = 1_000_000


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


def floor(bench, file):
    return [timed(HERE / "floor.py", file, "out", folder=bench.scratch())[0]]


def nights(bench, *options, rows=MILLION):
    """A full export, and the next night's. `options` are those of generate.py, for the second."""
    return [bench.export(rows), bench.export(rows, *options, changed=0.02)]


def by_hand(bench):
    files = nights(bench)[:1]
    (ours,), (theirs,) = bench.medians(partial(rowcall, bench, files, MILLION), partial(peer, bench, "by-hand", files))
    yield speed("1M rows, first load, DuckDB", ours, "by-hand", theirs)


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
        (plain,), (spread,) = bench.medians(
            partial(_ten_files, bench), partial(_ten_files, bench, ROWCALL_DASK=cluster.scheduler_address)
        )
        yield slowdown("Ten files of 100,000 rows, which those workers fetch", spread, "threads", plain)


def _ten_files(bench, **variables):
    cost, printed = timed("-m", "rowcall", "ingest", "--json", folder=with_files(bench, ["drop"], 10), **variables)
    assert len(json.loads(printed)["batches"]) == 10
    return [cost]
