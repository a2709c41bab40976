"""A dataset's stored records as a column of JSON objects, to be validated or rearranged."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.series import repeat
from rowcall.contracts.columns.structures import Member, Objects
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.schemas.typed import Typed


class MemberValues(NamedTuple):
    """The values of one key, and a mask of the rows that have the key. Elsewhere it is missing, rather than null."""

    values: Column
    rows: pl.Series

    @classmethod
    def everywhere(cls, values: Column) -> "MemberValues":
        return cls(values, repeat(True, values.height, pl.Boolean))

    @classmethod
    def of_field(cls, values: pl.Series, field: Field) -> "MemberValues":
        return cls(Cells.from_json(values) if field.type == "json" else Typed(values), values.is_not_null())


class Record(Column):
    """A column of objects, held as one column for each key."""

    held = frozenset({Kind.OBJECT})

    def __init__(self, members: Mapping[str, MemberValues], rows: pl.Series) -> None:
        self.members, self.rows, self.height = members, rows, rows.len()

    @classmethod
    def of(cls, members: Mapping[str, MemberValues], height: int) -> "Record":
        return cls(members, repeat(True, height, pl.Boolean))

    @classmethod
    def of_fields(cls, fields: Iterable[Field], values: pl.DataFrame) -> "Record":
        members = {field.name: MemberValues.of_field(values[field.column], field) for field in fields}
        return cls.of(members, values.height)

    def _kinds(self) -> pl.Series:
        return self.rows.cast(pl.UInt8) * Kind.OBJECT.value

    def _text(self) -> pl.Series:
        members = [
            Member(key, values) if rows.all() else Member(key, values.take(rows.arg_true()), rows.arg_true())
            for key, (values, rows) in self.members.items()
        ]
        return Objects(self.height, members).text.zip_with(self.rows, repeat(None, 1))

    def json(self) -> pl.Series:
        return self.text.fill_null("null")

    def keys(self) -> list[str]:
        return list(self.members)

    def has(self, key: str) -> pl.Series:
        return self.members[key].rows if key in self.members else super().has(key)

    def member(self, key: str) -> Column:
        return self.members[key].values if key in self.members else nil(self.height)

    def with_nulls(self, keys: set[str]) -> "Record":
        """These objects with any missing `keys` set to null, since a stored table cannot tell missing from null."""
        nulls = {key: MemberValues(member.values, self.rows) for key, member in self.members.items() if key in keys}
        return Record({**self.members, **nulls}, self.rows)
