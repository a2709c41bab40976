"""A dataset's live records as its definition would have them, even if no run has registered that yet."""

from collections.abc import Iterator, Sequence

import polars as pl

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.evolution import evolve
from rowcall.contracts.types import conversion


def stored_records(
    warehouse: Warehouse, dataset: Dataset, fields: Sequence[Field], timezone: str
) -> Iterator[pl.DataFrame]:
    """`record_id`, `natural_key` (null if it is restricted) and the fields' columns, in blocks."""
    if (known := registry.registered(warehouse).get(dataset.id)) is None:
        return
    names = {each.name for each in fields}
    was = {new.name: old.column for old, new in evolve(known, dataset, timezone).kept if new.name in names}
    identity = ["record_id", *[KEY] * (not dataset.has_restricted_key)]
    columns = [_column(each, was.get(each.name), timezone).alias(each.column) for each in fields]
    key = pl.col(KEY) if KEY in identity else pl.lit(None, pl.String).alias(KEY)
    for block in warehouse.frames(store_of(warehouse, known).select([*identity, *was.values()])):
        yield block.select("record_id", key, *columns)


def _column(field: Field, stored_as: str | None, timezone: str) -> pl.Expr:
    default = conversion.literal(field.default, field, timezone).values
    return pl.lit(default).first() if stored_as is None else pl.col(stored_as).cast(default.dtype)
