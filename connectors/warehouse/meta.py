"""Facts about the warehouse itself, by name."""

from uuid import uuid4

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.tables import META

FORMAT_VERSION, WAREHOUSE_ID, SALT = "format_version", "warehouse_id", "salt"
CLOCK, ERA, SCRUB = "clock", "era", "scrub"
APPLIED = "applied definitions"
LAST_NUMBER, LAST_LEAD = "last identifier", "last lead"


def read_all(warehouse: Warehouse) -> dict[str, str]:
    """Read once: a writer holds the lock, and a reader sees one commit."""
    if warehouse.facts is None:
        warehouse.facts = dict(warehouse.frame(sa.select(META)).iter_rows())
    return dict(warehouse.facts)


def write(warehouse: Warehouse, values: dict[str, object]) -> None:
    if values:
        remove(warehouse, *values)
        warehouse.execute(META.insert().values([{"name": name, "value": str(value)} for name, value in values.items()]))
        warehouse.facts = read_all(warehouse) | {name: str(value) for name, value in values.items()}


def remove(warehouse: Warehouse, *names: str) -> None:
    if stored := [name for name in names if name in read_all(warehouse)]:
        warehouse.execute(META.delete().where(META.c.name.in_(stored)))
        warehouse.facts = {name: value for name, value in read_all(warehouse).items() if name not in stored}


def changed_at(dataset: str) -> str:
    return f"changed {dataset}"


def mark_changed(warehouse: Warehouse, datasets: set[str], has_delta: bool = False) -> None:
    """Tell the outputs, through a clock that commits with the change, that they are behind.

    With `has_delta`, only logs changed, or only what `deltas` can find.
    """
    clock = int(read_all(warehouse).get(CLOCK, 0)) + 1
    # Not the clock, which two datasets share, and which a warehouse restored from a backup shows a second time.
    stamps: dict[str, object] = {changed_at(dataset): uuid4().hex for dataset in datasets}
    write(warehouse, stamps | {CLOCK: clock} | ({} if has_delta else {ERA: clock}))
