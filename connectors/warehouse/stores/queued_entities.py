"""Remembers how far the entities' webhooks have been told, and finds what has changed since.

That is a place in the change log, and the entity that each primary id then had. Neither is kept without a webhook.
"""

from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import changes, metadata
from rowcall.connectors.warehouse.stores.changes import Cursor
from rowcall.connectors.warehouse.tables import CHANGE, ENTITIES, IDENTIFIERS, QUEUED_ENTITIES, REDIRECTS

_THEN = sa.select(QUEUED_ENTITIES)
_NOW = sa.select(IDENTIFIERS.c.lead, IDENTIFIERS.c.entity).where(
    IDENTIFIERS.c.lead.is_not(None), IDENTIFIERS.c.entity.is_not(None)
)


class EntityChanges(NamedTuple):
    written: pl.DataFrame
    """Each `entity` that `is_new` or has other fields. A new one may be `split_from` another."""
    gone: pl.DataFrame
    """Each `entity` that is no more, with the id that it was `merged_into`, if any."""


def keep_track(warehouse: Warehouse, is_wanted: bool) -> None:
    """Starts to keep track from the entities as they are now, or stops."""
    if is_wanted == (metadata.ENTITIES_QUEUED_TO.find(warehouse) is not None):
        return
    with warehouse.transaction():
        if is_wanted:
            warehouse.execute(QUEUED_ENTITIES.insert().from_select(["lead", "entity"], _NOW))
            metadata.ENTITIES_QUEUED_TO.write(warehouse, Cursor.now(warehouse).number)
        else:
            warehouse.execute(QUEUED_ENTITIES.delete())
            metadata.ENTITIES_QUEUED_TO.remove(warehouse)


def is_behind(warehouse: Warehouse) -> bool:
    since = metadata.ENTITIES_QUEUED_TO.find(warehouse)
    return since is not None and changes.last_number(warehouse, changes.ENTITIES) > since


def take_changes(warehouse: Warehouse) -> EntityChanges:
    """Returns the changes since the last call. The caller must queue them in the same transaction."""
    since = metadata.ENTITIES_QUEUED_TO.read(warehouse)
    left, joined = (warehouse.frame(sa.except_(*pair)) for pair in ((_THEN, _NOW), (_NOW, _THEN)))
    written = warehouse.frame(sa.select(ENTITIES.c.entity).where(ENTITIES.c[CHANGE] > since)).sort("entity")
    known = warehouse.matching(sa.select(QUEUED_ENTITIES.c.entity), QUEUED_ENTITIES.c.entity, written["entity"])
    written = written.with_columns(is_new=~pl.col("entity").is_in(known["entity"].implode()))
    moved = joined.join(left.select("lead", split_from="entity"), on="lead").sort("lead").unique("entity", keep="first")
    parted = moved.select("entity", "split_from", is_new=True)

    losing = left["entity"].unique().sort()
    staying = warehouse.matching(sa.select(ENTITIES.c.entity), ENTITIES.c.entity, losing)
    gone = losing.to_frame().join(staying, on="entity", how="anti", maintain_order="left")
    redirects = sa.select(REDIRECTS.c.lead.label("entity"), REDIRECTS.c.legal_entity_id.label("merged_into"))
    merged = warehouse.matching(redirects, REDIRECTS.c.lead, gone["entity"])

    warehouse.delete(QUEUED_ENTITIES, left.select("lead"))
    warehouse.append(QUEUED_ENTITIES, joined)
    metadata.ENTITIES_QUEUED_TO.write(warehouse, Cursor.now(warehouse).number)
    return EntityChanges(
        written.join(parted, on=["entity", "is_new"], how="left", maintain_order="left"),
        gone.join(merged, on="entity", how="left", maintain_order="left"),
    )
