"""Columns of values that are held as text. JSON in them is split only when something looks inside."""

from collections.abc import Sequence
from math import isqrt

import polars as pl

from rowcall.contracts.columns import jsontext
from rowcall.contracts.columns.column import Coded, Column, Elements, is_few, lazy, nil
from rowcall.contracts.columns.series import counting, placement, where
from rowcall.contracts.columns.values import CONTAINERS, Kind, encode

_SAMPLE_SPREAD = 10
"""The sample that decides whether to dictionary-encode a column has about this number times sqrt(height) rows."""


class Cells(Column):
    """A column that stores each value as text, with its `Kind`. Arrays and objects are stored as JSON."""

    def __init__(self, text: pl.Series, kinds: Kind | pl.Series = Kind.STRING) -> None:
        self.height = text.len()
        self._given = text, kinds
        present = [kinds] if isinstance(kinds, Kind) else map(Kind, kinds.unique())
        self.held = frozenset(present) - {Kind.NIL}
        self._members: dict[str, Column] = {}

    @classmethod
    def of(cls, items: Sequence[object]) -> "Cells":
        pairs = [encode(item) for item in items]
        text = pl.Series([text for _, text in pairs], dtype=pl.String)
        return cls(text, pl.Series([kind.value for kind, _ in pairs], dtype=pl.UInt8))

    @classmethod
    def from_json(cls, text: pl.Series) -> "Cells":
        kinds, text = jsontext.unpack(text)
        return cls(text, kinds)

    def _text(self) -> pl.Series:
        return self._given[0]

    def _kinds(self) -> pl.Series:
        text, kinds = self._given
        return text.is_not_null().cast(pl.UInt8) * kinds.value if isinstance(kinds, Kind) else kinds

    def _coded(self) -> Coded | None:
        if len(self.held) != 1 or self.holds(*CONTAINERS) or not is_few(1, self.height):
            return None
        sample = self.text.gather_every(isqrt(self.height) // _SAMPLE_SPREAD + 1)
        # The share of values that a sample holds once is about the share of rows with a value that it lacks.
        if sample.is_unique().sum() * 5 > sample.len():
            return None
        names = pl.Categories.random()
        codes = self.text.cast(pl.Categorical(names))
        values = Cells(names.to_series().rename("").extend_constant(None, 1), next(iter(self.held)))
        return Coded(values, codes.to_physical().fill_null(values.height - 1))

    @lazy
    def _split(self) -> dict[str, pl.DataFrame]:
        return jsontext.split_objects(where(self.is_kind(Kind.OBJECT), self.text))

    def keys(self) -> list[str]:
        return list(self._split) if self.holds(Kind.OBJECT) else []

    def has(self, key: str) -> pl.Series:
        if not self.holds(Kind.OBJECT) or key not in self._split:
            return super().has(key)
        return placement(self.height, self._split[key]["row"]).is_not_null()

    def member(self, key: str) -> Column:
        if not self.holds(Kind.OBJECT) or key not in self._split:
            return nil(self.height)
        if key not in self._members:
            rows, text = self._split[key]["row"], self._split[key]["value"]
            is_in_place = rows.len() == self.height and (rows == counting(self.height)).all()
            self._members[key] = Cells.from_json(text if is_in_place else text.gather(placement(self.height, rows)))
        return self._members[key]

    @lazy
    def _elements(self) -> Elements:
        lists = where(self.is_kind(Kind.ARRAY), self.text).str.strip_prefix("[").str.extract_all(jsontext.VALUE)
        return Elements.packed(lists.list.len(), Cells.from_json(lists.explode().drop_nulls()))

    def elements(self) -> Elements:
        return self._elements if self.holds(Kind.ARRAY) else super().elements()


def booleans(mask: pl.Series) -> Column:
    return Cells(mask.cast(pl.String), Kind.BOOL)


def integers(numbers: pl.Series) -> Column:
    return Cells(numbers.cast(pl.String), Kind.NUMBER)
