"""`python -m benchmarks [GROUP…] [--runs N] [--rows N]` prints Markdown tables. A group may be a whole table."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    checks,
    copying,
    entities,
    growth,
    interfaces,
    loads,
    lookups,
    nights,
    prefer,
    reading,
    report,
    suggestions,
    targets,
    templates,
    webhooks,
    width,
    workers,
)
from benchmarks.measure import Bench

TABLES = {
    "targets": (
        targets.HEADINGS,
        {
            "duckdb": targets.on_duckdb,
            "postgres": targets.on_postgres,
            "large": targets.large,
            "huge": targets.huge,
            "daily": targets.daily,
            "growth": growth.compare,
            "small": targets.small,
        },
    ),
    "nights": (
        targets.HEADINGS,
        {
            "nights-duckdb": lambda bench: nights.on_duckdb(bench, arguments.rows),
            "nights-postgres": lambda bench: nights.on_postgres(bench, arguments.rows),
        },
    ),
    "copy": (targets.HEADINGS, {"copy": lambda bench: copying.there_and_back(bench, arguments.rows)}),
    "checks": (targets.HEADINGS, {"checks": lambda bench: checks.compare(bench, arguments.rows)}),
    "report": (targets.HEADINGS, {"report": report.compare}),
    "suggest": (targets.HEADINGS, {"suggest": lambda bench: suggestions.compare(bench, arguments.rows)}),
    "workers": (workers.HEADINGS, {"workers": workers.compare}),
    "width": (width.HEADINGS, {"width": width.compare}),
    "features": (
        targets.HEADINGS[:4],
        {
            "by-hand": loads.by_hand,
            "tracked": loads.tracked,
            "dask": loads.on_dask,
            "reading": reading.compare,
            "entities": entities.compare,
            "interfaces": interfaces.compare,
            "webhooks": webhooks.compare,
            "templates": templates.compare,
            "lookups": lambda bench: lookups.compare(bench, arguments.rows),
            "prefer": lambda bench: prefer.compare(bench, arguments.rows),
        },
    ),
}
NAMES = list(dict.fromkeys(name for table, (_, groups) in TABLES.items() for name in (table, *groups)))

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(NAMES)}; by default, targets")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument(
    "--rows",
    type=int,
    default=loads.MILLION,
    help="the size of each export in nights, copy, checks, lookups, prefer and suggest",
)
arguments = parser.parse_args()
wanted = set(arguments.groups or ["targets"])
if unknown := wanted - set(NAMES):
    parser.error(f"there is no group {unknown.pop()}")

with tempfile.TemporaryDirectory(prefix="rowcall-bench-") as folder:
    for table, (headings, groups) in TABLES.items():
        if chosen := [measure for name, measure in groups.items() if wanted & {name, table}]:
            print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)
        for measure in chosen:
            for row in measure(Bench(Path(folder), arguments.runs)):
                print(f"| {' | '.join(row)} |", flush=True)
