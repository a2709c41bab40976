"""Facts about the warehouse itself, by name."""

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.tables import META

FORMAT_VERSION, WAREHOUSE_ID, SALT = "format_version", "warehouse_id", "salt"
CLOCK, SCRUB = "clock", "scrub"


def read_all(warehouse: Warehouse) -> dict[str, str]:
    return dict(warehouse.frame(sa.select(META)).iter_rows())


def write(warehouse: Warehouse, values: dict[str, object]) -> None:
    if values:
        warehouse.execute(META.delete().where(META.c.name.in_(list(values))))
        warehouse.execute(META.insert().values([{"name": name, "value": str(value)} for name, value in values.items()]))


def changed_at(dataset: str) -> str:
    return f"changed {dataset}"


def mark_changed(warehouse: Warehouse, datasets: set[str]) -> None:
    """Tell the outputs, through a clock that commits with the change, that they are behind."""
    clock = int(read_all(warehouse).get(CLOCK, 0)) + 1
    write(warehouse, dict.fromkeys([CLOCK, *map(changed_at, datasets)], clock))
