"""Stores a resolution."""

import polars as pl

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, identifier_graph
from rowcall.tasks.entities.resolution import Resolution


def save_identifiers(warehouse: Warehouse, resolution: Resolution, salt: str = "") -> None:
    """Stores the identifiers and links that are new or have changed."""
    nodes, links, is_old = resolution.nodes, resolution.links, ~pl.col("is_new")
    states = {"primary_id": "was_primary_id", "entity": "was_entity", "is_shared": "was_shared"}
    has_changed = pl.any_horizontal(pl.col(now).ne_missing(pl.col(was)) for now, was in states.items())
    if nodes.height:
        identifier_graph.save_identifiers(warehouse, nodes.filter("is_new"), nodes.filter(is_old, has_changed))
        identifier_graph.save_links(warehouse, links.filter("is_new"), links.filter(is_old, "is_refused"))


def restamp_records(warehouse: Warehouse, resolution: Resolution, salt: str) -> set[str]:
    """Gives the records of merged or split entities their new entity ids. Returns the datasets that it changed."""
    return entity_records.move(warehouse, resolution.moves, salt)
