"""The approved interfaces, and the tables behind their views.

An approval is kept in the metadata. Its view stands on a table of valid records, and what it leaves out is listed in
`interface_problems`. Those tables are in the analytics file, and in a Postgres warehouse too.
"""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.scratch import Scratch
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.sqltypes import UUID, schema_of, sql_type
from rowcall.connectors.warehouse.stores import changes, metadata
from rowcall.connectors.warehouse.tables import ANALYTICS, SCHEMA
from rowcall.contracts import limits
from rowcall.contracts.errors import UsageError
from rowcall.contracts.interfaces.approval import Approval, ApprovalState
from rowcall.contracts.interfaces.projection import DATASET, NATURAL_KEY, RECORD_ID

log = logging.getLogger("rowcall")

Blocks = Iterable[tuple[pl.DataFrame, pl.DataFrame]]
"""A view's content in blocks: the valid records, and a row for each invalid one."""

_COMMENT = "The valid records of the interface's approved implementations; interface_problems lists the rest."
PROBLEMS = sa.Table(
    "interface_problems",
    sa.MetaData(),
    *(sa.Column(name, sa.Text) for name in ("interface", "dataset")),
    sa.Column("record_id", UUID),
    *(sa.Column(name, sa.Text) for name in ("natural_key", "code", "pointer", "message")),
    schema=SCHEMA,
)


def read_all(warehouse: Warehouse) -> dict[str, Approval]:
    """The approvals by label, which is `id@version`."""
    return {label: Approval.model_validate_json(text) for label, text in metadata.APPROVAL.read_each(warehouse).items()}


def save(warehouse: Warehouse, approval: Approval) -> None:
    """Stores an approval, in place of any with its label. On Postgres it also makes the view, still empty."""
    _replace_view(warehouse, read_all(warehouse).get(approval.label), approval)
    text = approval.model_dump_json(by_alias=True, exclude_defaults=True)
    metadata.APPROVAL.of(approval.label).write(warehouse, text)
    changes.note(warehouse, changes.EVERYTHING)


def remove(warehouse: Warehouse, approval: Approval) -> None:
    """Deletes an approval, and on Postgres its view."""
    _replace_view(warehouse, approval, None)
    metadata.APPROVAL.of(approval.label).remove(warehouse)
    changes.note(warehouse, changes.EVERYTHING)


def create_views(warehouse: Warehouse) -> None:
    """Makes each approval's view, still empty, in a Postgres warehouse that was copied from another."""
    for approval in read_all(warehouse).values():
        _replace_view(warehouse, None, approval)


def empty_view(approval: Approval) -> pl.DataFrame:
    """A frame with the view's columns and no rows."""
    return pl.DataFrame(schema=schema_of(_table_of(approval).c))


def create_problems_table(analytics: Warehouse) -> None:
    analytics.create(PROBLEMS)


def add_view(analytics: Warehouse, approval_state: ApprovalState, blocks: Blocks) -> int:
    """Creates and fills a view in a new analytics file, and counts the invalid records that it leaves out."""
    _create_view(analytics, _table_of(approval_state.approval), None, _COMMENT)
    for table, rows in _rows_by_table(approval_state, blocks):
        analytics.append(table, rows)
    count = sa.select(sa.func.count(PROBLEMS.c.record_id).label("records"))
    return int(analytics.value(count.where(PROBLEMS.c.interface == approval_state.approval.label)))


def refill_view(warehouse: Warehouse, approval_state: ApprovalState, blocks: Blocks, stamp: str) -> None:
    """Replaces the rows of a view on Postgres, and stores the stamp of what they were made from."""
    # The blocks wait in files, since the one connection cannot write while it reads.
    with Scratch() as folder, warehouse.transaction():
        files = []
        for index, (table, rows) in enumerate(_rows_by_table(approval_state, blocks)):
            rows.write_ipc(path := Path(folder, str(index)))
            files.append((table, path))
        warehouse.execute(_table_of(approval_state.approval).delete())
        warehouse.execute(PROBLEMS.delete().where(PROBLEMS.c.interface == approval_state.approval.label))
        for table, path in files:
            warehouse.append(table, pl.read_ipc(path.read_bytes()))
    metadata.REFRESHED_INTERFACE.of(approval_state.approval.label).write(warehouse, stamp)


def _rows_by_table(approval_state: ApprovalState, blocks: Blocks) -> Iterator[tuple[sa.Table, pl.DataFrame]]:
    label, table = approval_state.approval.label, _table_of(approval_state.approval)
    for dataset, problem in approval_state.left_out():
        row = {"interface": label, "dataset": dataset, "code": problem.code, "message": problem.message}
        yield PROBLEMS, pl.DataFrame([row])
    for records, invalid in blocks:
        yield table, records
        yield PROBLEMS, invalid.with_columns(interface=pl.lit(label))


def _replace_view(warehouse: Warehouse, before: Approval | None, after: Approval | None) -> None:
    """Drops and creates a view on Postgres. If its columns are the same it stays, and so keeps its grants."""
    if not warehouse.serves_analysts or (before and after and before.columns == after.columns):
        return
    if not warehouse.has_table(PROBLEMS):
        _create_view(warehouse, PROBLEMS, ANALYTICS, "What the interfaces' views leave out, and why.")
    if before:
        view, stored = warehouse.name(ANALYTICS, before.label), warehouse.name(SCHEMA, before.label)
        warehouse.altering(lambda: warehouse.execute(f"DROP VIEW IF EXISTS {view}; DROP TABLE IF EXISTS {stored}"))
        warehouse.execute(PROBLEMS.delete().where(PROBLEMS.c.interface == before.label))
        metadata.REFRESHED_INTERFACE.of(before.label).write(warehouse, "")
    if after:
        for name in (after.label, *(column.name for column in after.columns)):
            if len(name.encode()) > limits.NAME_BYTES:
                cause = f"Postgres cuts names at {limits.NAME_BYTES} bytes, so `{name}` cannot be in a view."
                raise UsageError.of("name_too_long", f"{cause} Shorten it.")
        _create_view(warehouse, _table_of(after), ANALYTICS, _COMMENT)
    if before and after:
        log.warning("The columns of %s changed, so its view in `analytics` is new. Grant it again", after.label)


def _table_of(approval: Approval) -> sa.Table:
    identity = (sa.Column(DATASET, sa.Text), sa.Column(RECORD_ID, UUID), sa.Column(NATURAL_KEY, sa.Text))
    columns = (sa.Column(column.name, sql_type(column)) for column in approval.columns)
    return sa.Table(approval.label, sa.MetaData(), *identity, *columns, schema=SCHEMA)


def _create_view(warehouse: Warehouse, table: sa.Table, schema: str | None, comment: str) -> None:
    """Creates the table, and a view of the same name in the schema that analysts use."""
    view, stored = warehouse.name(schema, table.name), warehouse.table_name(table)

    def change() -> None:
        warehouse.create(table)
        columns = ", ".join(map(warehouse.name, table.c.keys()))
        warehouse.execute(f"CREATE VIEW {view} AS SELECT {columns} FROM {stored}")
        warehouse.execute(f"COMMENT ON VIEW {view} IS {warehouse.literal(comment)}")

    warehouse.altering(change)
