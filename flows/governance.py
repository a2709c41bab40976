"""The runs that change contracts rather than records: plan and apply, publishing and reading, holds and pruning."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.outputs.formats import FORMATS, write_records
from rowcall.connectors.warehouse import meta, migration, registry, restrictions
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.records import store_of
from rowcall.contracts.definitions.loading import Definitions, load_definitions, load_settings
from rowcall.contracts.definitions.source import duration
from rowcall.contracts.errors import DefinitionError, UsageError, suggestion
from rowcall.flows.run import reading, writing
from rowcall.tasks import publish, retention, serve

log = logging.getLogger("rowcall")


class Governance:
    def __init__(self, root: Path) -> None:
        self.root = root

    def plan(self) -> dict[str, Any]:
        definitions = load_definitions(self.root)
        with reading(self.root) as warehouse:
            return _described(migration.plan(warehouse, definitions), definitions)

    def apply(self) -> dict[str, Any]:
        with writing(definitions := load_definitions(self.root)) as run:
            planned = migration.plan(run.warehouse, definitions)
            planned.steps = run.applied
            return _described(planned, definitions)

    def versions(self, name: str | None) -> list[dict[str, Any]]:
        with reading(self.root) as warehouse:
            return registry.history(warehouse, name)

    def publish(self, name: str, key: Sequence[str], anchored: bool, minimum_days: int | None) -> dict[str, Any]:
        terms, definitions = publish.Terms(key, anchored, minimum_days), load_definitions(self.root)
        if name not in definitions.tables:
            raise UsageError.of("not_found", f"There is no dataset `{name}`. {suggestion(name, definitions.tables)}")
        sources = [each.id for each in definitions.sources.values() if name in definitions.written_by(each)]
        with writing(definitions) as run, run.warehouse.transaction():
            store = store_of(run.warehouse, definitions.tables[name])
            contract, has_changed = publish.publish(store, terms, sources, run.revisions)
            if has_changed:
                migration.apply(run.warehouse, definitions, anew=True)
            for child in (child for child, pinned in _pins(definitions, name) if pinned != contract.version):
                log.warning("%s loads nothing until its relation to %s pins version %d", child, name, contract.version)
            return _document(run.warehouse, name, None)

    def unpublish(self, name: str) -> dict[str, Any]:
        definitions = load_definitions(self.root)
        for child, _ in _pins(definitions, name):
            raise UsageError.of("dataset_in_use", f"`{child}` has a relation to `{name}`. Remove that first.")
        # The dataset's file may be gone already, which stops every run until its contract is withdrawn.
        with writing(definitions, applies=False) as run, run.warehouse.transaction():
            withdrawn = publish.withdraw(run.warehouse, name)
            migration.apply(run.warehouse, definitions, anew=True)
        return {"dataset": name, "withdrawn": [each.version for each in withdrawn]}

    def document(self, name: str, version: int | None) -> dict[str, Any]:
        with reading(self.root) as warehouse:
            return _document(warehouse, name, version)

    @contextmanager
    def _served(self, *request: Any) -> Iterator[serve.Served]:
        asked, declared = serve.Request(*request), None
        # A slip in some other file must not stop the readers.
        with suppress(DefinitionError):
            declared = load_definitions(self.root).tables.get(asked.dataset)
        with reading(self.root) as warehouse:
            yield serve.serve(warehouse, asked, load_settings(self.root).timezone, declared)

    def read(self, *request: Any) -> pl.DataFrame:
        with self._served(*request) as served:
            return pl.concat(served.frames)

    def export(self, path: Path, kind: str | None, escape_formulas: bool, *request: Any) -> dict[str, Any]:
        kind, heights = kind or path.suffix.lower().removeprefix(".") or "csv", []
        if kind not in FORMATS:
            raise UsageError.of("bad_request", f"There is no format `{kind}`. Give `--format`: {', '.join(FORMATS)}.")

        def counted(frame: pl.DataFrame) -> pl.DataFrame:
            heights.append(frame.height)
            return frame

        with self._served(*request) as served:
            documents = [each.column for each in served.contract.fields if each.type == "json"]
            write_records(path, kind, map(counted, served.frames), documents, escape_formulas)
        about = {"version": served.contract.version, "stale": not served.contract.is_active}
        return {"file": str(path), "format": kind, "rows": sum(heights), **about}

    def holds(self) -> list[dict[str, Any]]:
        with reading(self.root) as warehouse:
            return retention.holds(warehouse)

    def place_hold(self, dataset: str, reason: str | None) -> dict[str, Any]:
        with writing(load_definitions(self.root)) as run:
            return retention.place_hold(run.warehouse, dataset, reason)

    def release_hold(self, number: int) -> dict[str, Any]:
        with writing(load_definitions(self.root)) as run:
            return retention.release_hold(run.warehouse, number)

    def prune(self, datasets: Sequence[str], older_than: str, dry_run: bool) -> dict[str, Any]:
        try:
            age = duration(older_than)
        except ValueError as error:
            raise UsageError.of("invalid_usage", f"For `--older-than`, {error}.") from None
        with writing(load_definitions(self.root), dry_run) as run, run.warehouse.transaction():
            restrictions.remember(run.warehouse, run.definitions)
            return retention.prune(run.warehouse, datasets, age) | {"dry_run": dry_run}


def _described(planned: migration.Plan, definitions: Definitions) -> dict[str, Any]:
    return {
        "changes": [step.described() for step in planned.steps],
        "warnings": [each.as_dict() for each in planned.warnings(definitions)],
    }


def _pins(definitions: Definitions, parent: str) -> list[tuple[str, int]]:
    """Each dataset with a relation to this one, and the version that it pins."""
    relations = ((name, each) for name, dataset in definitions.datasets.items() for each in dataset.relations)
    return [(name, each.version) for name, each in relations if each.dataset == parent]


def _document(warehouse: Warehouse, name: str, version: int | None) -> dict[str, Any]:
    return serve.find_contract(warehouse, name, version).document(meta.read_all(warehouse)[meta.WAREHOUSE_ID])
