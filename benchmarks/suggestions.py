"""`entity suggest` over many people who live three to a home, a tenth of whom are entered twice."""

import polars as pl

from benchmarks import people
from benchmarks.measure import ingest, timed
from benchmarks.targets import verdict

MOST_SECONDS, MOST_GIBIBYTES = 300, 4


def compare(bench, entities):
    maker, file = people.Maker(seed=1), bench.folder / "people.csv"
    rows = maker.with_duplicates(maker.people(entities * 10 // 11, per_home=3), share=0.1)
    rows.drop("truth").write_csv(file)

    def suggest():
        workspace = bench.scratch()
        definitions = {
            "sources/s.yaml": "{path: inbox/*.csv, mappings: [who]}",
            "mappings/who.yaml": people.mapping(rows.columns),
            "rowcall.yaml": "{}",
        }
        for name, text in definitions.items():
            (workspace / name).parent.mkdir(exist_ok=True)
            (workspace / name).write_text(text)
        ingest(workspace, file, file.name, rows.height)
        command = "-m", "rowcall", "entity", "suggest"
        listing, _ = timed(*command, "--out", bench.folder / "pairs.csv", folder=workspace)
        accepting, _ = timed(*command, "--accept-above", "0.99", folder=workspace)
        return [listing, accepting]

    ((listing, accepting),) = bench.medians(suggest)
    work = f"`entity suggest` over {rows.height:,} entities"
    for name, cost, result in (
        (work, listing, _found(bench.folder / "pairs.csv", rows)),
        ("The same, with `--accept-above 0.99`", accepting, ""),
    ):
        is_met = cost.seconds < MOST_SECONDS and cost.gibibytes < MOST_GIBIBYTES
        yield verdict((name, str(cost), result, ""), f"under {MOST_SECONDS} s and {MOST_GIBIBYTES} GiB", is_met)


def _found(path, rows):
    """How many of the true pairs a review file lists, and how many false ones it lists as sure and unmarked."""
    pairs = pl.read_csv(path, infer_schema=False)
    one, other = (
        rows["truth"].gather(pairs[f"identifiers_{end}"].str.extract("([0-9]+)$").cast(int) - 1) for end in (1, 2)
    )
    is_sure = (pairs["probability"].cast(float) >= 0.99) & pairs["mark"].is_null()
    duplicates, false = rows.height - rows["truth"].n_unique(), (is_sure & (one != other)).sum()
    return f"lists {(one == other).sum():,} of {duplicates:,} true pairs; {false:,} false ones are unmarked at 0.99"
