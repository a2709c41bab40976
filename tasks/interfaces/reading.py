"""Reads stored records, or one given as JSON, in the shape that an interface describes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from rowcall.connectors.outputs.formats import as_objects
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import approvals, registry
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.contracts.columns import jsontext
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.values import Kind, load_json
from rowcall.contracts.datasets.evolution import evolve
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import Problem, UsageError, json_pointer
from rowcall.contracts.interfaces.approval import ApprovalState
from rowcall.contracts.interfaces.projection import IDENTITY, RECORD_INVALID
from rowcall.contracts.interfaces.records import Record
from rowcall.contracts.interfaces.registry import Implementation, Interface
from rowcall.contracts.interfaces.viewing import INVALID, Viewed, Viewer, summarize_invalid
from rowcall.contracts.parsing import Locale
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.types import conversion

VIEW = "view"


@dataclass(frozen=True)
class InterfaceRecords:
    """The records read through an interface, with those left out and why."""

    interface: Interface
    columns: Sequence[Field]
    records: pl.DataFrame
    """The valid records: `_dataset`, `_record_id`, `_natural_key`, then the mapped fields. JSON is text."""
    invalid: pl.DataFrame
    """Each record that was left out, with the first rule that it breaks."""
    errors: list[Problem]
    """The reasons that approved datasets, or some of their records, are missing from `records`."""
    warnings: list[Problem]

    def nested(self) -> pl.DataFrame:
        """Each record's identity, and its `view` as JSON text."""
        nulls = SchemaInfo.of(self.interface.record_schema).nullable_required
        view = Record.of_fields(self.columns, self.records).with_nulls(nulls)
        identity = [self.records[name].alias(name.removeprefix("_")) for name in IDENTITY]
        return pl.DataFrame([*identity, view.text.alias(VIEW)])

    def json(self) -> pl.Series:
        """Each row of `nested` as one JSON text."""
        return as_objects(self.nested(), [VIEW])

    def views(self) -> list[dict[str, Any]]:
        """Each record as the object that the interface's schema describes."""
        return list(map(load_json, self.nested()[VIEW]))


def stored_records(
    warehouse: Warehouse, dataset: Dataset, fields: Sequence[Field], timezone: str
) -> Iterator[pl.DataFrame]:
    """Blocks of a dataset's live records as its definition describes them, even if no run has registered it yet.

    The columns are `record_id`, `natural_key` (null if it is restricted) and the fields'.
    """
    if (registered := registry.registered(warehouse).get(dataset.id)) is None:
        return
    names = {field.name for field in fields}
    stored_as = {new.name: old.column for old, new in evolve(registered, dataset, timezone).kept if new.name in names}
    columns = [_column(field, stored_as.get(field.name), timezone).alias(field.column) for field in fields]
    identity = ["record_id"] if dataset.has_restricted_key else ["record_id", KEY]
    key = pl.col(KEY) if KEY in identity else pl.lit(None, pl.String).alias(KEY)
    for block in store_of(warehouse, registered).scan([*identity, *stored_as.values()]):
        yield block.select("record_id", key, *columns)


def _column(field: Field, stored_as: str | None, timezone: str) -> pl.Expr:
    """Casts the column `stored_as` to the field's type. For a new field, with no column, gives the field's default."""
    default = conversion.literal(field.default, field, timezone).values
    return pl.lit(default).first() if stored_as is None else pl.col(stored_as).cast(default.dtype)


def viewed(
    warehouse: Warehouse, interface: Interface, implementation: Implementation, columns: Sequence[Field], timezone: str
) -> Iterator[Viewed]:
    """Blocks of one dataset's live records as the interface shows them, split into valid and invalid ones."""
    viewer = Viewer(interface, implementation)
    blocks = stored_records(warehouse, viewer.dataset, viewer.fields, timezone)
    return (viewer.read(block, columns) for block in blocks)


def read(
    warehouse: Warehouse, interface: Interface, approval_state: ApprovalState, datasets: Sequence[str], timezone: str
) -> InterfaceRecords:
    """Reads the named datasets through an interface, or all approved ones. Raises if a named one is not approved."""
    left_out = [notice.problem for notice in approval_state.left_out() if notice.dataset in datasets or not datasets]
    newcomers = [notice.problem for notice in approval_state.newcomers() if notice.dataset in datasets or not datasets]
    included = [approved for approved in approval_state.included if approved.dataset.id in datasets or not datasets]
    if not included or (datasets and left_out + newcomers):
        raise UsageError(*left_out, *newcomers)
    columns = approval_state.approval.columns
    blocks = [block for approved in included for block in viewed(warehouse, interface, approved, columns, timezone)]
    invalid = pl.concat([pl.DataFrame(schema=INVALID), *(block.invalid for block in blocks)])
    records = pl.concat([approvals.empty_view(approval_state.approval), *(block.records for block in blocks)])
    errors = left_out + summarize_invalid(invalid, interface)
    return InterfaceRecords(interface, columns, records, invalid, errors, newcomers)


def try_record(interface: Interface, dataset: str, text: str, timezone: str) -> dict[str, Any]:
    """Shows one record, given as JSON, through an interface, with the rules that it breaks. Needs no warehouse."""
    viewer, given = Viewer(interface, interface.implementation(dataset)), pl.Series([text.strip()])
    if jsontext.errors(given).item() or not (record := Cells.from_json(given)).holds(Kind.OBJECT):
        raise UsageError.of("invalid_row", "The row must be a JSON object whose keys are the dataset's fields.")
    values, errors = {"record_id": given}, list[Problem]()
    for field in viewer.fields:
        optional = field.model_copy(update={"required": False})
        values[field.column], row_errors = conversion.convert(record.member(field.name), optional, Locale(timezone))
        for _, code, message in row_errors:
            reason = message if isinstance(message, str) else message.item()
            errors.append(Problem(code, f"`{field.name}` {reason}.", json_pointer(field.name)))
    view = viewer.view(pl.DataFrame(values))
    errors = errors or [
        Problem(RECORD_INVALID, f"{viewer.message(error)}.", error.pointer, details=interface.details(dataset))
        for error in viewer.validator.violations(view)
    ]
    return {"view": load_json(view.text.item()), "errors": [error.as_dict() for error in errors]}
