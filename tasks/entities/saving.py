"""Stores a resolution: identifiers and links, and for leads that changed entity, redirects and the records' stamps."""

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import ENTITIES, IDENTIFIERS, LINKS, REDIRECTS
from rowcall.connectors.warehouse.stores import metadata, registry
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.tasks.resolve import STORED, Resolution, entity_id


def save_identifiers(warehouse: Warehouse, resolution: Resolution, salt: str) -> None:
    nodes, links = resolution.nodes, resolution.links
    if nodes.is_empty():
        return
    state = {"lead": "was_lead", "entity": "was_entity", "is_shared": "was_shared"}
    changed = nodes.filter(
        ~pl.col("is_new"), pl.any_horizontal(pl.col(now).ne_missing(pl.col(was)) for now, was in state.items())
    )
    warehouse.update(IDENTIFIERS, changed.select("number", "id_number", *state), ["number", "id_number"])
    warehouse.append(IDENTIFIERS, nodes.filter("is_new").select(STORED))
    refused = links.filter(~pl.col("is_new"), pl.col("is_refused"))
    warehouse.update(LINKS, refused.select("first", "other", "is_refused"), ["first", "other"])
    warehouse.append(LINKS, links.filter("is_new").select(LINKS.c.keys()))
    counters = metadata.read_all(warehouse)
    highest = {metadata.LAST_NUMBER: nodes["number"].max(), metadata.LAST_LEAD: nodes["lead"].max()}
    metadata.write(
        warehouse, {name: max(int(str(last or 0)), int(counters.get(name, 0))) for name, last in highest.items()}
    )
    if (moved := _moves(resolution, salt)).is_empty():
        return
    gone = moved.filter(pl.col("was_entity") == pl.col("lead"))
    warehouse.delete(ENTITIES, gone.select(entity="lead"))
    _redirect(warehouse, moved, gone["lead"], salt)


def _moves(resolution: Resolution, salt: str) -> pl.DataFrame:
    return moved_leads(resolution).with_columns(legal_entity_id=entity_id(pl.col("entity"), salt))


def moved_leads(resolution: Resolution) -> pl.DataFrame:
    return resolution.nodes.filter(pl.col("was_lead").is_not_null(), pl.col("entity") != pl.col("was_entity"))


def _redirect(warehouse: Warehouse, moved: pl.DataFrame, gone: pl.Series, salt: str) -> None:
    """Each id that was ever an entity's leads straight to today's; one that a split revives leads nowhere."""
    earlier = warehouse.matching(sa.select(REDIRECTS.c.lead), REDIRECTS.c.lead, moved["lead"])
    warehouse.delete(REDIRECTS, earlier)
    redirected = moved.filter(
        pl.col("lead").is_in(pl.concat([earlier["lead"], gone]).implode()), pl.col("lead") != pl.col("entity")
    )
    warehouse.append(REDIRECTS, redirected.select("lead", "legal_entity_id", merged_id=entity_id(pl.col("lead"), salt)))


def restamp_records(warehouse: Warehouse, resolution: Resolution, salt: str) -> set[str]:
    """Returns the datasets whose records were stamped again."""
    if (moved := _moves(resolution, salt)).is_empty():
        return set()
    datasets = registry.registered(warehouse)
    for dataset in datasets.values():
        store = store_of(warehouse, dataset)
        for lead, stamp in store.stamps.items():
            stamps = moved.select(pl.col("lead").alias(lead), pl.col("legal_entity_id").alias(stamp))
            for table in (store.live, store.past):
                store.update(stamps, lead, table)
    return set(datasets)
