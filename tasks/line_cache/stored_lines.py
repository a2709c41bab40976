"""What the warehouse holds of a source's lines: for each record or entity, the line that it stands on."""

from typing import NamedTuple

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import line_positions
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.tasks.batch import Batch
from rowcall.tasks.entities.fields import RANKING, ranked


class StoredLines(NamedTuple):
    revisions: list[int]
    """The source's."""
    odd_ids: pl.DataFrame
    """The primary ids that are shared, or belong to an older one's entity."""
    rows: dict[str, pl.DataFrame]
    """By dataset."""


def read_stored_lines(warehouse: Warehouse, batch: Batch, revisions: list[int], describes: bool) -> StoredLines:
    """`describes` says whether the batch's lines say anything about entities."""
    odd_ids = line_positions.merged_or_shared_ids(warehouse)
    rows = {
        dataset.id: line_positions.of_records(store_of(warehouse, dataset), revisions) for dataset in batch.datasets
    }
    if describes:
        rows[LEGAL_ENTITY] = _entity_records(warehouse, odd_ids)
    return StoredLines(revisions, odd_ids, rows)


def with_entities(rows: pl.DataFrame, odd_ids: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(entity=rows["_subject"].replace(odd_ids["_subject"], odd_ids["entity"]))


def _entity_records(warehouse: Warehouse, odd_ids: pl.DataFrame) -> pl.DataFrame:
    """Every entity record. One that `is_best` of its kind stays so when it moves on, and no field changes."""
    stored = with_entities(line_positions.of_entity_records(warehouse, ["_subject", *RANKING]), odd_ids)
    if stored["entity"].n_unique() == stored.height:
        return stored.with_columns(is_best=True)
    is_best = (pl.col("entity") * 2 + pl.col("_is_record")).is_first_distinct()
    return ranked(stored, "entity").with_columns(is_best=is_best)
