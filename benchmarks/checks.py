"""What profiles and five declared checks add to a load, on its first night and on the next."""

import json
import os
from functools import partial

import polars as pl

from benchmarks.measure import HERE, slowdown, timed
from benchmarks.targets import verdict

CHECKS = """
manifest: inbox/control_{date}.csv
checks:
  - {measure: rows, min: 100}
  - {measure: rows, equals: manifest.count}
  - {measure: sum, of: appointments.fee, equals: manifest.total}
  - {measure: blanks, of: appointments.department, max: 5%}
  - {measure: conflicting_keys, of: appointments, max: 0}
"""
INGEST = """
import runpy
from rowcall.tasks.checks import whole_file
from rowcall.tasks.mapped import accepted
{}
runpy.run_module("rowcall", run_name="__main__")
"""
# No setting turns profiles off, so the baseline has their steps taken out.
WITHOUT_PROFILES = """
accepted.field_marks = lambda *_: []
whole_file.FileChecks.before_writing = whole_file.FileChecks.after_writing = lambda *_: None
whole_file.FileChecks.profile = lambda _: whole_file.pl.DataFrame()
"""


def control(file):
    rows = pl.read_csv(file, columns=["status", "fee"], schema_overrides={"fee": pl.Decimal(18, 2)})
    return f"count,total\n{rows.height},{rows.filter(pl.col('status') != 'Open Slot')['fee'].sum()}\n"


def load(bench, controls, is_checked):
    workspace, costs = bench.scratch(HERE / "clinic"), []
    (workspace / "inbox").mkdir()
    with (workspace / "sources/clinic.yaml").open("a") as source:
        source.write(CHECKS * is_checked)
    for day, (file, manifest) in enumerate(controls.items(), 1):
        os.link(file, workspace / f"inbox/clinic_2026-03-0{day}.csv")
        (workspace / f"inbox/control_2026-03-0{day}.csv").write_text(manifest)
        program = INGEST.format("" if is_checked else WITHOUT_PROFILES)
        cost, printed = timed("-c", program, "ingest", "--json", folder=workspace)
        (batch,) = json.loads(printed)["batches"]
        assert [result["result"] for result in batch.get("checks", [])] == ["passed"] * 5 * is_checked
        costs.append(cost)
    return costs


def compare(bench, rows):
    controls = {file: control(file) for file in (bench.export(rows), bench.export(rows, changed=0.02))}
    sides = bench.medians(partial(load, bench, controls, True), partial(load, bench, controls, False))
    for night, checked, plain in zip(("first load", "next night"), *sides, strict=True):
        row = slowdown(f"{rows:,} rows with profiles and five checks, {night}", checked, "with neither", plain)
        yield verdict(row, "1.03 or less", checked.seconds <= 1.03 * plain.seconds)
