"""The upgrade from warehouse format 1, which Rowcall 0.1.0 wrote, to format 2."""

from rowcall.connectors.warehouse import meta
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.redigest import redigest
from rowcall.connectors.warehouse.tables import BATCHES


def upgrade(warehouse: Warehouse) -> None:
    _upgrade_postgres_tables(warehouse)
    _add_batch_warnings(warehouse)
    redigest(warehouse)
    _outdate_views_and_outputs(warehouse)


def _upgrade_postgres_tables(warehouse: Warehouse) -> None:
    """First, since a table that is published for replication takes no update until it has a key."""
    if warehouse.serves_analysts:
        from rowcall.connectors.warehouse import postgres_upgrade

        postgres_upgrade.upgrade(warehouse)


def _add_batch_warnings(warehouse: Warehouse) -> None:
    warehouse.execute(f"ALTER TABLE {warehouse.name(BATCHES.schema, BATCHES.name)} ADD COLUMN warnings JSON")
    warehouse.execute(BATCHES.update().values(warnings="[]"))


def _outdate_views_and_outputs(warehouse: Warehouse) -> None:
    """Have the run make the views and the analytics file again, with the new columns."""
    meta.remove(warehouse, meta.APPLIED)
    meta.mark_changed(warehouse, set())
