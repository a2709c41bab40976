"""Postgres as the warehouse. Rows travel through COPY: in as binary, and out as CSV."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from itertools import count, islice
from typing import Any

import polars as pl
import psycopg
import sqlalchemy as sa
from psycopg.copy import QueuedLibpqWriter
from sqlalchemy.sql.util import find_tables

from rowcall.connectors.warehouse import fresh
from rowcall.connectors.warehouse.base import Access, Condition, Query, Warehouse, dialect
from rowcall.connectors.warehouse.postgres_rows import packed
from rowcall.connectors.warehouse.sqltypes import schema_of
from rowcall.connectors.warehouse.tables import SCHEMA
from rowcall.contracts.errors import WarehouseError

log = logging.getLogger("rowcall")

WRITER_LOCK = int.from_bytes(b"rowcall")
_DELIVERY_LOCK = WRITER_LOCK + 1
_ROWS_PER_FRAME = 2**18
# A role named like one of Rowcall's schemas would otherwise put the datasets' tables inside it.
_SESSION = """
    SELECT set_config('search_path', coalesce(string_agg(quote_ident(name), ','), 'public'), false)
    FROM unnest(current_schemas(false)) AS name WHERE name NOT IN ('rowcall', 'analytics');
    SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET bytea_output = 'hex'; SET extra_float_digits = 3;
    SET standard_conforming_strings = on; SET jit = off; SET random_page_cost = 1.1;
    SET work_mem = '128MB'; SET temp_buffers = '128MB'
"""


class PostgresWarehouse(Warehouse):
    dialect = dialect("pyformat")
    serves_analysts = True

    def __init__(self, url: sa.URL, may_stage: bool) -> None:
        super().__init__()
        self.fresh = fresh.FreshTables()
        options: dict[str, Any] = url.translate_connect_args(username="user", database="dbname") | dict(url.query)
        defaults: dict[str, Any] = {"connect_timeout": 10, "application_name": "rowcall"}
        with _translated():
            self.connection = psycopg.connect(
                **defaults | options, autocommit=True, client_encoding="utf8", prepare_threshold=None
            )
        self.url, self.may_stage = url, may_stage
        self._names = count()

    def try_lock(self, lock: int) -> bool:
        return bool(self.value(sa.select(sa.func.pg_try_advisory_lock(lock, type_=sa.Boolean).label("is_ours"))))

    @contextmanager
    def delivery_lock(self) -> Iterator[Callable[[], bool]]:
        holder = PostgresWarehouse(self.url, may_stage=False)
        with closing(holder.connection):
            yield partial(holder.try_lock, _DELIVERY_LOCK)
            # The server frees a closed connection's locks only a moment later.
            with suppress(WarehouseError):
                holder.execute("SELECT pg_advisory_unlock_all()")

    def _sql(self, statement: Any) -> bytes:
        if isinstance(statement, str):
            return statement.encode()
        if isinstance(statement, sa.schema.ExecutableDDLElement):
            return str(statement.compile(dialect=dialect("named"))).encode()
        state = statement.compile(dialect=self.dialect).construct_expanded_state()
        return psycopg.ClientCursor(self.connection).mogrify(state.statement.encode(), state.parameters).encode()

    def execute(self, statement: Any) -> None:
        with self.turn(), _translated():
            self.fresh.follow(statement)
            self.connection.execute(self._sql(statement))

    def frames(self, query: Query) -> Iterator[pl.DataFrame]:
        schema = schema_of(query.selected_columns)
        header = ",".join(map(str, range(len(schema)))).encode() + b"\n"
        with (
            self.turn(),
            _translated(),
            self.connection.cursor().copy(
                b"COPY (%s) TO STDOUT (FORMAT csv, FORCE_QUOTE *)" % self._sql(query)
            ) as copy,
        ):
            lines = iter(copy)
            while text := b"".join(islice(lines, _ROWS_PER_FRAME)):
                cells = pl.read_csv(header + text, infer_schema=False)
                yield cells.select(
                    _parsed(pl.nth(index), dtype).alias(name) for index, (name, dtype) in enumerate(schema.items())
                )

    def integers(self, query: sa.Select[Any]) -> pl.DataFrame:
        # A row at a time, psycopg would take three times as long as the server.
        rows, schema = query.subquery(), schema_of(query.selected_columns)
        line = sa.func.concat(*[part for each in rows.c for part in (",", each)][1:])
        pages = sa.select(sa.func.string_agg(line, "\n", type_=sa.Text).label("page")).group_by(rows.c[0].op(">>")(20))
        parts = (pl.read_csv(page.encode(), has_header=False, schema=schema) for page in self.frame(pages).to_series())
        return pl.concat([schema.to_frame(), *parts])

    def append(self, table: sa.Table, rows: pl.DataFrame, **constants: object) -> None:
        if not rows.height:
            return
        names = ", ".join(map(self.name, [*rows.columns, *constants]))
        statement = f"COPY {self.name(table.schema, table.name)} ({names}) FROM STDIN (FORMAT binary)"
        if self.fresh.is_worth_holding(table, rows) and self.frame(sa.select(table).limit(1)).is_empty():
            self.fresh.start(table)
        cursor = self.connection.cursor()
        # Through a queue, so that the next piece is packed while the server takes in the last.
        with self.turn(), _translated(), cursor.copy(statement.encode(), writer=QueuedLibpqWriter(cursor)) as copy:
            for piece in packed(table, rows, constants):
                copy.write(piece)
        self.fresh.add(table, rows, constants)

    def at_hand(self, query: Query) -> list[tuple[sa.Table, pl.DataFrame]]:
        tables = {each.fullname: each for each in find_tables(query, check_columns=True) if isinstance(each, sa.Table)}
        held = {name: rows for name, table in tables.items() if (rows := self.fresh.rows(table)) is not None}
        if not held:
            return []
        small = {name: self.frame(sa.select(tables[name]).limit(fresh.FEWEST_ROWS)) for name in tables.keys() - held}
        is_whole = all(rows.height < fresh.FEWEST_ROWS for rows in small.values())
        return [(tables[name], rows) for name, rows in (held | small).items()] if is_whole else []

    @contextmanager
    def staged(self, rows: pl.DataFrame, columns: Sequence[sa.ColumnElement[Any]]) -> Iterator[sa.FromClause]:
        typed = [sa.Column(name, like.type) for name, like in zip(rows.columns, columns, strict=True)]
        if not self.may_stage:
            arrays = (
                sa.cast(sa.literal(rows[each.name].cast(pl.String).to_list(), sa.types.NullType()), sa.ARRAY(each.type))
                for each in typed
            )
            yield sa.select(
                *(
                    sa.func.unnest(array, type_=each.type).label(each.name)
                    for array, each in zip(arrays, typed, strict=True)
                )
            ).subquery()
            return
        table = sa.Table(f"(staged) {next(self._names)}", sa.MetaData(), *typed, schema="pg_temp")
        self.create(table)
        self.append(table, rows)
        self.execute(f"ANALYZE {self.name(table.schema, table.name)}")
        yield table
        self.execute(sa.schema.DropTable(table))

    def scrub(self) -> None:
        """A dataset's live table is the one that its past table is named after. The statistics hold values too."""
        tables = sa.table("pg_tables", sa.column("schemaname", sa.Text), sa.column("tablename", sa.Text))
        own = self.frame(sa.select(tables.c.tablename).where(tables.c.schemaname == SCHEMA)).to_series()
        live = [self.name(name.removesuffix("_past")) for name in own if name.endswith("_past")]
        self.execute(f"VACUUM (FULL, ANALYZE) {', '.join([*(self.name(SCHEMA, name) for name in own), *live])}")

    def index(
        self, table: sa.Table, columns: Sequence[Any], where: Condition | None = None, long_text: bool = False
    ) -> None:
        def unqualified(element: Any) -> str:
            return self.inline(element).replace(f"{self.name(table.schema, table.name)}.", "")

        # A B-tree refuses values past 2,704 bytes; SP-GiST takes text of any length.
        method = " USING spgist" if long_text else ""
        definition = (
            f"{self.name(table.schema, table.name)}{method} ({', '.join(f'({unqualified(each)})' for each in columns)})"
        )
        definition += f" WHERE {unqualified(where)}" if where is not None else ""
        name = (
            f"{table.name.encode()[:40].decode(errors='ignore')}_{hashlib.sha256(definition.encode()).hexdigest()[:12]}"
        )
        # Even for an index that exists, the statement would wait for a lock on its table.
        if name not in self._indexes:
            self.execute(f"CREATE INDEX IF NOT EXISTS {self.name(name)} ON {definition}")
            self._indexes.add(name)

    @cached_property
    def _indexes(self) -> set[str]:
        known = sa.table("pg_indexes", sa.column("schemaname", sa.Text), sa.column("indexname", sa.Text))
        is_ours = known.c.schemaname.in_([SCHEMA, sa.func.current_schema()])
        return set(self.frame(sa.select(known.c.indexname).where(is_ours)).to_series())


def _parsed(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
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
def _translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # Data and constraint errors quote values; so may the details below any first line.
        is_safe = not isinstance(error, psycopg.DataError | psycopg.IntegrityError)
        reason = str(error).strip().splitlines()[0] if is_safe and str(error).strip() else type(error).__name__
        code = "warehouse_unreachable" if isinstance(error, psycopg.OperationalError) else "warehouse_failed"
        raise WarehouseError.of(code, f"The warehouse stopped the run (Postgres: {reason}).") from error


@contextmanager
def connect(url: sa.URL, access: Access) -> Iterator[Warehouse]:
    warehouse = PostgresWarehouse(url, may_stage=access is not Access.READ)
    with closing(warehouse.connection):
        warehouse.execute(_SESSION)
        if access is Access.READ:
            warehouse.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        elif not warehouse.try_lock(WRITER_LOCK):
            log.info("Waiting for another run to finish")
            warehouse.execute(sa.select(sa.func.pg_advisory_lock(WRITER_LOCK)))
        yield warehouse
