"""A Fellegi-Sunter model of duplicates, which Splink trains without labels and applies to pairs.

`m` is how often duplicates agree at each level of a comparison, and `u` how often any two records do.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import duckdb
import numpy as np
import polars as pl

from rowcall.connectors.matching.comparisons import AGREEMENT_LEVELS, Comparison
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.warehouse.engines.duck import config
from rowcall.contracts.errors import UsageError

_SEED = 1
_RANDOM_PAIRS = 1_000_000
_PAIRS_AT_ONCE = 1_000_000
_PRIOR_PAIRS = 20
"""The usual shares count as much as this many observed duplicates, so that a handful cannot bend the model."""


def require_splink() -> None:
    if find_spec("splink") is None:
        raise UsageError.of("splink_missing", "Suggestions need Splink. Install Rowcall with its `match` extra.")


class Model:
    """The model for some records, which have a `unique_id` and each comparison's column."""

    def __init__(self, records: pl.DataFrame, comparisons: Sequence[Comparison]) -> None:
        self.records, self.comparisons = records, comparisons
        self._duplicates = {
            comparison: _PRIOR_PAIRS * np.array([level.usual_share for level in comparison.levels])
            for comparison in comparisons
        }
        self._u = self._estimate_u()

    def _m(self, comparison: Comparison) -> list[float]:
        # Rounded, since threads add up the same numbers in any order.
        return [float(f"{share:.4g}") for share in self._duplicates[comparison] / self._duplicates[comparison].sum()]

    def _estimate_u(self) -> dict[Comparison, list[float]]:
        sample = self.records.sample(min(self.records.height, int((2 * _RANDOM_PAIRS) ** 0.5)), seed=_SEED)
        settings = [comparison.as_settings(self._m(comparison), None) for comparison in self.comparisons]
        with _linker(sample, settings) as (linker, _):
            linker.training.estimate_u_using_random_sampling(_RANDOM_PAIRS, _SEED, num_chunks=4)
            shares = _trained(linker, "u_probability")
        # A level that no pair had is taken to be about as rare as the sample could show.
        return {
            comparison: [max(share, 2 / (sample[comparison.column].count() + 2) ** 2) for share in levels]
            for comparison, levels in zip(self.comparisons, shares, strict=True)
        }

    def train(self, blocks: pl.DataFrame, comparisons: Sequence[Comparison]) -> None:
        """Learns `m` for some comparisons by expectation maximisation, from the pairs that share a `block`."""
        records = self.records.join(blocks, on="unique_id", maintain_order="left")
        settings = [comparison.as_settings(self._m(comparison), self._u[comparison]) for comparison in comparisons]
        if (learnt := _maximised(records, settings, 10) or _maximised(records, settings, 3)) is None:
            return
        share_of_duplicates, shares = learnt
        for comparison, levels in zip(comparisons, shares, strict=True):
            filled = pl.col(comparison.column).count().cast(pl.Int64)
            pairs = records.group_by("block").agg(pairs=filled * (filled - 1) // 2)["pairs"].sum()
            self._duplicates[comparison] += np.array(levels) * share_of_duplicates * float(pairs)

    def score(self, pairs: pl.DataFrame, least_weight: float) -> Iterator[pl.DataFrame]:
        """Yields those of the pairs `one` and `other` that have at least this `weight`, the log2 of their Bayes factor.

        Each comparison's column names the level at which they agree, and is null where it gave no evidence.
        """
        settings = [
            comparison.as_settings(self._m(comparison), self._u[comparison], weighs_rarity=True)
            for comparison in self.comparisons
        ]
        with _linker(self.records, settings, probability_two_random_records_match=0.5) as (linker, database):
            for comparison in self.comparisons:
                linker.table_management.compute_tf_table(comparison.column)
            # Even no pairs are scored, for the sake of the columns.
            for start in range(0, max(pairs.height, 1), _PAIRS_AT_ONCE):
                some = pairs.slice(start, _PAIRS_AT_ONCE)
                blocked = some.select(match_key=pl.lit("0"), join_key_l="one", join_key_r="other")
                linker.table_management.register_blocked_pairs_for_predict(database.register(blocked.to_arrow()))
                scored = linker.inference.predict(threshold_match_weight=least_weight, warning_mode="never")
                yield self._named(scored.as_duckdbpyrelation().pl())
                scored.drop_table_from_database_and_remove_from_cache()

    def _named(self, scored: pl.DataFrame) -> pl.DataFrame:
        levels = (
            pl.col(f"gamma_{comparison.column}")
            .replace_strict(
                {number: level.name for number, level in enumerate(reversed(comparison.levels))},
                default=None,
                return_dtype=pl.Enum(AGREEMENT_LEVELS),
            )
            .alias(comparison.column)
            for comparison in self.comparisons
        )
        return scored.select(*levels, one="unique_id_l", other="unique_id_r", weight="match_weight")


def _maximised(
    records: pl.DataFrame, comparisons: list[dict[str, Any]], iterations: int
) -> tuple[float, list[list[float]]] | None:
    """The share of duplicates among the pairs in blocks, and each level's `m`. None if one of those dwindled to 0."""
    options = {"probability_two_random_records_match": 0.05, "max_iterations": iterations, "em_convergence": 0.005}
    with _linker(records, comparisons, **options) as (linker, _):
        try:
            session = linker.training.estimate_parameters_using_expectation_maximisation(
                "l.block = r.block", estimate_without_term_frequencies=True
            )
        except ValueError:
            # Splink refuses an `m` that underflows, as one does where there are no duplicates.
            return None
        return session.core_model_settings.probability_two_random_records_match, _trained(linker, "m_probability")


def _trained(linker: Any, name: str) -> list[list[float]]:
    """A parameter of each level of each comparison. It is 0 for a level that no pair had."""
    return [
        [share if isinstance(share := level.get(name), float) else 0.0 for level in comparison["comparison_levels"][1:]]
        for comparison in linker.misc.save_model_to_json()["comparisons"]
    ]


@contextmanager
def _linker(records: pl.DataFrame, comparisons: list[dict[str, Any]], **options: Any) -> Iterator[tuple[Any, Any]]:
    """Gives Splink's linker and its database. What does not fit in memory goes to a folder that is then removed."""
    from splink import DuckDBAPI, Linker

    settings = {"link_type": "dedupe_only", "comparisons": comparisons, **options}
    log = logging.getLogger("splink")
    level = log.level
    # It warns of every level that no pair had, which the priors here allow for.
    log.setLevel(logging.ERROR)
    try:
        with (
            Scratch() as folder,
            duckdb.connect(
                config=config() | {"temp_directory": f"{folder}/spill", "memory_limit": "1GiB"}
            ) as connection,
        ):
            connection.execute("SET enable_progress_bar = false")
            database = DuckDBAPI(connection)
            table = database.register(records.to_arrow(compat_level=pl.CompatLevel.oldest()))
            yield Linker(table, settings, log_level=None, validate_settings=False), database
    finally:
        log.setLevel(level)
