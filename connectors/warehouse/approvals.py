"""The approved interfaces, kept among the warehouse's facts."""

from collections.abc import Mapping

from rowcall.connectors.warehouse import meta
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.contracts.interfaces.approval import Approval

_PREFIX = "approved interface "


def among(facts: Mapping[str, str]) -> dict[str, Approval]:
    """By `id@version`."""
    names = sorted(name for name in facts if name.startswith(_PREFIX))
    return {name.removeprefix(_PREFIX): Approval.model_validate_json(facts[name]) for name in names}


def read_all(warehouse: Warehouse) -> dict[str, Approval]:
    return among(meta.read_all(warehouse))


def save(warehouse: Warehouse, approval: Approval) -> None:
    meta.write(warehouse, {_PREFIX + approval.label: approval.model_dump_json(by_alias=True, exclude_defaults=True)})
    meta.mark_changed(warehouse, set())


def remove(warehouse: Warehouse, label: str) -> None:
    meta.remove(warehouse, _PREFIX + label)
    meta.mark_changed(warehouse, set())
