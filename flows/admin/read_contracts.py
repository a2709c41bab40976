"""Publishing read contracts, and reading through them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.outputs.formats import FORMATS, write_records
from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.connectors.workspace_files.definitions import load_definitions, load_settings
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.errors import DefinitionError, UsageError, suggestion
from rowcall.flows.run import reading, writing
from rowcall.tasks.read_contracts import publish as publishing
from rowcall.tasks.read_contracts import reading as serve

log = logging.getLogger("rowcall")


def publish(root: Path, name: str, key: Sequence[str], anchored: bool, minimum_days: int | None) -> dict[str, Any]:
    terms, definitions = publishing.Terms(key, anchored, minimum_days), load_definitions(root)
    if name not in definitions.tables:
        raise UsageError.of("not_found", f"There is no dataset `{name}`. {suggestion(name, definitions.tables)}")
    sources = [each.id for each in definitions.sources.values() if name in definitions.written_by(each)]
    with writing(definitions) as run, run.warehouse.transaction():
        store = store_of(run.warehouse, definitions.tables[name])
        contract, has_changed = publishing.publish(store, terms, sources, run.revisions)
        if has_changed:
            migration.apply(run.warehouse, definitions, anew=True)
        for child in (child for child, pinned in _pins(definitions, name) if pinned != contract.version):
            log.warning("%s loads nothing until its relation to %s pins version %d", child, name, contract.version)
        return _document(run.warehouse, name, None)


def unpublish(root: Path, name: str) -> dict[str, Any]:
    definitions = load_definitions(root)
    for child, _ in _pins(definitions, name):
        raise UsageError.of("dataset_in_use", f"`{child}` has a relation to `{name}`. Remove that first.")
    # The dataset's file may be gone already, which stops every run until its contract is withdrawn.
    with writing(definitions, applies=False) as run, run.warehouse.transaction():
        withdrawn = publishing.withdraw(run.warehouse, name)
        migration.apply(run.warehouse, definitions, anew=True)
    return {"dataset": name, "withdrawn": [each.version for each in withdrawn]}


def document(root: Path, name: str, version: int | None) -> dict[str, Any]:
    with reading(root) as warehouse:
        return _document(warehouse, name, version)


@contextmanager
def _served(root: Path, request: serve.Request) -> Iterator[serve.Served]:
    declared = None
    # A slip in some other file must not stop the readers.
    with suppress(DefinitionError):
        declared = load_definitions(root).tables.get(request.dataset)
    with reading(root) as warehouse:
        yield serve.serve(warehouse, request, load_settings(root).timezone, declared)


def read(root: Path, request: serve.Request) -> pl.DataFrame:
    with _served(root, request) as served:
        return pl.concat(served.frames)


def export(root: Path, path: Path, kind: str | None, escape_formulas: bool, request: serve.Request) -> dict[str, Any]:
    kind, heights = kind or path.suffix.lower().removeprefix(".") or "csv", []
    if kind not in FORMATS:
        raise UsageError.of("bad_request", f"There is no format `{kind}`. Give `--format`: {', '.join(FORMATS)}.")

    def counted(frame: pl.DataFrame) -> pl.DataFrame:
        heights.append(frame.height)
        return frame

    with _served(root, request) as served:
        documents = [each.column for each in served.contract.fields if each.type == "json"]
        write_records(path, kind, map(counted, served.frames), documents, escape_formulas)
    about = {"version": served.contract.version, "stale": not served.contract.is_active}
    return {"file": str(path), "format": kind, "rows": sum(heights), **about}


def _pins(definitions: Definitions, parent: str) -> list[tuple[str, int]]:
    """Each dataset with a relation to this one, and the version that it pins."""
    relations = ((name, each) for name, dataset in definitions.datasets.items() for each in dataset.relations)
    return [(name, each.version) for name, each in relations if each.dataset == parent]


def _document(warehouse: Warehouse, name: str, version: int | None) -> dict[str, Any]:
    return serve.find_contract(warehouse, name, version).document(metadata.read_all(warehouse)[metadata.WAREHOUSE_ID])
