"""The steps of the upgrade to format 2 that only Postgres needs."""

import logging
from collections import defaultdict

import sqlalchemy as sa

from rowcall.connectors.warehouse.engines import postgres_tables
from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema import postgres_views
from rowcall.connectors.warehouse.schema.postgres_dependents import Target, catalog_rows, regclass, revoke_all
from rowcall.connectors.warehouse.schema.tables import INDEXES
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import SHARED_TABLE, RecordStore, store_of

log = logging.getLogger("rowcall")


def upgrade(warehouse: Warehouse) -> None:
    stores = [store_of(warehouse, dataset) for dataset in registry.registered(warehouse).values()]
    live = {store.live.name: store.live for store in stores}
    tables = [live.get(table.fullname, table) for table in postgres_tables.all_tables(warehouse)]
    _drop_indexes(warehouse, list(filter(postgres_tables.is_bulk_loaded, tables)))
    _make_payloads_jsonb(warehouse, stores)
    _add_keys(warehouse, tables)
    _make_indexes(warehouse, stores)
    _take_access_away(warehouse, tables)


def _drop_indexes(warehouse: Warehouse, tables: list[sa.Table]) -> None:
    """Keys take the place of some of Rowcall's indexes, and others change their kind."""
    query = f"""
        SELECT indexrelid::regclass::text AS name FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid IN ({", ".join(regclass(warehouse, table) for table in tables)})
            AND relname ~ '_[0-9a-f]{{12}}$' AND NOT indisunique
    """
    for index in catalog_rows(warehouse, query, "name"):
        warehouse.execute(f"DROP INDEX {index['name']}")


def _make_payloads_jsonb(warehouse: Warehouse, stores: list[RecordStore]) -> None:
    shared = [store for store in stores if store.live.name == SHARED_TABLE][:1]
    tables = [warehouse.name(table.schema, table.name) for store in shared for table in (store.live, store.past)]
    with postgres_views.set_aside(warehouse, [Target(table, "payload") for table in tables]):
        for table in tables:
            warehouse.execute(f"ALTER TABLE {table} ALTER payload TYPE jsonb")


def _add_keys(warehouse: Warehouse, tables: list[sa.Table]) -> None:
    for table in tables:
        postgres_tables.add_row_id(warehouse, table)
        clauses = postgres_tables.key_clauses(warehouse, table)
        warehouse.execute(f"ALTER TABLE {warehouse.name(table.schema, table.name)} {clauses}")
        if table.schema is None:
            warehouse.require_values(table)


def _make_indexes(warehouse: Warehouse, stores: list[RecordStore]) -> None:
    for column, where in INDEXES:
        warehouse.index(column.table, [column], where)
    for store in stores:
        store.ensure_indexes()


def _take_access_away(warehouse: Warehouse, tables: list[sa.Table]) -> None:
    """Postgres does not record whether a grant came from default privileges, so all of them go."""
    lost = defaultdict(list)
    for table in tables:
        name = warehouse.name(table.schema, table.name)
        for role in revoke_all(warehouse, name):
            lost[role].append(name.replace('"', ""))
    for role, names in sorted(lost.items()):
        log.warning(
            "The upgrade takes away the access of %s to tables that may hold restricted values. Point it at the"
            " analytics views, or grant it by name what it needs of: %s",
            role,
            ", ".join(reversed(names)),
        )
