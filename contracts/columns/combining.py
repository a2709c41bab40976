"""Builds one column from the rows of several."""

from collections.abc import Sequence

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Coded, Column, Elements, nil
from rowcall.contracts.columns.series import compute, counting, placement, where
from rowcall.contracts.columns.values import CONTAINERS


class Stacked(Column):
    """Several columns concatenated into one longer column. Their data is copied only when it is read."""

    def __init__(self, parts: Sequence[Column]) -> None:
        self.parts = parts
        self.height = sum(part.height for part in parts)
        self.held = frozenset().union(*(part.held for part in parts))
        self.nesting = max(part.nesting for part in parts) + 1
        self._members: dict[str, Column] = {}

    def _text(self) -> pl.Series:
        return pl.concat([part.text for part in self.parts], rechunk=True)

    def _kinds(self) -> pl.Series:
        return pl.concat([part.kinds for part in self.parts], rechunk=True)

    def _coded(self) -> Coded | None:
        values, codes = list[Column](), []
        for part in self.parts:
            if (coded := part.coded) is None:
                return None
            codes.append(coded.codes + sum(earlier.height for earlier in values))
            values.append(coded.values)
        return Coded(Stacked(values), pl.concat(codes, rechunk=True))

    def json(self) -> pl.Series:
        return pl.concat([part.json() for part in self.parts], rechunk=True)

    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for part in self.parts for key in part.keys()))

    def has(self, key: str) -> pl.Series:
        return pl.concat([part.has(key) for part in self.parts], rechunk=True)

    def member(self, key: str) -> Column:
        if key not in self._members:
            self._members[key] = stacked([part.member(key) for part in self.parts])
        return self._members[key]

    def elements(self) -> Elements:
        runs = [part.elements() for part in self.parts]
        starts, offset = [], 0
        for run in runs:
            starts.append(run.starts + offset)
            offset += run.flat.height
        lengths = pl.concat([run.lengths for run in runs])
        return Elements(pl.concat(starts), lengths, Stacked([run.flat for run in runs]))


def stacked(parts: Sequence[Column]) -> Column:
    return parts[0] if len(parts) == 1 else Stacked(parts)


def assemble(height: int, parts: Sequence[tuple[pl.Series, Column]]) -> Column:
    """Build a column from (ascending row numbers, values) pairs. A later pair wins a row; rows in no pair are nil."""
    parts = [(rows, column) for rows, column in parts if rows.len()]
    if not parts:
        return nil(height)
    if parts[-1][0].len() == height:
        return parts[-1][1]
    places = placement(height, pl.concat([rows for rows, _ in parts], rechunk=True))
    return stacked([column for _, column in parts]).take(places)


def choose(mask: pl.Series, chosen: Column, other: Column) -> Column:
    """`chosen` in the rows where the mask is true, and `other` in the rest."""
    if mask.all():
        return chosen
    if not mask.any():
        return other
    if chosen.holds(*CONTAINERS) or other.holds(*CONTAINERS):
        place = pl.when("mask").then("row").otherwise(pl.col("row") + mask.len())
        return Stacked([chosen, other]).take(compute(place, mask=mask, row=counting(mask.len())))
    held = chosen.held | other.held
    kinds = next(iter(held)) if len(held) == 1 else where(mask, chosen.kinds, other.kinds)
    return Cells(where(mask, chosen.text, other.text), kinds)
