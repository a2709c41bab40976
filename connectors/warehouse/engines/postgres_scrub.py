"""Removing deleted rows from Postgres' files and statistics."""

from datetime import timedelta
from functools import partial

import sqlalchemy as sa
import tenacity

from rowcall.connectors.warehouse.base import LOCKED, UNREACHABLE, Warehouse, has_code
from rowcall.connectors.warehouse.engines.postgres_locks import SESSION_NAME
from rowcall.connectors.warehouse.engines.postgres_session import Session
from rowcall.connectors.warehouse.schema import postgres_tables
from rowcall.connectors.warehouse.schema.postgres_dependents import BlockingViewsError, Target
from rowcall.connectors.warehouse.schema.postgres_views import set_aside
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.tables import META
from rowcall.contracts.errors import WarehouseError

_GRACE_SECONDS = 2
_RETRY_PATIENCE = timedelta(seconds=2)
# Sessions, slots and prepared transactions that may still see rows that `xid` deleted. Writers in any database count.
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
_COLUMNS_WITH_STATISTICS = """
    SELECT attname, format_type(atttypid, atttypmod) || coalesce(' COLLATE ' || collation_for, '')
    FROM pg_attribute JOIN pg_stats USING (attname), LATERAL (
        SELECT nullif(attcollation, 0)::regcollation::text AS collation_for) AS collations
    WHERE attrelid = %(table)s::regclass AND NOT inherited
        AND format('%%I.%%I', schemaname, tablename) = (pg_identify_object('pg_class'::regclass, attrelid, 0)).identity
        AND (most_common_vals IS NOT NULL OR histogram_bounds IS NOT NULL)
"""


def next_transaction(session: Session) -> str:
    """A transaction id that is higher than every ended transaction's, and no higher than any future one's."""
    return str(session.rows("SELECT (txid_snapshot_xmax(txid_current_snapshot()) % 4294967296)::text")[0][0])


def scrub(warehouse: Warehouse, session: Session, first_xid: str) -> str | None:
    """Rewrite every table and its statistics. Returns what the scrub has to wait for, or None if it is complete.

    `first_xid` is where this run's transactions begin. A scrub left over from an earlier run waits only briefly for
    locks, so that one idle reader does not stall every load.
    """
    # The transaction that deleted the rows also wrote the scrub's row in `meta`, so that row's xmin is its id.
    meta = warehouse.table_name(META)
    owing = f"SELECT xmin::text, age(xmin) > age(%(first)s::xid) FROM {meta} WHERE name = %(name)s"
    ((xid, is_retry),) = session.rows(owing, name=metadata.SCRUB_STATE.name, first=first_xid)
    if older := _older_than(session, xid):
        return f"older transactions end ({older})"
    patience, awaited = _RETRY_PATIENCE if is_retry else None, None
    for table in postgres_tables.all_tables(warehouse):
        try:
            if not warehouse.altering(partial(_rewrite, warehouse, session, table, xid), patience):
                return "Postgres lets go of the rows that it keeps for older transactions"
            if obstacle := _drop_statistics_if_empty(warehouse, session, table, patience):
                awaited = f"{table.name} has a row again, or its statistics can be dropped ({obstacle})"
        except WarehouseError as error:
            if not has_code(error, LOCKED):
                raise
            return f"other sessions let go of their locks on {table.name}"
    return awaited


@tenacity.retry(
    retry=tenacity.retry_if_result(bool),
    stop=tenacity.stop_after_delay(_GRACE_SECONDS),
    wait=tenacity.wait_fixed(0.2),
    retry_error_callback=lambda state: state.outcome and state.outcome.result(),
)
def _older_than(session: Session, xid: str) -> str:
    """Name whatever can still see the rows that the transaction `xid` deleted, after a short wait for it to end."""
    return "; ".join(sorted(name for (name,) in session.rows(_OLDER, xid=xid)))


def _rewrite(warehouse: Warehouse, session: Session, table: sa.Table, xid: str) -> bool:
    """Copy a table into new files and analyze it. Returns whether that dropped what the transaction `xid` deleted."""
    name = warehouse.table_name(table)
    # Recreate expression indexes: they have their own statistics, which remain after their last row is deleted.
    remade = dict(session.rows(_EXPRESSION_INDEXES, table=name))
    for index in remade:
        warehouse.execute(f"DROP INDEX {index}")
    # CLUSTER does what VACUUM FULL does, and can do it in a transaction. It wants an index to sort by.
    order = warehouse.name(_ANY_ORDER)
    warehouse.execute(f"CREATE INDEX {order} ON {name} ((0)); CLUSTER {name} USING {order}")
    warehouse.execute(f"DROP INDEX {warehouse.name(table.schema, _ANY_ORDER)}")
    for creation in remade.values():
        warehouse.execute(creation)
    warehouse.execute(f"ANALYZE {name}")
    # `relfrozenxid` is now the oldest transaction for which the rewrite kept rows. It must be newer than `xid`.
    is_past = "SELECT age(relfrozenxid) < age(%(xid)s::xid) FROM pg_class WHERE oid = %(table)s::regclass"
    return bool(session.rows(is_past, xid=xid, table=name)[0][0])


def _drop_statistics_if_empty(
    warehouse: Warehouse, session: Session, table: sa.Table, patience: timedelta | None
) -> str | None:
    """Drop the statistics of an empty table, which ANALYZE leaves as they were. Returns what prevents it, if anything.

    The only way for a table's owner to drop a column's statistics is ALTER ... TYPE, even to the same type.
    """
    name = warehouse.table_name(table)
    types = dict(session.rows(_COLUMNS_WITH_STATISTICS, table=name))
    if not types or session.rows(f"SELECT FROM {name} LIMIT 1"):
        return None

    def set_types() -> None:
        clauses = (f"ALTER {warehouse.name(column)} TYPE {kind}" for column, kind in types.items())
        with set_aside(warehouse, [Target(name, column) for column in types]):
            warehouse.execute(f"ALTER TABLE {name} {', '.join(clauses)}")

    try:
        warehouse.altering(set_types, patience)
    except BlockingViewsError as error:
        return f"these views use its columns: {error.views}"
    except WarehouseError as error:
        if has_code(error, LOCKED, UNREACHABLE):
            raise
        return str(error.__cause__).splitlines()[0]
    return None
