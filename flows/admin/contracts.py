"""From the registered definitions to the declared ones: plan, apply, and the versions so far."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import Problem
from rowcall.flows.run import reading, writing


def plan(root: Path) -> dict[str, Any]:
    definitions = load_definitions(root)
    with reading(root) as warehouse:
        planned = migration.plan(warehouse, definitions)
    return _described(planned.steps, planned.warnings(definitions))


def apply(root: Path) -> dict[str, Any]:
    with writing(definitions := load_definitions(root)) as run:
        return _described(run.applied, migration.standing_warnings(run.warehouse, definitions))


def versions(root: Path, name: str | None) -> list[dict[str, Any]]:
    with reading(root) as warehouse:
        return registry.history(warehouse, name)


def _described(steps: Iterable[migration.Step], warnings: Iterable[Problem]) -> dict[str, Any]:
    return {"changes": [step.described() for step in steps], "warnings": [each.as_dict() for each in warnings]}
