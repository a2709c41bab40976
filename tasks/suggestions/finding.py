"""Finds the pairs of entities to suggest, and chooses those that may be merged unseen."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from rowcall.contracts.errors import RowcallError
from rowcall.tasks.entities.rule_sets import ENDS, group_of, in_order
from rowcall.tasks.suggestions import fields
from rowcall.tasks.suggestions.scoring import LIKELY, scored_pairs

FEWEST_ENTITIES = 50
_LARGEST_GROUP = 50


class Suggestions(NamedTuple):
    entities: pl.DataFrame
    """Every entity, with a column for each field and each member of the address."""
    compared: int
    fields: list[str]
    """The fields that were compared."""
    pairs: pl.DataFrame
    """The likely pairs, best first: `one`, `other`, `probability`, `mark`, `needs_review`, and each field's level."""
    apart: pl.DataFrame
    """The pairs that only a steward may join: those that rules keep apart, and relatives."""
    notes: list[str]


def find(stored: pl.DataFrame, kept_apart: pl.DataFrame, blocked: Sequence[str]) -> Suggestions:
    """Compares people with people, and businesses with businesses. Raises if there are too few of both."""
    entities, scored, notes, compared, names = fields.with_address_members(stored), [], [], 0, set[str]()
    for of_businesses, noun in ((False, "people"), (True, "businesses")):
        population = fields.population(entities, of_businesses, blocked)
        if (count := population.records.height) >= FEWEST_ENTITIES:
            scored.append(scored_pairs(population))
            compared += count
            names |= {comparison.field for comparison in population.comparisons}
            if len(population.comparisons) == 1:
                notes.append(f"Only one field tells the {noun} apart, which is too little to show duplicates.")
        elif count:
            notes.append(_too_few(noun, count))
    if not scored:
        advice = "`rowcall entity merge` joins two by hand."
        if stored.height and not notes:
            advice = "Have a `legal_entity` mapping or the MDM input give them fields, such as `last_name` and `email`."
        raise RowcallError.of("too_few_entities", " ".join([*(notes or [_too_few("entities", 0)]), advice]))
    pairs = pl.concat(scored, how="diagonal").join(kept_apart, on=ENDS, how="anti")
    likely = pairs.filter(pl.col("probability") >= LIKELY, ~pl.col("are_two"))
    likely = likely.sort("probability", pl.col("weight").round(3), *ENDS, descending=[True, True, False, False])
    relatives = pairs.filter(pl.col("are_two") | (pl.col("needs_review") & pl.col("is_contradicted")))
    apart = pl.concat([kept_apart.select(ENDS), relatives.select(ENDS)])
    return Suggestions(entities, compared, [name for name in entities.columns if name in names], likely, apart, notes)


def _too_few(noun: str, count: int) -> str:
    return f"There are too few {noun} to train on: {count} have something to compare, and it takes {FEWEST_ENTITIES}."


def acceptable(suggestions: Suggestions, least: float) -> pl.DataFrame:
    """The pairs of at least this probability that need no review.

    A chain of them is left for review if it is so long that a stand-in such as John Doe is the likelier cause. Of one
    that would join two who are `apart`, only the pairs with the very same name and date of birth are taken.
    """
    pairs = suggestions.pairs.filter(pl.col("probability") >= least, ~pl.col("needs_review"))
    size = pl.col("other").append(pl.col("one")).n_unique().over("group")
    pairs = pairs.with_columns(group=group_of("one", pairs)).filter(size <= _LARGEST_GROUP)
    pairs = pairs.filter(pl.col("is_exact") | ~_is_in_crossing_chain(pairs, suggestions.apart))
    return pairs.filter(~_is_in_crossing_chain(pairs, suggestions.apart))


def _is_in_crossing_chain(pairs: pl.DataFrame, apart: pl.DataFrame) -> pl.Expr:
    """Whether a pair is in a chain of these pairs that joins two who are apart."""
    groups = apart.select(group_of(end, pairs) for end in ENDS)
    return group_of("one", pairs).is_in(groups.filter(pl.col("one") == pl.col("other"))["one"].implode())


def remaining(suggestions: Suggestions, merged: pl.DataFrame, kept_apart: pl.DataFrame) -> pl.DataFrame:
    """The pairs that are still open once some are merged: the best one between each two of the resulting entities."""

    def between(pairs: pl.DataFrame) -> pl.DataFrame:
        return in_order(pairs.select(group_of(end, merged) for end in ENDS))

    groups = between(suggestions.pairs).with_row_index("place").filter(pl.col("one") != pl.col("other"))
    groups = groups.unique(ENDS, keep="first").join(between(kept_apart), on=ENDS, how="anti")
    return suggestions.pairs[groups["place"].sort()]
