"""Reads a dataset's live records as its definition describes them, even if no run has registered it yet."""

from collections.abc import Iterator, Sequence

import polars as pl

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.stores import history, registry
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.evolution import evolve
from rowcall.contracts.types import conversion


def stored_records(
    warehouse: Warehouse, dataset: Dataset, fields: Sequence[Field], timezone: str
) -> Iterator[pl.DataFrame]:
    """Blocks of the live records: `record_id`, `natural_key` (null if it is restricted) and the fields' columns."""
    if (registered := registry.registered(warehouse).get(dataset.id)) is None:
        return
    names = {field.name for field in fields}
    stored_as = {new.name: old.column for old, new in evolve(registered, dataset, timezone).kept if new.name in names}
    columns = [_column(field, stored_as.get(field.name), timezone).alias(field.column) for field in fields]
    identity = ["record_id"] if dataset.has_restricted_key else ["record_id", KEY]
    key = pl.col(KEY) if KEY in identity else pl.lit(None, pl.String).alias(KEY)
    for block in history.live_blocks(store_of(warehouse, registered), [*identity, *stored_as.values()]):
        yield block.select("record_id", key, *columns)


def _column(field: Field, stored_as: str | None, timezone: str) -> pl.Expr:
    """The stored column cast to the field's type, or the field's default if it is new."""
    default = conversion.literal(field.default, field, timezone).values
    return pl.lit(default).first() if stored_as is None else pl.col(stored_as).cast(default.dtype)
