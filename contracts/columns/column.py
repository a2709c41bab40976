"""A column of untyped values: one cell, JSON value or Liquid value for each row.

Containers stay as JSON text until something looks inside them, and structures that templates
build stay as columns until something needs their text.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import polars as pl

from rowcall.contracts.columns import jsontext
from rowcall.contracts.columns.series import counting, in_python, patched, repeat, where
from rowcall.contracts.columns.values import CONTAINERS, LITERAL, Kind, decode, encode, load_json, to_text

Value = TypeVar("Value")

FEWEST_ROWS_CODED = 4096
ROWS_PER_CODE = 4


def is_few(distinct: int, height: int) -> bool:
    """Whether a column is long and repetitive enough that it pays to work on each distinct value only once."""
    return height >= FEWEST_ROWS_CODED and 0 < distinct * ROWS_PER_CODE <= height


class lazy(Generic[Value]):  # noqa: N801
    """`functools.cached_property` without the class-wide lock that it takes on Python 3.11."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self.make = make

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        value = instance.__dict__[self.make.__name__] = self.make(instance)
        return value


class Elements(NamedTuple):
    """The items of each row's array, as a start and a length in the column `flat`. A non-array has length 0."""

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
        """Flatten the arrays, in order. Returns the row number that each item belongs to, and the items' values."""
        is_one_each = self.flat.height == self.lengths.len() and (self.lengths == 1).all()
        if is_one_each and (self.starts == counting(self.flat.height)).all():
            return counting(self.flat.height), self.flat
        runs = pl.DataFrame({"start": self.starts, "length": self.lengths}).with_row_index("row")
        ranges = pl.int_ranges("start", pl.col("start") + pl.col("length"), dtype=pl.UInt32)
        places = runs.filter(pl.col("length") > 0).select("row", place=ranges).explode("place")
        return places["row"], self.flat.take(places["place"])


class Coded(NamedTuple):
    """A dictionary-encoded column: a short column of values, and each row's index in it."""

    values: "Column"
    codes: pl.Series


class Column(ABC):
    """One untyped value for each row. Subclasses differ in how they hold the values."""

    height: int
    held: frozenset[Kind]
    """The kinds of value, other than nil, that some row may have."""
    nesting = 0

    @abstractmethod
    def _text(self) -> pl.Series: ...

    def _kinds(self) -> pl.Series:
        """The one kind that every row has. A column whose rows can differ overrides this."""
        (kind,) = self.held or {Kind.NIL}
        return repeat(kind.value, self.height, pl.UInt8)

    @lazy
    def text(self) -> pl.Series:
        """Each value as text: a scalar's own text, the JSON of an array or object, or null for nil."""
        return self._text()

    @lazy
    def kinds(self) -> pl.Series:
        return self._kinds()

    @lazy
    def coded(self) -> Coded | None:
        """The column dictionary-encoded, if it has few distinct values or is already stored that way. Else None."""
        return self._coded()

    def _coded(self) -> Coded | None:
        return None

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
        """Select the values at the given row numbers. A null row number gives nil."""
        return Taken(self, rows)

    def to_python(self) -> list[Any]:
        return list(map(decode, self.kinds.to_list(), self.text.to_list()))

    def printed(self) -> pl.Series:
        """Convert each value to the text that Liquid's `{{ }}` prints for it."""
        text = self.text.fill_null("")
        if not self.holds(*CONTAINERS):
            return text
        text = patched(text, self.is_kind(Kind.OBJECT), jsontext.compact)
        return patched(text, self.is_kind(Kind.ARRAY), lambda rows: in_python(rows, lambda x: to_text(load_json(x))))

    def json_parts(self) -> list[pl.Series | str]:
        """Like `json`, but returns pieces for the caller to concatenate, which saves a copy just to add quotes."""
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


class Constant(Column):
    """The same scalar in every row."""

    def __init__(self, value: object, height: int) -> None:
        self.value, self.height = value, height
        self.kind, self.as_text = encode(value)
        self.held = frozenset({self.kind} - {Kind.NIL})

    def _text(self) -> pl.Series:
        return repeat(self.as_text, self.height)

    def _coded(self) -> Coded:
        return Coded(Constant(self.value, 1), repeat(0, self.height, pl.UInt32))

    def take(self, rows: pl.Series) -> Column:
        return Taken(self, rows) if rows.has_nulls() and self.held else Constant(self.value, rows.len())

    def to_python(self) -> list[Any]:
        return [self.value] * self.height


def nil(height: int) -> Column:
    return Constant(None, height)


class Taken(Column):
    """Some rows of another column, gathered only when they are read."""

    def __init__(self, source: Column, rows: pl.Series) -> None:
        self.source, self.rows = source, rows
        self.height, self.held, self.nesting = rows.len(), source.held, source.nesting + 1

    def _text(self) -> pl.Series:
        return self.source.text.gather(self.rows)

    def _kinds(self) -> pl.Series:
        return self.source.kinds.gather(self.rows).fill_null(Kind.NIL.value)

    def _coded(self) -> Coded | None:
        if is_few(self.source.height, self.height):
            values, codes = self.source, self.rows
        elif (inner := self.source.coded) is not None:
            values, codes = inner.values, inner.codes.gather(self.rows)
        else:
            return None
        if codes.has_nulls():
            codes = codes.fill_null(values.height)
            values = values.take(counting(values.height).extend_constant(None, 1))
        return Coded(values, codes.cast(pl.UInt32))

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
