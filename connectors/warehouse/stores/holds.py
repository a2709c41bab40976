"""Holds. While one is in force, nothing of its dataset is pruned or erased. Released ones are kept for audit."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.current_user import user_name
from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.tables import HOLDS
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.errors import UsageError, suggestion

_IS_IN_FORCE = HOLDS.c.released_at.is_(None)


def listed(warehouse: Warehouse, *conditions: Condition) -> list[dict[str, Any]]:
    return warehouse.rows(sa.select(HOLDS).where(*conditions).order_by(HOLDS.c.id))


def held(warehouse: Warehouse) -> set[str]:
    """The datasets that are under a hold."""
    return {hold["dataset"] for hold in listed(warehouse, _IS_IN_FORCE)}


def place(warehouse: Warehouse, dataset: str, reason: str | None) -> dict[str, Any]:
    check_datasets(warehouse, [dataset])
    hold = {"id": len(listed(warehouse)) + 1, "dataset": dataset, "reason": reason, "placed_by": user_name()}
    warehouse.execute(HOLDS.insert().values(**hold, placed_at=datetime.now(UTC)))
    return listed(warehouse)[-1]


def release(warehouse: Warehouse, number: int) -> dict[str, Any]:
    if number not in [hold["id"] for hold in listed(warehouse, _IS_IN_FORCE)]:
        raise UsageError.of("not_found", f"No hold {number} is in force. See `rowcall hold list`.")
    warehouse.execute(HOLDS.update().where(HOLDS.c.id == number).values(released_at=datetime.now(UTC)))
    return listed(warehouse, HOLDS.c.id == number)[0]


def check_datasets(warehouse: Warehouse, names: Sequence[str]) -> None:
    """Raises unless each name can be held or pruned: it is a registered dataset, or `legal_entity`."""
    known = [*registry.registered(warehouse), LEGAL_ENTITY]
    for name in names:
        if name not in known:
            raise UsageError.of("unknown_dataset", f"The warehouse has no dataset `{name}`. {suggestion(name, known)}")
