"""Decides which row wins for each key, which is the one at the highest position, and names its outcome."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from rowcall.contracts.columns.series import repeat
from rowcall.contracts.outcomes import OUTCOMES
from rowcall.tasks.batch import revision_of

POSITION = ("occurred_at", "_order")
OUTCOME = pl.Enum(OUTCOMES)
Outcomes = Counter[tuple[str, str]]
"""Counts of rows, keyed by mapping id and outcome."""


def newest_by(rows: pl.DataFrame, key: str, ranks: Sequence[str] = POSITION) -> pl.DataFrame:
    """Keeps, for each value of the column `key`, the row that is highest by `ranks`. The last row wins a tie."""
    if rows[key].hash().n_unique() == rows.height:
        return rows
    keys = rows.select(key).with_row_index()
    if not all(rows[name].is_sorted() for name in ranks):
        keys = keys.gather(rows.select(pl.arg_sort_by(ranks, maintain_order=True)).to_series())
    lasts = keys.lazy().group_by(key).agg(pl.col("index").last()).collect()["index"]
    return rows.filter(repeat(False, rows.height, pl.Boolean).scatter(lasts, True))


def outcome(is_stale: pl.Expr, is_live: pl.Expr, is_same: pl.Expr, is_tombstone: pl.Expr) -> pl.Expr:
    cases = {
        "stale": is_stale,
        "deleted": is_tombstone & is_live,
        "unchanged": is_tombstone | (is_live & is_same),
        "updated": is_live,
    }
    named = (pl.when(test).then(pl.lit(name, OUTCOME)) for name, test in cases.items())
    return pl.coalesce(*named, pl.lit("created", OUTCOME)).alias("_outcome")


def outranked_in_file(rows: pl.DataFrame, stored_order: str, *names: str) -> pl.DataFrame:
    """Returns each stored `_order` that a row of the same revision beats, along with the columns in `names`."""
    is_own = revision_of(pl.col(stored_order)) == revision_of(pl.col("_order"))
    return rows.lazy().filter(is_own, pl.col("_outcome") != "stale").select(*names, _order=stored_order).collect()


def count_outcomes(rows: pl.DataFrame) -> Outcomes:
    counts = rows.group_by("_mapping", "_outcome").len()
    return Counter({(mapping, name): count for mapping, name, count in counts.iter_rows()})
