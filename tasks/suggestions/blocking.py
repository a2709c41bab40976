"""Chooses the pairs that are worth comparing: those that agree exactly on one telling field, or on two.

Records with one value of such a key form a *block*. A record meets only so many others of its block, and keys are taken
from the cheapest up until a budget is spent, so the pairs grow no faster than the records.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from rowcall.tasks.suggestions.fields import BUSINESS, FIRST, LAST, Population

_NEIGHBOURS = 25
_PAIRS_PER_RECORD, _LEAST_BUDGET = 8, 150_000
_TRAINING_PAIRS = 100_000


def candidate_pairs(population: Population) -> pl.DataFrame:
    """The pairs to score, as entities' numbers with `one` below `other`."""
    # In this order, those who meet in a large block are the most alike.
    records = population.records.sort(*population.columns, "unique_id")
    parts, budget = _key_parts(records, population.columns), max(_PAIRS_PER_RECORD * records.height, _LEAST_BUDGET)
    costs: dict[tuple[str, ...], int] = {(name,): _cost(parts[name]) for name in parts.columns}
    common = [name for name in parts.columns if costs[name,] > budget / (2 * parts.width)]
    costs |= {key: _cost(_blocks(parts, key)) for key in combinations(common, 2) if not key[1].startswith(f"{key[0]} ")}
    pairs = np.empty(0, np.int64)
    for key in sorted(costs, key=costs.__getitem__):
        if pairs.size and pairs.size + costs[key] > budget:
            break
        pairs = pl.Series(np.concatenate([pairs, *_pairs_within(_blocks(parts, key))])).unique().to_numpy()
    one, other = (records["unique_id"].gather(places) for places in np.divmod(pairs, records.height))
    ends = pl.DataFrame({"one": one, "other": other})
    return ends.select(one=pl.min_horizontal(pl.all()), other=pl.max_horizontal(pl.all())).sort("one", "other")


def training_blocks(population: Population, key: Sequence[str]) -> pl.DataFrame:
    """A sample of a key's blocks, as each `unique_id` with its `block`. Large blocks are cut into small ones."""
    records = population.records.select("unique_id", *key).drop_nulls().sort(*key, "unique_id")
    records = records.select("unique_id", value=pl.struct(key).rle_id())
    part = pl.int_range(pl.len()).over("value") // (2 * _NEIGHBOURS)
    blocks = records.select("unique_id", block=pl.struct("value", part.alias("part")).rle_id())
    sizes = blocks.group_by("block").len().filter(pl.col("len") > 1).sort("block")
    sizes = sizes.sample(fraction=1, shuffle=True, seed=1)
    chosen = sizes.filter((pl.col("len").cast(pl.Int64) * (pl.col("len") - 1) // 2).cum_sum() <= _TRAINING_PAIRS)
    return blocks.join(chosen, on="block", how="semi")


def _key_parts(records: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Hashes of what keys are made of: each field, and the two ends of each name, of which a slip spoils only one."""
    parts = {column: pl.col(column) for column in columns}
    for name, size in ((FIRST, 3), (LAST, 3), (BUSINESS, 6)):
        if name in columns:
            parts |= {f"{name} start": pl.col(name).str.head(size), f"{name} end": pl.col(name).str.tail(size)}
    if FIRST in columns and LAST in columns:
        parts["names in any order"] = pl.min_horizontal(FIRST, LAST) + " " + pl.max_horizontal(FIRST, LAST)
    return records.select(pl.when(part.is_not_null()).then(part.hash()).alias(name) for name, part in parts.items())


def _blocks(parts: pl.DataFrame, key: Sequence[str]) -> pl.Series:
    """A number for each record's block, or null if it lacks a part of the key."""
    return parts[key[0]] if len(key) == 1 else parts[key[0]] // 2 + parts[key[1]] // 3


def _cost(blocks: pl.Series) -> int:
    """How many pairs `_pairs_within` would make."""
    sizes = blocks.drop_nulls().unique_counts().to_numpy().astype(np.int64)
    steps = np.minimum(sizes - 1, _NEIGHBOURS)
    return int((steps * sizes - steps * (steps + 1) // 2).sum())


def _pairs_within(blocks: pl.Series) -> list[np.ndarray]:
    """Pairs each record with the next few of its block. A pair is one number, made of the two records' places."""
    members = blocks.to_frame("block").with_row_index("place").drop_nulls().filter(pl.col("block").is_duplicated())
    members = members.sort("block", "place")
    block, place = members["block"].to_numpy(), members["place"].to_numpy().astype(np.int64)
    return [
        (place[:-step] * blocks.len() + place[step:])[block[:-step] == block[step:]]
        for step in range(1, _NEIGHBOURS + 1)
    ]
