"""What a small load costs as the rest of the workspace grows."""

from functools import partial

from benchmarks.measure import ingest, slowdown, timed
from benchmarks.targets import verdict

DATASETS, REJECTIONS, SMALL_ROWS = 10, 100_000, 1_000
DATASET = """
natural_key: {fields: [id]}
fields: [{name: id, type: string}, {name: day, type: date}, {name: amount, type: int}]
adapters: [{type: csv}]
"""


def _rows(count, amount):
    return "id,day,amount\n" + "".join(f"k{number},2026-03-01,{amount}\n" for number in range(count))


def small_load(bench, datasets, rejections):
    """The cost of one small file, once each dataset has had one and the last has that many open rejections."""
    workspace = bench.scratch()
    files = {"rowcall.yaml": "{}"}
    for number in range(datasets):
        files[f"datasets/d{number}.yaml"] = DATASET
        files[f"sources/d{number}.yaml"] = f"{{path: 'inbox/d{number}_{{date}}.csv', mappings: [d{number}]}}"
        files[f"inbox/d{number}_2026-03-01.csv"] = _rows(SMALL_ROWS, 1)
    if rejections:
        files[f"inbox/d{datasets - 1}_2026-03-02.csv"] = _rows(rejections, "x") + "sound,2026-03-01,1\n"
    for name, text in files.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(text)
    timed("-m", "rowcall", "ingest", folder=workspace)
    (file := workspace / "next.csv").write_text(_rows(SMALL_ROWS, 2))
    return [ingest(workspace, file, "d0_2026-03-02.csv", SMALL_ROWS)]


def compare(bench):
    for noun, fewer, load in (
        ("datasets", DATASETS, lambda count: small_load(bench, count, 0)),
        ("open rejections", REJECTIONS, lambda count: small_load(bench, 2, count)),
    ):
        (before,), (after,) = bench.medians(partial(load, fewer), partial(load, 10 * fewer))
        row = slowdown(f"1,000 rows beside {10 * fewer:,} {noun}", after, f"beside {fewer:,}", before)
        yield verdict(row, "under 1.5", after.seconds < 1.5 * before.seconds)
