"""A month of full exports: whether nights stay as fast, how the ledger grows, what a late file or a revert costs."""

import json
from datetime import date, timedelta

import duckdb
import numpy as np
import polars as pl
import psycopg

from benchmarks.generate import clinic_export
from benchmarks.measure import HERE, ingest, slowdown, timed
from benchmarks.targets import verdict
from tests.support.postgres import Cluster

NIGHTS, NIGHTS_LATE, CHANGED = 30, 3, 0.02
MAPPINGS = 2
REVERTED = {29: 2, 10: 5}
"""The nights that are reverted, each with how many times a night's time that may take."""
LEDGER_BYTES = "SELECT sum(octet_length(entries)) FROM rowcall.ledger_parts"


def exports(rows):
    """Yields each night's file name and rows, with some fees changed since the night before and in a new order."""
    rng, export = np.random.default_rng(1), clinic_export(rows)
    for night in range(NIGHTS + 1):
        yield f"clinic_{date(2026, 3, 1) + timedelta(night)}.csv", export
        fee, is_changed = pl.col("fee").cast(pl.Decimal(9, 2)), pl.int_range(pl.len()) < round(rows * CHANGED)
        export = export[rng.permutation(rows)].with_columns(fee=(fee + is_changed.cast(pl.Int8)).cast(pl.String))
        export = export[rng.permutation(rows)]


def ledger_bytes(workspace, url):
    if url:
        with psycopg.connect(url) as connection:
            return connection.execute(LEDGER_BYTES).fetchone()[0]
    with duckdb.connect(workspace / ".rowcall/warehouse.duckdb", read_only=True) as connection:
        return connection.execute(LEDGER_BYTES).fetchone()[0]


def month(bench, rows, url):
    """Returns the costs of the nights, a late file and each revert, and the ledger's growth after the first night."""
    workspace, variables = bench.scratch(HERE / "clinic"), {"ROWCALL_WAREHOUSE": url} if url else {}

    def load(name, export):
        export.write_csv(file := workspace / name)
        cost = ingest(workspace, file, name, rows, **variables)
        # A month of these files would take 5 GB.
        file.unlink()
        (workspace / "inbox" / name).unlink()
        return cost

    files = exports(rows)
    costs = [load(*next(files))]
    first_size = ledger_bytes(workspace, url)
    costs += [load(*next(files)) for _ in range(NIGHTS - NIGHTS_LATE - 1)]
    late = next(files)
    costs += [load(*file) for file in files]
    growth = ledger_bytes(workspace, url) - first_size
    costs.append(load(*late))
    log = json.loads(timed("-m", "rowcall", "batches", "--json", folder=workspace, **variables)[1])["batches"]
    ids = [batch["batch_id"] for batch in sorted(log, key=lambda batch: batch["file"])]
    for night in REVERTED:
        costs.append(timed("-m", "rowcall", "batches", "revert", ids[night - 1], folder=workspace, **variables)[0])
        costs.append(timed("-m", "rowcall", "batches", "restore", ids[night - 1], folder=workspace, **variables)[0])
    return costs, growth


def on_warehouse(bench, rows, warehouse, new_warehouse=None):
    growths = []

    def load():
        costs, growth = month(bench, rows, new_warehouse and new_warehouse())
        growths.append(growth)
        return costs

    (costs,) = bench.medians(load)
    (_, second, *_, last, late), turns = costs[: NIGHTS + 1], iter(costs[NIGHTS + 1 :])
    row = slowdown(f"{rows:,} rows, night {NIGHTS} of full exports, {warehouse}", last, "night 2", second)
    yield verdict(row, "1.2 or less", last.seconds <= 1.2 * second.seconds)
    growth, unchanged = max(growths), (NIGHTS - 1) * (rows - round(rows * CHANGED)) * MAPPINGS
    row = f"The ledger's growth over those nights, {warehouse}", f"{growth:,} bytes"
    row += f"{unchanged:,} unchanged lines and mappings", f"{growth / unchanged:.1f} bytes each"
    yield verdict(row, "8 or less", growth <= 8 * unchanged)
    row = slowdown(f"A file that comes {NIGHTS_LATE} nights late, {warehouse}", late, f"night {NIGHTS}", last)
    yield verdict(row, "2 or less", late.seconds <= 2 * last.seconds)
    for (night, most), revert, restore in zip(REVERTED.items(), turns, turns, strict=True):
        row = slowdown(f"Reverting night {night}, {warehouse}", revert, f"night {NIGHTS}", last)
        yield verdict(row, f"{most} or less", revert.seconds <= most * last.seconds)
        yield slowdown(f"Restoring night {night}, {warehouse}", restore, f"night {NIGHTS}", last)


def on_duckdb(bench, rows):
    yield from on_warehouse(bench, rows, "DuckDB")


def on_postgres(bench, rows):
    with Cluster() as cluster:
        yield from on_warehouse(bench, rows, "Postgres", cluster.new_database)
