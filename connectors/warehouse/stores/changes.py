"""The change log. A store notes each of its changes here, and stamps the rows that it wrote with the note's number.

Whatever is made from the warehouse keeps a `Cursor`, and asks what has changed since.
"""

from collections.abc import Callable
from typing import NamedTuple
from uuid import uuid4

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition, Query, Warehouse
from rowcall.connectors.warehouse.tables import CHANGE, CHANGES
from rowcall.contracts.definitions.entities import LEGAL_ENTITIES

# A change's scope is a dataset's id, or one of these, which no id can be.
ENTITIES, IDENTIFIERS, REJECTIONS = LEGAL_ENTITIES, "% identifiers", "% rejections"
LOGS, EVERYTHING = "% logs", "% everything"


def note(warehouse: Warehouse, scope: str, is_whole: bool = False) -> int:
    """Logs a change, once for a transaction, and returns the number to stamp rows with.

    `is_whole` says that stamps do not show it, as when rows were deleted, so that all of the scope must be read again.
    """
    with warehouse.turn():
        if (number := warehouse.noted.get((scope, is_whole))) is None:
            last = max(warehouse.noted.values(), default=None) or Cursor.now(warehouse).number
            number = last + 1
            warehouse.execute(CHANGES.insert().values(number=number, token=uuid4().hex, scope=scope, is_whole=is_whole))
            if warehouse.in_transaction:
                warehouse.noted[scope, is_whole] = number
    return number


def last_tokens(warehouse: Warehouse) -> dict[str, str]:
    """For each scope, a text that differs after each change to it."""
    return dict(warehouse.frame(sa.select(CHANGES.c.scope, CHANGES.c.token).where(_IS_LAST)).iter_rows())


def last_number(warehouse: Warehouse, scope: str) -> int:
    """The number of the last change to a scope, or 0."""
    return warehouse.value(sa.select(sa.func.max(CHANGES.c.number).label("last")).where(CHANGES.c.scope == scope)) or 0


def trim(warehouse: Warehouse) -> None:
    """Deletes all but each scope's last change, and has every reader start afresh."""
    note(warehouse, EVERYTHING)
    warehouse.execute(CHANGES.delete().where(~_IS_LAST))


_IS_LAST = CHANGES.c.number.in_(sa.select(sa.func.max(CHANGES.c.number)).group_by(CHANGES.c.scope).correlate(None))


class Cursor(NamedTuple):
    """A place in the change log. The token tells it from the same number in a warehouse restored from a backup."""

    number: int
    token: str

    @classmethod
    def now(cls, warehouse: Warehouse) -> "Cursor":
        last = sa.select(CHANGES.c.number, CHANGES.c.token).order_by(CHANGES.c.number.desc()).limit(1)
        return cls(*(warehouse.frame(last).rows() or [(0, "")])[0])

    def changes_since(self, warehouse: Warehouse) -> dict[str, bool] | None:
        """The scopes that have changed since, and whether each did as a whole. None if everything may have."""
        log = warehouse.frame(sa.select(CHANGES).where(CHANGES.c.number >= self.number)).sort("number")
        if log.head(1).select("number", "token").rows() != [self] or EVERYTHING in log["scope"][1:]:
            return None
        return dict(log[1:].sort("is_whole").select("scope", "is_whole").iter_rows())

    def is_before(self, table: sa.Table) -> Condition:
        """The condition that a row was written after this cursor."""
        return table.c[CHANGE] > self.number


class Delta(NamedTuple):
    """The queries that patch a copy of a view: delete the rows that match `gone`'s columns, and then add `added`."""

    scope: str
    queries: Callable[[Cursor], tuple[Query, Query]]
    """Gives `gone` and `added`."""
