"""The clinic workspace against the loaders in peers.py, each with the ratio that Rowcall aims for."""

from datetime import date, timedelta
from functools import partial

import polars as pl

from benchmarks.loads import MILLION, floor, nights, peer, rowcall
from benchmarks.measure import HERE, ingest, slowdown, speed, timed
from tests.support.postgres import Cluster

HEADINGS = ("Work", "Measured", "Against", "Ratio", "Target", "Met")
LIQUID_ROWS = 100_000
DAYS, ROWS_A_DAY = 365, 1_000
FIRST_LOAD, NEXT_NIGHT = 0.9, 2
"""How many times as fast as dlt-arrow each should be."""


def verdict(row, target, is_met):
    return *row, target, "yes" if is_met else "no"


def faster(work, ours, name, theirs, times=1):
    return verdict(speed(work, ours, name, theirs), f"{times} or more", theirs.seconds >= times * ours.seconds)


def against_dlt_arrow(bench, warehouse, new_warehouse=None):
    """Yields the rows for a first load, and for the next night in the same order and shuffled."""
    ours, arrow, ours_shuffled, arrow_shuffled = bench.medians(
        *(
            side
            for files in (nights(bench), nights(bench, "--shuffled"))
            for side in (
                partial(rowcall, bench, files, MILLION, new_warehouse),
                partial(peer, bench, "dlt-arrow", files, new_warehouse),
            )
        )
    )
    yield faster(f"1M rows, first load, {warehouse}", ours[0], "dlt-arrow", arrow[0], FIRST_LOAD)
    yield faster(f"1M rows, next night with 2% changed, {warehouse}", ours[1], "dlt-arrow", arrow[1], NEXT_NIGHT)
    yield faster(f"The same, shuffled, {warehouse}", ours_shuffled[1], "dlt-arrow", arrow_shuffled[1], NEXT_NIGHT)


def on_duckdb(bench):
    yield from against_dlt_arrow(bench, "DuckDB")
    (ours,), (least,), (liquid,) = bench.medians(
        partial(rowcall, bench, [bench.export(MILLION)], MILLION),
        partial(floor, bench, bench.export(MILLION)),
        partial(peer, bench, "dlt-liquid", [bench.export(LIQUID_ROWS)]),
    )
    yield *speed("1M rows, first load, DuckDB", ours, "floor", least), "", ""
    ratio = (MILLION / ours.seconds) / (LIQUID_ROWS / liquid.seconds)
    row = "1M rows, first load, DuckDB", str(ours), f"dlt-liquid, 100,000 rows: {liquid}"
    yield verdict((*row, f"{ratio:.1f} times the rows per second"), "50 or more", ratio >= 50)


def on_postgres(bench):
    with Cluster() as cluster:
        yield from against_dlt_arrow(bench, "Postgres", cluster.new_database)


def large(bench):
    rows = 10 * MILLION
    files, few = nights(bench, rows=rows), bench.export(rows, "--few", str(ROWS_A_DAY), changed=1.0)

    # A visit with no patient id makes the entity that the few rows then merge into a patient's.
    stray = pl.read_csv(few, infer_schema=False, n_rows=1).with_columns(
        appointment_id=pl.lit("B"), patient_id=pl.lit("")
    )
    pl.concat([stray, pl.read_csv(few, infer_schema=False).tail(20)]).write_csv(before := bench.folder / "stray.csv")

    def load():
        workspace = bench.scratch(HERE / "clinic")
        steps = enumerate(zip([*files, before, few], [rows, rows, 21, ROWS_A_DAY], strict=True), 1)
        first, second, _, last = [
            ingest(workspace, file, f"clinic_2026-03-0{day}.csv", size) for day, (file, size) in steps
        ]
        merges = timed("-m", "rowcall", "sql", "select count(*) from legal_entity_redirects", folder=workspace)[1]
        assert "1" in merges.split()
        return [first, second, last]

    (*ours, after), arrow = bench.medians(load, partial(peer, bench, "dlt-arrow", files))
    works = {"10M rows, first load, DuckDB": FIRST_LOAD, "10M rows, next night with 2% changed, DuckDB": NEXT_NIGHT}
    for (work, times), cost, theirs in zip(works.items(), ours, arrow, strict=True):
        is_met = theirs.seconds >= times * cost.seconds and cost.gibibytes < 2
        yield verdict(speed(work, cost, "dlt-arrow", theirs), f"{times} or more, under 2 GiB", is_met)
    row = slowdown("1,000 rows with scattered keys and a merge, into those 10M", after, "the 10M load", ours[0])
    yield verdict(row, "under 0.1", after.seconds * 10 < ours[0].seconds)


def huge(bench):
    """One run, whatever `--runs` says. It needs about 25 GB of temporary disk."""
    file = bench.export(10 * MILLION, "--times", "5")
    (cost,) = rowcall(bench, [file], 50 * MILLION)
    bench.clear_scratch()
    file.unlink()
    row = "50M rows of those 10M rows' 2.5M patients, first load, DuckDB", str(cost), "", ""
    yield verdict(row, "under 2 GiB", cost.gibibytes < 2)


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
    yield faster("365 daily files of 1,000 rows", ours, "dlt-arrow, one by one", theirs, 4)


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
