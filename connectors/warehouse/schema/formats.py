"""The version of the warehouse's format: creating a new warehouse, and upgrading an older one."""

import secrets
from collections.abc import Callable
from uuid import uuid4

from rowcall.connectors.warehouse import tables
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.schema import format_2
from rowcall.connectors.warehouse.stores import metadata
from rowcall.contracts.errors import WarehouseError

# Step n takes a warehouse from format n + 1 to format n + 2, in the transaction that records it.
MIGRATIONS: list[Callable[[Warehouse], None]] = [format_2.upgrade]


def current_format() -> int:
    return len(MIGRATIONS) + 1


def stored_format(warehouse: Warehouse) -> int | None:
    stored = metadata.FORMAT.find(warehouse) if warehouse.has_table(tables.META) else None
    known = current_format()
    if stored is not None and stored > known:
        message = f"The warehouse has format {stored}, and this Rowcall knows up to {known}. Upgrade Rowcall."
        raise WarehouseError.of("warehouse_too_new", message)
    return stored


def is_current(warehouse: Warehouse) -> bool:
    """Whether the warehouse is in today's format. False if it is empty; an error if it needs an upgrade."""
    stored = stored_format(warehouse)
    if stored is not None and stored < current_format():
        message = "The warehouse has an older format. Run `rowcall rebuild` to upgrade it."
        raise WarehouseError.of("warehouse_outdated", message)
    return stored is not None


def bring_up_to_date(warehouse: Warehouse) -> None:
    stored = stored_format(warehouse)
    if stored == current_format():
        return

    def change() -> None:
        for step in [_create] if stored is None else MIGRATIONS[stored - 1 :]:
            step(warehouse)
        metadata.FORMAT.write(warehouse, current_format())

    warehouse.altering(change)


def _create(warehouse: Warehouse) -> None:
    warehouse.create_schemas()
    for table in tables.METADATA.tables.values():
        warehouse.create(table)
    metadata.ID.write(warehouse, str(uuid4()))
    metadata.HASH_SALT.write(warehouse, secrets.token_hex(12))
