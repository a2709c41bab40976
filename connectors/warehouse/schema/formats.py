"""The format of Rowcall's own tables, and the way from each format to the next."""

import secrets
from collections.abc import Callable
from uuid import uuid4

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema import format_2, tables
from rowcall.connectors.warehouse.stores import metadata
from rowcall.contracts.errors import WarehouseError

# Step n takes a warehouse from format n + 1 to format n + 2, in the transaction that records it.
MIGRATIONS: list[Callable[[Warehouse], None]] = [format_2.upgrade]


def current_format() -> int:
    return len(MIGRATIONS) + 1


def stored_format(warehouse: Warehouse) -> int | None:
    if not (warehouse.has_table(tables.META) and metadata.FORMAT_VERSION in metadata.read_all(warehouse)):
        return None
    stored = int(metadata.read_all(warehouse)[metadata.FORMAT_VERSION])
    if stored > current_format():
        message = (
            f"The warehouse has format {stored}, and this Rowcall knows up to {current_format()}. Upgrade Rowcall."
        )
        raise WarehouseError.of("warehouse_too_new", message)
    return stored


def is_current(warehouse: Warehouse) -> bool:
    """False for an empty warehouse."""
    stored = stored_format(warehouse)
    if stored is not None and stored < current_format():
        raise WarehouseError.of(
            "warehouse_outdated", "The warehouse has an older format. Run `rowcall rebuild` to upgrade it."
        )
    return stored is not None


def bring_up_to_date(warehouse: Warehouse) -> None:
    stored = stored_format(warehouse)
    if stored == current_format():
        return

    def change() -> None:
        for step in [_create] if stored is None else MIGRATIONS[stored - 1 :]:
            step(warehouse)
        metadata.write(warehouse, {metadata.FORMAT_VERSION: current_format()})

    warehouse.altering(change)


def _create(warehouse: Warehouse) -> None:
    warehouse.create_schemas()
    for table in tables.METADATA.tables.values():
        warehouse.create(table)
    metadata.write(warehouse, {metadata.WAREHOUSE_ID: uuid4(), metadata.SALT: secrets.token_hex(12)})
