"""Removing deleted rows from Postgres' files and statistics."""

from functools import partial

import sqlalchemy as sa
import tenacity

from rowcall.connectors.warehouse.engines import postgres_tables
from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.engines.postgres_locks import SESSION_NAME
from rowcall.connectors.warehouse.engines.postgres_session import LOCKED, Session
from rowcall.connectors.warehouse.schema.tables import META
from rowcall.connectors.warehouse.stores import metadata
from rowcall.contracts.errors import WarehouseError

_GRACE_SECONDS = 2
# Whatever may still see the database as it was before a transaction. One that writes counts in any database.
_OLDER = f"""
    SELECT {SESSION_NAME} FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND usename IS NOT NULL AND (
        age(backend_xid) >= age(%(xid)s::xid)
        OR age(backend_xmin) >= age(%(xid)s::xid) AND coalesce(datname = current_database(), true))
    UNION SELECT 'replication slot ' || slot_name FROM pg_replication_slots WHERE age(xmin) >= age(%(xid)s::xid)
    UNION SELECT 'prepared transaction ' || gid FROM pg_prepared_xacts WHERE age(transaction) >= age(%(xid)s::xid)
"""
_EXPRESSION_INDEXES = """
    SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = %(table)s::regclass AND indexprs IS NOT NULL
"""
_ANY_ORDER = "(any order)"
_HAS_STATISTICS = """
    SELECT FROM pg_stats WHERE format('%%I.%%I', schemaname, tablename) = (pg_identify_object(
        'pg_class'::regclass, %(table)s::regclass, 0)).identity
"""
_BLANK_VALUES = """
    SELECT string_agg(quote_ident(attname), ', '), string_agg(quote_literal(CASE
        WHEN typname = 'uuid' THEN repeat('0', 32) WHEN typname = 'time' THEN '00:00'
        WHEN typcategory = 'D' THEN 'epoch' ELSE '0' END), ', ')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = %(table)s::regclass AND attnotnull AND attnum > 0
"""


def scrub(warehouse: Warehouse, session: Session) -> str | None:
    """Returns what keeps the deleted rows alive, if anything does: a rewrite copies each row that anyone may see."""
    # The transaction that deleted the rows also wrote that a scrub is owed.
    owing = f"SELECT xmin::text FROM {warehouse.name(META.schema, META.name)} WHERE name = %(name)s"
    ((xid,),) = session.rows(owing, name=metadata.SCRUB)
    if older := _older_than(session, xid):
        return f"older transactions end ({older})"
    for table in postgres_tables.all_tables(warehouse):
        try:
            if not warehouse.altering(partial(_rewrite, warehouse, session, table, xid)):
                return "Postgres lets go of the rows that it keeps for older transactions"
        except WarehouseError as error:
            if error.problems[0].code != LOCKED:
                raise
            return f"other sessions let go of their locks on {table.name}"
    return None


@tenacity.retry(
    retry=tenacity.retry_if_result(bool),
    stop=tenacity.stop_after_delay(_GRACE_SECONDS),
    wait=tenacity.wait_fixed(0.2),
    retry_error_callback=lambda state: state.outcome and state.outcome.result(),
)
def _older_than(session: Session, xid: str) -> str:
    return "; ".join(sorted(name for (name,) in session.rows(_OLDER, xid=xid)))


def _rewrite(warehouse: Warehouse, session: Session, table: sa.Table, xid: str) -> bool:
    """Returns whether the rewrite dropped what the transaction `xid` deleted."""
    name = warehouse.name(table.schema, table.name)
    # An index on an expression has statistics of its own, which outlast the last row that it covers.
    remade = dict(session.rows(_EXPRESSION_INDEXES, table=name))
    for index in remade:
        warehouse.execute(f"DROP INDEX {index}")
    # CLUSTER does what VACUUM FULL does, and can do it in a transaction. It wants an index to sort by.
    order = warehouse.name(_ANY_ORDER)
    warehouse.execute(f"CREATE INDEX {order} ON {name} ((0)); CLUSTER {name} USING {order}")
    warehouse.execute(f"DROP INDEX {warehouse.name(table.schema, _ANY_ORDER)}")
    for creation in remade.values():
        warehouse.execute(creation)
    _replace_statistics(warehouse, session, name)
    # A rewrite records the oldest transaction whose view it kept.
    is_past = "SELECT age(relfrozenxid) < age(%(xid)s::xid) FROM pg_class WHERE oid = %(table)s::regclass"
    return bool(session.rows(is_past, xid=xid, table=name)[0][0])


def _replace_statistics(warehouse: Warehouse, session: Session, name: str) -> None:
    """ANALYZE leaves an empty table's statistics as they were, so such a table gets a blank row for the moment."""
    if session.rows(f"SELECT FROM {name} LIMIT 1") or not session.rows(_HAS_STATISTICS, table=name):
        warehouse.execute(f"ANALYZE {name}")
    else:
        ((columns, values),) = session.rows(_BLANK_VALUES, table=name)
        warehouse.execute(f"INSERT INTO {name} ({columns}) VALUES ({values}); ANALYZE {name}; DELETE FROM {name}")
