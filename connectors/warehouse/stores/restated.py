"""The live versions whose `entity` fields a merge, a split or an erasure changed, until webhooks are told of them."""

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.tables import RESTATED


def add(warehouse: Warehouse, dataset: str, record_ids: pl.Series) -> None:
    if record_ids.len():
        warehouse.append(RESTATED, record_ids.to_frame("record_id"), dataset=dataset)


def waiting(warehouse: Warehouse) -> pl.DataFrame:
    """The `dataset` and `record_id` of each."""
    return warehouse.frame(sa.select(RESTATED).distinct())


def clear(warehouse: Warehouse) -> None:
    warehouse.execute(RESTATED.delete())
