"""Entity resolution: one long chain against no links, and a small batch against a large store."""

from datetime import datetime
from functools import partial

import polars as pl

from benchmarks.loads import MILLION
from benchmarks.measure import ingest, slowdown
from rowcall import Workspace

DEFINITIONS = {
    "rowcall.yaml": "identity: {limits: {node: 100000000}}",
    "sources/s.yaml": "{path: inbox/*.csv, mappings: [who]}",
    "mappings/who.yaml": """
resource_type: legal_entity
template_config:
  type: fields
  fields:
    identifications:
      - {uri: u, id_type: node, id_number: "{{ msg.a }}"}
      - {uri: u, id_type: node, id_number: "{{ msg.b }}"}
""",
}


def pairs(bench, name, rows, a, b):
    path, n = bench.folder / f"{name}.csv", pl.int_range(1, rows + 1).shuffle(seed=1)
    pl.select(n=n).select(a=pl.format("N{}", a(pl.col("n"))), b=pl.format("N{}", b(pl.col("n")))).write_csv(path)
    return path, path.name, rows


def load(bench, *files):
    workspace = bench.scratch()
    for name, text in DEFINITIONS.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(text)
    costs = [ingest(workspace, *file) for file in files]
    batches = sorted(Workspace(workspace).batches(), key=lambda batch: batch["started_at"])
    return costs + [cost._replace(seconds=_seconds(batch)) for cost, batch in zip(costs, batches, strict=True)]


def _seconds(batch):
    """From reading to commit, without start-up and outputs."""
    started, finished = (datetime.fromisoformat(str(batch[name])) for name in ("started_at", "finished_at"))
    return (finished - started).total_seconds()


def compare(bench):
    unlinked = pairs(bench, "unlinked", MILLION, lambda n: 2 * n, lambda n: 2 * n + 1)
    chain = pairs(bench, "chain", MILLION, lambda n: n, lambda n: n + 1)
    store = pairs(bench, "store", 2_500_000, lambda n: 2 * n, lambda n: 2 * n + 1)
    # Each of these rows merges two stored entities.
    few = pairs(bench, "few", 1_000, lambda n: 4_000 * n, lambda n: 4_000 * n + 3)
    (apart, _), (chained, _), (storing, resolving, storing_batch, resolving_batch) = bench.medians(
        *(partial(load, bench, *files) for files in ([unlinked], [chain], [store, few]))
    )
    yield slowdown("1M rows whose identifiers form one chain", chained, "unlinked", apart)
    yield slowdown("1,000 rows against 5M identifiers", resolving, "storing those", storing)
    yield slowdown("The same, batch time alone", resolving_batch, "storing those", storing_batch)
