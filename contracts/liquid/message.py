"""`msg`: the row, with its columns matched loosely and the pipeline's own values beside them."""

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
from rowcall.contracts.definitions.names import visible

MESSAGE, ROW = "msg", "row"
ROW_ALONE = "% row"
"""`msg.row` with no name after it: the data's own `row` where it has one, else the whole row."""
ENRICHMENT = "enrichment"
INJECTED = ("source_uri", "source_file", "timezone")


@lru_cache(maxsize=8192)
def folded(name: str) -> str:
    return " ".join(visible(name).split()).casefold()


@dataclass(frozen=True)
class Naming:
    """Which of a file's columns a name in a template means."""

    aliases: tuple[tuple[str, ...], ...] = ()
    """Groups of names for one column."""

    @lazy
    def _groups(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for names in self.aliases:
            group = list(dict.fromkeys(each for name in map(folded, names) for each in groups.get(name, [name])))
            groups |= dict.fromkeys(group, group)
        return groups

    def spellings(self, name: str) -> list[str]:
        return list(dict.fromkeys([folded(name), *self._groups.get(folded(name), ())]))

    def matches(self, name: str, keys: Iterable[str]) -> list[str]:
        """Best first: the exact spelling, then other cases, then aliases."""
        by_spelling = _by_spelling(tuple(keys))
        return sorted((key for each in self.spellings(name) for key in by_spelling.get(each, ())), key=name.__ne__)


@lru_cache(maxsize=64)
def _by_spelling(keys: tuple[str, ...]) -> dict[str, list[str]]:
    return {spelling: list(group) for spelling, group in groupby(sorted(sorted(keys), key=folded), folded)}


class Message(Column):
    held = frozenset({Kind.OBJECT})

    def __init__(
        self, row: Column, naming: Naming, injected: Mapping[str, str] | None = None, answers: Column | None = None
    ) -> None:
        self.height, self.row, self.naming, self.injected = row.height, row, naming, injected
        self.answers = answers

    def _text(self) -> pl.Series:
        return self.row.text

    def _kinds(self) -> pl.Series:
        return repeat(Kind.OBJECT.value, self.height, pl.UInt8)

    def keys(self) -> list[str]:
        return self.row.keys()

    def has(self, key: str) -> pl.Series:
        """Always, so that a missing column named `size` or `first` is nil like any other."""
        return repeat(True, self.height, pl.Boolean)

    def has_column(self, name: str) -> pl.Series:
        found = (self.row.has(key) for key in self.naming.matches(name, self.row.keys()))
        return reduce(or_, found, repeat(False, self.height, pl.Boolean))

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
        for found in reversed(self.naming.matches(key, self.row.keys())):
            value = choose(self.row.has(found), self.row.member(found), value)
        return value

    @property
    def columns(self) -> "Message":
        """The row's own keys, and nothing else."""
        return Message(self.row, self.naming)

    def _row(self, is_alone: bool) -> Column:
        columns = self.columns
        own = columns.member(ROW)
        if is_alone:
            return choose(columns.has_column(ROW), own, columns)
        return _Nested(own, columns) if own.holds(Kind.OBJECT) else columns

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
    """`msg.row` where the data has an object called `row`: that object's keys come before the row's."""

    def __init__(self, own: Column, outer: Message) -> None:
        super().__init__(choose(own.is_kind(Kind.OBJECT), own, outer.row), outer.naming)
        self.own, self.outer = own, outer

    def has_column(self, name: str) -> pl.Series:
        return super().has_column(name) | self.outer.has_column(name)

    def member(self, key: str) -> Column:
        return choose(super().has_column(key), super().member(key), self.outer.member(key))

    def take(self, rows: pl.Series) -> Column:
        return Taken(self, rows)

    def to_python(self) -> list[Any]:
        return [row.whole() for row in self.outer.to_python()]


class Row(dict[str, Any]):
    """One row of a `Message`."""

    def __init__(
        self, cells: Mapping[str, Any], naming: Naming, injected: Mapping[str, Any] | None, outer: "Row | None" = None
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
        if found := [key] if key in self else self.naming.matches(key, self):
            return self.get(found[0])
        return (self.injected or {}).get(key) if self.outer is None else self.outer[key]

    def whole(self) -> "Row":
        own = self[ROW]
        return Row(own, self.naming, None, self) if isinstance(own, dict) else self
