"""The analytics file: writing it from either warehouse, and querying it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import duckdb
import polars as pl
import sqlalchemy as sa
from sqlalchemy.sql.visitors import replacement_traverse

from rowcall.connectors.outputs.folder import stray_logs
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.warehouse.base import Access, Query, Warehouse
from rowcall.connectors.warehouse.engines import duck
from rowcall.connectors.warehouse.schema.views import View
from rowcall.connectors.warehouse.stores import long_values
from rowcall.connectors.warehouse.stores.changes import Cursor
from rowcall.connectors.warehouse.tables import SCHEMA
from rowcall.contracts.errors import RowcallError, UsageError

# The oldest format that DuckDB 2 writes; every 1.x opens it.
_STORAGE_VERSION = "v1.0.0"
_DRAFT = "draft"


def write_analytics(warehouse: Warehouse, views: Sequence[View], path: Path) -> None:
    with _writing(warehouse, path) as writer:
        writer.execute(f"CREATE SCHEMA {writer.name(_DRAFT, SCHEMA)}")
        for view in views:
            name = writer.name(_DRAFT, view.schema or "main", view.name)
            if view.derivation is not None:
                rows = writer.inline(view.derivation)
                writer.execute(f"USE {_DRAFT}; CREATE VIEW {name} AS {rows}; USE {duck.CATALOG}")
            else:
                writer.create(table := _table(view))
                _fill(warehouse, writer, table, view.query)
            writer.execute(view.comments(writer, "TABLE" if view.derivation is None else "VIEW", name))


def patch_analytics(
    warehouse: Warehouse, views: Sequence[View], path: Path, since: Cursor, changed: dict[str, bool]
) -> None:
    """Update a copy of the analytics file. `changed` is what `Cursor.changes_since` gave for `since`."""
    with _writing(warehouse, path) as writer:
        for view in (view for view in views if view.derivation is None):
            table = _table(view)
            if view.delta is None or changed.get(view.delta.scope):
                writer.execute(table.delete())
                _fill(warehouse, writer, table, view.query)
            elif view.delta.scope in changed:
                gone, added = view.delta.queries(since)
                writer.delete(table, warehouse.frame(gone))
                _fill(warehouse, writer, table, added)


@contextmanager
def _writing(warehouse: Warehouse, path: Path) -> Iterator[Warehouse]:
    opened = nullcontext(warehouse) if isinstance(warehouse, duck.DuckWarehouse) else duck.connect(None, Access.WRITE)
    with opened as writer, _attached(writer, path), writer.transaction():
        long_values.make_room(warehouse, writer)
        yield writer


@contextmanager
def _attached(writer: Warehouse, path: Path) -> Iterator[None]:
    # A draft that is cut short is thrown away, so it needs no log.
    options = f"STORAGE_VERSION '{_STORAGE_VERSION}', RECOVERY_MODE no_wal_writes"
    writer.execute(f"ATTACH {duck.text_literal(path)} AS {_DRAFT} ({options})")
    yield
    writer.execute(f"USE {duck.CATALOG}; CHECKPOINT {_DRAFT}; DETACH {_DRAFT}")


@contextmanager
def adding_to(path: Path) -> Iterator[Warehouse]:
    """Open the analytics file on a connection of its own, so that it can be written while the warehouse is read."""
    with duck.connect(None, Access.WRITE) as writer, _attached(writer, path):
        writer.execute(f"USE {_DRAFT}")
        with writer.transaction():
            yield writer


def _table(view: View) -> sa.Table:
    columns = (sa.Column(column.name, column.type) for column in view.query.selected_columns)
    schema = sa.quoted_name(f"{_DRAFT}.{view.schema or 'main'}", quote=False)
    return sa.Table(view.name, sa.MetaData(), *columns, schema=schema)


def _fill(warehouse: Warehouse, writer: Warehouse, table: sa.Table, query: Query) -> None:
    with ExitStack() as stack:
        if at_hand := warehouse.at_hand(query):
            stand_ins = {
                source.fullname: stack.enter_context(writer.staged(rows, list(source.c))) for source, rows in at_hand
            }
            query = _reading(stand_ins, query)
        if at_hand or writer is warehouse:
            writer.execute(table.insert().from_select(table.c.keys(), query))
        else:
            for rows in warehouse.frames(query):
                writer.append(table, rows)


def _reading(stand_ins: dict[str, sa.FromClause], query: Query) -> Query:
    """Rewrite a query to read the stand-ins in place of the tables of those names."""

    def swapped(element: Any, **_: Any) -> Any:
        if isinstance(element, sa.Column):
            return stand_ins[element.table.fullname].c[element.name]
        return stand_ins[element.fullname] if isinstance(element, sa.Table) else None

    return cast(Query, replacement_traverse(query, {}, swapped))


@contextmanager
def reading_analytics(path: Path) -> Iterator[Warehouse]:
    with duck.connect(None, Access.WRITE) as reader:
        reader.execute(f"ATTACH {duck.text_literal(path)} AS {_DRAFT} (READ_ONLY); USE {_DRAFT}")
        yield reader


def query_analytics(path: Path, query: str) -> pl.DataFrame:
    if not path.exists():
        raise RowcallError.of("no_output", f"There is no {path.name} yet. Run `rowcall ingest` first.")
    # Through a database of its own, since DuckDB's cache of open files could hand back the one that was replaced.
    with ExitStack() as copies, duckdb.connect(config=duck.config()) as connection:
        # A program that has the file open to write locks it, and may leave a log. A copy has neither.
        if stray_logs(path) or not _open_to_query(connection, path):
            copy = shutil.copyfile(path, Path(copies.enter_context(Scratch())) / path.name)
            if not _open_to_query(connection, copy):
                raise RowcallError.of("output_damaged", f"{path} is damaged. `rowcall rebuild` writes it again.")
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        try:
            result = connection.sql(query)
            if result is None:
                return pl.DataFrame()
            # Polars has no type for an interval with months, and would read a sum of integers as a decimal.
            casts = {"interval": "VARCHAR", "time with time zone": "VARCHAR", "hugeint": "DECIMAL(38, 0)"}
            columns = (
                f"#{index}::{casts[kind.id]}" if kind.id in casts else f"#{index}"
                for index, kind in enumerate(result.types, 1)
            )
            table = result.select(", ".join(columns)).to_arrow_table()
            return pl.DataFrame(table.rename_columns(_distinct(result.columns)))
        except duckdb.Error as error:
            raise UsageError.of("invalid_query", str(error)) from None


def _open_to_query(connection: duckdb.DuckDBPyConnection, path: Path) -> bool:
    try:
        connection.execute(f"ATTACH {duck.text_literal(path)} AS analytics (READ_ONLY); USE analytics")
    except duckdb.Error:
        return False
    return True


def _distinct(names: list[str]) -> list[str]:
    return [
        f"{name}_{names[:index].count(name)}" if name in names[:index] else name for index, name in enumerate(names)
    ]
