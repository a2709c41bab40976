"""Makes a beneficial owner's business, which format 1 kept in columns of its own, an `entity` field."""

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.connectors.warehouse.tables import DEFINITIONS
from rowcall.contracts.definitions.builtin import BENEFICIAL_OWNER, built_in


def upgrade(warehouse: Warehouse) -> None:
    if BENEFICIAL_OWNER not in registry.registered(warehouse):
        return
    dataset = built_in(BENEFICIAL_OWNER)
    store, entry, (business,) = store_of(warehouse, dataset), registry.entry_of(dataset), dataset.party_fields
    for table in map(warehouse.table_name, (store.live, store.past)):
        warehouse.execute(f"ALTER TABLE {table} RENAME COLUMN _business TO {warehouse.name(business.primary_column)}")
    is_its = (DEFINITIONS.c.kind == entry.kind, DEFINITIONS.c.id == entry.id)
    warehouse.execute(DEFINITIONS.update().where(*is_its).values(digest=entry.digest, definition=entry.definition))
