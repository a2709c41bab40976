"""Hashes of rows' values. A row whose hash equals its stored record's is unchanged."""

from collections.abc import Iterable, Sequence

import polars as pl
import polars_hash

from rowcall.contracts.columns.key_order import with_sorted_keys
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field


def values_digest(columns: Sequence[str]) -> pl.Expr:
    """Takes names only: polars-hash leaves its expression in a cycle, which would keep a literal series alive."""
    return polars_hash.hash_rows(columns).nchash.xxh3_64(seed=0).reinterpret(signed=True).alias("_digest")


def json_columns(fields: Iterable[Field]) -> list[str]:
    return [field.column for field in fields if field.type == "json"]


def comparable(values: pl.DataFrame, fields: Iterable[Field]) -> pl.DataFrame:
    """The values with their JSON objects' keys sorted, so that the order of keys makes no difference to a digest."""
    return values.with_columns(
        with_sorted_keys(values[name]).alias(name) for name in json_columns(fields) if name in values
    )


def record_digests(values: pl.DataFrame, dataset: Dataset) -> pl.Series:
    """Leaves out the `entity` fields, whose ids change with merges. Versions are compared by their primary ids too."""
    columns = [field.column for field in sorted(dataset.value_fields, key=lambda field: field.name)]
    return comparable(values, dataset.fields).select(values_digest(columns)).to_series()
