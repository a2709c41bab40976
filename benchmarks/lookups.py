"""The clinic workspace with one more field: copied from the row, or looked up among 100,000 codes."""

from functools import partial

import polars as pl

from benchmarks.measure import HERE, ingest, slowdown, timed

CODES = 100_000
DATASET = "natural_key: {fields: code}\nfields: [{name: code, type: string}, {name: label, type: string}]\n"
LOOKUPS = "lookups: {procedure: {dataset: procedures, key: '{{ msg.code }}'}}\n"


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def load(bench, codes, files, rows, is_looked_up):
    """Both sides load the codes first, and that is not timed."""
    workspace = bench.scratch(HERE / "clinic")
    (workspace / "datasets/procedures.yaml").write_text(DATASET)
    (workspace / "sources/procedures.yaml").write_text("{path: procedures.csv, mappings: [procedures], settle: 0}")
    codes.write_csv(workspace / "procedures.csv")
    edit(workspace / "datasets/appointments.yaml", "adapters:", "  - {name: procedure, type: string}\nadapters:")
    value = "lookup.procedure.label" if is_looked_up else "msg.code"
    edit(workspace / "mappings/appointment.liquid", '"fee":', f'"procedure": "{{{{ {value} }}}}",\n  "fee":')
    edit(workspace / "mappings/appointment.yaml", "filter_template:", LOOKUPS * is_looked_up + "filter_template:")
    timed("-m", "rowcall", "ingest", "procedures", folder=workspace)
    costs = [ingest(workspace, file, f"clinic_2026-03-0{day}.csv", rows) for day, file in enumerate(files, 1)]
    query = f"select count(*) from appointments where procedure not like '{'L' if is_looked_up else 'C'}%'"
    assert timed("-m", "rowcall", "sql", query, folder=workspace)[1].split()[-1] == "0"
    return costs


def compare(bench, rows):
    number = pl.int_range(CODES).shuffle(seed=1)
    codes = pl.select(code=pl.format("C{}", number), label=pl.format("L{}", number))
    drawn = codes["code"].sample(rows, with_replacement=True, seed=1)
    files = [bench.folder / f"coded_{night}.csv" for night in (1, 2)]
    for file, changed in zip(files, (0.0, 0.02), strict=True):
        pl.read_csv(bench.export(rows, changed=changed), infer_schema=False).with_columns(drawn).write_csv(file)
    plain, looked_up = bench.medians(*(partial(load, bench, codes, files, rows, side) for side in (False, True)))
    for night, ours, theirs in zip(("first load", "next night"), looked_up, plain, strict=True):
        yield slowdown(f"{rows:,} rows with a lookup into {CODES:,} codes, {night}", ours, "without it", theirs)
