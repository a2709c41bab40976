"""The same million rows as a clean CSV file, with 1% bad lines, and as JSON Lines; and fewer as a workbook."""

from functools import partial

import polars as pl

from benchmarks.loads import MILLION
from benchmarks.measure import HERE, ingest, slowdown

WORKBOOK_ROWS = 100_000


def damage(clean, path):
    """Every hundredth line is in turn short, long, or left with an open quote."""
    damages = (
        lambda line: line.rpartition(b",(")[0] + b"\n",
        lambda line: b"extra," + line,
        lambda line: line.replace(b",", b',"', 1),
    )
    with clean.open("rb") as lines, path.open("wb") as damaged:
        for number, line in enumerate(lines):
            damaged.write(damages[number % 3](line) if number % 100 == 50 else line)
    return path


def load(bench, file, rows=MILLION):
    workspace = bench.scratch(HERE / "clinic")
    source = workspace / "sources/clinic.yaml"
    source.write_text(source.read_text().replace(".csv", file.suffix))
    return [ingest(workspace, file, f"clinic_2026-03-01{file.suffix}", rows)]


def compare(bench):
    clean, lines = bench.export(MILLION), bench.folder / "clinic.jsonl"
    pl.scan_csv(clean, schema_overrides={"patient_id": pl.String}).sink_ndjson(lines)
    files = (clean, damage(clean, bench.folder / "damaged.csv"), lines)
    (plain,), (damaged,), (as_json,) = bench.medians(*(partial(load, bench, file) for file in files))
    yield slowdown("1M rows, 1% bad lines", damaged, "clean CSV", plain)
    yield slowdown("1M rows as JSON Lines", as_json, "clean CSV", plain)

    clean, workbook = bench.export(WORKBOOK_ROWS), bench.folder / "clinic.xlsx"
    pl.read_csv(clean, schema_overrides={"patient_id": pl.String}).write_excel(workbook)
    (plain,), (as_xlsx,) = bench.medians(*(partial(load, bench, file, WORKBOOK_ROWS) for file in (clean, workbook)))
    yield slowdown(f"{WORKBOOK_ROWS:,} rows as xlsx", as_xlsx, "clean CSV", plain)
