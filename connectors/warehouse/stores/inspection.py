"""Read-only queries for the commands that show what is stored: batches, `why` and documents."""

from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, rejection_log
from rowcall.connectors.warehouse.tables import BATCHES, CONTENTS, ENTITIES, OUTCOMES, REJECTIONS
from rowcall.contracts.reports import BatchReport


def newest_batches(warehouse: Warehouse, source: str | None, limit: int | None) -> list[BatchReport]:
    """The reports of the newest batches, of one source or of all, oldest first."""
    return batch_log.read_batches(warehouse, BATCHES.c.source == source if source else sa.true(), limit=limit)


def batch_report(warehouse: Warehouse, id_prefix: str) -> BatchReport:
    return batch_log.read_batches(warehouse, BATCHES.c.batch_id == batch_log.full_id(warehouse, id_prefix))[0]


def batch_numbers(warehouse: Warehouse, batch_ids: pl.Series) -> pl.DataFrame:
    """Each `batch_id` with its number as `_batch`. Batches are numbered in the order in which they ran."""
    query = sa.select(BATCHES.c.batch_id, BATCHES.c.number.label("_batch"))
    return warehouse.matching(query, BATCHES.c.batch_id, batch_ids)


def was_loaded(warehouse: Warehouse, dataset: str) -> bool:
    """Whether any batch has mapped rows for this dataset."""
    return bool(warehouse.rows(sa.select(OUTCOMES.c.mapping).where(OUTCOMES.c.dataset == dataset).limit(1)))


def rejections_of_key(warehouse: Warehouse, dataset: str, key: str) -> list[dict[str, Any]]:
    return rejection_log.listed(warehouse, [REJECTIONS.c.dataset == dataset, REJECTIONS.c.natural_key == key])


def entities_by_id(warehouse: Warehouse, entity_ids: list[str]) -> list[dict[str, Any]]:
    return warehouse.rows(sa.select(ENTITIES).where(ENTITIES.c.legal_entity_id.in_(entity_ids)))


def document_content(warehouse: Warehouse, digest: str) -> bytes | None:
    content: bytes | None = warehouse.value(sa.select(CONTENTS.c.content).where(CONTENTS.c.digest == digest))
    return content
