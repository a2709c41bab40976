"""The steps of the upgrade to format 2 that only Postgres needs."""

import logging
from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.schema import postgres_dependents, postgres_tables, postgres_views
from rowcall.connectors.warehouse.schema.postgres_dependents import BlockingViewsError, Target, catalog_rows, regclass
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import SHARED_TABLE, RecordStore, build_indexes, store_of
from rowcall.contracts.errors import DefinitionError

log = logging.getLogger("rowcall")

# Who may read each view that reaches the tables other than through one of Rowcall's views, which hide what they must.
_VIEW_READERS = f"""
    WITH RECURSIVE exposing (oid) AS (
        SELECT unnest(ARRAY[{{tables}}])::oid
        UNION SELECT ev_class FROM exposing
            JOIN pg_depend ON refobjid = exposing.oid AND classid = 'pg_rewrite'::regclass
            JOIN pg_rewrite rule ON rule.oid = objid
        WHERE NOT starts_with(coalesce(obj_description(ev_class, 'pg_class'), ''), '{postgres_views.VIEW_MARK}')
    )
    SELECT DISTINCT c.oid::regclass::text AS view,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role,
        CASE WHEN pg_has_role(relowner, 'USAGE') AND grantee IN (
            SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl
            WHERE defaclrole = relowner AND defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace)
        ) THEN 'yes' END AS is_by_default
    FROM exposing JOIN pg_class c USING (oid),
        LATERAL (SELECT relacl AS acl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) AS lists,
        aclexplode(acl)
    WHERE relkind IN ('v', 'm') AND grantee <> relowner ORDER BY 1, 2
"""


def upgrade(warehouse: Warehouse) -> None:
    stores = [store_of(warehouse, dataset) for dataset in registry.registered(warehouse).values()]
    live = {store.live.name: store.live for store in stores}
    tables = [live.get(table.fullname, table) for table in postgres_tables.all_tables(warehouse)]
    _drop_indexes(warehouse, list(filter(postgres_tables.is_bulk_loaded, tables)))
    _make_payloads_jsonb(warehouse, stores)
    _add_keys(warehouse, tables)
    build_indexes(warehouse, [store.dataset for store in stores])
    _take_access_away(warehouse, tables)


def _drop_indexes(warehouse: Warehouse, tables: list[sa.Table]) -> None:
    """Drop the indexes of format 1. Keys take the place of some, and others change their kind."""
    query = f"""
        SELECT indexrelid::regclass::text AS name FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid IN ({", ".join(regclass(warehouse, table) for table in tables)})
            AND relname ~ '_[0-9a-f]{{12}}$' AND NOT indisunique
    """
    for index in catalog_rows(warehouse, query, "name"):
        warehouse.execute(f"DROP INDEX {index['name']}")


def _make_payloads_jsonb(warehouse: Warehouse, stores: list[RecordStore]) -> None:
    shared = [store for store in stores if store.live.name == SHARED_TABLE][:1]
    tables = [warehouse.table_name(table) for store in shared for table in (store.live, store.past)]
    try:
        with postgres_views.set_aside(warehouse, [Target(table, "payload") for table in tables]):
            for table in tables:
                warehouse.execute(f"ALTER TABLE {table} ALTER payload TYPE jsonb")
    except BlockingViewsError as error:
        message = (
            "The upgrade makes `records.payload` jsonb, and cannot carry over these views that use it:"
            f" {error.views}. Nothing was changed. Have them dropped, run again, and then make them again for jsonb."
        )
        raise DefinitionError.of("view_depends_on_change", message) from error


def _add_keys(warehouse: Warehouse, tables: list[sa.Table]) -> None:
    for table in tables:
        postgres_tables.add_row_id(warehouse, table)
        clauses = postgres_tables.key_clauses(warehouse, table)
        warehouse.execute(f"ALTER TABLE {warehouse.table_name(table)} {clauses}")
        if table.schema is None:
            postgres_tables.require_values(warehouse, table, now_optional=())


def _take_access_away(warehouse: Warehouse, tables: list[sa.Table]) -> None:
    """Revoke all grants on the tables, with a warning. Postgres does not record which came from default privileges."""
    lost = defaultdict(list)
    for table in tables:
        name = warehouse.table_name(table)
        for role in postgres_dependents.revoke_all(warehouse, name):
            lost[role].append(name.replace('"', ""))
    for view, role in _close_views(warehouse, tables):
        lost[role].append(view)
    for role, names in sorted(lost.items()):
        log.warning(
            "The upgrade takes away the access of %s to tables and views that may hold restricted values. Point it at"
            " the analytics views, or grant it by name what it needs of: %s",
            role,
            ", ".join(reversed(names)),
        )


def _close_views(warehouse: Warehouse, tables: list[sa.Table]) -> Iterator[tuple[str, str]]:
    """Revoke what default privileges granted on users' views of the tables. Yields each view and role.

    A view is read with its owner's rights, so closing the tables does not close it. Other grants get a warning.
    """
    # Those with no columns here are past tables and interfaces' tables. The latter hold no restricted value.
    sensitive = (regclass(warehouse, table) for table in tables if table.c or table.name.endswith("_past"))
    query = _VIEW_READERS.format(tables=", ".join(sensitive))
    for grant in catalog_rows(warehouse, query, "view", "role", "is_by_default"):
        view, role = grant["view"], grant["role"]
        if grant["is_by_default"]:
            warehouse.execute(f"REVOKE ALL ON {view} FROM {role} CASCADE")
            yield view, role
        else:
            log.warning("%s keeps its access to the view %s, which may show restricted values.", role, view)
