"""Measures what a mapping made of a file: its records, each field's blanks, and what the source's checks ask for.

A block's rows and the lines that the line cache spares are both measured from a frame of *marks*, with a row for each
line. The cache keeps that frame, so that the figures are the same with it and without.
"""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts.columns.coding import combinations
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import is_blank
from rowcall.contracts.columns.structures import opened
from rowcall.contracts.definitions.check import CONFLICTING_KEYS, SUM
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.mappings.mapping import Mapping

BLANK, AMOUNT, SLOT, VALUES = "blank", "amount", "slot", "values"
"""The kinds of mark: that a field is blank, a value to add up, a hash of key and time, and a hash of the values."""
NO_ENTITY, UNKNOWN_KEY = "no entity", "unknown key"
"""The marks that are only counted: that a row's MDM input names nobody, and that it has a key which means nothing."""


def mark(kind: str, mapping: Mapping, name: str = "") -> str:
    """The name of a mark's column."""
    return f"{kind} of {mapping.id}/{name}"


@dataclass
class Profile:
    """One mapping's figures so far."""

    records: int = 0
    """How many accepted rows hold values, as a deletion does not."""
    blanks: Counter[str] = field(default_factory=Counter)
    sums: Counter[str] = field(default_factory=Counter)
    """By field, in units of its last decimal place."""
    slots: list[pl.Series] = field(default_factory=list)
    marked: Counter[str] = field(default_factory=Counter)
    """How many of the records have each of the marks that are only counted."""

    @classmethod
    def of(cls, marks: pl.DataFrame, mapping: Mapping, is_record: pl.Series) -> "Profile":
        profile, columns = cls(int(is_record.sum())), {column.name: column for column in marks}
        for name in (declared.name for declared in mapping.dataset.fields):
            if (blanks := columns.get(mark(BLANK, mapping, name))) is not None:
                profile.blanks[name] = int((blanks & is_record).sum())
            if (amounts := columns.get(mark(AMOUNT, mapping, name))) is not None:
                profile.sums[name] = _total(amounts)
        if (slots := columns.get(mark(SLOT, mapping))) is not None:
            profile.slots.append(slots.drop_nulls())
        for kind in (NO_ENTITY, UNKNOWN_KEY):
            if (is_marked := columns.get(mark(kind, mapping))) is not None:
                profile.marked[kind] = int((is_marked & is_record).sum())
        return profile

    def add(self, other: "Profile") -> None:
        self.records += other.records
        self.blanks.update(other.blanks)
        self.sums.update(other.sums)
        self.slots += other.slots
        self.marked.update(other.marked)


def field_marks(source: Source, mapping: Mapping, values: pl.DataFrame, written: Column) -> list[pl.Series]:
    """Each field's marks for some mapped rows, of which `written` is the template's output. No blanks need no mark."""
    summed = {check.field for check in source.checks if check.measure == SUM and check.dataset == mapping.dataset.id}
    marks = []
    for declared in mapping.dataset.fields:
        column = values[declared.column]
        # A default would hide that the file has no value.
        blanks = column.is_null() if declared.default is None else _are_blank(written.member(declared.name))
        if blanks.any():
            marks.append(blanks.alias(mark(BLANK, mapping, declared.name)))
        if declared.name in summed:
            marks.append(column.alias(mark(AMOUNT, mapping, declared.name)))
    return marks


def _are_blank(column: Column) -> pl.Series:
    if coded := combinations([column]):
        return _are_blank(coded.columns[0]).gather(coded.codes)
    return is_blank(opened(column).text)


def key_marks(source: Source, mapping: Mapping) -> list[pl.Expr]:
    """The marks of records that show conflicting keys, if the source checks those. A named type leaves no values."""
    if not any(check.measure == CONFLICTING_KEYS and check.dataset == mapping.dataset.id for check in source.checks):
        return []
    # Without a column for it, all rows have their file's time, which the next file's repeated lines will not.
    slot = pl.col(KEY).hash() ^ pl.col("occurred_at").hash(1) if source.occurred_at else pl.col(KEY).hash()
    values = pl.col("_digest").reinterpret(signed=False) ^ pl.col("_subject").hash()
    for seed, party in enumerate(mapping.dataset.party_fields, 1):
        values ^= pl.col(party.primary_column).hash(seed)
    is_plain = pl.col("_record_type").is_null()
    return [slot.alias(mark(SLOT, mapping)), pl.when(is_plain).then(values).alias(mark(VALUES, mapping))]


def _total(amounts: pl.Series) -> int:
    units = amounts.to_physical().cast(pl.Int128)
    largest = max(abs(int(end or 0)) for end in (units.min(), units.max()))  # type: ignore[arg-type]
    # Polars would wrap around.
    return int(units.sum()) if largest * units.len() < 2**127 else sum(units.drop_nulls())
