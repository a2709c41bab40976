"""Fills in entities' fields. Each takes its newest non-blank value; MDM input only fills what records leave blank."""

import polars as pl

from rowcall.connectors.warehouse.stores import entity_records, identifier_graph
from rowcall.connectors.warehouse.stores.entity_records import FIELDS, RECORD
from rowcall.connectors.warehouse.stores.ledger import OWNER, ROWS, Ledger
from rowcall.connectors.warehouse.stores.positions import IN_ORDER
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.series import places_in

_ENTITIES_AT_ONCE = 2**19


def refresh(ledger: Ledger, entities: pl.Series, salt: str) -> pl.Series:
    """Works these entities' fields out afresh from the stored descriptions. Stores and returns those that differ."""
    warehouse, changed = ledger.warehouse, [pl.Series("entity", [], pl.Int64)]
    for some in entities.unique().sort().to_frame("entity").iter_slices(_ENTITIES_AT_ONCE):
        merged = identifier_graph.merged_primary_ids(warehouse, some["entity"])
        primary_ids = pl.concat([some.with_columns(_subject="entity"), merged])
        names = [CONTENT, "_subject", "_is_record", *FIELDS]
        descriptions = entity_records.descriptions(warehouse, primary_ids["_subject"], names).join(
            primary_ids, on="_subject"
        )
        disputed = descriptions.filter(pl.col("entity").is_in(disputes(descriptions).implode()))
        last = ledger.latest(ROWS, disputed.select(CONTENT, pl.col(CONTENT).alias(OWNER))).select(CONTENT, *IN_ORDER)
        if last.height:
            descriptions = descriptions.join(last, on=CONTENT, how="left").sort(
                IN_ORDER, descending=True, nulls_last=True
            )
        changed.append(entity_records.save_entities(warehouse, best_values(some["entity"], descriptions), salt))
    return pl.concat(changed)


def with_rivals(descriptions: pl.DataFrame) -> pl.Series:
    """The primary ids that have several descriptions of one kind, so that it may matter which is the newest."""
    kinds = descriptions.select("_subject", kind=pl.col("_subject") * 2 + pl.col("_is_record")).drop_nulls()
    return kinds.filter(pl.col("kind").is_duplicated())["_subject"]


def disputes(descriptions: pl.DataFrame) -> pl.Series:
    """The entities where it matters which description is newest, as two of one kind disagree on a field."""
    kind = pl.col("entity") * 2 + pl.col("_is_record")
    rivals = descriptions.filter(kind.is_duplicated(), kind.is_not_null())
    hashes = [
        pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()).alias(name) for name in FIELDS if name in rivals
    ]
    if rivals.is_empty() or not hashes:
        return rivals["entity"].clear()
    differs = (
        rivals.select("entity", "_is_record", *hashes)
        .group_by("entity", "_is_record")
        .agg(pl.all().min() != pl.all().max())
    )
    return differs.filter(pl.any_horizontal(pl.exclude("entity", "_is_record")))["entity"]


def best_values(entities: pl.Series, descriptions: pl.DataFrame) -> pl.DataFrame:
    """One row for each entity. Of an entity's descriptions of one kind, the first that has a value gives it."""
    kinds, names = [], [name for name in FIELDS if name in descriptions]
    for is_record in (True, False):
        rows = descriptions.filter(_is_record=is_record).select("entity", *names)
        filled = [name for name in names if rows[name].count()]
        rows = rows.select("entity", *filled)
        if rows["entity"].n_unique() < rows.height:
            rows = rows.group_by("entity").agg(pl.col(filled).first(ignore_nulls=True))
        kinds.append(rows.gather(places_in(rows["entity"], entities)))
    return entities.to_frame("entity").with_columns(
        pl.coalesce(*(kind[name] for kind in kinds if name in kind), pl.lit(None, RECORD[name])).alias(name)
        for name in FIELDS
    )
