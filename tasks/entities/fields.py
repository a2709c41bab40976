"""Fills in entities' fields. Each takes a value of the best source that has one, and of those the newest.

Among sources of one rank, MDM input only fills what records leave blank.
"""

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, identifier_graph
from rowcall.connectors.warehouse.stores.entity_records import FIELDS, RECORD
from rowcall.connectors.warehouse.stores.ledger import OWNER, ROWS, Ledger
from rowcall.connectors.warehouse.stores.positions import IN_ORDER, revision_of
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.serials import are_repeated
from rowcall.contracts.columns.series import places_in
from rowcall.tasks.entities.ranking import Ranking

ENTITIES_AT_ONCE = 2**19


def refresh(ledger: Ledger, entities: pl.Series, salt: str) -> pl.Series:
    """Works these entities' fields out afresh from the stored descriptions. Stores and returns those that differ."""
    warehouse, changed = ledger.warehouse, [pl.Series("entity", [], pl.Int64)]
    for some in entities.unique().sort().to_frame("entity").iter_slices(ENTITIES_AT_ONCE):
        descriptions = _best_first(ledger, _descriptions(warehouse, some["entity"]))
        changed.append(entity_records.save_entities(warehouse, best_values(some["entity"], descriptions), salt))
    return pl.concat(changed)


def own_values(ledger: Ledger, subjects: pl.Series, name: str) -> pl.DataFrame:
    """Each of these primary ids as `_subject`, with the value that a field would have if it were an entity alone."""
    names = [CONTENT, "_subject", "_is_record", name]
    descriptions = entity_records.descriptions(ledger.warehouse, subjects.alias("_subject"), names).drop_nulls(name)
    descriptions = _best_first(ledger, descriptions.with_columns(entity="_subject"))
    return best_values(subjects, descriptions).select(name, _subject="entity")


def _best_first(ledger: Ledger, descriptions: pl.DataFrame) -> pl.DataFrame:
    """The descriptions in the order that `best_values` needs. Only those that disagree are looked up in the ledger."""
    ranking = Ranking.of(ledger)
    is_disputed = descriptions["entity"].is_in(disputes(descriptions, bool(ranking)).implode())
    if not is_disputed.any():
        return descriptions
    ordered = _newest_first(ledger, descriptions.filter(is_disputed), ranking)
    return pl.concat([ordered.select(descriptions.columns), descriptions.filter(~is_disputed)])


def origins(ledger: Ledger, entity: int) -> pl.DataFrame:
    """Each filled `field` of an entity, with the `revision` and `line` of the row that gives its value."""
    ordered = _newest_first(ledger, _descriptions(ledger.warehouse, pl.Series("entity", [entity])), Ranking.of(ledger))
    ordered = ordered.sort("_is_record", descending=True, maintain_order=True)
    place = {"revision": revision_of(pl.col("_order")), "line": pl.col("_line")}
    return pl.concat(ordered.drop_nulls(name).head(1).select(field=pl.lit(name), **place) for name in FIELDS)


def _descriptions(warehouse: Warehouse, entities: pl.Series) -> pl.DataFrame:
    """The descriptions of these entities that have any field, each with its `entity`."""
    merged = identifier_graph.merged_primary_ids(warehouse, entities)
    primary_ids = pl.concat([entities.to_frame().with_columns(_subject="entity"), merged])
    names = [CONTENT, "_subject", "_is_record", *FIELDS]
    descriptions = entity_records.descriptions(warehouse, primary_ids["_subject"], names).drop_nulls("_is_record")
    return descriptions.join(primary_ids, on="_subject")


def _newest_first(ledger: Ledger, descriptions: pl.DataFrame, ranking: Ranking) -> pl.DataFrame:
    """Descriptions at their last rows. Under a ranking they come once for each source, with only the best values."""
    if ranking:
        lasts = ledger.latest_of_sources(ROWS, descriptions[CONTENT])
    else:
        lasts = ledger.latest(ROWS, descriptions.select(CONTENT, pl.col(CONTENT).alias(OWNER)))
    placed = descriptions.join(lasts.select(CONTENT, "_order", "_line", *IN_ORDER), on=CONTENT, how="left")
    return ranking.keep_best(placed).sort(IN_ORDER, descending=True, nulls_last=True)


def _kind(is_ranked: bool) -> pl.Expr:
    """A number that rival descriptions share. MDM input is no rival of a record, unless its source may be better."""
    return pl.col("_is_record").cast(pl.Int64) * int(not is_ranked)


def with_rivals(descriptions: pl.DataFrame, is_ranked: bool = False) -> pl.Series:
    """The primary ids that have rival descriptions, so that it may matter which rows say them."""
    kinds = descriptions.select("_subject", kind=pl.col("_subject") * 2 + _kind(is_ranked)).drop_nulls()
    return kinds["_subject"].filter(are_repeated(kinds["kind"]))


def contested(warehouse: Warehouse, descriptions: pl.DataFrame, is_ranked: bool = True) -> pl.Series:
    """Given all descriptions, the primary ids whose entities may have rival ones."""
    merged = identifier_graph.merged_primary_ids(warehouse, None)
    return pl.concat([with_rivals(descriptions, is_ranked), merged["entity"], merged["_subject"]])


def entities_of(warehouse: Warehouse, subjects: pl.Series) -> pl.Series:
    return identifier_graph.with_primary_ids(warehouse, subjects.unique())["entity"].drop_nulls().unique()


def disputes(descriptions: pl.DataFrame, is_ranked: bool = False) -> pl.Series:
    """The entities where it matters which rows say a description, as two rivals disagree on a field."""
    kind = pl.col("entity") * 2 + _kind(is_ranked)
    rivals = descriptions.filter(kind.is_duplicated(), kind.is_not_null())
    hashes = [
        pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()).alias(name) for name in FIELDS if name in rivals
    ]
    if rivals.is_empty() or not hashes:
        return rivals["entity"].clear()
    differs = (
        rivals.select("entity", *hashes, kind=kind).group_by("entity", "kind").agg(pl.all().min() != pl.all().max())
    )
    return differs.filter(pl.any_horizontal(pl.exclude("entity", "kind")))["entity"]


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
