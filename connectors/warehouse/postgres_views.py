"""Postgres' `analytics` schema, and keeping users' grants and own views while the tables under them change."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.ddl import column_moves
from rowcall.connectors.warehouse.records import store_of
from rowcall.connectors.warehouse.views import ANALYTICS, View
from rowcall.contracts.definitions.dataset_checks import HISTORY
from rowcall.contracts.errors import DefinitionError, WarehouseError
from rowcall.contracts.evolution import Evolution

_MARK = "Made by Rowcall. "
# Every view that is Rowcall's or stands on one of the altered tables, with what it takes to make it again.
_STANDING = """
    WITH RECURSIVE standing (oid, depth) AS (
        SELECT oid, 0 FROM pg_class WHERE oid = ANY (ARRAY[{tables}]::regclass[])
        UNION SELECT oid, 1 FROM pg_class
            WHERE relnamespace = '{schema}'::regnamespace AND starts_with(obj_description(oid, 'pg_class'), '{mark}')
        UNION SELECT rule.ev_class, depth + 1 FROM standing
            JOIN pg_depend used ON used.refobjid = standing.oid AND used.classid = 'pg_rewrite'::regclass
            JOIN pg_rewrite rule ON rule.oid = used.objid AND rule.ev_class <> standing.oid
    )
    SELECT format('%I.%I', nspname, relname) AS name, relname::text AS bare_name,
        CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS kind,
        coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '') AS options,
        pg_get_viewdef(c.oid) AS query, quote_ident(pg_get_userbyid(relowner)) AS owner,
        obj_description(c.oid, 'pg_class') AS comment,
        (SELECT string_agg(format('GRANT %s%s ON %I.%I TO %s%s;', privilege_type, columns, nspname, relname,
                CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), ' ')
            FROM (SELECT relacl AS acl, '' AS columns
                UNION ALL SELECT attacl, format(' (%I)', attname) FROM pg_attribute WHERE attrelid = c.oid) AS lists,
                aclexplode(acl)) AS grants,
        (SELECT string_agg(pg_get_indexdef(indexrelid) || ';', ' ') FROM pg_index WHERE indrelid = c.oid) AS indexes
    FROM (SELECT oid, max(depth) AS depth FROM standing GROUP BY oid) AS found
        JOIN pg_class c ON c.oid = found.oid AND relkind IN ('v', 'm')
        JOIN pg_namespace n ON n.oid = relnamespace
    ORDER BY depth, c.oid
"""
_DETAILS = ("name", "bare_name", "kind", "options", "query", "owner", "comment", "grants", "indexes")


@contextmanager
def views_replaced(warehouse: Warehouse, views: Sequence[View], changes: Sequence[Evolution]) -> Iterator[None]:
    """Lift the views for the time of the block, then put Rowcall's new ones and the users' own back."""
    warehouse.execute(sa.schema.CreateSchema(ANALYTICS, if_not_exists=True))
    for change in changes:
        _carry_renames(warehouse, change)
    tables = (
        warehouse.inline(sa.literal(warehouse.name(each.schema, each.name)))
        for store in (store_of(warehouse, change.before) for change in changes)
        for each in (store.live, store.past)
    )
    found = _STANDING.format(tables=", ".join(tables), schema=ANALYTICS, mark=_MARK).replace(":", r"\:")
    standing = warehouse.rows(
        sa.select(sa.text(found).columns(*(sa.column(name, sa.Text) for name in _DETAILS)).subquery())
    )
    for view in reversed(standing):
        warehouse.execute(f"DROP {view['kind']} {view['name']}")
    yield
    for view in views:
        _create(warehouse, view)
    names = {view.name for view in views}
    for view in standing:
        is_ours = (view["comment"] or "").startswith(_MARK)
        if not is_ours:
            _restore(warehouse, view)
        if view["grants"] and (not is_ours or view["bare_name"] in names):
            warehouse.execute(view["grants"])


def _carry_renames(warehouse: Warehouse, change: Evolution) -> None:
    """Postgres rewrites the views that stand on a renamed column, and keeps their own columns' names."""
    public = {each.column for each in change.before.fields if not each.is_restricted}
    for view in (change.before.id, change.before.id + HISTORY) if not change.refusals else ():
        there = set(public) if warehouse.has_table(sa.Table(view, sa.MetaData(), schema=ANALYTICS)) else set()
        for old, new in column_moves(change):
            if old in there:
                there = there - {old} | {new}
                renaming = f"RENAME COLUMN {warehouse.name(old)} TO {warehouse.name(new)}"
                warehouse.execute(f"ALTER VIEW {warehouse.name(ANALYTICS, view)} {renaming}")


def _create(warehouse: Warehouse, view: View) -> None:
    name = warehouse.name(ANALYTICS, view.name)
    # As a barrier, so that an analyst's own function cannot see the rows that the view leaves out.
    barrier = " WITH (security_barrier)" if view.name == "legal_entity_identifications" else ""
    warehouse.execute(f"CREATE VIEW {name}{barrier} AS {warehouse.inline(view.query)}")
    warehouse.execute(view.comments(warehouse, "VIEW", name, _MARK))


def _restore(warehouse: Warehouse, view: dict[str, Any]) -> None:
    named = f"{view['kind']} {view['name']}"
    try:
        warehouse.execute(f"CREATE {named}{view['options']} AS {view['query']} {view['indexes'] or ''}")
    except WarehouseError as error:
        if error.problems[0].code == "warehouse_unreachable":
            raise
        message = (
            f"This change would break your view {view['name']}, so none was made. Change or drop the view. {error}"
        )
        raise DefinitionError.of("view_depends_on_change", message) from error
    warehouse.execute(f"ALTER {named} OWNER TO {view['owner']}")
    if view["comment"]:
        warehouse.execute(f"COMMENT ON {named} IS {warehouse.inline(sa.literal(view['comment']))}")
