"""The clinic workspace against the loaders in peers.py, each with the ratio that Rowcall aims for."""

from datetime import date, timedelta
from functools import partial

import polars as pl

from benchmarks.loads import MILLION, nights, peer, rowcall
from benchmarks.measure import HERE, ingest, slowdown, speed, timed
from tests.support.postgres import Cluster

HEADINGS = ("Work", "Measured", "Against", "Ratio", "Target", "Met")
LIQUID_ROWS = 100_000
DAYS, ROWS_A_DAY = 365, 1_000


def verdict(row, target, is_met):
    return *row, target, "yes" if is_met else "no"


def faster(work, ours, name, theirs, times=1):
    return verdict(speed(work, ours, name, theirs), f"{times} or more", theirs.seconds >= times * ours.seconds)


def against_dlt_arrow(warehouse, ours, theirs):
    yield faster(f"1M rows, first load, {warehouse}", ours[0], "dlt-arrow", theirs[0])
    yield faster(f"1M rows, next night with 2% changed, {warehouse}", ours[1], "dlt-arrow", theirs[1], 2)


def on_duckdb(bench):
    ours, arrow, (liquid,) = bench.medians(
        partial(rowcall, bench, nights(bench), MILLION),
        partial(peer, bench, "dlt-arrow", nights(bench)),
        partial(peer, bench, "dlt-liquid", [bench.export(LIQUID_ROWS)]),
    )
    yield from against_dlt_arrow("DuckDB", ours, arrow)
    ratio = (MILLION / ours[0].seconds) / (LIQUID_ROWS / liquid.seconds)
    row = "1M rows, first load, DuckDB", str(ours[0]), f"dlt-liquid, 100,000 rows: {liquid}"
    yield verdict((*row, f"{ratio:.1f} times the rows per second"), "50 or more", ratio >= 50)


def on_postgres(bench):
    with Cluster() as cluster:
        ours, arrow = bench.medians(
            partial(rowcall, bench, nights(bench), MILLION, cluster.new_database),
            partial(peer, bench, "dlt-arrow", nights(bench), cluster.new_database),
        )
    yield from against_dlt_arrow("Postgres", ours, arrow)


def large(bench):
    def load():
        workspace = bench.scratch(HERE / "clinic")
        sizes = {1: 10 * MILLION, 2: ROWS_A_DAY}
        return [
            ingest(workspace, bench.export(rows), f"clinic_2026-03-0{day}.csv", rows) for day, rows in sizes.items()
        ]

    (whole, after), (tenth,) = bench.medians(load, partial(rowcall, bench, [bench.export(MILLION)], MILLION))
    is_met = whole.seconds <= 11 * tenth.seconds and whole.gibibytes < 2
    yield verdict(slowdown("10M rows in one file", whole, "1M rows", tenth), "11 or less, under 2 GiB", is_met)
    row = slowdown("1,000 rows into a warehouse of 10M", after, "the 10M load", whole)
    yield verdict(row, "under 0.1", after.seconds * 10 < whole.seconds)


def daily(bench):
    inbox = bench.folder / "days"
    inbox.mkdir()
    for day, rows in enumerate(
        pl.read_csv(bench.export(DAYS * ROWS_A_DAY), infer_schema=False).iter_slices(ROWS_A_DAY)
    ):
        rows.write_csv(inbox / f"clinic_{date(2025, 1, 1) + timedelta(day)}.csv")

    def load():
        workspace = bench.scratch(HERE / "clinic")
        (workspace / "inbox").symlink_to(inbox)
        cost, printed = timed("-m", "rowcall", "ingest", "--json", folder=workspace)
        assert printed.count('"batch_id"') == DAYS
        return [cost]

    (ours,), (theirs,) = bench.medians(load, partial(peer, bench, "dlt-arrow", [inbox]))
    yield faster("365 daily files of 1,000 rows", ours, "dlt-arrow, one by one", theirs)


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
    yield faster("100 rows, whole command", ours, "dlt-arrow", arrow)
    yield faster("`--help`", helping, "importing Prefect", prefect)
    yield faster("`check`", checking, "importing Prefect", prefect)
