"""The shelf: the descriptions and links that only set-aside revisions have. They count for nothing until restored."""

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores.ledger import ROWS, Ledger
from rowcall.connectors.warehouse.tables import CONTENT, ENTITY_RECORDS, LINKS, SHELVED_DESCRIPTIONS, SHELVED_LINKS

_SHELVES = {ENTITY_RECORDS: SHELVED_DESCRIPTIONS, LINKS: SHELVED_LINKS}


def keep(ledger: Ledger, contents: pl.Series) -> None:
    """Copies to the shelf those of these standing descriptions that a set-aside revision has."""
    wanted = contents.filter(contents.is_in(_wanted(ledger).implode())) if contents.len() else contents
    for table, shelf in _SHELVES.items():
        _copy(ledger.warehouse, table, shelf, wanted)


def take(warehouse: Warehouse, contents: pl.Series) -> None:
    """Makes shelved descriptions stand again, with their links."""
    for table, shelf in _SHELVES.items():
        _copy(warehouse, shelf, table, contents)
        warehouse.delete(shelf, contents.to_frame())


def tidy(ledger: Ledger) -> pl.Series:
    """Deletes what no set-aside revision has any more. Returns the numbers of the identifiers that it linked."""
    warehouse, shelved = ledger.warehouse, descriptions(ledger.warehouse)[CONTENT]
    unwanted = shelved.filter(~shelved.is_in(_wanted(ledger).implode())) if shelved.len() else shelved
    ends = links(warehouse, unwanted)
    for shelf in _SHELVES.values():
        warehouse.delete(shelf, unwanted.to_frame())
    return pl.concat([ends["first"], ends["other"]])


def descriptions(warehouse: Warehouse) -> pl.DataFrame:
    """The content id, `_subject` and `_digest` of each shelved description."""
    return warehouse.frame(sa.select(*(SHELVED_DESCRIPTIONS.c[name] for name in (CONTENT, "_subject", "_digest"))))


def links(warehouse: Warehouse, values: pl.Series) -> pl.DataFrame:
    """The shelved links whose column of the series' name holds one of its values."""
    query = sa.select(*(SHELVED_LINKS.c[name] for name in (CONTENT, "first", "other")))
    return warehouse.matching(query, SHELVED_LINKS.c[values.name], values)


def _wanted(ledger: Ledger) -> pl.Series:
    return ledger.contents(ledger.set_aside.filter(kind=ROWS))


def _copy(warehouse: Warehouse, source: sa.Table, target: sa.Table, contents: pl.Series) -> None:
    if contents.len():
        with warehouse.staged(contents.to_frame(), [source.c[CONTENT]]) as chosen:
            rows = sa.select(source).where(source.c[CONTENT].in_(sa.select(chosen.c[CONTENT])))
            warehouse.execute(target.insert().from_select(source.c.keys(), rows))
