"""The `plan`, `apply` and `registry` commands, which bring the warehouse in line with the definitions' files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import DefinitionError, Problem
from rowcall.flows.admin.check import check
from rowcall.flows.run import finish, open_run, reading


def plan(root: Path) -> dict[str, Any]:
    """The changes that `apply` would make, and what `check` finds, since a valid change may still break a mapping."""
    definitions = load_definitions(root)
    with reading(root) as warehouse:
        planned = migration.plan(warehouse, definitions)
    report = _described(planned.steps, planned.warnings(definitions))
    try:
        check(definitions, None)
    except DefinitionError as error:
        report["problems"] = [problem.as_dict() for problem in error.problems]
    return report


def apply(root: Path) -> dict[str, Any]:
    """Registers the definitions and alters the tables, as the start of every run does, and says what changed."""
    definitions = load_definitions(root)
    with open_run(definitions) as run:
        warnings = list(migration.standing_warnings(run.warehouse, definitions))
        finish(run)
    return _described(run.applied, warnings)


def versions(root: Path, name: str | None) -> list[dict[str, Any]]:
    with reading(root) as warehouse:
        return registry.history(warehouse, name)


def _described(steps: Iterable[migration.Step], warnings: Iterable[Problem]) -> dict[str, Any]:
    return {"changes": [step.described() for step in steps], "warnings": [warning.as_dict() for warning in warnings]}
