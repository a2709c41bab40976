"""What batches have changed since some point, so that a copy of a large view need not be made again."""

from collections.abc import Callable
from typing import Any, NamedTuple

import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Condition, Query, Warehouse
from rowcall.connectors.warehouse.schema.tables import BATCHES
from rowcall.connectors.warehouse.stores import metadata

_BATCHES = sa.select(BATCHES.c.number, BATCHES.c.batch_id)


class Cursor(NamedTuple):
    era: int
    """Moves on with each change that a delta cannot show, such as a merge or an erasure."""
    identifier: int
    batch: int
    batch_id: str

    @classmethod
    def now(cls, warehouse: Warehouse) -> "Cursor":
        facts, newest = metadata.read_all(warehouse), _BATCHES.order_by(BATCHES.c.number.desc()).limit(1)
        (last,) = warehouse.frame(newest).rows() or [(0, "")]
        return cls(int(facts.get(metadata.ERA, 0)), int(facts.get(metadata.LAST_NUMBER, 0)), *last)

    def leads_to(self, now: "Cursor", warehouse: Warehouse) -> bool:
        """A warehouse that was restored from a backup may have taken another way."""
        logged = warehouse.frame(_BATCHES.where(BATCHES.c.number == self.batch)).rows()
        return self.era == now.era and logged == [(self.batch, self.batch_id)]

    def batches_since(self, warehouse: Warehouse) -> list[str]:
        return warehouse.frame(_BATCHES.where(BATCHES.c.number > self.batch))["batch_id"].to_list()

    def is_before(self, batch_id: sa.ColumnElement[Any]) -> Condition:
        return batch_id.in_(sa.select(BATCHES.c.batch_id).where(BATCHES.c.number > self.batch))


class Delta(NamedTuple):
    added: Query
    gone: Query | None = None
    """One column: the rows to delete first, by their value in it."""
    among: Callable[[sa.Table], Condition] = lambda _: sa.true()
