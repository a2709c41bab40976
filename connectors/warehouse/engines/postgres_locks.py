"""Postgres locks: the advisory locks that keep runs apart, and queries that name the sessions holding locks."""

import zlib

from rowcall.connectors.warehouse.engines.postgres_session import Session
from rowcall.connectors.warehouse.tables import SCHEMA

WRITER, SENDER = 0, 1
SESSION_NAME = "concat('session ', pid, ' of ', usename, ', ' || nullif(application_name, ''))"
"""SQL that names a row of pg_stat_activity, from the columns that every role may see."""
_IS_HELD_HERE = "granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"


class RunLock:
    """An advisory lock. It ends with its session."""

    def __init__(self, session: Session, number: int) -> None:
        self.session, self.number, self.is_mine = session, number, False

    @classmethod
    def of(cls, session: Session, schema: str, kind: int) -> "RunLock":
        """The lock that admits one writer, or one sender of webhooks."""
        # The default schema gives offset 0, the lock number that Rowcall 0.1.0 uses, so it too is kept out.
        offset = zlib.crc32(schema.encode()) ^ zlib.crc32(SCHEMA.encode())
        return cls(session, int.from_bytes(b"rowcall") + 2 * offset + kind)

    def take(self) -> bool:
        """Try to take the lock, without waiting. A waiting statement's snapshot would keep erased rows on disk."""
        self.is_mine = self.is_mine or bool(self._call("pg_try_advisory_lock"))
        return self.is_mine

    def release(self) -> None:
        if self.is_mine:
            self._call("pg_advisory_unlock")
            self.is_mine = False

    def share(self) -> None:
        """Hold it as a mark for others to see. Nobody takes such a lock alone, so this never waits."""
        self._call("pg_advisory_lock_shared")

    def _call(self, function: str) -> object:
        return self.session.rows(f"SELECT {function}(%(number)s::bigint)", number=self.number)[0][0]

    def holder(self) -> str:
        return held_by_others(self.session).get(self.number, "")


def held_by_others(session: Session) -> dict[int, str]:
    """The advisory locks of the database's other sessions, each with the name of one that holds it."""
    query = f"""
        SELECT (classid::bigint << 32) | objid::bigint, {SESSION_NAME}
        FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND objsubid = 1 AND {_IS_HELD_HERE} AND pid <> pg_backend_pid() ORDER BY pid
    """
    return dict(session.rows(query))


def table_users(session: Session, schemas: list[str]) -> set[tuple[str, str]]:
    """The other transactions that hold locks on Rowcall's tables and views, each with its session's name."""
    query = f"""
        SELECT virtualtransaction, {SESSION_NAME} FROM pg_locks JOIN pg_stat_activity USING (pid)
            JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
        WHERE {_IS_HELD_HERE} AND pid <> pg_backend_pid() AND nspname = ANY (%(schemas)s)
            AND pg_has_role(relowner, 'USAGE')
    """
    return {(transaction, name) for transaction, name in session.rows(query, schemas=schemas)}
