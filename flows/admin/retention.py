"""Holds and pruning."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rowcall.connectors.warehouse.stores import restrictions
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.flows.admin.options import duration_option
from rowcall.flows.run import reading, writing
from rowcall.tasks.read_contracts import retention


def holds(root: Path) -> list[dict[str, Any]]:
    with reading(root) as warehouse:
        return retention.holds(warehouse)


def place_hold(root: Path, dataset: str, reason: str | None) -> dict[str, Any]:
    with writing(load_definitions(root)) as run:
        return retention.place_hold(run.warehouse, dataset, reason)


def release_hold(root: Path, number: int) -> dict[str, Any]:
    with writing(load_definitions(root)) as run:
        return retention.release_hold(run.warehouse, number)


def prune(root: Path, datasets: Sequence[str], older_than: str, dry_run: bool) -> dict[str, Any]:
    age = duration_option("--older-than", older_than)
    with writing(load_definitions(root), dry_run) as run, run.warehouse.transaction():
        restrictions.remember(run.warehouse, run.definitions)
        return retention.prune(run.warehouse, datasets, age) | {"dry_run": dry_run}
