"""Tests on serial numbers, such as content ids. A table with a place for each is far cheaper than hashing them."""

import numpy as np
import polars as pl

from rowcall.contracts.columns.series import placement, repeat

_MOST_PLACES = 2**31


def are_among(numbers: pl.Series, others: pl.Series) -> pl.Series:
    """`is_in`, for numbers with no nulls."""
    if (size := _table_size(numbers, others, places_each=64)) is None:
        return numbers.cast(pl.Int64).is_in(others.cast(pl.Int64).implode())
    return repeat(False, size, pl.Boolean).scatter(others, True).gather(numbers).alias(numbers.name)


def are_repeated(numbers: pl.Series) -> pl.Series:
    """`is_duplicated`, for numbers with no nulls."""
    if _table_size(numbers, places_each=4) is None:
        return numbers.is_duplicated()
    values = numbers.to_numpy()
    return pl.Series(numbers.name, (np.bincount(values) > 1)[values])


def one_of_each(numbers: pl.Series) -> pl.Series:
    """The index of some row for each distinct number. There must be no nulls."""
    if (size := _table_size(numbers, places_each=8)) is None:
        return numbers.arg_unique()
    return placement(size, numbers).drop_nulls()


def each_once(numbers: pl.Series) -> pl.Series:
    """`unique`, for numbers with no nulls."""
    return numbers.gather(one_of_each(numbers))


def _table_size(*sides: pl.Series, places_each: int) -> int | None:
    """None if the numbers lie too far apart for a table to be worth it."""
    size = max(int(side.max() or 0) for side in sides) + 1  # type: ignore[arg-type]
    return size if size <= min(places_each * sum(map(len, sides)), _MOST_PLACES) else None
