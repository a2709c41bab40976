"""Stored fields as the JSON values that a schema speaks of. Their text is made only if a keyword needs it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.series import repeat
from rowcall.contracts.columns.structures import Member, Objects
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.types.printing import as_text


class Typed(Column):
    """A field of any type but json."""

    def __init__(self, values: pl.Series) -> None:
        self.values, self.height = values, values.len()
        self.kind = (
            Kind.NUMBER if values.dtype.is_numeric() else Kind.BOOL if values.dtype == pl.Boolean else Kind.STRING
        )
        self.held = frozenset({self.kind})

    def _text(self) -> pl.Series:
        return as_text(self.values)

    def _kinds(self) -> pl.Series:
        return self.values.is_not_null().cast(pl.UInt8) * self.kind.value

    def is_kind(self, *kinds: Kind) -> pl.Series:
        is_given = self.values.is_not_null()
        return (is_given & (self.kind in kinds)) | (~is_given & (Kind.NIL in kinds))


class Found(NamedTuple):
    """Values, and the rows that have one. Elsewhere the value is nil, and missing rather than null."""

    values: Column
    rows: pl.Series

    @classmethod
    def everywhere(cls, values: Column) -> "Found":
        return cls(values, repeat(True, values.height, pl.Boolean))

    @classmethod
    def of_field(cls, values: pl.Series, field: Field) -> "Found":
        return cls(Cells.from_json(values) if field.type == "json" else Typed(values), values.is_not_null())


class Record(Column):
    """Objects whose members are whole columns."""

    held = frozenset({Kind.OBJECT})

    def __init__(self, members: Mapping[str, Found], rows: pl.Series) -> None:
        self.members, self.rows, self.height = members, rows, rows.len()

    @classmethod
    def of(cls, members: Mapping[str, Found], height: int) -> "Record":
        return cls(members, repeat(True, height, pl.Boolean))

    @classmethod
    def of_fields(cls, fields: Iterable[Field], values: pl.DataFrame) -> "Record":
        return cls.of({each.name: Found.of_field(values[each.column], each) for each in fields}, values.height)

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
        """A table cannot tell null from missing. These keys count as null where they are blank."""
        members = {key: Found(each.values, self.rows) if key in keys else each for key, each in self.members.items()}
        return Record(members, self.rows)
