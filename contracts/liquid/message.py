"""The variable `msg`: a row whose columns are found by loosely matched names, and the values that Rowcall adds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import groupby
from operator import or_
from typing import Any

import polars as pl

from rowcall.contracts.columns.column import Column, Constant, Taken, lazy
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import repeat
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.parsing.column_names import visible

MESSAGE, ROW = "msg", "row"
ROW_ALONE = "% row"
"""The key for `msg.row` with no name after it. It gives the column named `row` if there is one, else the whole row."""
ENRICHMENT = "enrichment"
INJECTED = ("source_uri", "source_file", "timezone")
_ByName = Mapping[str, Any]


@lru_cache(maxsize=8192)
def folded(name: str) -> str:
    """A column's name without its letter case, extra spaces and invisible characters, for comparing."""
    return " ".join(visible(name).split()).casefold()


@dataclass(frozen=True)
class ColumnMatcher:
    """Finds the columns of a file that a name in a template may mean."""

    aliases: tuple[tuple[str, ...], ...] = ()
    """Groups of column names. All the names in a group mean the same column."""

    @lazy
    def _groups(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for names in self.aliases:
            group = list(dict.fromkeys(alias for name in map(folded, names) for alias in groups.get(name, [name])))
            groups |= dict.fromkeys(group, group)
        return groups

    def spellings(self, name: str) -> list[str]:
        return list(dict.fromkeys([folded(name), *self._groups.get(folded(name), ())]))

    def matches(self, name: str, keys: Iterable[str]) -> list[str]:
        """The keys that a name may mean, best first: the exact spelling, then other letter cases, then aliases."""
        by_spelling = _by_spelling(tuple(keys))
        matches = (key for spelling in self.spellings(name) for key in by_spelling.get(spelling, ()))
        return sorted(matches, key=lambda key: key != name)


@lru_cache(maxsize=64)
def _by_spelling(keys: tuple[str, ...]) -> dict[str, list[str]]:
    return {spelling: list(group) for spelling, group in groupby(sorted(sorted(keys), key=folded), folded)}


class Message(Column):
    """The variable `msg`, for many rows. `injected` adds values like `source_file`; `answers` is `msg.enrichment`."""

    held = frozenset({Kind.OBJECT})

    def __init__(
        self, row: Column, naming: ColumnMatcher, injected: _ByName | None = None, answers: Column | None = None
    ) -> None:
        self.height, self.row, self.naming, self.injected = row.height, row, naming, injected
        self.answers = answers

    def _text(self) -> pl.Series:
        return self.row.text

    def keys(self) -> list[str]:
        return self.row.keys()

    def has(self, key: str) -> pl.Series:
        """True for every key, so that a missing column named `size` or `first` is nil like any other."""
        return repeat(True, self.height, pl.Boolean)

    def has_column(self, name: str) -> pl.Series:
        masks = (self.row.has(key) for key in self.naming.matches(name, self.row.keys()))
        return reduce(or_, masks, repeat(False, self.height, pl.Boolean))

    def member(self, key: str) -> Column:
        if key == ENRICHMENT and self.answers is not None:
            return self.answers
        value: Column = Constant(None, self.height)
        if self.injected is not None:
            if key in (ROW, ROW_ALONE):
                return self._row(is_alone=key == ROW_ALONE)
            value = Constant(self.injected.get(key), self.height)
            if key in self.injected and key != "timezone":
                return value
        for name in reversed(self.naming.matches(key, self.row.keys())):
            value = choose(self.row.has(name), self.row.member(name), value)
        return value

    @property
    def columns(self) -> "Message":
        """The row's columns alone, without the injected values."""
        return Message(self.row, self.naming)

    def _row(self, is_alone: bool) -> Column:
        columns = self.columns
        nested = columns.member(ROW)
        if is_alone:
            return choose(columns.has_column(ROW), nested, columns)
        return _Nested(nested, columns) if nested.holds(Kind.OBJECT) else columns

    def take(self, rows: pl.Series) -> Column:
        if rows.has_nulls():
            return super().take(rows)
        return Message(self.row.take(rows), self.naming, self.injected, self.answers and self.answers.take(rows))

    def to_python(self) -> list[Any]:
        if self.answers is None:
            return [Row(row, self.naming, self.injected) for row in self.row.to_python()]
        pairs = zip(self.row.to_python(), self.answers.to_python(), strict=True)
        return [Row(row, self.naming, {**(self.injected or {}), ENRICHMENT: answers}) for row, answers in pairs]


class _Nested(Message):
    """`msg.row` for data that has an object called `row`. A name is looked up in that object, then in the whole row."""

    def __init__(self, nested: Column, outer: Message) -> None:
        super().__init__(choose(nested.is_kind(Kind.OBJECT), nested, outer.row), outer.naming)
        self.outer = outer

    def has_column(self, name: str) -> pl.Series:
        return super().has_column(name) | self.outer.has_column(name)

    def member(self, key: str) -> Column:
        return choose(super().has_column(key), super().member(key), self.outer.member(key))

    def take(self, rows: pl.Series) -> Column:
        return Taken(self, rows)

    def to_python(self) -> list[Any]:
        return [row.whole() for row in self.outer.to_python()]


class Row(dict[str, Any]):
    """The variable `msg` for one row, as python-liquid gets it: a dict that looks names up as `Message` does."""

    def __init__(
        self, cells: _ByName, naming: ColumnMatcher, injected: _ByName | None, outer: "Row | None" = None
    ) -> None:
        super().__init__(cells)
        self.naming, self.injected, self.outer = naming, injected, outer

    def __getitem__(self, key: str) -> Any:
        if not isinstance(key, str):
            return None
        if self.injected is not None:
            if key in (ROW, ROW_ALONE):
                columns = Row(self, self.naming, None)
                return columns[ROW] if key == ROW_ALONE and self.naming.matches(ROW, self) else columns.whole()
            if key in self.injected and key != "timezone":
                return self.injected[key]
        if names := [key] if key in self else self.naming.matches(key, self):
            return self.get(names[0])
        return (self.injected or {}).get(key) if self.outer is None else self.outer[key]

    def whole(self) -> "Row":
        nested = self[ROW]
        return Row(nested, self.naming, None, self) if isinstance(nested, dict) else self
