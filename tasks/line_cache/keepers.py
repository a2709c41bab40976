"""What the warehouse holds of a source's lines: for each record or entity, the line that it stands on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import ENTITY_RECORDS, IDENTIFIERS, POSITIONS
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.tasks.batch import PLACE_BITS, Batch
from rowcall.tasks.entities.fields import RANKING, ranked


class Standing(NamedTuple):
    revisions: list[int]
    """The source's."""
    odd_leads: pl.DataFrame
    """The leads that are shared, or are not the founders of their entities."""
    rows: dict[str, pl.DataFrame]
    """By dataset."""


def read_standing(warehouse: Warehouse, batch: Batch, revisions: list[int], describes: bool) -> Standing:
    odd = _odd_leads(warehouse)
    datasets = (each.dataset for each in batch.mappings if not each.writes_entities)
    rows = {each.id: _of_dataset(store_of(warehouse, each), revisions) for each in datasets}
    return Standing(revisions, odd, rows | ({LEGAL_ENTITY: _of_entities(warehouse, odd)} if describes else {}))


def _of_dataset(store: RecordStore, revisions: Sequence[int]) -> pl.DataFrame:
    """The `anchor`, true `_order` and `_subject` of the live records that these revisions last had."""
    live = store.live
    later = sa.and_(POSITIONS.c.scope == store.dataset.id, POSITIONS.c[KEY] == live.c[KEY])
    order: Any = sa.func.coalesce(POSITIONS.c["_order"], live.c["_order"])
    query = sa.select(order.label("_order"), live.c["_subject"]).select_from(live.outerjoin(POSITIONS, later))
    stored = store.warehouse.integers(query.where(*store.own(live), order.op(">>")(PLACE_BITS).in_(revisions)))
    return Repeats(store.warehouse, store.dataset.id).advanced(stored.with_columns(anchor="_order"))


def _odd_leads(warehouse: Warehouse) -> pl.DataFrame:
    lead, entity, is_shared = IDENTIFIERS.c.lead, IDENTIFIERS.c.entity, IDENTIFIERS.c.is_shared
    query = sa.select(lead.label("_subject"), entity, is_shared)
    return warehouse.frame(query.where(lead.is_not(None), (lead != entity) | is_shared))


def with_entities(rows: pl.DataFrame, odd: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(entity=rows["_subject"].replace(odd["_subject"], odd["entity"]))


def _of_entities(warehouse: Warehouse, odd: pl.DataFrame) -> pl.DataFrame:
    """Every entity record. One that `is_best` of its kind stays so when it moves on, and no field changes."""
    stored = warehouse.frame(sa.select(*(ENTITY_RECORDS.c[name] for name in ("_subject", *RANKING))))
    stored = with_entities(Repeats(warehouse, LEGAL_ENTITY).advanced(stored.with_columns(anchor="_order")), odd)
    if stored["entity"].n_unique() == stored.height:
        return stored.with_columns(is_best=True)
    return ranked(stored, "entity").with_columns(
        is_best=(pl.col("entity") * 2 + pl.col("_is_record")).is_first_distinct()
    )
