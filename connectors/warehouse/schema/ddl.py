"""The SQL that creates a dataset's tables, or takes them from one version of the dataset to the next."""

from dataclasses import replace

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.sqltypes import sql_type
from rowcall.connectors.warehouse.stores.records import RecordStore, payload_kind, payload_value, store_of
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.printing import as_text
from rowcall.contracts.columns.structures import Objects
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.datasets.evolution import Evolution
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.types import conversion


def _tables(warehouse: Warehouse, dataset: Dataset) -> list[str]:
    store = store_of(warehouse, dataset)
    return [warehouse.table_name(table) for table in (store.live, store.past) if dataset.storage == "table"]


def _as_stored(change: Evolution) -> Evolution:
    """The change, with the hidden column of each `entity` field following that field."""
    return replace(
        change,
        added=[part for field in change.added for part in field.stored],
        kept=[pair for old, new in change.kept for pair in zip(old.stored, new.stored, strict=False)],
        removed=[part for field in change.removed for part in field.stored],
    )


def creation(warehouse: Warehouse, table: sa.Table) -> str:
    columns = ", ".join(f"{warehouse.name(column.name)} {warehouse.inline(column.type)}" for column in table.c)
    return f"CREATE TABLE {warehouse.table_name(table)} ({columns})"


def removal(warehouse: Warehouse, dataset: Dataset) -> list[str]:
    return [f"DROP TABLE {table}" for table in _tables(warehouse, dataset)]


def column_moves(change: Evolution) -> list[tuple[str, str]]:
    """The columns to rename, as old and new names, in an order in which no name is taken twice."""
    change = _as_stored(change)
    moves = {old.column: new.column for old, new in change.kept if old.column != new.column}
    wanted = {name.lower() for name in moves.values()}
    spares = {
        column: f"_moving_{index}"
        for index, column in enumerate([*moves, *(field.column for field in change.removed)])
        if column.lower() in wanted
    }
    return [*spares.items(), *((spares.get(old, old), new) for old, new in moves.items())]


def renames(warehouse: Warehouse, change: Evolution) -> list[str]:
    return [
        f"ALTER TABLE {table} RENAME COLUMN {warehouse.name(old)} TO {warehouse.name(new)}"
        for table in _tables(warehouse, change.after)
        for old, new in column_moves(change)
    ]


def alterations(warehouse: Warehouse, change: Evolution) -> list[str]:
    """The statements that drop, retype and add columns. They run after the renames."""
    moved, change = dict(column_moves(change)), _as_stored(change)
    actions = [f"DROP COLUMN {warehouse.name(moved.get(field.column, field.column))}" for field in change.removed]
    for old, new in change.kept:
        if (kind := warehouse.inline(sql_type(new))) != warehouse.inline(sql_type(old)):
            actions.append(f"ALTER COLUMN {warehouse.name(new.column)} TYPE {kind}")
    for new in change.added:
        column, kind = warehouse.name(new.column), warehouse.inline(sql_type(new))
        default = as_text(conversion.literal(new.default, new, change.timezone).values).item()
        if default is None:
            actions.append(f"ADD COLUMN {column} {kind}")
        else:
            # The default is for the records that are there; a tombstone to come must not get it.
            actions.append(f"ADD COLUMN {column} {kind} DEFAULT {warehouse.literal(default)}")
            actions.append(f"ALTER COLUMN {column} DROP DEFAULT")
    return [f"ALTER TABLE {table} {action}" for table in _tables(warehouse, change.after) for action in actions]


def disturbed_columns(change: Evolution) -> list[str]:
    """The columns that are dropped or retyped, as named after the renames. No Postgres view may use them then."""
    moved, change = dict(column_moves(change)), _as_stored(change)
    retyped = [new.column for old, new in change.kept if repr(sql_type(old)) != repr(sql_type(new))]
    return [*(moved.get(field.column, field.column) for field in change.removed), *retyped]


def changes_payloads(change: Evolution) -> bool:
    change = _as_stored(change)
    return change.after.storage == "records" and bool(
        change.removed
        or any(new.default is not None for new in change.added)
        or any(old.name != new.name or payload_kind(old) != payload_kind(new) for old, new in change.kept)
    )


def rewrite_payloads(store: RecordStore, change: Evolution) -> None:
    change = _as_stored(change)
    for table in (store.live, store.past):
        stored = store.warehouse.frame(store.select(["record_id"], table).add_columns(table.c.payload))
        before = Cells(stored["payload"], Kind.OBJECT)
        members: dict[str, Column] = {
            new.name: Cells(before.member(old.name).text, payload_kind(new)) for old, new in change.kept
        }
        for new in (new for new in change.added if new.default is not None):
            default = conversion.literal(new.default, new, change.timezone).values
            members[new.name] = payload_value(default.new_from_index(0, stored.height), new)
        payloads = pl.DataFrame({"record_id": stored["record_id"], "payload": Objects.of(stored.height, members).text})
        store.update(payloads, ["record_id"], table)
