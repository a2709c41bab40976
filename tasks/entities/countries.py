"""Gives a country to identifiers that warehouse format 1 stored, which kept none.

Such an identifier is *open*: the first row that has its uri, type and value with a country is taken to mean it.
"""

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import metadata
from rowcall.contracts.checks.identifiers import may_write_country
from rowcall.contracts.mappings.identifiers import ALL_PARTS, COUNTRY, PARTS
from rowcall.contracts.workspace.loading import Definitions


def is_open(warehouse: Warehouse) -> pl.Expr:
    """Whether a stored identifier may have a country that is not known yet."""
    return pl.col(COUNTRY).is_null() & (pl.col("number") <= metadata.LAST_OPEN_IDENTIFIER.read(warehouse))


def learnt(warehouse: Warehouse, stored: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
    """The `number` and new `country` of each open one among the `stored` identifiers that a batch has `seen`."""
    if (unknown := stored.filter(is_open(warehouse))).is_empty():
        return unknown.select("number", COUNTRY)
    unmatched = seen.drop_nulls(COUNTRY).join(stored, on=ALL_PARTS, how="anti", maintain_order="left")
    firsts = unmatched.select(ALL_PARTS).unique(PARTS, keep="first")
    return unknown.select("number", *PARTS).join(firsts, on=PARTS).select("number", COUNTRY)


def close_if_unused(warehouse: Warehouse, definitions: Definitions) -> None:
    """Takes the open identifiers to have no country, once no mapping can write one."""
    if metadata.LAST_OPEN_IDENTIFIER.read(warehouse) and not any(map(may_write_country, definitions.mappings.values())):
        with warehouse.transaction():
            metadata.LAST_OPEN_IDENTIFIER.remove(warehouse)
