"""Postgres locks: the advisory lock that keeps runs apart, and queries that name the sessions holding locks."""

import zlib

from rowcall.connectors.warehouse.engines.postgres_session import Session
from rowcall.connectors.warehouse.tables import SCHEMA

WRITER, SENDER = 0, 1
SESSION_NAME = "concat('session ', pid, ' of ', usename, ', ' || nullif(application_name, ''))"
"""SQL that names a row of pg_stat_activity, from the columns that every role may see."""
_IS_HELD_HERE = "granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"


class RunLock:
    """An advisory lock that admits one writer, or one sender of webhooks. It ends with its session."""

    def __init__(self, session: Session, schema: str, kind: int) -> None:
        self.session = session
        # The default schema gives offset 0, the lock number that Rowcall 0.1.0 uses, so it too is kept out.
        offset = zlib.crc32(schema.encode()) ^ zlib.crc32(SCHEMA.encode())
        self.number = int.from_bytes(b"rowcall") + 2 * offset + kind

    def take(self) -> bool:
        """Try to take the lock, without waiting. A waiting statement's snapshot would keep erased rows on disk."""
        return bool(self.session.rows("SELECT pg_try_advisory_lock(%(number)s)", number=self.number)[0][0])

    def holder(self) -> str:
        query = f"""
            SELECT {SESSION_NAME} FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory' AND {_IS_HELD_HERE} AND (classid::bigint << 32) + objid::bigint = %(number)s
        """
        return ", ".join(name for (name,) in self.session.rows(query, number=self.number))


def table_users(session: Session, schemas: list[str]) -> set[tuple[str, str]]:
    """The other transactions that hold locks on Rowcall's tables and views, each with its session's name."""
    query = f"""
        SELECT virtualtransaction, {SESSION_NAME} FROM pg_locks JOIN pg_stat_activity USING (pid)
            JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
        WHERE {_IS_HELD_HERE} AND pid <> pg_backend_pid() AND nspname = ANY (%(schemas)s)
            AND pg_has_role(relowner, 'USAGE')
    """
    return {(transaction, name) for transaction, name in session.rows(query, schemas=schemas)}
