"""The commands for read contracts: `publish`, `unpublish`, and reading or exporting records through one."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.outputs.formats import FORMATS, write_records
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.stores.served import served_store
from rowcall.connectors.workspace_files.definitions import load_definitions, load_settings
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.entities import LEGAL_ENTITIES, entity_dataset
from rowcall.contracts.errors import DefinitionError, UsageError, suggestion
from rowcall.contracts.workspace.loading import Definitions
from rowcall.flows.run import Run, change, finish, open_run, reading
from rowcall.tasks.read_contracts import publishing
from rowcall.tasks.read_contracts.reading import Request, find_contract, serve

log = logging.getLogger("rowcall")


def publish(root: Path, name: str, key: Sequence[str], anchored: bool, minimum_days: int | None) -> dict[str, Any]:
    terms, definitions = publishing.Terms(key, anchored, minimum_days), load_definitions(root)
    if name not in definitions.served:
        raise UsageError.of("not_found", f"There is no dataset `{name}`. {suggestion(name, definitions.served)}")
    feeding = {
        mapping.id
        for mapping in definitions.mappings.values()
        if (mapping.has_subject if name == LEGAL_ENTITIES else mapping.dataset.id == name)
    }
    sources = [source.id for source in definitions.sources.values() if feeding.intersection(source.mappings)]

    def publish_version(run: Run) -> dict[str, Any]:
        store = served_store(run.warehouse, definitions.served[name])
        contract, has_changed = publishing.publish(store, terms, sources, run.revisions)
        if has_changed:
            migration.apply(run.warehouse, definitions, anew=True)
        for child, pinned in _pins(definitions, name):
            if pinned != contract.version:
                message = "%s loads nothing until its relation to %s pins version %d"
                log.warning(message, child, name, contract.version)
        return _document(run.warehouse, name, None)

    return change(definitions, publish_version)


def unpublish(root: Path, name: str) -> dict[str, Any]:
    definitions = load_definitions(root)
    if pins := _pins(definitions, name):
        raise UsageError.of("dataset_in_use", f"`{pins[0][0]}` has a relation to `{name}`. Remove that first.")

    # The dataset's file may be gone already, and then the definitions cannot be applied until it is withdrawn.
    with open_run(definitions, applies=False) as run:
        with run.warehouse.transaction():
            withdrawn = publishing.withdraw(run.warehouse, name)
            awaits_reload = migration.awaits_reload(run.warehouse, definitions)
            if not awaits_reload:
                migration.apply(run.warehouse, definitions, anew=True)
        if awaits_reload:
            log.warning("Its views stay until `rowcall reload %s` has made the dataset afresh", " ".join(awaits_reload))
        else:
            finish(run)
    return {"dataset": name, "withdrawn": [contract.version for contract in withdrawn]}


def document(root: Path, name: str, version: int | None) -> dict[str, Any]:
    """The JSON document that describes one version of a dataset's read contract, by default the active one."""
    with reading(root) as warehouse:
        return _document(warehouse, name, version)


def read(root: Path, request: Request) -> pl.DataFrame:
    declared = _declared(root, request.dataset)
    with reading(root) as warehouse:
        _, frames = serve(warehouse, request, load_settings(root).timezone, declared)
        return pl.concat(frames)


def export(root: Path, path: Path, kind: str | None, escape_formulas: bool, request: Request) -> dict[str, Any]:
    kind, row_counts = kind or path.suffix.lower().removeprefix(".") or "csv", []
    if kind not in FORMATS:
        raise UsageError.of("bad_request", f"There is no format `{kind}`. Give `--format`: {', '.join(FORMATS)}.")

    def counted(frame: pl.DataFrame) -> pl.DataFrame:
        row_counts.append(frame.height)
        return frame

    declared = _declared(root, request.dataset)
    with reading(root) as warehouse:
        contract, frames = serve(warehouse, request, load_settings(root).timezone, declared)
        json_columns = [field.column for field in contract.fields if field.type == "json"]
        write_records(path, kind, map(counted, frames), json_columns, escape_formulas)
    version = {"version": contract.version, "stale": not contract.is_active}
    return {"file": str(path), "format": kind, "rows": sum(row_counts), **version}


def _declared(root: Path, name: str) -> Dataset | None:
    """The dataset as currently defined, or None if the definitions have a mistake, which must not block reads."""
    if name == LEGAL_ENTITIES:
        return entity_dataset(load_settings(root).identity)
    try:
        return load_definitions(root).tables.get(name)
    except DefinitionError:
        return None


def _pins(definitions: Definitions, parent: str) -> list[tuple[str, int]]:
    """Each dataset with a relation to this one, and the version that it pins."""
    relations = ((name, relation) for name, dataset in definitions.datasets.items() for relation in dataset.relations)
    return [(name, relation.version) for name, relation in relations if relation.dataset == parent]


def _document(warehouse: Warehouse, name: str, version: int | None) -> dict[str, Any]:
    return find_contract(warehouse, name, version).document(metadata.ID.read(warehouse))
