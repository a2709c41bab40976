"""The `Warehouse` class, which both databases implement. It fetches, adds and removes rows; Polars decides which."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from functools import cached_property
from threading import RLock
from typing import Any, TypeVar

import polars as pl
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import PGDialect, PGIdentifierPreparer

from rowcall.connectors.threads import stop_if_abandoned
from rowcall.connectors.warehouse.capacity import Capacity
from rowcall.connectors.warehouse.sqltypes import schema_of
from rowcall.connectors.warehouse.tables import SCHEMA
from rowcall.contracts.errors import WarehouseError

Query = sa.Select[Any] | sa.CompoundSelect[Any]
Condition = sa.ColumnElement[bool]
Result = TypeVar("Result")
LOCKED, UNREACHABLE = "warehouse_locked", "warehouse_unreachable"


class Access(Enum):
    READ = "never waits, and sees the last commit"
    WRITE = "holds the writer's lock"
    REHEARSE = "holds the lock, and keeps nothing"


@dataclass(frozen=True)
class Sharing:
    """Lets a writer go beside loads, and have the lock in turns with them. Only Postgres admits several processes.

    With no `run_id`, it is a visit: one turn, that changes no definition and loads nothing.
    """

    run_id: str = ""
    definitions: str = ""
    """A digest. Loads go side by side only if they agree on it, so none changes a table under another."""
    sources: frozenset[str] = frozenset()
    """Those that it loads, which no other run may meanwhile."""
    parents: frozenset[str] = frozenset()
    """The sources whose loads it must not overtake, since its rows refer to theirs."""


VISIT = Sharing()


def has_code(error: BaseException, *codes: str) -> bool:
    return isinstance(error, WarehouseError) and error.problems[0].code in codes


def dialect(paramstyle: Any, renamed_schemas: Mapping[str, str] | None = None) -> sa.Dialect:
    """The SQLAlchemy dialect for both databases: Postgres', with every name quoted, as DuckDB reserves more words."""

    class Preparer(PGIdentifierPreparer):
        def quote(self, ident: str) -> str:
            return ident if getattr(ident, "quote", None) is False else self.quote_identifier(ident)

        def quote_schema(self, schema: str) -> str:
            return self.quote((renamed_schemas or {}).get(schema, schema))

    class Dialect(PGDialect):
        preparer = Preparer

    return Dialect(paramstyle=paramstyle)  # type: ignore[no-untyped-call]


class Warehouse(ABC):
    """One connection to the warehouse, which takes SQLAlchemy statements and gives Polars frames."""

    dialect: sa.Dialect
    serves_analysts = False
    """Whether people query it directly, so that it needs indexes and the `analytics` views."""

    def __init__(self) -> None:
        self.facts: dict[str, str] | None = None
        """The cache of the `metadata` store."""
        self.noted: dict[tuple[str, bool], int] = {}
        """What this transaction has put in the change log."""
        self.schemas: dict[str, str] = {}
        """On Postgres, the name of each schema, by its key in the setting `schemas`."""
        self.renamed_schemas: dict[str, str] = {}
        """Code says `rowcall` and `analytics`, and all SQL is written with these names in their place."""
        self.keeps_rows_at_hand = True
        """Whether appended rows may stay in memory for `at_hand`."""
        self.takes_turns = False
        """Whether other runs may write while this one is `unlocked`."""
        self.times_overtaken = 0
        """How often they have changed something. What was read before this rose may be out of date."""
        self._lock = RLock()
        self.in_transaction = False
        self._failure: WarehouseError | None = None

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold the connection for this thread. Once one thread has failed the transaction, all get its error."""
        with self._lock:
            stop_if_abandoned()
            if self._failure:
                raise self._failure
            try:
                yield
            except WarehouseError as error:
                self._failure = error if self.in_transaction else None
                raise

    @abstractmethod
    def execute(self, statement: Any) -> None:
        """Run a SQLAlchemy statement, or DDL text made with `name`."""

    @abstractmethod
    def frames(self, query: Query) -> Iterator[pl.DataFrame]:
        """Run a query and yield its rows in pieces. Nothing else may use the warehouse until the last is taken."""

    @abstractmethod
    def pieces(self, query: Query, size: int) -> Generator[pl.DataFrame, None, None]:
        """Like `frames`, in pieces of about `size` bytes, for rows that may be of any width."""

    @abstractmethod
    def append(self, table: sa.Table, rows: pl.DataFrame, **constants: object) -> None:
        """Insert rows. `constants` are further columns, each with one value for all the rows."""

    @abstractmethod
    def staged(
        self, rows: pl.DataFrame, columns: Sequence[sa.ColumnElement[Any]]
    ) -> AbstractContextManager[sa.FromClause]:
        """Make a frame into a temporary table to join with, its columns typed like the given ones."""

    @abstractmethod
    def has_table(self, table: sa.Table) -> bool:
        """Whether the database has a table of that name."""

    @abstractmethod
    def delivery_lock(self) -> AbstractContextManager[Callable[[], bool]]:
        """Give a function that tries for the lock on sending webhooks. The lock outlasts this connection."""

    @abstractmethod
    def scrub(self) -> str | None:
        """Rewrite the database's files so that no deleted row can be read. Returns None, or what prevented it."""

    def altering(self, change: Callable[[], Result], patience: timedelta | None = None) -> Result:
        """Change tables or views, in a transaction. `change` may be undone and called again if it meets a lock.

        That goes on for `wait_for_locks`, or for `patience` if that is shorter.
        """
        with self.transaction():
            return change()

    @contextmanager
    def unlocked(self, goes_last: bool = False) -> Iterator[None]:
        """Let other loads write during slow work, which must itself write nothing.

        With `goes_last`, all that wait for a turn get theirs before this run's next.
        """
        yield

    def free_source(self, source: str) -> None:  # noqa: B027
        """Let other runs load a source that this one is done with."""

    def has_other_loads(self) -> bool:
        return False

    def running(self, run_ids: set[str]) -> set[str]:
        """Those of these runs that are still loading, in other sessions."""
        return set()

    def allow_for(self, size: int) -> None:  # noqa: B027
        """Allow memory for this many bytes of long values. Only DuckDB has a limit to raise."""

    def capacity(self) -> Capacity:
        return Capacity()

    def create_schemas(self) -> None:
        self.execute(sa.schema.CreateSchema(SCHEMA, if_not_exists=True))

    def index(  # noqa: B027
        self, table: sa.Table, columns: Sequence[Any], where: Condition | None = None, long_text: bool = False
    ) -> None:
        """Build an index, and the table's keys, if they are missing. DuckDB has none, and loads 2.6 times faster."""

    def drop_index(self, table: sa.Table, columns: Sequence[Any], where: Condition | None, long_text: bool) -> None:  # noqa: B027
        """Drop what `index` built from the same arguments."""

    def at_hand(self, query: Query) -> list[tuple[sa.Table, pl.DataFrame]]:
        """Each table that a query reads, with all its rows, if they are still in memory. Else an empty list."""
        return []

    def frame(self, query: Query) -> pl.DataFrame:
        frames = list(self.frames(query))
        return pl.concat(frames) if frames else pl.DataFrame(schema=schema_of(query.selected_columns))

    def integers(self, query: Query) -> pl.DataFrame:
        """Fetch very many rows of integers faster than `frame`, in any order. The first column is never null."""
        return self.frame(query)

    def rows(self, query: Query) -> list[dict[str, Any]]:
        return self.frame(query).to_dicts()

    def value(self, query: Query) -> Any:
        rows = self.frame(query)
        return rows.item(0, 0) if rows.height else None

    def matching(self, query: sa.Select[Any], key: sa.ColumnElement[Any], values: pl.Series) -> pl.DataFrame:
        """The rows of a query whose key is among some values."""
        if values.is_empty() or (values.len() > 10_000 and self.frame(query.limit(1)).is_empty()):
            return pl.DataFrame(schema=schema_of(query.selected_columns))
        with self.staged(values.to_frame("key"), [key]) as wanted:
            return self.frame(query.where(key.in_(sa.select(wanted.c.key))))

    def delete(self, table: sa.Table, keys: pl.DataFrame, *conditions: Condition) -> None:
        if keys.height:
            with self.staged(keys, [table.c[name] for name in keys.columns]) as staged:
                matches = (table.c[name] == staged.c[name] for name in keys.columns)
                self.execute(table.delete().where(*matches, *conditions))

    def update(self, table: sa.Table, rows: pl.DataFrame, on: Sequence[str], *conditions: Condition) -> None:
        if rows.height:
            with self.staged(rows, [table.c[name] for name in rows.columns]) as new:
                changes = {name: new.c[name] for name in rows.columns if name not in on}
                matches = (table.c[name] == new.c[name] for name in on)
                self.execute(table.update().where(*matches, *conditions).values(changes))

    def create(self, table: sa.Table) -> None:
        self.execute(sa.schema.CreateTable(table))

    def name(self, *parts: str | None) -> str:
        """Quote a name for SQL. The first of several parts is a schema."""
        if len(parts) > 1 and parts[0] in self.renamed_schemas:
            parts = (self.renamed_schemas[parts[0]], *parts[1:])
        return ".".join('"' + part.replace('"', '""') + '"' for part in parts if part)

    def table_name(self, table: sa.Table) -> str:
        return self.name(table.schema, table.name)

    def literal(self, text: str | None) -> str:
        return self.inline(sa.literal(text, sa.Text))

    def inline(self, element: Any) -> str:
        """SQL with its values written in, for the statements that take no parameters."""
        options = {} if isinstance(element, sa.types.TypeEngine) else {"compile_kwargs": {"literal_binds": True}}
        return str(element.compile(dialect=self._inline_dialect, **options))

    @cached_property
    def _inline_dialect(self) -> sa.Dialect:
        return dialect("named", self.renamed_schemas)

    @contextmanager
    def transaction(self, keep: bool = True) -> Iterator[None]:
        """Commit the block's work, or roll it back if it fails or `keep` is false. A nested one joins the outer."""
        if self.in_transaction:
            yield
            return
        self.execute("BEGIN")
        self.in_transaction = True
        try:
            yield
            self.execute("COMMIT" if keep else "ROLLBACK")
            self.facts = self.facts if keep else None
        except BaseException:
            self.facts, self._failure, self.in_transaction = None, None, False
            with suppress(WarehouseError):
                self.execute("ROLLBACK")
            raise
        finally:
            self.in_transaction, self.noted = False, {}
