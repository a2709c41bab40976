"""Postgres as the warehouse. Rows travel through COPY: in as binary, and out as CSV."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import cached_property, partial
from itertools import count, islice
from typing import Any

import polars as pl
import psycopg
import sqlalchemy as sa
from psycopg.copy import QueuedLibpqWriter

from rowcall.connectors.warehouse import tables
from rowcall.connectors.warehouse.base import LOCKED, Access, Condition, Query, Result, Sharing, Warehouse, dialect
from rowcall.connectors.warehouse.capacity import Capacity, SizeLimit
from rowcall.connectors.warehouse.engines import fresh, postgres_locks, postgres_schemas, postgres_scrub
from rowcall.connectors.warehouse.engines.postgres_locks import RunLock
from rowcall.connectors.warehouse.engines.postgres_rows import packed
from rowcall.connectors.warehouse.engines.postgres_session import Session, translated
from rowcall.connectors.warehouse.engines.postgres_turns import Turns
from rowcall.connectors.warehouse.engines.waiting import wait_for
from rowcall.connectors.warehouse.schema import postgres_tables
from rowcall.connectors.warehouse.sqltypes import schema_of
from rowcall.contracts.definitions.settings import Settings
from rowcall.contracts.errors import WarehouseError, is_panic

_ROWS_PER_FRAME = 2**18
_TEMPORARY = "pg_temp"
# How long one attempt waits for a lock, and so how long other sessions queue behind it. Less than `deadlock_timeout`.
_ATTEMPT_MILLISECONDS = 500
_LONGEST_PAUSE_SECONDS = 5
# Tables whose text is escaped, as it may come from a row rejected for a character that the database's encoding lacks.
_HOLD_ANY_TEXT = (tables.REJECTIONS, tables.ANSWERS, tables.DEFINITIONS)
# A B-tree's entry holds 2,704 bytes, less its header and each column's length and padding.
_SIZE_LIMITS = """
    SELECT t.relname, i.relname, array_agg(attname::text), 2696 - 24 * indnatts
    FROM pg_index JOIN pg_class t ON t.oid = indrelid JOIN pg_class i ON i.oid = indexrelid
        JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey) AND atttypid = 'text'::regtype
    WHERE t.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
        AND i.relam = (SELECT oid FROM pg_am WHERE amname = 'btree') AND indpred IS NULL AND NOT indisprimary
    GROUP BY t.relname, i.relname, indnatts
"""


class PostgresWarehouse(Warehouse):
    serves_analysts = True

    def __init__(
        self, url: str, session: Session, settings: Settings, may_stage: bool, sharing: Sharing | None
    ) -> None:
        super().__init__()
        self.url, self.session, self.may_stage = url, session, may_stage
        self.schemas = postgres_schemas.choose(session, settings.schemas)
        self.renamed_schemas = {tables.SCHEMA: self.schemas["internal"], tables.ANALYTICS: self.schemas["analytics"]}
        self.dialect = dialect("pyformat", self.renamed_schemas)
        self.fresh = fresh.FreshTables()
        self._patience = settings.wait_for_locks
        self._lock_timeout = min(max(int(self._patience.total_seconds() * 1000), _ATTEMPT_MILLISECONDS), 2**31 - 1)
        self._names, self._is_altering = count(), False
        self._indexes: set[str] | None = None
        self.first_xid = ""
        """For a writer: the Postgres transaction id at which this run's transactions begin."""
        self.turns = Turns(session, self.schemas["internal"], settings, sharing)
        self.takes_turns = bool(sharing and sharing.run_id)
        self.execute(f"SET lock_timeout = {self._lock_timeout}")

    @contextmanager
    def unlocked(self, goes_last: bool = False) -> Iterator[None]:
        if self.in_transaction or not self.takes_turns:
            yield
            return
        before = self._last_change()
        self.turns.pause()
        try:
            yield
        except BaseException as error:
            # A refused file is logged, under the lock. An interrupted run writes no more, and must not wait.
            if isinstance(error, Exception) or is_panic(error):
                self._resume(before, goes_last)
            raise
        self._resume(before, goes_last)

    def _resume(self, before: object, goes_last: bool) -> None:
        self.turns.resume(goes_last)
        self.facts = None
        if self._last_change() != before:
            self.fresh, self._indexes = fresh.FreshTables(), None
            self.times_overtaken += 1

    def _last_change(self) -> object:
        return self.session.rows(f"SELECT max(number) FROM {self.table_name(tables.CHANGES)}")

    def free_source(self, source: str) -> None:
        self.turns.free(source)

    def has_other_loads(self) -> bool:
        return self.turns.has_other_loads()

    def running(self, run_ids: set[str]) -> set[str]:
        return self.turns.running(run_ids)

    @contextmanager
    def delivery_lock(self) -> Iterator[Callable[[], bool]]:
        with closing(Session(self.url)) as session:
            yield RunLock.of(session, self.schemas["internal"], postgres_locks.SENDER).take

    def _sql(self, statement: Any) -> bytes:
        if isinstance(statement, str):
            return statement.encode()
        if isinstance(statement, sa.schema.ExecutableDDLElement):
            return str(statement.compile(dialect=self._inline_dialect)).encode()
        state = statement.compile(dialect=self.dialect).construct_expanded_state()
        parameters = dict(state.parameters)
        if isinstance(statement, sa.SelectBase) and self._encoding:
            # Escape the parameters as stored text is. Postgres refuses even to search for a character that it lacks.
            texts = {name: value for name, value in parameters.items() if isinstance(value, str)}
            escaped = Capacity(self._encoding).escaped(pl.Series(texts.values(), dtype=pl.String))
            parameters.update(zip(texts, escaped, strict=True))
        with translated():
            return psycopg.ClientCursor(self.session.connection).mogrify(state.statement.encode(), parameters).encode()

    def execute(self, statement: Any) -> None:
        with self.turn():
            self.fresh.follow(statement)
            if isinstance(statement, str) and statement.startswith(("ROLLBACK", "DROP", "ALTER")):
                self._indexes = None
            self.session.execute(self._sql(statement))

    def altering(self, change: Callable[[], Result], patience: timedelta | None = None) -> Result:
        """Run a schema change, retrying with short lock waits, since readers queue behind a waiting exclusive lock."""
        results: list[Result] = []

        def attempt() -> str | None:
            table_users = partial(postgres_locks.table_users, self.session, list(self.schemas.values()))
            before = table_users()
            self.execute(f"SAVEPOINT altering; SET LOCAL lock_timeout = {_ATTEMPT_MILLISECONDS}")
            try:
                results.append(change())
            except WarehouseError as error:
                if error.problems[0].code != LOCKED:
                    raise
                self._failure, self.facts, self.noted = None, None, {}
                self.execute("ROLLBACK TO altering; RELEASE altering")
                holders = "; ".join(sorted(name for _, name in before & table_users())) or "other sessions"
                return f"a lock on the warehouse, held by {holders}"
            self.execute(f"RELEASE altering; SET LOCAL lock_timeout = {self._lock_timeout}")
            return None

        # Hold the connection throughout, or rolling back an attempt would also undo another thread's statements.
        with self.transaction(), self.turn():
            if self._is_altering:
                return change()
            self._is_altering = True
            limit = min(patience or self._patience, self._patience)
            try:
                wait_for(attempt, limit, "wait_for_locks", _LONGEST_PAUSE_SECONDS)
            finally:
                self._is_altering = False
        return results[0]

    def frames(self, query: Query) -> Iterator[pl.DataFrame]:
        return self._frames(query, lambda lines: b"".join(islice(lines, _ROWS_PER_FRAME)))

    def pieces(self, query: Query, size: int) -> Generator[pl.DataFrame, None, None]:
        return self._frames(query, partial(_next_lines, size=size))

    def _frames(
        self, query: Query, next_text: Callable[[Iterator[Any]], bytes | bytearray]
    ) -> Generator[pl.DataFrame, None, None]:
        schema = schema_of(query.selected_columns)
        header = ",".join(map(str, range(len(schema)))).encode() + b"\n"
        parsed = [_parsed(pl.nth(index), dtype).alias(name) for index, (name, dtype) in enumerate(schema.items())]
        statement = b"COPY (%s) TO STDOUT (FORMAT csv, FORCE_QUOTE *)" % self._sql(query)
        with self.turn(), self.session.statement() as cursor, cursor.copy(statement) as copy:
            lines = iter(copy)
            while text := next_text(lines):
                yield pl.read_csv(header + text, infer_schema=False).select(parsed)

    def integers(self, query: Query) -> pl.DataFrame:
        # Have the server join rows into pages of CSV. Row by row, psycopg would take three times the server's time.
        rows, schema = query.subquery(), schema_of(query.selected_columns)
        line = sa.func.concat(*[part for column in rows.c for part in (",", column)][1:])
        pages = sa.select(sa.func.string_agg(line, "\n", type_=sa.Text).label("page")).group_by(rows.c[0].op(">>")(20))
        parts = (pl.read_csv(page.encode(), has_header=False, schema=schema) for page in self.frame(pages).to_series())
        return pl.concat([schema.to_frame(), *parts])

    def append(self, table: sa.Table, rows: pl.DataFrame, **constants: object) -> None:
        if not rows.height:
            return
        names = ", ".join(map(self.name, [*rows.columns, *constants]))
        statement = f"COPY {self.table_name(table)} ({names}) FROM STDIN (FORMAT binary)"
        is_worth_holding = self.keeps_rows_at_hand and self.fresh.is_worth_holding(table, rows)
        if is_worth_holding and self.frame(sa.select(table).limit(1)).is_empty():
            self.fresh.start(table)
        if self._encoding and (table.schema == _TEMPORARY or table in _HOLD_ANY_TEXT):
            escaped = Capacity(self._encoding).escaped
            rows = rows.with_columns(escaped(column) for column in rows if column.dtype == pl.String)
        # The queued writer lets the next piece be encoded while the server reads the previous one.
        with (
            self.turn(),
            self.session.statement() as cursor,
            cursor.copy(statement.encode(), writer=QueuedLibpqWriter(cursor)) as copy,
        ):
            for piece in packed(table, rows, constants):
                copy.write(piece)
        self.fresh.add(table, rows, constants)

    def at_hand(self, query: Query) -> list[tuple[sa.Table, pl.DataFrame]]:
        read = fresh.tables_in(query)
        held = {name: rows for name, table in read.items() if (rows := self.fresh.rows(table)) is not None}
        if not held:
            return []
        small = {name: self.frame(sa.select(read[name]).limit(fresh.FEWEST_ROWS)) for name in read.keys() - held}
        is_whole = all(rows.height < fresh.FEWEST_ROWS for rows in small.values())
        return [(read[name], rows) for name, rows in (held | small).items()] if is_whole else []

    @contextmanager
    def staged(self, rows: pl.DataFrame, columns: Sequence[sa.ColumnElement[Any]]) -> Iterator[sa.FromClause]:
        typed = [sa.Column(name, like.type) for name, like in zip(rows.columns, columns, strict=True)]
        if not self.may_stage:
            yield sa.select(*(_unnested(rows[column.name], column) for column in typed)).subquery()
            return
        table = sa.Table(f"(staged) {next(self._names)}", sa.MetaData(), *typed, schema=_TEMPORARY)
        self.execute(sa.schema.CreateTable(table))
        self.append(table, rows)
        self.execute(f"ANALYZE {self.table_name(table)}")
        yield table
        self.execute(sa.schema.DropTable(table))

    def scrub(self) -> str | None:
        return postgres_scrub.scrub(self, self.session, self.first_xid)

    def has_table(self, table: sa.Table) -> bool:
        """Whether the table exists, even if this role may not use it, in which case `information_schema` hides it."""
        query = """
            SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
            WHERE nspname = %(schema)s AND relname = %(name)s
        """
        schema = self.renamed_schemas.get(table.schema or "", self.schemas["live"])
        with self.turn():
            return bool(self.session.rows(query, schema=schema, name=table.name))

    def create_schemas(self) -> None:
        postgres_schemas.claim(self, self.session)

    def create(self, table: sa.Table) -> None:
        super().create(table)
        postgres_tables.prepare(self, table)

    def index(
        self, table: sa.Table, columns: Sequence[Any], where: Condition | None = None, long_text: bool = False
    ) -> None:
        if not self._has_index(postgres_tables.key_name(table)):
            keys = f"{postgres_tables.key_clauses(self, table)}, REPLICA IDENTITY DEFAULT"
            self.altering(partial(self.execute, f"ALTER TABLE {self.table_name(table)} {keys}"))
        name, definition = postgres_tables.index_definition(self, table, columns, where, long_text)
        is_key = where is None and [column.key for column in columns] in tables.keys_of(table)
        # Even for an index that exists, the statement would wait for a lock on its table.
        if not (is_key or self._has_index(name)):
            self.altering(partial(self.execute, f"CREATE INDEX {self.name(name)} ON {definition}"))
            self._indexes = None

    def drop_index(self, table: sa.Table, columns: Sequence[Any], where: Condition | None, long_text: bool) -> None:
        name, _ = postgres_tables.index_definition(self, table, columns, where, long_text)
        self.execute(f"DROP INDEX IF EXISTS {self.name(table.schema, name)}")

    def _has_index(self, name: str) -> bool:
        with self.turn():
            if self._indexes is None:
                query = "SELECT indexname FROM pg_indexes WHERE schemaname IN (%(live)s, %(internal)s)"
                self._indexes = {name for (name,) in self.session.rows(query, **self.schemas)}
            return name in self._indexes

    def capacity(self) -> Capacity:
        limits: dict[str, list[SizeLimit]] = {}
        with self.turn():
            for table, *limit in self.session.rows(_SIZE_LIMITS):
                limits.setdefault(table, []).append(SizeLimit(*limit))
        return Capacity(self._encoding, limits)

    @cached_property
    def _encoding(self) -> str | None:
        with self.turn(), translated():
            # SQL_ASCII stores the bytes that it is sent.
            holds_all = self.session.connection.info.parameter_status("server_encoding") in ("UTF8", "SQL_ASCII")
            return None if holds_all else self.session.server_codec()


def _next_lines(lines: Iterator[Any], size: int) -> bytearray:
    """Join the next lines, until they have this many bytes."""
    text = bytearray()
    for line in lines:
        text += line
        if len(text) >= size:
            break
    return text


def _unnested(values: pl.Series, column: sa.Column[Any]) -> sa.Label[Any]:
    """Pass values to a query as an array to unnest, for a read-only session, which cannot make temporary tables."""
    array = sa.cast(sa.literal(values.cast(pl.String).to_list(), sa.types.NullType()), sa.ARRAY(column.type))
    return sa.func.unnest(array, type_=column.type).label(column.name)


def _parsed(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Convert a column of COPY's CSV text to its Polars type."""
    match dtype:
        case pl.Boolean():
            return text == "t"
        case pl.Binary():
            return text.str.strip_prefix("\\x").str.decode("hex")
        case pl.Datetime():
            return text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f+00", time_unit="us").dt.replace_time_zone("UTC")
        case pl.Date():
            return text.str.to_date("%Y-%m-%d")
        case pl.Time():
            return text.str.to_time("%H:%M:%S%.f")
    return text.cast(dtype)


@contextmanager
def connect(url: str, access: Access, settings: Settings, sharing: Sharing | None) -> Iterator[Warehouse]:
    with closing(Session(url)) as session:
        warehouse = PostgresWarehouse(url, session, settings, access is not Access.READ, sharing)
        if access is Access.READ:
            warehouse.execute("BEGIN")
            warehouse.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        else:
            warehouse.turns.enter()
            warehouse.first_xid = postgres_scrub.next_transaction(session)
        postgres_schemas.check_unchanged(warehouse, session)
        yield warehouse
