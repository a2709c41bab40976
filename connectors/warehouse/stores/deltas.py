"""Finds what batches have changed since an output was written, so that a large one can be patched."""

from collections.abc import Callable
from typing import Any, NamedTuple

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition, Query, Warehouse
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.tables import BATCHES

_BATCHES = sa.select(BATCHES.c.number, BATCHES.c.batch_id)


class Cursor(NamedTuple):
    """A state of the warehouse: its generation, its last identifier's number, and its last batch."""

    generation: int
    """Goes up with each change that a `Delta` cannot show, such as a merge or an erasure."""
    identifier: int
    batch: int
    batch_id: str

    @classmethod
    def now(cls, warehouse: Warehouse) -> "Cursor":
        (last_batch,) = warehouse.frame(_BATCHES.order_by(BATCHES.c.number.desc()).limit(1)).rows() or [(0, "")]
        return cls(metadata.GENERATION.read(warehouse), metadata.LAST_IDENTIFIER.read(warehouse), *last_batch)

    def leads_to(self, now: "Cursor", warehouse: Warehouse) -> bool:
        """Whether deltas show all that changed from this cursor to `now`. After a backup's restore they may not."""
        logged = warehouse.frame(_BATCHES.where(BATCHES.c.number == self.batch)).rows()
        return self.generation == now.generation and logged == [(self.batch, self.batch_id)]

    def batches_since(self, warehouse: Warehouse) -> list[str]:
        return warehouse.frame(_BATCHES.where(BATCHES.c.number > self.batch))["batch_id"].to_list()

    def is_before(self, batch_id: sa.ColumnElement[Any]) -> Condition:
        """The condition that a column's batch ran after this cursor."""
        return batch_id.in_(sa.select(BATCHES.c.batch_id).where(BATCHES.c.number > self.batch))


class Delta(NamedTuple):
    """The queries that patch a copy of a view: delete `gone` from the rows that meet `among`, then add `added`."""

    added: Query
    gone: Query | None = None
    """Selects one column, whose values name the rows to delete."""
    among: Callable[[sa.Table], Condition] = lambda _: sa.true()
