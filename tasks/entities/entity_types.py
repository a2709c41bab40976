"""Keeps each primary identifier's own `legal_entity_type`, by which no link joins an individual and a business.

It is the type that the identifier's entity would have if nothing were linked to it.
"""

import polars as pl

from rowcall.connectors.spool import Spool
from rowcall.connectors.warehouse.stores import identifier_graph
from rowcall.connectors.warehouse.stores.identifier_graph import ENTITY_TYPE, ENTITY_TYPES
from rowcall.connectors.warehouse.stores.ledger import Ledger
from rowcall.tasks.entities import fields


def said_in(descriptions: Spool) -> pl.DataFrame:
    """A type for each subject's `hash` that a batch gives one. Where its rows disagree, `refresh` has the last word."""
    said = [pl.DataFrame(schema={"hash": pl.UInt128, "_is_record": pl.Boolean, ENTITY_TYPE: ENTITY_TYPES})]
    for piece in descriptions.pieces():
        if ENTITY_TYPE in piece:
            typed = piece.select("_subject", "_is_record", ENTITY_TYPE).drop_nulls().rename({"_subject": "hash"})
            said.append(_one_each(typed.cast({ENTITY_TYPE: ENTITY_TYPES})))
    return (said[-1] if len(said) <= 2 else _one_each(pl.concat(said))).drop("_is_record")


def _one_each(typed: pl.DataFrame) -> pl.DataFrame:
    """Keeps a row for each subject: a record's, if it has one, since MDM input only fills blanks."""
    ranked = typed if typed["_is_record"].all() else typed.sort("_is_record", descending=True, maintain_order=True)
    return ranked.filter(pl.col("hash").is_first_distinct())


def refresh(ledger: Ledger, primary_ids: pl.Series) -> pl.Series:
    """Works these primary ids' types out afresh. Stores those that differ, and returns their identifiers' numbers."""
    changed = [pl.Series("number", [], pl.Int64)]
    for some in primary_ids.unique().sort().to_frame().iter_slices(fields.ENTITIES_AT_ONCE):
        types = fields.own_values(ledger, some.to_series(), ENTITY_TYPE)
        changed.append(identifier_graph.save_types(ledger.warehouse, types))
    return pl.concat(changed)
