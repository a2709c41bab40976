"""The `copy` command: the whole warehouse into an empty one. The source is locked meanwhile, and never written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from rowcall.connectors.outputs.folder import OutputFolder
from rowcall.connectors.warehouse import Address, address_of, connect, own_address
from rowcall.connectors.warehouse.base import LOCKED, Access, Warehouse
from rowcall.connectors.warehouse.engines import duck
from rowcall.connectors.warehouse.schema import formats, migration
from rowcall.connectors.warehouse.stores import batch_log, changes, copying
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.settings import Settings
from rowcall.contracts.errors import UsageError, WarehouseError
from rowcall.contracts.outcomes import COMPLETED, COPY
from rowcall.contracts.reports import BatchReport, blank_report
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.interfaces.views import InterfaceViews


def copy(root: Path, url: str, dry_run: bool) -> dict[str, Any]:
    """Copy and check every table in one transaction of the target's, which a dry run rolls back."""
    definitions, batch_id = load_definitions(root), str(uuid4())
    settings = definitions.settings
    origin, address = own_address(root, settings), address_of(root, url, "--to")
    if isinstance(address, Path):
        _check_place(address.resolve(), OutputFolder(root, settings))
    # Looked at before any lock is taken: if it is the source, this run would wait for itself.
    with connect(address, Access.READ, settings) as target:
        target_identity, was_empty = copying.identity(target), copying.is_empty(target)
    with _locked_source(origin, settings) as source:
        if target_identity == copying.identity(source):
            message = "`--to` names this workspace's own warehouse, or a backup of it. Name a new one."
            raise UsageError.of("target_is_source", message)
        _check_empty(was_empty)
        # So that definitions which cannot be applied are refused now, and not once every row is copied.
        migration.plan(source, definitions)
        with _locked_target(address, settings, dry_run) as target, target.transaction(keep=not dry_run):
            started_at = datetime.now(UTC)
            counts = copying.copy(source, target, batch_id)
            _make_views(target, definitions)
            result = {"from": _engine(source), "to": _engine(target), "rows": sum(counts.values()), "tables": counts}
            batch_log.write_batch(target, _log_entry(batch_id, started_at, result), None, {})
    return {"status": COMPLETED, "batch_id": None if dry_run else batch_id, **result, "dry_run": dry_run}


def _check_place(file: Path, outputs: OutputFolder) -> None:
    """Refuse a place that cannot hold a DuckDB file. A dry run makes none, and so would not notice."""
    if file.is_relative_to(outputs.path.resolve()):
        message = "A warehouse holds restricted values, so it cannot be in the output folder. Name another place."
        raise UsageError.of("invalid_warehouse", message)
    folder = next(filter(os.path.exists, file.parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)) or file.is_dir():
        raise UsageError.of("invalid_warehouse", f"{file} cannot be written as a file. Name another place.")
    if file.exists() and not duck.is_database(file):
        raise UsageError.of("target_not_empty", f"{file} exists, and is no DuckDB database. Name a new file.")


def _check_empty(is_empty: bool) -> None:
    if not is_empty:
        message = "The database that `--to` names is not empty. Name a new one; a copy never replaces anything."
        raise UsageError.of("target_not_empty", message)


@contextmanager
def _locked_source(address: Address, settings: Settings) -> Iterator[Warehouse]:
    with connect(address, Access.REHEARSE, settings) as source:
        if not formats.is_current(source):
            message = "This workspace has no warehouse yet. Until the copy is made, `warehouse` must name the old one."
            raise UsageError.of("nothing_to_copy", message)
        # A sender records what it has sent only afterwards, so the copy would send those changes again.
        with source.delivery_lock() as try_lock:
            if not try_lock():
                raise WarehouseError.of(LOCKED, "Another run is sending webhooks. Copy once it has ended.")
            yield source


@contextmanager
def _locked_target(address: Address, settings: Settings, dry_run: bool) -> Iterator[Warehouse]:
    with connect(address, Access.REHEARSE if dry_run else Access.WRITE, settings) as target:
        _check_empty(copying.is_empty(target))
        if isinstance(address, Path) and not dry_run:
            # It may be outside .rowcall/, which is what keeps others from reading restricted values.
            address.chmod(0o600)
        yield target


def _make_views(target: Warehouse, definitions: Definitions) -> None:
    """Apply the definitions as any run does, which on Postgres makes the views, and fill those of the interfaces."""
    migration.apply(target, definitions, anew=target.serves_analysts)
    InterfaceViews(target, definitions, changes.last_tokens(target)).refresh_warehouse(everything=True)


def _engine(warehouse: Warehouse) -> str:
    return "Postgres" if warehouse.serves_analysts else "DuckDB"


def _log_entry(batch_id: str, started_at: datetime, result: dict[str, Any]) -> BatchReport:
    counts = ", ".join(f"{name} {rows:,}" for name, rows in result["tables"].items() if rows)
    note = f"Copied {result['rows']:,} rows from {result['from']} to {result['to']}: {counts}."
    return blank_report(batch_id, str(uuid4()), COPY, started_at) | {"notes": [note]}
