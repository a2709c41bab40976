"""A column of untyped values: one cell, JSON value or Liquid value for each row.

Containers stay as JSON text until something looks inside them, and structures that templates
build stay as columns until something needs their text.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import polars as pl

from rowcall.contracts.data import jsontext
from rowcall.contracts.data.series import compute, counting, in_python, patched, placement, repeat, where
from rowcall.contracts.data.values import CONTAINERS, LITERAL, Kind, decode, encode, load_json, to_text

Value = TypeVar("Value")


class lazy(Generic[Value]):  # noqa: N801
    """`functools.cached_property` without the class-wide lock that it takes on Python 3.11."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self.make = make

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        value = instance.__dict__[self.make.__name__] = self.make(instance)
        return value


class Elements(NamedTuple):
    """The elements of each row's array, as a run in one long column. Other values have length 0."""

    starts: pl.Series
    lengths: pl.Series
    flat: "Column"

    @classmethod
    def packed(cls, lengths: pl.Series, flat: "Column") -> "Elements":
        lengths = lengths.fill_null(0).cast(pl.Int64)
        return cls(lengths.cum_sum() - lengths, lengths, flat)

    def at(self, index: pl.Series | int) -> "Column":
        inside = (self.lengths > index) & (index >= 0)
        return self.flat.take(where(inside, self.starts + index).cast(pl.UInt32))

    def spread(self) -> tuple[pl.Series, "Column"]:
        """Every element in order, with the row that it belongs to."""
        if (
            self.flat.height == self.lengths.len()
            and (self.lengths == 1).all()
            and (self.starts == counting(self.flat.height)).all()
        ):
            return counting(self.flat.height), self.flat
        runs = pl.DataFrame({"start": self.starts, "length": self.lengths}).with_row_index("row")
        each = pl.int_ranges("start", pl.col("start") + pl.col("length"), dtype=pl.UInt32)
        places = runs.filter(pl.col("length") > 0).select("row", place=each).explode("place")
        return places["row"], self.flat.take(places["place"])


class Column(ABC):
    height: int
    held: frozenset[Kind]
    """The kinds that may occur, nil aside."""
    nesting = 0

    @abstractmethod
    def _text(self) -> pl.Series: ...

    @abstractmethod
    def _kinds(self) -> pl.Series: ...

    @lazy
    def text(self) -> pl.Series:
        """A scalar's text, a container's JSON, or null for nil."""
        return self._text()

    @lazy
    def kinds(self) -> pl.Series:
        return self._kinds()

    def holds(self, *kinds: Kind) -> bool:
        return not self.held.isdisjoint(kinds)

    def is_kind(self, *kinds: Kind) -> pl.Series:
        if Kind.NIL not in kinds and not self.holds(*kinds):
            return repeat(False, self.height, pl.Boolean)
        if Kind.NIL not in kinds and self.held.issubset(kinds) and not self.holds(*CONTAINERS):
            return self.text.is_not_null()
        return self.kinds == kinds[0] if len(kinds) == 1 else self.kinds.is_in([kind.value for kind in kinds])

    def keys(self) -> list[str]:
        """Every key that some row's object has."""
        return []

    def has(self, key: str) -> pl.Series:
        return repeat(False, self.height, pl.Boolean)

    def member(self, key: str) -> "Column":
        return nil(self.height)

    def elements(self) -> Elements:
        return Elements.packed(repeat(0, self.height, pl.Int64), nil(0))

    def take(self, rows: pl.Series) -> "Column":
        """The values at those rows; a null row gives nil."""
        return Taken(self, rows)

    def to_python(self) -> list[Any]:
        return list(map(decode, self.kinds.to_list(), self.text.to_list()))

    def printed(self) -> pl.Series:
        """What Liquid prints for each value."""
        text = self.text.fill_null("")
        if not self.holds(*CONTAINERS):
            return text
        text = patched(text, self.is_kind(Kind.OBJECT), jsontext.compact)
        return patched(text, self.is_kind(Kind.ARRAY), lambda rows: in_python(rows, lambda x: to_text(load_json(x))))

    def json_parts(self) -> list[pl.Series | str]:
        """The JSON as pieces to join, which spares plain strings a copy."""
        if self.held == {Kind.STRING} and not self.text.has_nulls():
            return ['"', jsontext.escaped(self.text), '"']
        return [self.json()]

    def json(self) -> pl.Series:
        text = self.text
        if self.holds(*CONTAINERS):
            text = patched(text, self.is_kind(*CONTAINERS), jsontext.compact)
        if self.holds(Kind.STRING, Kind.LOOSE):
            is_string = self.is_kind(Kind.STRING)
            if self.holds(Kind.LOOSE):
                is_string |= self.is_kind(Kind.LOOSE) & ~text.str.contains(f"^{LITERAL}$")
            text = where(is_string, jsontext.quoted(text), text)
        return text.fill_null("null")


class Cells(Column):
    """Values held as text, each with its kind."""

    def __init__(self, text: pl.Series, kinds: Kind | pl.Series = Kind.STRING) -> None:
        self.height = text.len()
        self._given = text, kinds
        found = [kinds] if isinstance(kinds, Kind) else map(Kind, kinds.unique())
        self.held = frozenset(found) - {Kind.NIL}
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
        lists = jsontext.split_arrays(where(self.is_kind(Kind.ARRAY), self.text))
        return Elements.packed(lists.list.len(), Cells.from_json(lists.explode().drop_nulls()))

    def elements(self) -> Elements:
        return self._elements if self.holds(Kind.ARRAY) else super().elements()


class Constant(Column):
    """The same scalar in every row."""

    def __init__(self, value: object, height: int) -> None:
        self.value, self.height = value, height
        self.kind, self.spelling = encode(value)
        self.held = frozenset({self.kind} - {Kind.NIL})

    def _text(self) -> pl.Series:
        return repeat(self.spelling, self.height)

    def _kinds(self) -> pl.Series:
        return repeat(self.kind.value, self.height, pl.UInt8)

    def take(self, rows: pl.Series) -> Column:
        return Taken(self, rows) if rows.has_nulls() and self.held else Constant(self.value, rows.len())

    def to_python(self) -> list[Any]:
        return [self.value] * self.height


def nil(height: int) -> Column:
    return Constant(None, height)


def booleans(mask: pl.Series) -> Column:
    return Cells(mask.cast(pl.String), Kind.BOOL)


def integers(numbers: pl.Series) -> Column:
    return Cells(numbers.cast(pl.String), Kind.NUMBER)


class Taken(Column):
    """Some rows of another column, gathered only when they are read."""

    def __init__(self, source: Column, rows: pl.Series) -> None:
        self.source, self.rows = source, rows
        self.height, self.held, self.nesting = rows.len(), source.held, source.nesting + 1

    def _text(self) -> pl.Series:
        return self.source.text.gather(self.rows)

    def _kinds(self) -> pl.Series:
        return self.source.kinds.gather(self.rows).fill_null(Kind.NIL.value)

    def json(self) -> pl.Series:
        return self.source.json().gather(self.rows).fill_null("null") if self.holds(*CONTAINERS) else super().json()

    def keys(self) -> list[str]:
        return self.source.keys()

    def has(self, key: str) -> pl.Series:
        has = self.source.has(key)
        return self.rows.is_not_null() if has.all() else has.gather(self.rows).fill_null(False)

    def member(self, key: str) -> Column:
        return self.source.member(key).take(self.rows)

    def elements(self) -> Elements:
        starts, lengths, flat = self.source.elements()
        return Elements(starts.gather(self.rows).fill_null(0), lengths.gather(self.rows).fill_null(0), flat)

    def take(self, rows: pl.Series) -> Column:
        return Taken(self.source, self.rows.gather(rows))


class Stacked(Column):
    """Several columns, one below the other."""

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
    """One column from values for ascending sets of rows. A later part wins; a row in no part is nil."""
    parts = [(rows, column) for rows, column in parts if rows.len()]
    if not parts:
        return nil(height)
    if parts[-1][0].len() == height:
        return parts[-1][1]
    return stacked([column for _, column in parts]).take(
        placement(height, pl.concat([rows for rows, _ in parts], rechunk=True))
    )


def choose(mask: pl.Series, chosen: Column, other: Column) -> Column:
    if mask.all():
        return chosen
    if not mask.any():
        return other
    if chosen.holds(*CONTAINERS) or other.holds(*CONTAINERS):
        rows = compute(
            pl.when("mask").then("row").otherwise(pl.col("row") + mask.len()), mask=mask, row=counting(mask.len())
        )
        return Stacked([chosen, other]).take(rows)
    held = chosen.held | other.held
    kinds = next(iter(held)) if len(held) == 1 else where(mask, chosen.kinds, other.kinds)
    return Cells(where(mask, chosen.text, other.text), kinds)
