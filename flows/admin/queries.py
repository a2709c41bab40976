"""The commands that only read. They answer during a load, and most work even if the definitions have mistakes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.outputs.analytics import query_analytics
from rowcall.connectors.outputs.folder import ANALYTICS_FILE, OutputFolder
from rowcall.connectors.warehouse.stores import batch_log, rejection_log
from rowcall.connectors.warehouse.stores.rejection_log import Selection
from rowcall.connectors.workspace_files.definitions import load_definitions, load_settings
from rowcall.contracts.columns.values import dump_json
from rowcall.contracts.errors import DefinitionError
from rowcall.contracts.reports import BatchReport
from rowcall.contracts.workspace.catalog import catalog
from rowcall.flows.admin import check, trial
from rowcall.flows.run import reading
from rowcall.tasks.entities import lookup, verify
from rowcall.tasks.inspect import export, why

Filters = Mapping[str, Any]


class Queries:
    """The read-only commands for the workspace at `root`. `Workspace` documents each of them."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def check(self, against: Path | None) -> dict[str, Any]:
        definitions = load_definitions(self.root)
        try:
            other = None if against is None else load_definitions(against)
        except DefinitionError as error:
            problems = (replace(problem, file=f"{against}/{problem.file}") for problem in error.problems)
            raise DefinitionError(*problems) from None
        return check.check(definitions, other)

    def catalog(self) -> str:
        return catalog(load_definitions(self.root))

    def try_row(self, mapping: str, row: object) -> dict[str, Any]:
        definitions = load_definitions(self.root)
        return trial.try_row(definitions, definitions.mapping(mapping), row if isinstance(row, str) else dump_json(row))

    def try_file(self, mapping: str, path: Path, limit: int) -> dict[str, Any]:
        definitions = load_definitions(self.root)
        return {"rows": trial.try_file(definitions, definitions.mapping(mapping), path, limit)}

    def sql(self, query: str) -> pl.DataFrame:
        return query_analytics(OutputFolder(self.root, load_settings(self.root)).path / ANALYTICS_FILE, query)

    def batches(self, limit: int | None, source: str | None) -> list[BatchReport]:
        with reading(self.root) as warehouse:
            return batch_log.newest_batches(warehouse, source, limit)

    def batch(self, batch_id: str) -> BatchReport:
        with reading(self.root) as warehouse:
            report, rejections = batch_log.batch_report(warehouse, batch_id), Selection(batch=batch_id, status="all")
            report["rejection_reasons"] = rejection_log.reasons(warehouse, rejections.conditions(warehouse))
            return report

    def rejections(self, limit: int | None, filters: Filters) -> list[dict[str, Any]]:
        with reading(self.root) as warehouse:
            return rejection_log.listed(warehouse, Selection(**filters).conditions(warehouse), limit)

    def rejection_reasons(self, filters: Filters) -> list[dict[str, Any]]:
        with reading(self.root) as warehouse:
            return list(map(dict, rejection_log.reasons(warehouse, Selection(**filters).conditions(warehouse), None)))

    def rejection(self, rejection_id: str) -> dict[str, Any]:
        with reading(self.root) as warehouse:
            return rejection_log.whole(warehouse, rejection_id)

    def export_rejections(self, path: Path, filters: Filters) -> dict[str, Any]:
        with reading(self.root) as warehouse:
            return {"exported": export.export_rejections(warehouse, Selection(**filters), path), "file": str(path)}

    def why(self, dataset: str, key: Sequence[str]) -> dict[str, Any]:
        with reading(self.root) as warehouse:
            return why.why(warehouse, dataset, key, load_settings(self.root).timezone)

    def document(self, reference: str) -> bytes:
        with reading(self.root) as warehouse:
            return why.document_content(warehouse, reference)

    def entity(self, reference: str) -> dict[str, Any]:
        with reading(self.root) as warehouse:
            return lookup.show_entity(warehouse, reference)

    def entity_conflicts(self) -> dict[str, Any]:
        with reading(self.root) as warehouse:
            return lookup.conflicts(warehouse)

    def verify_entity(self, reference: str, claims: Filters) -> dict[str, Any]:
        with reading(self.root) as warehouse:
            return verify.verify(warehouse, reference, claims)
