"""For each key the highest position wins."""

from collections import Counter

import polars as pl

from rowcall.contracts.data.series import counting, repeat
from rowcall.contracts.outcomes import OUTCOMES
from rowcall.tasks.batch import position, revision_of

OUTCOME = pl.Enum(OUTCOMES)


def newest_by(rows: pl.DataFrame, key: str, rank: pl.Expr | None = None) -> pl.DataFrame:
    """Of rows at an equal position, the one that comes last."""
    if rows[key].hash().n_unique() == rows.height:
        return rows
    ranks = rows.select(key, rank=position() if rank is None else rank)
    order = (
        counting(rows.height)
        if ranks["rank"].is_sorted()
        else ranks.with_row_index().sort("rank", maintain_order=True)["index"]
    )
    lasts = (
        ranks[key].gather(order).to_frame().lazy().with_row_index().group_by(key).agg(pl.col("index").max()).collect()
    )
    return rows.filter(repeat(False, rows.height, pl.Boolean).scatter(order.gather(lasts["index"]), True))


def outcome(is_stale: pl.Expr, is_live: pl.Expr, is_same: pl.Expr, is_tombstone: pl.Expr) -> pl.Expr:
    cases = {
        "stale": is_stale,
        "deleted": is_tombstone & is_live,
        "unchanged": is_tombstone | (is_live & is_same),
        "updated": is_live,
    }
    return pl.coalesce(
        *(pl.when(test).then(pl.lit(name, OUTCOME)) for name, test in cases.items()), pl.lit("created", OUTCOME)
    ).alias("_outcome")


def outranked_in_file(rows: pl.DataFrame, stored_order: str, *names: str) -> pl.DataFrame:
    """The stored positions, of their own files, that these rows beat."""
    is_own = revision_of(pl.col(stored_order)) == revision_of(pl.col("_order"))
    return rows.lazy().filter(is_own, pl.col("_outcome") != "stale").select(*names, _order=stored_order).collect()


def count_outcomes(rows: pl.DataFrame) -> Counter[tuple[str, str]]:
    return Counter(
        {(mapping, name): count for mapping, name, count in rows.group_by("_mapping", "_outcome").len().iter_rows()}
    )
