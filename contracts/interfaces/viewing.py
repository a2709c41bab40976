"""Reads a dataset's stored records through an interface: rearranged, validated, and split into valid and invalid."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.series import repeat, where
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.implements import steps_of
from rowcall.contracts.errors import Problem
from rowcall.contracts.interfaces.columns import column_values
from rowcall.contracts.interfaces.projection import DATASET, NATURAL_KEY, RECORD_ID, RECORD_INVALID, project
from rowcall.contracts.interfaces.records import Record
from rowcall.contracts.interfaces.registry import Implementation, Interface
from rowcall.contracts.interfaces.type_dataset import SchemaDataset
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.schemas.validator import Validator, Violation

INVALID = pl.Schema(dict.fromkeys(("dataset", "record_id", "natural_key", "code", "pointer", "message"), pl.String))
_EXAMPLES = 10


class Viewed(NamedTuple):
    records: pl.DataFrame
    """The valid records: the `IDENTITY` columns, then the view's columns."""
    invalid: pl.DataFrame
    """One row for each invalid record, with the first rule that it breaks and none of its values."""


class Viewer:
    def __init__(self, interface: Interface, implementation: Implementation) -> None:
        self.interface, self.dataset, self.entry = interface, implementation.dataset, implementation.entry
        self.fields = [field for field in self.dataset.fields if field.name in self.entry.record_fields]
        self.validator = Validator(interface.record_schema)

    def view(self, values: pl.DataFrame) -> Record:
        record = Record.of_fields(self.fields, values)
        if isinstance(self.dataset, SchemaDataset):
            record = record.with_nulls(SchemaInfo.of(self.dataset.json_schema).nullable_required)
        return project(self.entry, record).with_nulls(SchemaInfo.of(self.interface.record_schema).nullable_required)

    def message(self, violation: Violation) -> str:
        return f"{violation.subject} {violation.rule} in the record's view through {self.interface.label}"

    def read(self, stored: pl.DataFrame, columns: Sequence[Field]) -> Viewed:
        """Convert one block of stored records to the view's `columns`, and separate out the invalid records."""
        view = self.view(stored)
        violations = self.validator.violations(view)
        records = identity_of(self.dataset.id, stored)
        for column in columns:
            values, row_errors = column_values(view.member(column.name), column)
            violations += [Violation(error.rows, (column.name,), "does not fit its column") for error in row_errors]
            records.insert_column(records.width, values.alias(column.name))
        if not violations:
            return Viewed(records, pl.DataFrame(schema=INVALID))
        reasons = [(violation.rows, violation.pointer, self.message(violation)) for violation in violations]
        is_invalid, invalid = invalid_records(records, RECORD_INVALID, reasons)
        return Viewed(records.filter(~is_invalid), invalid)


def identity_of(dataset: str, stored: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(
        {DATASET: repeat(dataset, stored.height), RECORD_ID: stored["record_id"], NATURAL_KEY: stored["natural_key"]}
    )


def invalid_records(
    records: pl.DataFrame, code: str, reasons: Sequence[tuple[pl.Series, str, str]]
) -> tuple[pl.Series, pl.DataFrame]:
    """A mask of the records that some reason applies to, and those records, each with its first reason."""
    first = repeat(None, records.height, pl.UInt32)
    for index, (rows, _, _) in enumerate(reasons):
        first = first.fill_null(where(rows, repeat(index, records.height, pl.UInt32)))
    explanation = pl.DataFrame([(code, *reason[1:]) for reason in reasons], schema=INVALID.names()[3:], orient="row")
    named = records.select(dataset=DATASET, record_id=RECORD_ID, natural_key=NATURAL_KEY).filter(first.is_not_null())
    return first.is_not_null(), named.hstack(explanation[first.drop_nulls()]).cast(INVALID)


def summarize_invalid(invalid: pl.DataFrame, interface: Interface | None) -> list[Problem]:
    """Sum up invalid records as one problem for each dataset and broken rule."""
    groups = invalid.group_by("dataset", "code", "pointer", "message").agg(
        pl.len(), pl.col("record_id").sort().head(_EXAMPLES)
    )
    problems = []
    for dataset, code, pointer, message, count, ids in groups.sort("dataset", "pointer", "message").iter_rows():
        details = {"type": dataset, "count": count, "record_ids": ids}
        if interface:
            fields = interface.implementations[dataset].entry.fields
            mapped = {key: value for key, value in fields.items() if steps_of(key)[:1] == steps_of(pointer or "/")[:1]}
            details = interface.details(**details, fields=mapped)
        explanation = f"{message}, in {count:,} stored record{'s' * (count != 1)} of `{dataset}`."
        message = f"{explanation} Load corrected rows, or change the definitions."
        problems.append(Problem(code, message, pointer, details=details))
    return problems
