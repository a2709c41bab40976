"""Marks the pairs that may be two who are close to each other, such as twins, rather than one entered twice.

The model cannot tell: it takes each field as separate evidence, and a household shares most of them.
"""

import polars as pl

from rowcall.connectors.matching.comparisons import CLOSE, DIFFERENT, SAME, SIMILAR, SWAPPED
from rowcall.tasks.suggestions.fields import BIRTH, BUSINESS, EMAIL, FIRST, GENERATION, LAST, Population

TWINS, PARENT_AND_CHILD, HOUSEHOLD, RELATED = "twins", "parent_and_child", "household", "related_businesses"
_YEARS_OF_A_GENERATION = 14
_FEWEST_SIGNS, _LARGEST_HOME = 10, 10


def marked(pairs: pl.DataFrame, population: Population, likely: pl.Expr) -> pl.DataFrame:
    """Adds these columns. `likely` picks the pairs that show what duplicates look like here.

    - `mark`: what kind of relatives the two may be, or null.
    - `needs_review`: whether the mark keeps them from being merged unseen.
    - `are_two`: whether they are so plainly two that they are not suggested.
    - `is_contradicted`: false if the mark may come of a blank name, which says nothing against a chain of other pairs.
    - `is_exact`: whether they have the very same values where relatives differ.
    """
    missing = (name for name in (FIRST, LAST, BIRTH, BUSINESS, EMAIL) if name not in pairs)
    judged = _with_details(pairs, population).with_columns(pl.lit(None, pl.String).alias(name) for name in missing)
    judged = _of_businesses(judged) if population.is_business else _of_people(judged, likely, _shows_homes(population))
    telling = [BUSINESS] if population.is_business else [FIRST, BIRTH]
    return judged.select(
        *pairs.columns,
        "mark",
        "needs_review",
        "are_two",
        is_contradicted=pl.col(telling[0]).is_not_null(),
        is_exact=pl.all_horizontal(_agrees(column, SAME) for column in telling),
    )


def _agrees(column: str, *levels: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).is_in(levels).fill_null(False)


def _with_details(pairs: pl.DataFrame, population: Population) -> pl.DataFrame:
    """Adds for each end its `GENERATION`, its `year` of birth, and what shows whether its first name is a real one."""
    missing = (name for name in (FIRST, BIRTH, EMAIL) if name not in population.records)
    records, first = (
        population.records.with_columns(pl.lit(None, pl.String).alias(name) for name in missing),
        pl.col(FIRST),
    )
    families = pl.col(LAST).str.head(2) if LAST in records else pl.col("unique_id")
    details = records.select(
        "unique_id",
        GENERATION,
        year=pl.col(BIRTH).str.head(4).cast(pl.Int32, strict=False),
        bearers=families.n_unique().over(FIRST),
        outline=first.str.head(1) + first.str.ends_with("a").cast(pl.String),
        is_in_email=pl.col(EMAIL).str.contains(first, literal=True),
    )
    for end in ("one", "other"):
        pairs = pairs.join(details.select(pl.all().name.prefix(f"{end}_")), left_on=end, right_on=f"{end}_unique_id")
    return pairs


def _shows_homes(population: Population) -> bool:
    """Whether a field that few share, such as a street or a phone, would show who lives together."""
    records = population.records
    return any(records[column].n_unique() * _LARGEST_HOME > records.height for column in population.contacts)


def _of_businesses(pairs: pl.DataFrame) -> pl.DataFrame:
    """Businesses share premises and switchboards, and the names in a group differ by a word or a number."""
    is_numbered_apart = (pl.col(f"one_{GENERATION}") != pl.col(f"other_{GENERATION}")).fill_null(False)
    is_related = ~_agrees(BUSINESS, SAME, CLOSE) | (is_numbered_apart & ~_agrees(BUSINESS, SAME))
    return pairs.with_columns(
        mark=pl.when(is_related).then(pl.lit(RELATED)),
        needs_review=is_related,
        are_two=_agrees(BUSINESS, DIFFERENT) & ~_agrees(EMAIL, SAME),
    )


def _of_people(pairs: pl.DataFrame, likely: pl.Expr, shows_homes: bool) -> pl.DataFrame:
    # Daniel and Daniela are as close as a slip makes two names, but each is a name that others have too.
    fewer, more = (pick("one_bearers", "other_bearers") for pick in (pl.min_horizontal, pl.max_horizontal))
    are_both_names = (fewer >= 3) & (fewer * 5 >= more)
    # A slip seldom changes a name's outline, as in Jayden and Kayden, and does not get into an e-mail address.
    have_own_emails = pl.col("one_is_in_email") & pl.col("other_is_in_email") & _agrees(EMAIL, CLOSE, DIFFERENT)
    are_both_names |= ((pl.col("one_outline") != pl.col("other_outline")) | have_own_emails).fill_null(False)
    named_apart = _agrees(FIRST, DIFFERENT, SIMILAR) | (_agrees(FIRST, CLOSE) & are_both_names)
    named_alike = _agrees(FIRST, SAME, CLOSE, SWAPPED) & ~named_apart
    born_together, born_apart = _agrees(BIRTH, SAME, CLOSE), _agrees(BIRTH, SIMILAR, DIFFERENT)
    years_apart = ((pl.col("one_year") - pl.col("other_year")).abs() >= _YEARS_OF_A_GENERATION).fill_null(False)
    suffixes = pl.col(f"one_{GENERATION}"), pl.col(f"other_{GENERATION}")
    have_both_suffixes = (suffixes[0] != "") & (suffixes[1] != "")
    styled_apart = (suffixes[0] != suffixes[1]) & (have_both_suffixes | ~_agrees(BIRTH, SAME))
    same_name = _agrees(FIRST, SAME) & _agrees(LAST, SAME)
    signs = pairs.filter(likely).select(
        twins=(_agrees(FIRST, DIFFERENT) & _agrees(LAST, SAME) & _agrees(BIRTH, SAME)).sum(),
        siblings=(_agrees(FIRST, DIFFERENT) & _agrees(LAST, SAME) & _agrees(BIRTH, DIFFERENT)).sum(),
        parents=(same_name & _agrees(BIRTH, DIFFERENT) & years_apart).sum(),
        wrong_last_names=(_agrees(FIRST, SAME) & _agrees(LAST, DIFFERENT) & _agrees(BIRTH, SAME)).sum(),
        wrong_dates=(same_name & _agrees(BIRTH, DIFFERENT) & ~years_apart).sum(),
    )
    counts = signs.row(0, named=True)
    # Where households are seen, a first name that is missing may be a twin's.
    may_be_twins = ~named_alike if 4 * counts["siblings"] > counts["twins"] else named_apart
    # No household gives one name to two of a generation, and strangers of one name share no e-mail address.
    is_one_name = _agrees(FIRST, SAME, SWAPPED) & _agrees(EMAIL, SAME)
    pairs = pairs.with_columns(
        mark=pl.when(may_be_twins & born_together)
        .then(pl.lit(TWINS))
        .when(named_alike & (styled_apart | (born_apart & years_apart)))
        .then(pl.lit(PARENT_AND_CHILD))
        .when((born_apart & ~is_one_name) | (~named_alike & ~born_together))
        .then(pl.lit(HOUSEHOLD))
    )
    if shows_homes and _are_errors(**counts):
        return pairs.with_columns(needs_review=pl.col("mark").is_not_null() & styled_apart, are_two=False)
    are_two = (named_apart & born_apart) | (_agrees(FIRST, DIFFERENT) & ~born_together & ~_agrees(EMAIL, SAME))
    return pairs.with_columns(needs_review=pl.col("mark").is_not_null(), are_two=are_two)


def _are_errors(twins: int, siblings: int, parents: int, wrong_last_names: int, wrong_dates: int) -> bool:
    """Whether the pairs that look like relatives are errors of entry, by the counts of pairs that look like each thing.

    Wherever there are twins there are many more siblings and spouses. So they are errors if those are rare, and if
    last names and dates are also replaced about as often, in ways that no relative explains.
    """
    has_no_households = 4 * siblings <= twins
    are_others_replaced = 4 * wrong_last_names >= twins and 10 * wrong_dates >= parents
    return has_no_households and are_others_replaced and min(wrong_last_names, wrong_dates) >= _FEWEST_SIGNS
