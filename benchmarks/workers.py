"""How much of some loads' processor time is spent under the writer's lock, and so what more workers could gain.

As a script, it runs a command, and prints its processor seconds: in all, and while it held the lock.
"""

import sys
import time

import polars as pl
import psutil

from benchmarks.measure import HERE, timed
from tests.support.postgres import Cluster

HEADINGS = ("Work, on Postgres", "Processor time", "Under the lock", "8 workers, at most", "32 workers, at most")
ROWS = 100_000


def with_files(bench, sources, days):
    """The clinic, where each file of each source has appointments of its own."""
    workspace, export = bench.scratch(HERE / "clinic"), pl.read_csv(bench.export(ROWS), infer_schema=False)
    (source,) = (workspace / "sources").iterdir()
    (workspace / "inbox").mkdir(exist_ok=True)
    for name in sources:
        source.with_stem(name).write_text(source.read_text().replace("inbox/clinic_", f"inbox/{name}_"))
        for day in range(1, days + 1):
            own = export.with_columns(pl.col("appointment_id") + f"-{name}-{day}")
            own.write_csv(workspace / "inbox" / f"{name}_2026-03-{day:02}.csv")
    source.unlink()
    return workspace


def _server_seconds(cluster):
    """The processor time of the server's sessions that have ended."""
    time.sleep(1)
    times = psutil.Process(int((cluster.folder / "data/postmaster.pid").read_text().split()[0])).cpu_times()
    return times.children_user + times.children_system


def _share(cluster, work, workspace, commands):
    url, before = cluster.new_database(), _server_seconds(cluster)
    variables = {"ROWCALL_WAREHOUSE": url, "PYTHONPATH": str(HERE.parent)}
    printed = [timed("-m", __name__, *command, folder=workspace, **variables)[1] for command in commands]
    total, locked = (sum(float(text.split()[index]) for text in printed) for index in (-2, -1))
    server = _server_seconds(cluster) - before
    share = (locked + server) / (total + server)
    gains = (f"{1 / (share + (1 - share) / workers):.2f} times as fast" for workers in (8, 32))
    return work, f"{total + server:.0f} s", f"{share:.0%}", *gains


def compare(bench):
    sources = [f"clinic{number}" for number in range(8)]
    with Cluster() as cluster:
        backfill = ["backfill", sources[0], "--from", "2026-03-01", "--to", "2026-03-30"]
        yield _share(cluster, "A backfill of 30 files", with_files(bench, sources[:1], 30), [backfill])
        workspace = with_files(bench, sources, 1)
        yield _share(cluster, "Eight sources, a run each", workspace, [["ingest", name] for name in sources])
    bench.clear_scratch()


def main():
    from rowcall.cli import run
    from rowcall.connectors.warehouse.engines.postgres_turns import Turns

    marks = []

    def marking(method):
        def call(*arguments):
            method(*arguments)
            marks.append(time.process_time())

        return call

    Turns.enter, Turns.pause, Turns.resume = map(marking, (Turns.enter, Turns.pause, Turns.resume))
    code = run(sys.argv[1:])
    marks.append(time.process_time())
    print(marks[-1], sum(marks[1::2]) - sum(marks[::2]))
    return code


if __name__ == "__main__":
    sys.exit(main())
