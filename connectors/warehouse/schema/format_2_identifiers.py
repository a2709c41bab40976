"""The steps of the upgrade to format 2 that bear on identifiers. The run that follows regroups the entities."""

import json

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_rules, identifier_graph, metadata
from rowcall.connectors.warehouse.stores.identifier_graph import ENTITY_TYPE
from rowcall.connectors.warehouse.tables import ENTITY_RULES, IDENTIFIERS, LINKS
from rowcall.contracts.mappings.identifiers import COUNTRY, PARTS, is_usable, tidied

_REASON = "The upgrade found these identifiers to differ only in Unicode form or invisible characters."


def add_columns(warehouse: Warehouse) -> None:
    for name in (COUNTRY, ENTITY_TYPE):
        warehouse.execute(f"ALTER TABLE {warehouse.table_name(IDENTIFIERS)} ADD COLUMN {name} TEXT")
    metadata.LAST_OPEN_IDENTIFIER.write(warehouse, metadata.LAST_IDENTIFIER.read(warehouse))
    metadata.IDENTITY_DIGEST.write(warehouse, metadata.OF_FORMAT_1)


def normalize(warehouse: Warehouse) -> None:
    """Gives each value its one Unicode form. Of twins that then are one identifier, the oldest takes that form.

    The links to the others go to that one. Those that records may refer to keep their spelling, and a rule merges them.
    """
    stored = identifier_graph.all_identifiers(warehouse)
    stored = stored.with_columns(id_number=tidied(stored["id_type"], stored["id_number"]), was="id_number")
    respelled = stored.filter(pl.col("id_number") != pl.col("was"))
    if respelled.is_empty():
        return
    twins = stored.join(respelled, on=PARTS, how="semi").sort("primary_id", "number", nulls_last=True)
    twins = twins.with_columns(oldest=pl.col("number").first().over(PARTS))
    others = twins.filter(pl.col("number") != pl.col("oldest"))
    # The form that one of the others has by chance goes to the oldest, in exchange for its own.
    exchanged = others.filter(pl.col("id_number") == pl.col("was")).select("number", "oldest")
    exchanged = exchanged.join(twins.select(oldest="number", id_number="was"), on="oldest").drop("oldest")
    oldest = twins.filter(pl.col("number") == pl.col("oldest")).select("number", "id_number")
    warehouse.update(IDENTIFIERS, pl.concat([oldest, exchanged]), ["number"])
    _move_links(warehouse, others)
    spare = others.filter(pl.col("primary_id").is_null())
    _renumber_in_rules(warehouse, dict(spare.select("number", "oldest").iter_rows()))
    warehouse.delete(IDENTIFIERS, spare.select("number"))
    merged = others.filter(pl.col("primary_id").is_not_null(), is_usable(pl.col("id_number"), ()))
    if merged.height:
        sides = {"one_side": pl.concat_list("oldest"), "other_side": pl.concat_list("number")}
        entity_rules.add(warehouse, merged.select(**sides, kind=pl.lit(entity_rules.MERGE)), _REASON, is_set=True)


def _renumber_in_rules(warehouse: Warehouse, numbers: dict[int, int]) -> None:
    for rule in entity_rules.all_rules(warehouse).to_dicts():
        sides = {
            side: json.dumps([numbers.get(number, number) for number in rule[side]]) for side in entity_rules.SIDES
        }
        warehouse.execute(ENTITY_RULES.update().where(ENTITY_RULES.c.number == rule["number"]).values(sides))


def _move_links(warehouse: Warehouse, others: pl.DataFrame) -> None:
    with warehouse.staged(others.select("number", "oldest"), [LINKS.c.other, LINKS.c.other]) as twins:
        warehouse.execute(LINKS.update().where(LINKS.c.other == twins.c.number).values(other=twins.c.oldest))
    warehouse.execute(sa.delete(LINKS).where(LINKS.c.first == LINKS.c.other))
