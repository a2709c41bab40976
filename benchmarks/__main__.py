"""`python -m benchmarks [GROUP…] [--runs N]` prints a Markdown table."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import entities, interfaces, loads, reading, scale, templates, webhooks
from benchmarks.measure import Bench

GROUPS = {
    "duckdb": loads.on_duckdb,
    "postgres": loads.on_postgres,
    "small": loads.small,
    "large": scale.large,
    "daily": scale.daily,
    "tracked": loads.tracked,
    "dask": loads.on_dask,
    "reading": reading.compare,
    "templates": templates.compare,
    "entities": entities.compare,
    "interfaces": interfaces.compare,
    "webhooks": webhooks.compare,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; all, if none is named")
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.groups) - set(GROUPS):
    parser.error(f"there is no group {unknown.pop()}")

print("| Work | Measured | Against | Ratio |\n|---|---|---|---|", flush=True)
with tempfile.TemporaryDirectory(prefix="rowcall-bench-") as folder:
    for name in arguments.groups or GROUPS:
        for row in GROUPS[name](Bench(Path(folder), arguments.runs)):
            print(f"| {' | '.join(row)} |", flush=True)
