"""The approved interfaces, kept among the warehouse's facts."""

from collections.abc import Mapping

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.stores import metadata
from rowcall.contracts.interfaces.approval import Approval

_PREFIX = "approved interface "


def among(facts: Mapping[str, str]) -> dict[str, Approval]:
    """By `id@version`."""
    names = sorted(name for name in facts if name.startswith(_PREFIX))
    return {name.removeprefix(_PREFIX): Approval.model_validate_json(facts[name]) for name in names}


def read_all(warehouse: Warehouse) -> dict[str, Approval]:
    return among(metadata.read_all(warehouse))


def save(warehouse: Warehouse, approval: Approval) -> None:
    metadata.write(
        warehouse, {_PREFIX + approval.label: approval.model_dump_json(by_alias=True, exclude_defaults=True)}
    )
    metadata.mark_changed(warehouse, set())


def remove(warehouse: Warehouse, label: str) -> None:
    metadata.remove(warehouse, _PREFIX + label)
    metadata.mark_changed(warehouse, set())
