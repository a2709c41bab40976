"""The clinic workspace with a second source of patients, whose fields go to the newest row or by `identity.prefer`."""

from functools import partial

import polars as pl

from benchmarks.measure import HERE, ingest, slowdown, timed

SOURCE = "{uri: clinic.example.org, path: 'billing_{date}.csv', mappings: [patient], settle: 0}"
PREFER = "identity: {prefer: {'*': [clinic, billing], phone: [billing]}}\n"
PHONE = "(646) 555-0100"


def load(bench, billing, files, rows, is_ranked):
    """Both sides load billing first, and that is not timed."""
    workspace = bench.scratch(HERE / "clinic")
    (workspace / "sources/billing.yaml").write_text(SOURCE)
    settings = workspace / "rowcall.yaml"
    settings.write_text(settings.read_text() + PREFER * is_ranked)
    billing.write_csv(workspace / "billing_2026-02-28.csv")
    timed("-m", "rowcall", "ingest", "billing", folder=workspace)
    costs = [ingest(workspace, file, f"clinic_2026-03-0{day}.csv", rows) for day, file in enumerate(files, 1)]
    query = f"select count(*) from legal_entities where phone = '{PHONE}' and last_name <> upper(last_name)"
    mixed = timed("-m", "rowcall", "sql", query, folder=workspace)[1].split()[-1]
    assert int(mixed.replace(",", "")) == billing.height * is_ranked
    return costs


def compare(bench, rows):
    files = [bench.export(rows, changed=changed) for changed in (0.0, 0.02)]
    booked = pl.read_csv(files[0], infer_schema=False).filter(~pl.col("status").str.contains("(?i)open slot"))
    billing = booked.unique("patient_id", keep="first", maintain_order=True).gather_every(2)
    billing = billing.with_columns(pl.col("patient_name").str.to_uppercase(), phone=pl.lit(PHONE))
    newest, ranked = bench.medians(*(partial(load, bench, billing, files, rows, side) for side in (False, True)))
    for night, ours, theirs in zip(("first load", "next night"), ranked, newest, strict=True):
        work = f"{rows:,} rows with `prefer`, where another source disputes half the patients, {night}"
        yield slowdown(work, ours, "without it", theirs)
