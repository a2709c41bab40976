"""Presents a stored, typed column as JSON values, so that a schema can validate it."""

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.printing import as_text
from rowcall.contracts.columns.values import Kind


class Typed(Column):
    """A stored column of any type but json. Its text is made only if a keyword needs it."""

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
