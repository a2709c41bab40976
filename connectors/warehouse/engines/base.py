"""What Rowcall needs of a warehouse. Decisions are made in Polars; the warehouse fetches, adds and removes rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from enum import Enum
from threading import RLock
from typing import Any, TypeVar

import polars as pl
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import PGDialect

from rowcall.connectors.threads import stop_if_abandoned
from rowcall.connectors.warehouse.engines.capacity import Capacity
from rowcall.connectors.warehouse.schema.sqltypes import schema_of
from rowcall.connectors.warehouse.schema.tables import SCHEMA
from rowcall.contracts.errors import WarehouseError

Query = sa.Select[Any] | sa.CompoundSelect[Any]
Condition = sa.ColumnElement[bool]
Result = TypeVar("Result")


class Access(Enum):
    READ = "never waits, and sees the last commit"
    WRITE = "holds the writer's lock"
    REHEARSE = "holds the lock, and keeps nothing"


def dialect(paramstyle: Any, renamed_schemas: Mapping[str, str] | None = None) -> sa.Dialect:
    """DuckDB speaks Postgres' SQL, with more reserved words; so every name is quoted."""
    speaker = PGDialect(paramstyle=paramstyle)  # type: ignore[no-untyped-call]
    speaker.identifier_preparer._requires_quotes = lambda value: True  # type: ignore[method-assign]
    speaker._backslash_escapes = False
    if renamed_schemas:
        speaker.identifier_preparer.schema_for_object = lambda table: renamed_schemas.get(table.schema, table.schema)
    return speaker


class Warehouse(ABC):
    dialect: sa.Dialect
    serves_analysts = False
    """Whether people query it directly, so that it needs indexes and the `analytics` views."""

    def __init__(self) -> None:
        self.facts: dict[str, str] | None = None
        """What `meta` has read."""
        self.repeats: dict[str, tuple[str, pl.DataFrame]] = {}
        """What `repeats` has read, with its version."""
        self.schemas: dict[str, str] = {}
        """On Postgres, the name of each schema, by its key in the setting `schemas`."""
        self.renamed_schemas: dict[str, str] = {}
        """Code says `rowcall` and `analytics`, and all SQL is written with these names in their place."""
        self._lock = RLock()
        self._in_transaction = False
        self._failure: WarehouseError | None = None

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Threads take turns on the connection. Once one has failed the transaction, all get its error."""
        with self._lock:
            stop_if_abandoned()
            if self._failure:
                raise self._failure
            try:
                yield
            except WarehouseError as error:
                self._failure = error if self._in_transaction else None
                raise

    @abstractmethod
    def execute(self, statement: Any) -> None:
        """Run a SQLAlchemy statement, or DDL text made with `name`."""

    @abstractmethod
    def frames(self, query: Query) -> Iterator[pl.DataFrame]:
        """The result in pieces. Nothing else may use the warehouse until the last is taken."""

    @abstractmethod
    def append(self, table: sa.Table, rows: pl.DataFrame, **constants: object) -> None:
        """`constants` are the columns that hold one value in all these rows."""

    @abstractmethod
    def staged(
        self, rows: pl.DataFrame, columns: Sequence[sa.ColumnElement[Any]]
    ) -> AbstractContextManager[sa.FromClause]:
        """A frame as a table to join with, its columns typed like the given ones."""

    @abstractmethod
    def delivery_lock(self) -> AbstractContextManager[Callable[[], bool]]:
        """Gives a function that takes or keeps the one sender's lock, without waiting. It outlasts this connection."""

    @abstractmethod
    def scrub(self) -> str | None:
        """Rewrite what is stored, so that no deleted row can be read from it. Else, say what that must wait for."""

    def altering(self, change: Callable[[], Result], patience: timedelta | None = None) -> Result:
        """Change tables or views, in a transaction. `change` may be undone and called again if it meets a lock.

        That goes on for `wait_for_locks`, or for `patience` if that is shorter.
        """
        with self.transaction():
            return change()

    def capacity(self) -> Capacity:
        return Capacity()

    def create_schemas(self) -> None:
        self.execute(sa.schema.CreateSchema(SCHEMA, if_not_exists=True))

    def prepare(self, table: sa.Table) -> None:  # noqa: B027
        """Make a new table ready for a database that others use."""

    def require_values(self, table: sa.Table, now_optional: Collection[str] = ()) -> None:  # noqa: B027
        """Set NOT NULL where a table asks for it, and drop it from the columns `now_optional`. Only on Postgres."""

    def index(  # noqa: B027
        self, table: sa.Table, columns: Sequence[Any], where: Condition | None = None, long_text: bool = False
    ) -> None:
        """Build an index, and the table's keys, if they are missing. DuckDB has none, and loads 2.6 times faster."""

    def drop_index(  # noqa: B027
        self, table: sa.Table, columns: Sequence[Any], where: Condition | None = None, long_text: bool = False
    ) -> None:
        """Drop what `index` built from the same arguments."""

    def at_hand(self, query: Query) -> list[tuple[sa.Table, pl.DataFrame]]:
        """Every table that a query reads, with all its rows, if that is cheaper than running it. Else none."""
        return []

    def frame(self, query: Query) -> pl.DataFrame:
        return pl.concat([pl.DataFrame(schema=schema_of(query.selected_columns)), *self.frames(query)])

    def integers(self, query: sa.Select[Any]) -> pl.DataFrame:
        """Like `frame`, in any order, for very many rows of integers of which the first is never null."""
        return self.frame(query)

    def rows(self, query: Query) -> list[dict[str, Any]]:
        return self.frame(query).to_dicts()

    def value(self, query: Query) -> Any:
        found = self.frame(query)
        return found.item(0, 0) if found.height else None

    def matching(self, query: sa.Select[Any], key: sa.ColumnElement[Any], values: pl.Series) -> pl.DataFrame:
        """The rows of a query whose key is among some values."""
        if values.is_empty() or (values.len() > 10_000 and self.frame(query.limit(1)).is_empty()):
            return pl.DataFrame(schema=schema_of(query.selected_columns))
        with self.staged(values.to_frame("key"), [key]) as wanted:
            return self.frame(query.where(key.in_(sa.select(wanted.c.key))))

    def delete(self, table: sa.Table, keys: pl.DataFrame, *conditions: Condition) -> None:
        if keys.height:
            with self.staged(keys, [table.c[name] for name in keys.columns]) as gone:
                self.execute(
                    table.delete().where(*(table.c[name] == gone.c[name] for name in keys.columns), *conditions)
                )

    def update(self, table: sa.Table, rows: pl.DataFrame, on: Sequence[str], *conditions: Condition) -> None:
        if rows.height:
            with self.staged(rows, [table.c[name] for name in rows.columns]) as new:
                changes = {name: new.c[name] for name in rows.columns if name not in on}
                self.execute(
                    table.update().where(*(table.c[name] == new.c[name] for name in on), *conditions).values(changes)
                )

    def has_table(self, table: sa.Table) -> bool:
        known = sa.table(
            "tables", *map(sa.column, ("table_catalog", "table_schema", "table_name")), schema="information_schema"
        )
        query = sa.select(sa.func.count().label("tables")).where(
            known.c.table_catalog == sa.func.current_database(),
            known.c.table_schema == (table.schema or sa.func.current_schema()),
            known.c.table_name == table.name,
        )
        return bool(self.value(query))

    def create(self, table: sa.Table) -> None:
        self.execute(sa.schema.CreateTable(table))
        self.prepare(table)

    def name(self, *parts: str | None) -> str:
        """A quoted name. The first of several parts is a schema."""
        if len(parts) > 1 and parts[0] in self.renamed_schemas:
            parts = (self.renamed_schemas[parts[0]], *parts[1:])
        return ".".join('"' + part.replace('"', '""') + '"' for part in parts if part)

    def inline(self, element: Any) -> str:
        """SQL with its values written in, for the statements that take no parameters."""
        options = {} if isinstance(element, sa.types.TypeEngine) else {"compile_kwargs": {"literal_binds": True}}
        return str(element.compile(dialect=dialect("named", self.renamed_schemas), **options))

    @contextmanager
    def transaction(self, keep: bool = True) -> Iterator[None]:
        """Inside another transaction, this one is part of it."""
        if self._in_transaction:
            yield
            return
        self.execute("BEGIN")
        self._in_transaction = True
        try:
            yield
            self.execute("COMMIT" if keep else "ROLLBACK")
            self.facts = self.facts if keep else None
        except BaseException:
            self.facts, self._failure, self._in_transaction = None, None, False
            with suppress(WarehouseError):
                self.execute("ROLLBACK")
            raise
        finally:
            self._in_transaction = False
