"""Work on columns with few distinct values, done once for each value rather than once for each row."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.column import Column, Constant, is_few
from rowcall.contracts.columns.series import counting, repeat


class Combinations(NamedTuple):
    columns: list[Column]
    """Short columns that hold, side by side, every combination of some long ones' values."""
    codes: pl.Series
    """For each row of the long ones, its row in these."""

    @property
    def height(self) -> int:
        return self.columns[0].height


def combinations(columns: Sequence[Column]) -> Combinations | None:
    """None where there would be too many to save work, or nothing varies."""
    varying = [column for column in columns if not isinstance(column, Constant)]
    coded = []
    for column in varying:
        if not is_few(1, column.height) or column.coded is None:
            return None
        coded.append(column.coded)
    size = prod(each.values.height for each in coded)
    if not coded or not is_few(size, varying[0].height):
        return None
    if len(coded) == 1:
        short, codes = [coded[0].values], coded[0].codes
    else:
        short, codes, stride = [], repeat(0, varying[0].height, pl.UInt32), 1
        for values, own in coded:
            short.append(values.take(counting(size) // stride % values.height))
            codes, stride = codes + own * stride, stride * values.height
    return Combinations(
        [Constant(each.value, size) if isinstance(each, Constant) else short.pop(0) for each in columns], codes
    )
