"""Reads what places a dataset's stored versions in their keys' timelines, without their values."""

from collections.abc import Collection, Iterable
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition
from rowcall.connectors.warehouse.stores.positions import PLACES, TIME
from rowcall.connectors.warehouse.stores.records import KEY, VERSION_ID, RecordStore
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.datasets.row_digests import record_digests

_PLACING = [KEY, CONTENT, "occurred_at", "_order", "_line", "_step", "_digest", "_parent", "_schema_version"]


def of_keys(store: RecordStore, live_keys: pl.Series, past_keys: pl.Series) -> pl.DataFrame:
    """The live versions of some keys, and the past ones of others, with `is_live`, `is_standing` and `_valid_to`."""
    # Only a repair of the past needs the last two.
    columns = [*_PLACING, *store.entity_columns, *(["_mapping", "_record_type"] if past_keys.len() else [])]
    live = store.matching(columns, live_keys).with_columns(is_live=True, is_standing=True, _valid_to=pl.lit(None, TIME))
    past_columns = dict.fromkeys([*columns, "_mapping", "_record_type", *VERSION_ID, "_valid_to", "_withdrawn_by"])
    past = store.matching(list(past_columns), past_keys, store.past)
    past = past.with_columns(is_live=False, is_standing=pl.col("_withdrawn_by").is_null()).drop("_withdrawn_by")
    versions = pl.concat([live, past], how="diagonal").with_columns(
        pl.col("_mapping", "_record_type").cast(pl.Categorical)
    )
    # A pruned key's bare deletion keeps its subject, but only so that an erasure can find it.
    versions = versions.with_columns(
        pl.when(pl.col("_digest").is_not_null()).then(name).alias(name) for name in store.entity_columns
    )
    # A digest made under an older schema says nothing: it may differ for equal values, or match for others.
    is_older = (pl.col("_schema_version") < store.dataset.schema_version) & pl.col("_digest").is_not_null()
    if (doubtful := versions.filter(is_older)).height:
        fields = [field.column for field in store.dataset.fields]
        values = store.in_both([KEY, CONTENT, *fields], doubtful[KEY].unique()).join(doubtful, on=CONTENT, how="semi")
        versions = versions.update(values.select(CONTENT, record_digests(values, store.dataset)).unique(), on=CONTENT)
    return versions.drop("_schema_version")


def of_all_keys(store: RecordStore) -> pl.DataFrame:
    """Like `of_keys`, for the whole dataset."""
    columns = [*_PLACING, "_mapping", "_record_type", *VERSION_ID, *store.entity_columns]
    past = store.warehouse.frame(store.select([*columns, "_valid_to", "_withdrawn_by"], store.past))
    stored = pl.concat(
        [store.read(columns).with_columns(is_live=True), past.with_columns(is_live=False)], how="diagonal"
    )
    return stored.with_columns(is_standing=pl.col("_withdrawn_by").is_null())


def live_contents(store: RecordStore) -> pl.Series:
    return store.warehouse.integers(store.select([CONTENT])).to_series()


def keys_with(store: RecordStore, values: pl.Series) -> pl.Series:
    """The keys with a live or past version whose column of the series' name holds one of its values."""
    return store.in_both([KEY], values)[KEY].unique()


def distinct_past_values(store: RecordStore, name: str) -> pl.Series:
    return store.warehouse.frame(store.select([name], store.past).distinct())[name].drop_nulls()


def keys_with_equal_versions(store: RecordStore, keys: pl.Series) -> pl.Series:
    """Those of these keys that have two standing versions with the same values."""
    standing = of_keys(store, keys, keys).filter("is_standing").drop_nulls("_digest")
    return standing[KEY].filter(standing.select(KEY, "_digest", *store.entity_columns).is_duplicated()).unique()


def is_from(table: sa.Table, revisions: Iterable[int]) -> Condition:
    """Whether a row's `_order` is in one of these revisions."""
    return sa.or_(*(table.c["_order"].between(number * PLACES, (number + 1) * PLACES - 1) for number in revisions))


def keys_begun_in(store: RecordStore, revisions: Collection[int]) -> pl.Series:
    """The keys with a standing version or deletion that begins in one of these revisions."""
    past = store.select([KEY], store.past).where(
        is_from(store.past, revisions), store.past.c["_withdrawn_by"].is_(None)
    )
    return store.warehouse.frame(sa.union(store.select([KEY]).where(is_from(store.live, revisions)), past))[KEY]


def parents_and_keys(store: RecordStore) -> pl.DataFrame:
    """Each child's key with its `_parent`."""
    tables = (
        store.select([KEY, "_parent"], table).where(table.c["_parent"].is_not(None))
        for table in (store.live, store.past)
    )
    return store.warehouse.frame(sa.union(*tables))


def keys_removed_by(store: RecordStore, revision: int) -> pl.Series:
    """The keys that this revision removed, by leaving them out of a snapshot or of their parent's row."""
    is_removal = (is_from(store.past, [revision]), store.past.c["_line"].is_(None))
    return store.warehouse.frame(store.select([KEY], store.past).where(*is_removal, store.is_in_history))[KEY]


def endings(store: RecordStore, names: list[str]) -> sa.Select[Any]:
    """These columns of the past versions that stand, with `ended_at`. A pruned key has only its bare deletion."""
    past = store.past.c
    ended_at = sa.func.coalesce(past["_valid_to"], past["occurred_at"]).label("ended_at")
    return store.select(names, store.past).add_columns(ended_at).where(past["_withdrawn_by"].is_(None))


def all_keys(store: RecordStore) -> pl.Series:
    return store.warehouse.frame(sa.union(store.select([KEY]), store.select([KEY], store.past)))[KEY]
