"""DuckDB as the warehouse."""

import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import filelock
import polars as pl
import sqlalchemy as sa
import tenacity

from rowcall.connectors.scratch import Scratch
from rowcall.connectors.spool import regrouped
from rowcall.connectors.warehouse.base import LOCKED, UNREACHABLE, Access, Query, Warehouse, dialect, has_code
from rowcall.connectors.warehouse.engines.waiting import run_name, wait_for_run
from rowcall.connectors.warehouse.sqltypes import JSON, schema_of
from rowcall.connectors.workspace_files.replacing import replacing
from rowcall.contracts.errors import WarehouseError

CATALOG = "warehouse"
_SESSION = "SET TimeZone = 'UTC'; SET enable_progress_bar = false"
# Else the next small load after a large one pays for merging all the row groups that were left part full.
_COMPACTION = "SET max_vacuum_tasks = 4"
_ROWS_PER_FRAME = 2**19
_ROWS_PER_GROUP, _ROWS_PER_VECTOR = 122_880, 2_048
_ROWS_PER_INSERT = 8 * _ROWS_PER_GROUP
_BASE_MEGABYTES, _SPARE_MEGABYTES = 384, 64
_HEADER_BYTES = 3 * 4096
_FOREIGN_LOCK_SECONDS = 5
_STOPPAGES = (duckdb.IOException, duckdb.TransactionException, duckdb.OutOfMemoryException, duckdb.FatalException)


def config() -> dict[str, Any]:
    """For every connection: it downloads nothing, and keeps to the threads that Polars may use."""
    # No constant, since asking starts Polars' threads, after which a process cannot fork.
    threads = pl.thread_pool_size()
    return {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": threads}


class _ReleasableTable:
    """Wraps an Arrow table so that it can be freed early. DuckDB holds what is registered until the commit."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.to_reader(_ROWS_PER_GROUP).__arrow_c_stream__(requested_schema)

    def __arrow_c_schema__(self) -> Any:
        return self.table.schema.__arrow_c_schema__()


class DuckWarehouse(Warehouse):
    dialect = dialect("numeric_dollar")

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, path: Path | None, parent: "DuckWarehouse | None" = None
    ) -> None:
        super().__init__()
        self.connection, self.path, self._parent = connection, path, parent
        self._names = count()
        self._megabytes = self._long_megabytes = 0
        self.make_room(0)

    def make_room(self, columns: int, size: float = 0) -> None:
        """Raise DuckDB's memory limit to fit this many columns and bytes. With no limit it would fill the machine."""
        if self._parent:
            self._parent.make_room(columns, size)
        elif (wanted := _BASE_MEGABYTES + self._long_megabytes + 2 * columns + int(size / 2**20)) > self._megabytes:
            with self.turn():
                self._megabytes = max(wanted + _SPARE_MEGABYTES, self._megabytes)
                self.execute(f"SET memory_limit = '{self._megabytes}MiB'")

    def allow_for(self, size: int) -> None:
        # Twice, as a row group is read from one place while it is written to another.
        self._long_megabytes = 2 * size // 2**20
        self.make_room(0)

    @contextmanager
    def second(self) -> Iterator[Warehouse]:
        """Open another connection, to read with while this one works. The two share one memory limit."""
        self.make_room(0, self._megabytes * 2**20)
        with self.connection.cursor() as connection:
            other = DuckWarehouse(connection, self.path, self)
            other.execute(f"{_SESSION}; USE {CATALOG}")
            yield other

    def has_table(self, table: sa.Table) -> bool:
        known = sa.func.duckdb_tables().table_valued("database_name", "schema_name", "table_name")
        query = sa.select(sa.func.count().label("tables")).where(
            known.c.database_name == sa.func.current_database(),
            known.c.schema_name == (table.schema or sa.func.current_schema()),
            known.c.table_name == table.name,
        )
        return bool(self.value(query))

    def create(self, table: sa.Table) -> None:
        self.make_room(len(table.c))
        ddl = self._compiled(sa.schema.CreateTable(table))[0]
        for column in (column for column in table.c if column.info.get("is_compressed")):
            typed = f"{self.name(column.name)} {self.inline(column.type)}"
            ddl = ddl.replace(typed, f"{typed} USING COMPRESSION uncompressed")
        self.execute(ddl)

    @contextmanager
    def delivery_lock(self) -> Iterator[Callable[[], bool]]:
        lock = filelock.FileLock(f"{self.path}.deliver.lock")
        try:
            yield partial(_try_lock, lock)
        finally:
            lock.release(force=True)

    def scrub(self) -> None:
        assert self.path is not None
        with replacing(self.path) as draft:
            self.execute(f"CHECKPOINT; ATTACH {text_literal(draft)} AS fresh")
            self.execute(f"COPY FROM DATABASE {CATALOG} TO fresh; USE memory; DETACH fresh; DETACH {CATALOG}")
            shutil.copymode(self.path, draft)
        _attach(self, f"ATTACH {text_literal(self.path)} AS {CATALOG}; USE {CATALOG}")

    def _compiled(self, statement: Any) -> tuple[str, list[Any]]:
        if isinstance(statement, str):
            return statement, []
        if isinstance(statement, sa.schema.ExecutableDDLElement):
            return str(statement.compile(dialect=self.dialect)), []
        state = statement.compile(dialect=self.dialect).construct_expanded_state()
        return state.statement, list(state.positional_parameters)

    def execute(self, statement: Any) -> None:
        sql, parameters = self._compiled(statement)
        with self._querying():
            self.connection.execute(sql, parameters)

    @contextmanager
    def _querying(self) -> Iterator[None]:
        with self.turn(), translated():
            try:
                yield
            except RuntimeError:
                # A signal ends only the wait for a query. Its threads would go on, and hold up the next statement.
                self.connection.interrupt()
                raise

    def frames(self, query: Query) -> Iterator[pl.DataFrame]:
        return self._frames(query, _ROWS_PER_FRAME)

    def pieces(self, query: Query, size: int) -> Generator[pl.DataFrame, None, None]:
        with closing(self._frames(query, _ROWS_PER_VECTOR)) as frames:
            yield from regrouped(frames, size)

    def _frames(self, query: Query, most_rows: int) -> Generator[pl.DataFrame, None, None]:
        sql, parameters = self._compiled(query)
        schema = schema_of(query.selected_columns)
        self.make_room(len(schema))
        with self._querying():
            for batch in self.connection.sql(sql, params=parameters).to_arrow_reader(most_rows):
                rows = pl.DataFrame(batch.rename_columns(schema.names()))
                yield rows if rows.schema == schema else rows.cast(schema)

    def append(self, table: sa.Table, rows: pl.DataFrame, **constants: object) -> None:
        # In slices, since the memory limit rises for good with what is staged at once.
        for some in rows.iter_slices(_ROWS_PER_INSERT):
            with self.staged(some, [table.c[name] for name in rows.columns]) as new:
                fixed = (sa.cast(value, table.c[name].type) for name, value in constants.items())
                self.execute(table.insert().from_select([*rows.columns, *constants], sa.select(new, *fixed)))

    @contextmanager
    def staged(self, rows: pl.DataFrame, columns: Sequence[sa.ColumnElement[Any]]) -> Iterator[sa.FromClause]:
        self.make_room(rows.width, rows.estimated_size())
        name = f"% staged {next(self._names)}"
        if pl.Time in rows.dtypes:
            # DuckDB's times are microseconds, and Arrow's from Polars are nanoseconds.
            rows = rows.with_columns(pl.selectors.by_dtype(pl.Time).dt.to_string("%T%.f"))
        arrow = _ReleasableTable(rows.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()))
        with self.turn(), translated():
            self.connection.register(name, arrow)
        source = sa.table(name, *map(sa.column, rows.columns))
        # The columns may be those of a Postgres table, and DuckDB has no JSONB.
        types = [JSON if isinstance(like.type, sa.JSON) else like.type for like in columns]
        typed = (sa.cast(column, kind).label(column.name) for column, kind in zip(source.c, types, strict=True))
        try:
            yield sa.select(*typed).subquery()
        finally:
            del arrow.table
            with self._lock, suppress(duckdb.Error):
                self.connection.unregister(name)


@contextmanager
def translated() -> Iterator[None]:
    """Turn DuckDB's errors into Rowcall's."""
    try:
        yield
    except _STOPPAGES as error:
        if str(error).startswith("IO Error: Could not set lock on file"):
            message = "Another program has the warehouse file open. Close it, and query out/analytics.duckdb instead."
            raise WarehouseError.of(LOCKED, message) from error
        raise WarehouseError.of("warehouse_failed", f"DuckDB stopped: {str(error).splitlines()[0]}") from error
    except duckdb.Error as error:
        # Other messages may quote a value.
        raise WarehouseError.of("warehouse_failed", f"DuckDB refused a statement ({type(error).__name__}).") from error


def is_database(path: Path) -> bool:
    """Whether a file can be read and begins as DuckDB's do: with a checksum, and then its mark."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"
    return False


def text_literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


@contextmanager
def connect(path: Path | None, access: Access, patience: timedelta | None = None) -> Iterator[Warehouse]:
    with ExitStack() as stack:
        is_on_disk = path is not None and (access is Access.WRITE or path.exists())
        path = _lock_or_copy(path, access, stack, patience) if path and is_on_disk else None
        connection = duckdb.connect(config=config())
        stack.callback(connection.close)
        warehouse = DuckWarehouse(connection, path)
        spill = stack.enter_context(Scratch())
        warehouse.execute(f"SET temp_directory = {text_literal(spill)}; {_SESSION}; {_COMPACTION}")
        options = "(READ_ONLY)" if access is Access.READ and path is not None else ""
        _attach(warehouse, f"ATTACH {text_literal(path or ':memory:')} AS {CATALOG} {options}; USE {CATALOG}")
        yield warehouse
        if access is Access.WRITE and path is not None:
            # Closing may leave a large load's last pages in the log, where a copy of the file alone would lack them.
            with suppress(duckdb.Error):
                connection.execute("CHECKPOINT")


@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: has_code(error, LOCKED)),
    stop=tenacity.stop_after_delay(_FOREIGN_LOCK_SECONDS),
    wait=tenacity.wait_fixed(0.2),
    reraise=True,
)
def _attach(warehouse: Warehouse, statement: str) -> None:
    """Run an ATTACH statement, trying for a few seconds while another program has the file open."""
    warehouse.execute(statement)


def _try_lock(lock: filelock.BaseFileLock) -> bool:
    with suppress(filelock.Timeout):
        lock.acquire(timeout=0)
    return lock.is_locked


def _lock_or_copy(path: Path, access: Access, stack: ExitStack, patience: timedelta | None) -> Path:
    """Lock the database file and return its path. If a reader finds it locked, return the path of a copy instead."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = filelock.FileLock(path.with_name(f"{path.name}.lock"))
        stack.callback(lock.release, force=True)
        if access is Access.READ and not _try_lock(lock):
            return _snapshot(path, Path(stack.enter_context(Scratch())))
        holder = path.with_name(f"{path.name}.lock.holder")
        holder.touch()
        wait_for_run(partial(_try_lock, lock), holder.read_text, patience)
        holder.write_text(run_name())
    except OSError as error:
        raise WarehouseError.of(UNREACHABLE, f"Cannot use {path}: {error.strerror}.") from error
    return path


def _snapshot(path: Path, folder: Path) -> Path:
    """Copy the database into the folder while another process may be writing it.

    DuckDB never overwrites a block of its last checkpoint, so the copy is valid if the header did not change. The
    write-ahead log is copied first, as it may point at blocks that were written just before it.
    """
    copy, wal = folder / path.name, path.with_name(f"{path.name}.wal")

    def header() -> bytes:
        with path.open("rb") as file:
            return file.read(_HEADER_BYTES)

    while True:
        before = header()
        (folder / wal.name).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(wal, folder / wal.name)
        shutil.copyfile(path, copy)
        if header() == before:
            return copy
