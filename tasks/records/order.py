"""Names the outcome of a row, and counts outcomes."""

from collections import Counter

import polars as pl

from rowcall.contracts.outcomes import OUTCOMES

OUTCOME = pl.Enum(OUTCOMES)

Outcomes = Counter[tuple[str, str]]
"""Counts of rows, keyed by mapping id and outcome."""


def outcome(is_live: pl.Expr, is_same: pl.Expr, is_tombstone: pl.Expr) -> pl.Expr:
    """The outcome of a row that is not stale, given the state that its key had just before."""
    cases = {"deleted": is_tombstone & is_live, "unchanged": is_tombstone | (is_live & is_same), "updated": is_live}
    named = (pl.when(test).then(pl.lit(name, OUTCOME)) for name, test in cases.items())
    return pl.coalesce(*named, pl.lit("created", OUTCOME)).alias("_outcome")


def outcome_of_repeat(is_stale: pl.Expr) -> pl.Expr:
    """The outcome of a row that changes no version."""
    return pl.when(is_stale).then(pl.lit("stale", OUTCOME)).otherwise(pl.lit("unchanged", OUTCOME)).alias("_outcome")


def count_outcomes(rows: pl.DataFrame) -> Outcomes:
    counts = rows.group_by("_mapping", "_outcome").len()
    return Counter({(mapping, name): count for mapping, name, count in counts.iter_rows()})
