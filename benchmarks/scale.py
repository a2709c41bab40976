"""A very large file, a small one after it, and a year of small ones."""

from datetime import date, timedelta
from functools import partial

import polars as pl

from benchmarks.loads import MILLION, peer, rowcall
from benchmarks.measure import HERE, ingest, slowdown, speed, timed

DAYS, ROWS_A_DAY = 365, 1_000


def large(bench):
    def load():
        workspace = bench.scratch(HERE / "clinic")
        sizes = {1: 10 * MILLION, 2: ROWS_A_DAY}
        return [
            ingest(workspace, bench.export(rows), f"clinic_2026-03-0{day}.csv", rows) for day, rows in sizes.items()
        ]

    (whole, after), (tenth,) = bench.medians(load, partial(rowcall, bench, [bench.export(MILLION)], MILLION))
    yield slowdown("10M rows in one file", whole, "1M rows", tenth)
    yield slowdown("1,000 rows into a warehouse of 10M", after, "the 10M load", whole)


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
    yield speed("365 daily files of 1,000 rows", ours, "dlt-arrow, one by one", theirs)
