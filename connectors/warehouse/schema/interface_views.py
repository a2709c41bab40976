"""The table and view of an approved interface. Polars validates the records, and the table holds the valid ones."""

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.sqltypes import UUID, sql_type
from rowcall.connectors.warehouse.tables import SCHEMA
from rowcall.contracts.interfaces.approval import Approval
from rowcall.contracts.interfaces.names import DATASET, NATURAL_KEY, RECORD_ID

PROBLEMS = sa.Table(
    "interface_problems",
    sa.MetaData(),
    *(sa.Column(name, sa.Text) for name in ("interface", "dataset")),
    sa.Column("record_id", UUID),
    *(sa.Column(name, sa.Text) for name in ("natural_key", "code", "pointer", "message")),
    schema=SCHEMA,
)


def table_of(approval: Approval) -> sa.Table:
    identity = (sa.Column(DATASET, sa.Text), sa.Column(RECORD_ID, UUID), sa.Column(NATURAL_KEY, sa.Text))
    columns = (sa.Column(column.name, sql_type(column)) for column in approval.columns)
    return sa.Table(approval.label, sa.MetaData(), *identity, *columns, schema=SCHEMA)


def create(warehouse: Warehouse, table: sa.Table, schema: str | None, comment: str) -> None:
    """Create the table, and a view of the same name in the schema that analysts use."""
    view, stored = warehouse.name(schema, table.name), warehouse.table_name(table)

    def change() -> None:
        warehouse.create(table)
        columns = ", ".join(map(warehouse.name, table.c.keys()))
        warehouse.execute(f"CREATE VIEW {view} AS SELECT {columns} FROM {stored}")
        warehouse.execute(f"COMMENT ON VIEW {view} IS {warehouse.literal(comment)}")

    warehouse.altering(change)


def drop(warehouse: Warehouse, table: sa.Table, schema: str) -> None:
    view, stored = warehouse.name(schema, table.name), warehouse.table_name(table)
    warehouse.altering(lambda: warehouse.execute(f"DROP VIEW IF EXISTS {view}; DROP TABLE IF EXISTS {stored}"))
