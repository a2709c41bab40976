"""The upgrade from warehouse format 1, which Rowcall 0.1.0 wrote, to format 2."""

import json

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.schema import postgres_upgrade
from rowcall.connectors.warehouse.schema.redigest import redigest
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.tables import BATCHES, REJECTIONS


def upgrade(warehouse: Warehouse) -> None:
    # First, since a table that is published for replication takes no update until it has a key.
    if warehouse.serves_analysts:
        postgres_upgrade.upgrade(warehouse)
    _add_batch_warnings(warehouse)
    _count_rejections(warehouse)
    _upgrade_layouts(warehouse)
    redigest(warehouse)
    # Have the run make the views and the analytics file again, with the new columns.
    metadata.APPLIED_DIGEST.remove(warehouse)
    metadata.mark_changed(warehouse, set())


def _add_batch_warnings(warehouse: Warehouse) -> None:
    warehouse.execute(f"ALTER TABLE {warehouse.table_name(BATCHES)} ADD COLUMN warnings JSON")
    warehouse.execute(BATCHES.update().values(warnings="[]"))


def _count_rejections(warehouse: Warehouse) -> None:
    """Store the last rejection's number, which format 1 did only before it deleted some."""
    highest = warehouse.value(sa.select(sa.func.max(REJECTIONS.c.number).label("last"))) or 0
    metadata.LAST_REJECTION.write(warehouse, max(highest, metadata.LAST_REJECTION.read(warehouse)))


def _upgrade_layouts(warehouse: Warehouse) -> None:
    """Update each batch's stored layout. A file with an `ambiguous_number` rejection gets `doubtful_dot`."""
    is_doubted = sa.func.strpos(sa.cast(REJECTIONS.c.errors, sa.Text), "ambiguous_number") > 0
    doubted = set(warehouse.frame(sa.select(REJECTIONS.c.revision).where(is_doubted).distinct())["revision"])
    query = sa.select(BATCHES.c.number, BATCHES.c.revision, BATCHES.c.layout).where(BATCHES.c.layout.is_not(None))
    batches, shapes = warehouse.frame(query), []
    for revision, text in batches.select("revision", "layout").iter_rows():
        shape = json.loads(text) | {"nested_keys": [], "remarks": []}
        shape["layout"].pop("has_text_formulas", None)
        shape["layout"]["doubtful_dot"] |= revision in doubted
        shapes.append(json.dumps(shape))
    warehouse.update(BATCHES, batches.select("number", layout=pl.Series(shapes, dtype=pl.String)), ["number"])
