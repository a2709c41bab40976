"""Objects and arrays made of columns. Their JSON text is built only if something asks for it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from rowcall.contracts.columns import jsontext
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, Elements, nil
from rowcall.contracts.columns.combining import Stacked, assemble, choose
from rowcall.contracts.columns.series import counting, joined, placement, repeat
from rowcall.contracts.columns.values import Kind, quote


class Member(NamedTuple):
    key: str
    values: Column
    rows: pl.Series | None = None
    """The numbers of the rows whose object has this member, or None if every row's does."""


class Objects(Column):
    held = frozenset({Kind.OBJECT})

    def __init__(self, height: int, members: Sequence[Member]) -> None:
        self.height, self.members = height, members
        self._by_key: dict[str, list[Member]] = {}
        for member in members:
            self._by_key.setdefault(member.key, []).append(member)

    @classmethod
    def of(cls, height: int, columns: Mapping[str, Column]) -> "Objects":
        return cls(height, [Member(key, column) for key, column in columns.items()])

    def _text(self) -> pl.Series:
        parts: list[pl.Series | str] = []
        for key, values, rows in self.members:
            pair: list[pl.Series | str] = [f",{quote(key)}:", *values.json_parts()]
            parts += pair if rows is None else [joined(pair, rows.len()).gather(placement(self.height, rows))]
        first = parts[0] if parts else ","
        if isinstance(first, str):
            return joined(["{", first[1:], *parts[1:], "}"], self.height)
        return joined(["{", joined(parts, self.height).str.strip_prefix(","), "}"], self.height)

    def json(self) -> pl.Series:
        return self.text

    def keys(self) -> list[str]:
        return list(self._by_key)

    def _rows(self, member: Member) -> pl.Series:
        return counting(self.height) if member.rows is None else member.rows

    def has(self, key: str) -> pl.Series:
        members = self._by_key.get(key, [])
        if not members or any(member.rows is None for member in members):
            return repeat(bool(members), self.height, pl.Boolean)
        return placement(self.height, pl.concat([self._rows(member) for member in members])).is_not_null()

    def member(self, key: str) -> Column:
        members = self._by_key.get(key, [])
        if members and members[-1].rows is None:
            return members[-1].values
        return assemble(self.height, [(self._rows(member), member.values) for member in members])

    def repeated_rows(self) -> pl.Series:
        """The numbers of the rows whose object has the same key more than once."""
        repeated = (members for members in self._by_key.values() if len(members) > 1)
        lists = [pl.concat([self._rows(member) for member in members]) for members in repeated]
        return pl.concat([counting(0), *(rows.filter(rows.is_duplicated()) for rows in lists)])


class Arrays(Column):
    held = frozenset({Kind.ARRAY})

    def __init__(self, elements: Elements) -> None:
        self.height, self._elements = elements.lengths.len(), elements
        self.nesting = elements.flat.nesting + 1

    @classmethod
    def from_rows(cls, height: int, item_rows: pl.Series, flat: Column) -> "Arrays":
        """Build arrays by putting each value of `flat`, in order, into the row that `item_rows` names."""
        if not item_rows.is_sorted():
            order = item_rows.to_frame("owner").with_row_index().sort("owner", maintain_order=True)
            item_rows, flat = order["owner"], flat.take(order["index"])
        runs = item_rows.rle().struct.unnest()
        return cls(Elements.packed(runs["len"].gather(placement(height, runs["value"])), flat))

    @classmethod
    def of(cls, height: int, items: Sequence[Column]) -> "Arrays":
        if not items:
            return cls(nil(height).elements())
        return cls.from_rows(height, pl.concat([counting(height)] * len(items)), Stacked(items))

    def _text(self) -> pl.Series:
        item_rows, items = self._elements.spread()
        return joined(["[", join_by_row(self.height, item_rows, items.json(), ","), "]"], self.height)

    def json(self) -> pl.Series:
        return self.text

    def elements(self) -> Elements:
        return self._elements

    def take(self, rows: pl.Series) -> Column:
        if rows.has_nulls():
            return super().take(rows)
        starts, lengths, flat = self._elements
        return Arrays(Elements(starts.gather(rows), lengths.gather(rows), flat))


def join_by_row(height: int, item_rows: pl.Series, texts: pl.Series, separator: str = "") -> pl.Series:
    """Join `texts` into `height` strings. `item_rows` gives each text's row. A row with no texts is empty."""
    pieces = pl.DataFrame({"row": item_rows.set_sorted() if item_rows.is_sorted() else item_rows, "text": texts})
    grouped = pieces.group_by("row").agg("text")
    return grouped["text"].list.join(separator).gather(placement(height, grouped["row"])).fill_null("")


class _Parsed(Objects):
    """Objects from Python dicts, whose JSON keeps each row's order of keys."""

    def __init__(self, items: Sequence[Any], members: Sequence[Member]) -> None:
        super().__init__(len(items), members)
        self.items = items

    def _text(self) -> pl.Series:
        return Cells.of(self.items).text


def from_python(items: Sequence[Any]) -> Column:
    """Build a column from Python values. Unlike `Cells.of`, it keeps the kind, such as `LOOSE`, of a dict's values."""
    objects = {row: item for row, item in enumerate(items) if isinstance(item, dict)}
    members = []
    for key in dict.fromkeys(key for item in objects.values() for key in item):
        values = {row: item[key] for row, item in objects.items() if key in item}
        members.append(Member(key, Cells.of(list(values.values())), pl.Series(list(values), dtype=pl.UInt32)))
    others = Cells.of([None if isinstance(item, dict) else item for item in items])
    is_object = pl.Series([isinstance(item, dict) for item in items], dtype=pl.Boolean)
    return choose(is_object, _Parsed(items, members), others)


def opened(column: Column) -> Column:
    """The column with each result of `to_json` replaced by the value that it encodes."""
    if not column.holds(Kind.JSON):
        return column
    is_json = column.is_kind(Kind.JSON)
    return choose(is_json, Cells.from_json(column.text.zip_with(is_json, repeat(None, 1))), column)


def parsed(column: Column) -> tuple[Column, pl.Series]:
    """Parse the column's strings as JSON. Returns the values, and each row's parse error, which is null if none."""
    if not column.holds(Kind.STRING, Kind.LOOSE):
        return opened(column), repeat(None, column.height)
    is_text = column.is_kind(Kind.STRING, Kind.LOOSE)
    text = column.text.zip_with(is_text, repeat(None, 1)).str.strip_chars(jsontext.WHITE).replace("", None)
    errors = jsontext.errors(text)
    return choose(is_text, Cells.from_json(text.zip_with(errors.is_null(), repeat(None, 1))), opened(column)), errors
