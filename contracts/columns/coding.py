"""Finds the combinations of values in repetitive columns, so that work is done once for each and not for each row."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.column import Column, Constant, is_few
from rowcall.contracts.columns.series import counting, repeat


class Combinations(NamedTuple):
    columns: list[Column]
    """One short column for each input column. Together they have a row for each combination of the inputs' values."""
    codes: pl.Series
    """For each row of the input columns, the index of the row in `columns` that has the same values."""

    @property
    def height(self) -> int:
        return self.columns[0].height


def combinations(columns: Sequence[Column]) -> Combinations | None:
    """List every combination of the columns' values. None if there are too many to save work, or all are constant."""
    varying = [column for column in columns if not isinstance(column, Constant)]
    coded = []
    for column in varying:
        if not is_few(1, column.height) or column.coded is None:
            return None
        coded.append(column.coded)
    size = prod(values.height for values, _ in coded)
    if not coded or not is_few(size, varying[0].height):
        return None
    if len(coded) == 1:
        short, codes = [coded[0].values], coded[0].codes
    else:
        short, codes, stride = [], repeat(0, varying[0].height, pl.UInt32), 1
        for values, column_codes in coded:
            short.append(values.take(counting(size) // stride % values.height))
            codes, stride = codes + column_codes * stride, stride * values.height
    short = [Constant(column.value, size) if isinstance(column, Constant) else short.pop(0) for column in columns]
    return Combinations(short, codes)
