"""A connection to Postgres, and the translation of psycopg's errors into Rowcall's."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from rowcall.connectors.warehouse.base import LOCKED, UNREACHABLE
from rowcall.connectors.warehouse.engines.waiting import run_name
from rowcall.contracts.errors import UsageError, WarehouseError

# With no handler, psycopg would print the errors that it meets while cleaning up after the one that Rowcall reports.
logging.getLogger("psycopg").addHandler(logging.NullHandler())

_SETTINGS = """
    SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET bytea_output = 'hex'; SET extra_float_digits = 3;
    SET standard_conforming_strings = on; SET jit = off; SET random_page_cost = 1.1;
    SET idle_in_transaction_session_timeout = 0; SET work_mem = '128MB'; SET maintenance_work_mem = '256MB';
    -- A pooled connection that has had a temporary table refuses this one.
    DO 'BEGIN SET temp_buffers = ''128MB''; EXCEPTION WHEN invalid_parameter_value THEN END'
"""
# Deferred constraints are checked first: if one failed inside COMMIT AND CHAIN, no new transaction would start.
_ENDINGS = {b"COMMIT": b"SET CONSTRAINTS ALL IMMEDIATE; COMMIT AND CHAIN", b"ROLLBACK": b"ROLLBACK AND CHAIN"}


class Session:
    """A connection that behaves like autocommit, but is always in a transaction: each commit starts the next one.

    A pooler in transaction mode reassigns a server connection only between transactions, so this session keeps its
    connection, with its locks, settings and temporary tables. PgBouncer closes it if the process dies.
    """

    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            # libpq's reason quotes the URL.
            message = "Postgres cannot read the `warehouse` URL. Check its options, and give a password as `${NAME}`."
            raise UsageError.of("invalid_warehouse", message) from None
        defaults: dict[str, Any] = {"connect_timeout": 10, "fallback_application_name": run_name()}
        options = defaults | options | {"client_encoding": "utf8"}
        self._commits_each_statement = True
        with translated():
            self.connection = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
            self.connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.execute(_SETTINGS.encode())

    def close(self) -> None:
        """Disconnect, after releasing locks and resetting the session so that a pool's next client inherits nothing."""
        with suppress(psycopg.Error):
            # After a signal other than Ctrl-C, psycopg leaves the query running, and with it the locks.
            if self.connection.info.transaction_status is psycopg.pq.TransactionStatus.ACTIVE:
                self.connection.cancel_safe(timeout=5)
            self.connection.execute("ROLLBACK; RESET ALL; DISCARD TEMP; SELECT pg_advisory_unlock_all()")
        self.connection.close()

    def execute(self, sql: bytes) -> None:
        if sql == b"BEGIN":
            self._commits_each_statement = False
        elif sql in _ENDINGS:
            with translated():
                self.connection.execute(_ENDINGS[sql])
            self._commits_each_statement = True
        else:
            with self.statement() as cursor:
                cursor.execute(sql)

    def rows(self, sql: str, **parameters: object) -> list[tuple[Any, ...]]:
        with self.statement() as cursor:
            return cursor.execute(sql.encode(), parameters or None).fetchall()

    @contextmanager
    def statement(self) -> Iterator[psycopg.Cursor[Any]]:
        with translated():
            try:
                yield self.connection.cursor()
                if self._commits_each_statement:
                    self.connection.execute(_ENDINGS[b"COMMIT"])
            except BaseException:
                if self._commits_each_statement:
                    with suppress(psycopg.Error):
                        self.connection.execute(_ENDINGS[b"ROLLBACK"])
                raise

    def server_codec(self) -> str:
        """Python's name for the database's encoding. psycopg reports only the client's, so switch to it briefly."""
        with self.statement() as cursor:
            cursor.execute("SELECT set_config('client_encoding', current_setting('server_encoding'), true)")
            codec = self.connection.info.encoding
            cursor.execute("SET LOCAL client_encoding = 'utf8'")
        return codec


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except errors.LockNotAvailable as error:
        message = "Another session held a lock on the warehouse for longer than `wait_for_locks`. Run again later."
        raise WarehouseError.of(LOCKED, message) from error
    except psycopg.Error as error:
        code = UNREACHABLE if isinstance(error, psycopg.OperationalError) else "warehouse_failed"
        raise WarehouseError.of(code, f"The warehouse stopped the run (Postgres: {_reason(error)}).") from error


def _reason(error: psycopg.Error) -> str:
    """Describe an error without quoting a cell. So it omits the text of data errors, and all lines but the first."""
    if isinstance(error, errors.UntranslatableCharacter):
        return "the database's encoding lacks a character of a file's name or of a definition; change that name"
    if isinstance(error, psycopg.IntegrityError) and error.diag.constraint_name:
        return f"the change would break the constraint {error.diag.constraint_name} of {error.diag.table_name}"
    is_safe = not isinstance(error, psycopg.DataError | psycopg.IntegrityError)
    return str(error).strip().splitlines()[0] if is_safe and str(error).strip() else type(error).__name__
