"""Changes delivered in batches to a receiver on loopback, against a load of a million rows."""

import json
from functools import partial

from benchmarks.loads import MILLION, rowcall
from benchmarks.measure import HERE, ingest, slowdown, timed
from tests.support.receiver import SECRET, receiving

# The file has more rows than 100,000, since its mapping filters some.
FILE_ROWS = 110_000
WEBHOOK = "  - {{type: webhook, url: '{url}', secret: '{secret}', batch_size: 1000, after_load: false}}\n"


def deliver(bench, rows, counts):
    workspace = bench.scratch(HERE / "clinic")
    with receiving() as receiver:
        with (workspace / "datasets/appointments.yaml").open("a") as dataset:
            dataset.write(WEBHOOK.format(url=receiver.url, secret=SECRET))
        ingest(workspace, bench.export(rows), "clinic_2026-03-01.csv", rows)
        cost, printed = timed("-m", "rowcall", "deliver", "--json", folder=workspace)
    (report,) = json.loads(printed)["webhooks"].values()
    assert (report["delivered"], report["waiting"]) == (len(receiver.taken()), 0)
    counts.add(report["delivered"])
    return [cost]


def compare(bench, rows=FILE_ROWS, loaded_rows=MILLION):
    counts = set()
    (sent,), (loaded,) = bench.medians(
        partial(deliver, bench, rows, counts), partial(rowcall, bench, [bench.export(loaded_rows)], loaded_rows)
    )
    (changes,) = counts
    yield slowdown(f"{changes:,} changes delivered in batches", sent, f"loading {loaded_rows:,} rows", loaded)
