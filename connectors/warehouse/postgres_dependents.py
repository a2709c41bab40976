"""Views that stand in the way of a change on Postgres: finding them, and putting them back as they were."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.contracts.errors import DefinitionError, WarehouseError

# The named relations' views, and every view that stands on them, with what it takes to make each again.
_STANDING = """
    WITH RECURSIVE standing (oid, depth) AS (
        SELECT oid, 0 FROM pg_class WHERE oid = ANY (ARRAY[{relations}]::regclass[])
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
_DETAILS = ("name", "bare_name", "kind", "options", "query", "owner", "comment", "grants", "trimmings")
_GRANTEES = """
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS name
    FROM pg_class, aclexplode(relacl) WHERE oid = {view}::regclass AND grantee <> relowner
"""
Lifted = dict[str, Any]


def catalog_rows(warehouse: Warehouse, query: str, *columns: str) -> list[dict[str, Any]]:
    text = sa.text(query.replace(":", r"\:")).columns(*(sa.column(name, sa.Text) for name in columns))
    return warehouse.rows(sa.select(text.subquery()))


def lift(warehouse: Warehouse, relations: Sequence[str]) -> list[Lifted]:
    """Drop the views among these, and all that stand on any of them. Returns them in the order to make them."""
    listed = ", ".join(warehouse.inline(sa.literal(name)) for name in relations)
    standing = catalog_rows(warehouse, _STANDING.format(relations=listed), *_DETAILS)
    for view in reversed(standing):
        _execute(warehouse, view, f"DROP {view['kind']} {view['name']}")
    return standing


def restore(warehouse: Warehouse, view: Lifted) -> None:
    named = f"{view['kind']} {view['name']}"
    _execute(warehouse, view, f"CREATE {named}{view['options']} AS {view['query']} {view['trimmings']}")
    warehouse.execute(f"ALTER {named} OWNER TO {view['owner']}")
    if view["comment"]:
        warehouse.execute(f"COMMENT ON {named} IS {warehouse.inline(sa.literal(view['comment']))}")
    restore_grants(warehouse, view)


def restore_grants(warehouse: Warehouse, view: Lifted) -> None:
    """Exactly those it had: a schema's default privileges would bring back ones that were revoked."""
    for grantee in catalog_rows(warehouse, _GRANTEES.format(view=warehouse.inline(sa.literal(view["name"]))), "name"):
        warehouse.execute(f"REVOKE ALL ON {view['name']} FROM {grantee['name']}")
    if view["grants"]:
        _execute(warehouse, view, view["grants"])


def _execute(warehouse: Warehouse, view: Lifted, statement: str) -> None:
    try:
        warehouse.execute(statement)
    except WarehouseError as error:
        if error.problems[0].code == "warehouse_unreachable":
            raise
        message = f"This change would break {view['name']} or what stands on it, so none was made. {error}"
        raise DefinitionError.of("view_depends_on_change", message) from error
