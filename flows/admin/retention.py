"""The `hold` and `prune` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rowcall.connectors.warehouse.stores import pruning
from rowcall.connectors.warehouse.stores.holds import listed, place, release
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.flows.run import change, duration_option, reading


def holds(root: Path) -> list[dict[str, Any]]:
    with reading(root) as warehouse:
        return listed(warehouse)


def place_hold(root: Path, dataset: str, reason: str | None) -> dict[str, Any]:
    return change(load_definitions(root), lambda run: place(run.warehouse, dataset, reason))


def release_hold(root: Path, number: int) -> dict[str, Any]:
    return change(load_definitions(root), lambda run: release(run.warehouse, number))


def prune(root: Path, datasets: Sequence[str], older_than: str, dry_run: bool) -> dict[str, Any]:
    age, definitions = duration_option("--older-than", older_than), load_definitions(root)
    report = change(definitions, lambda run: pruning.prune(run.warehouse, definitions, datasets, age), dry_run)
    return report | {"dry_run": dry_run}
