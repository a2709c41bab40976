"""Finds the Postgres views that depend on what is to change, drops them, and makes them again as they were."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import LOCKED, UNREACHABLE, Warehouse, has_code
from rowcall.contracts.errors import DefinitionError, Problem, WarehouseError

# The targets that are views, and every view that stands on a target, with what it takes to make each again.
_STANDING = """
    WITH RECURSIVE targets (oid, name) AS (VALUES {targets}), standing (oid, depth) AS (
        SELECT oid, 0 FROM targets WHERE name IS NULL
        UNION SELECT rule.ev_class, 1 FROM targets
            JOIN pg_attribute ON attrelid = targets.oid AND attname = targets.name
            JOIN pg_depend ON (refobjid, refobjsubid) = (attrelid, attnum) AND classid = 'pg_rewrite'::regclass
            JOIN pg_rewrite rule ON rule.oid = objid AND rule.ev_class <> targets.oid
        UNION SELECT rule.ev_class, depth + 1 FROM standing
            JOIN pg_depend used ON used.refobjid = standing.oid AND used.classid = 'pg_rewrite'::regclass
            JOIN pg_rewrite rule ON rule.oid = used.objid AND rule.ev_class <> standing.oid
    )
    SELECT format('%I.%I', nspname, relname) AS name, relname::text AS bare_name,
        CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS kind,
        coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '') AS options,
        pg_get_viewdef(c.oid) AS query, quote_ident(pg_get_userbyid(relowner)) AS owner,
        coalesce(obj_description(c.oid, 'pg_class'), '') AS comment,
        CASE WHEN NOT pg_has_role(relowner, 'USAGE') THEN 'yes' END AS is_foreign,
        (SELECT string_agg(format('GRANT %s%s ON %I.%I TO %s%s;', privilege_type, columns, nspname, relname,
                CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), E'\\n')
            FROM (SELECT relacl AS acl, '' AS columns
                UNION ALL SELECT attacl, format(' (%I)', attname) FROM pg_attribute WHERE attrelid = c.oid) AS lists,
                aclexplode(acl)) AS grants,
        concat(
            (SELECT string_agg(pg_get_indexdef(indexrelid) || ';', ' ') FROM pg_index WHERE indrelid = c.oid),
            (SELECT string_agg(pg_get_triggerdef(oid) || ';', ' ') FROM pg_trigger WHERE tgrelid = c.oid),
            (SELECT string_agg(pg_get_ruledef(oid), ' ') FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1'),
            (SELECT string_agg(format('COMMENT ON COLUMN %I.%I.%I IS %L;', nspname, relname, attname,
                col_description(c.oid, attnum)), ' ') FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)
        ) AS trimmings
    FROM (SELECT oid, max(depth) AS depth FROM standing GROUP BY oid) AS found
        JOIN pg_class c ON c.oid = found.oid AND relkind IN ('v', 'm')
        JOIN pg_namespace n ON n.oid = relnamespace
    ORDER BY depth, c.oid
"""
_DETAILS = ("name", "bare_name", "kind", "options", "query", "owner", "comment", "is_foreign", "grants", "trimmings")
_GRANTEES = """
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS name
    FROM pg_class, aclexplode(relacl) WHERE oid = {relation}::regclass AND grantee <> relowner
"""
SavedView = dict[str, Any]
"""A view's `_DETAILS`: all that it takes to make it again."""


class BlockingViewsError(DefinitionError):
    """A change cannot be made while these views exist."""

    def __init__(self, views: str, message: str) -> None:
        super().__init__(Problem("view_depends_on_change", message))
        self.views = views


class Target(NamedTuple):
    """A table or view that is to go, or one of its columns that is to go or change its type."""

    relation: str
    column: str | None = None


def catalog_rows(warehouse: Warehouse, query: str, *columns: str) -> list[dict[str, Any]]:
    """Run a query on Postgres' catalog. All its `columns` are text."""
    text = sa.text(query.replace(":", r"\:")).columns(*(sa.column(name, sa.Text) for name in columns))
    return warehouse.rows(sa.select(text.subquery()))


def regclass(warehouse: Warehouse, table: sa.Table) -> str:
    return f"{warehouse.literal(warehouse.table_name(table))}::regclass"


def dependent_views(warehouse: Warehouse, targets: Sequence[Target]) -> list[SavedView]:
    """The views among the targets, and all that depend on any target, in the order to create them."""
    rows = (f"({warehouse.literal(name)}::regclass::oid, {warehouse.literal(column)})" for name, column in targets)
    return catalog_rows(warehouse, _STANDING.format(targets=", ".join(rows)), *_DETAILS) if targets else []


def lift(warehouse: Warehouse, targets: Sequence[Target]) -> list[SavedView]:
    """Drop the views that are in the way of a change to the targets, and return them for `restore`."""
    standing = dependent_views(warehouse, targets)
    if foreign := [f"{view['name']} (of {view['owner']})" for view in standing if view["is_foreign"]]:
        message = (
            f"This change alters a column that other roles' views use, so none was made: {', '.join(foreign)}. Have"
            " them dropped and made again afterwards, or moved to a read contract's view, whose columns never change."
        )
        raise BlockingViewsError(", ".join(foreign), message)
    for view in reversed(standing):
        _execute(warehouse, view, f"DROP {view['kind']} {view['name']}")
    return standing


def restore(warehouse: Warehouse, view: SavedView) -> None:
    named = f"{view['kind']} {view['name']}"
    _execute(warehouse, view, f"CREATE {named}{view['options']} AS {view['query']} {view['trimmings']}")
    warehouse.execute(f"ALTER {named} OWNER TO {view['owner']}")
    if view["comment"]:
        warehouse.execute(f"COMMENT ON {named} IS {warehouse.literal(view['comment'])}")
    restore_grants(warehouse, view)


def restore_grants(warehouse: Warehouse, view: SavedView) -> None:
    """Give a view exactly the grants that it had. Default privileges would bring back ones that were revoked."""
    revoke_all(warehouse, view["name"])
    if view["grants"]:
        _execute(warehouse, view, view["grants"])


def revoke_all(warehouse: Warehouse, relation: str) -> list[str]:
    """Revoke every other role's access to a table or view. Returns those roles."""
    query = _GRANTEES.format(relation=warehouse.literal(relation))
    if roles := [row["name"] for row in catalog_rows(warehouse, query, "name")]:
        warehouse.execute(f"REVOKE ALL ON {relation} FROM {', '.join(roles)} CASCADE")
    return roles


def _execute(warehouse: Warehouse, view: SavedView, statement: str) -> None:
    try:
        warehouse.execute(statement)
    except WarehouseError as error:
        if has_code(error, LOCKED, UNREACHABLE):
            raise
        message = f"This change would break {view['name']} or what stands on it, so none was made. {error}"
        raise BlockingViewsError(view["name"], message) from error
