"""Write a synthetic clinic export for the `clinic` workspace. Needs polars and numpy.

The same seed gives the same appointments, so a second file with `--changed 0.02`
is the next night's full export with 2% of the fees changed.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

FIRST = ["Ana", "Liam", "Noor", "Zoë", "Chen", "Omar", "Ines", "Ravi", "Mei", "Tomás", "Aiko"]
LAST = ["Okafor", "Smith", "O'Neil", "García", "Müller", "Nguyen", "Patel", "Rossi", "Haddad"]
STATUS = ["Checked In", "Checked Out", "Charged", "Filled", "Cancelled", "Open Slot"]
NOTES = ["", "routine follow-up", 'asked for "early" slots', "see C:\\notes", "fasting, no water"]


def clinic_export(rows: int, seed: int = 1, changed: float = 0.0, first_row: int = 0) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    patient = rng.integers(1, rows // 4 + 2, rows)
    drawn = pl.DataFrame(
        {
            "row": np.arange(rows) + first_row,
            "patient": patient,
            "first": pl.Series(FIRST).gather(patient % len(FIRST)),
            "last": pl.Series(LAST).gather(patient % len(LAST)),
            "month": rng.integers(1, 13, rows),
            "day": rng.integers(1, 29, rows),
            "hour": rng.integers(8, 18, rows),
            "status": pl.Series(STATUS).gather(rng.choice(6, rows, p=[0.2, 0.4, 0.1, 0.2, 0.05, 0.05])),
            "duration": pl.Series(["", "15", "30", "45", "60"]).gather(rng.integers(0, 5, rows)),
            "cents": rng.integers(1_000, 50_000, rows) + 100 * (rng.random(rows) < changed),
            "department": rng.integers(0, 40, rows),
            "provider": rng.integers(100, 900, rows),
            "note": pl.Series(NOTES).gather(rng.integers(0, len(NOTES), rows)),
        }
    )
    who, hour, cents = pl.col("patient"), pl.col("hour"), pl.col("cents")
    half = pl.when(hour < 12).then(pl.lit("AM")).otherwise(pl.lit("PM"))
    return drawn.select(
        appointment_id=pl.format("A{}", padded(pl.col("row"), 9)),
        date=pl.format("{}/{}/2026", "month", "day"),
        time=pl.format("{}:30 {}", (hour - 1) % 12 + 1, half),
        duration=pl.col("duration").replace("", None),
        status="status",
        fee=pl.format("{}.{}", cents // 100, padded(cents % 100, 2)),
        department=pl.format("Dept {}", "department"),
        provider_id="provider",
        patient_id=padded(who, 8),
        member_id=pl.when(who % 3 > 0).then(pl.format("M{}", who * 7)),
        patient_name=pl.format("{}, {}", "last", "first"),
        dob=pl.format("{}/{}/{}", who % 12 + 1, who % 28 + 1, who % 70 + 1940),
        phone=pl.format("(212) 555-{}", padded(who % 10_000, 4)),
        email=pl.format("User{}@Example.com", who),
        note=pl.col("note").replace("", None),
    )


def with_a_merge(export: pl.DataFrame) -> pl.DataFrame:
    """Leads with a patient who had no member id, and now has `M0`. An entity that was known only by that is merged."""
    is_chosen = (pl.col("status") != "Open Slot") & pl.col("member_id").is_null()
    export = export.sort(is_chosen, descending=True, maintain_order=True)
    return export.with_columns(member_id=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("M0")).otherwise("member_id"))


def padded(number: pl.Expr, width: int) -> pl.Expr:
    return number.cast(pl.String).str.zfill(width)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("path")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--changed", type=float, default=0.0)
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--few", type=int, help="keep this many rows from all over, the first with member id M0")
    parser.add_argument("--times", type=int, default=1, help="write this many times the rows, of the same patients")
    args = parser.parse_args()
    export = clinic_export(args.rows, args.seed, args.changed)
    export = export.sample(fraction=1, shuffle=True, seed=args.seed) if args.shuffled else export
    (with_a_merge(export.sample(args.few, seed=args.seed)) if args.few else export).write_csv(args.path)
    with Path(args.path).open("ab") as file:
        for more in range(1, args.times):
            export = clinic_export(args.rows, args.seed + more, args.changed, first_row=more * args.rows)
            export.write_csv(file, include_header=False)
