"""Trains a model on some people or businesses, and gives each pair of them that is worth comparing a probability."""

import logging
from math import log2

import numpy as np
import polars as pl

from rowcall.connectors.matching.comparisons import DIFFERENT, SAME
from rowcall.connectors.matching.model import Model
from rowcall.tasks.suggestions import blocking, marks
from rowcall.tasks.suggestions.fields import BIRTH, BUSINESS, FIRST, LAST, NAMES, Population

log = logging.getLogger("rowcall")

LIKELY = 0.5
_MOST, _MOST_BY_NAME_ALONE = 0.999999, 0.9
_CAUTION = 0.75
"""The share of the log odds that counts. Fields are less independent than the model takes them to be."""


def scored_pairs(population: Population) -> pl.DataFrame:
    """Pairs of entities, `one` and `other`, with a `probability`, their marks, and each field's level of agreement."""
    records, noun = population.records, "businesses" if population.is_business else "people"
    log.debug("Training on %s %s", f"{records.height:,}", noun)
    model = Model(records.select("unique_id", *population.columns), population.comparisons)
    for key in _training_keys(population):
        others = [comparison for comparison in population.comparisons if comparison.column not in key]
        # With one field there is nothing to tell the duplicates by.
        if len(others) > 1 and (blocks := blocking.training_blocks(population, key)).height:
            model.train(blocks, others)
    candidates = blocking.candidate_pairs(population)
    log.debug("Comparing %s pairs of %s", f"{candidates.height:,}", noun)
    # Lighter pairs would be unlikely even if every record had ten duplicates.
    pairs = pl.concat(model.score(candidates, least_weight=log2(records.height / 100)))
    pairs = marks.marked(pairs, population, likely=pl.col("weight") > log2(records.height) + 5)
    weights = pairs.filter(~pl.col("are_two"))["weight"].sort().to_numpy()
    probability = 1 / (1 + 2 ** -(_CAUTION * (pl.col("weight") + _prior_weight(weights, records.height))))
    # Names go together, by family and by origin, so namesakes are commoner than the model expects.
    agrees = (pl.col(column).ne(DIFFERENT).fill_null(False) for column in population.columns if column not in NAMES)
    most = pl.when(pl.any_horizontal(False, *agrees)).then(_MOST).otherwise(_MOST_BY_NAME_ALONE)
    pairs = pairs.with_columns(probability=pl.min_horizontal(probability, most).round(6))
    return _with_implied_agreement(pairs, population).rename(
        {comparison.column: comparison.field for comparison in population.comparisons}
    )


def _training_keys(population: Population) -> list[list[str]]:
    """The keys whose blocks hold many duplicates. Those for people have a part that a household does not share."""
    columns = population.columns
    finest = sorted(population.contacts, key=lambda column: -population.records[column].n_unique())[:1]
    if population.is_business:
        keys = [[BUSINESS]]
    else:
        keys = [[name for name in (FIRST, LAST) if name in columns], [BIRTH] if BIRTH in columns else [FIRST, *finest]]
    return [key for key in keys if key and set(key) <= set(columns)]


def _prior_weight(weights: np.ndarray, records: int) -> float:
    """The log2 odds that two records taken at random are duplicates: those under which the pairs' chances add up."""
    all_pairs, duplicates = records * (records - 1) / 2, 1.0
    for _ in range(20):
        prior = log2(duplicates / all_pairs)
        duplicates = 1 + float((1 / (1 + np.exp2(-(weights + prior)))).sum())
    return round(prior, 3)


def _with_implied_agreement(pairs: pl.DataFrame, population: Population) -> pl.DataFrame:
    """Says `same` where two values are, but the model left them out because another field implies it."""
    for column in (comparison.column for comparison in population.comparisons if comparison.implied_by):
        filled = population.records.drop_nulls(column)["unique_id"].implode()
        is_implied = pl.col(column).is_null() & pl.col("one").is_in(filled) & pl.col("other").is_in(filled)
        pairs = pairs.with_columns(
            pl.when(is_implied).then(pl.lit(SAME, pairs[column].dtype)).otherwise(column).alias(column)
        )
    return pairs
