"""Runs the checks on a whole file, declared and default, and turns their results into a refusal or into warnings."""

from collections.abc import Iterable, Mapping

import polars as pl

from rowcall.connectors.readers.figures import Figures
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.contracts.definitions.source import UPLOAD
from rowcall.contracts.errors import FileRefusedError, Problem
from rowcall.contracts.outcomes import FAILED, FORCED, WARNED
from rowcall.contracts.reports import BatchWarning, CheckResult
from rowcall.tasks.batch import Ingest
from rowcall.tasks.checks.declared import declared_results
from rowcall.tasks.checks.last_files import LastFiles
from rowcall.tasks.mapped.file import MappedFile


class FileChecks:
    """The `results` of a batch's checks so far. A replay has none, and only a new file is held to the last ones."""

    def __init__(self, warehouse: Warehouse, mapped: MappedFile) -> None:
        self.warehouse, self.mapped, self.results = warehouse, mapped, list[CheckResult]()
        # Files that are loaded straight into a dataset are no series.
        is_next = isinstance(mapped.batch.mode, Ingest) and not mapped.batch.source.id.startswith(UPLOAD)
        self._last_files = LastFiles(warehouse, mapped) if is_next else None

    def before_writing(self, manifest: Figures | None) -> None:
        """Raises `ChecksFailedError` if the file fails a check, and `--force` does not lift it."""
        batch = self.mapped.batch
        if not batch.is_whole_file and not batch.reads_file:
            return
        self.results += declared_results(self.warehouse, self.mapped, manifest)
        if self._last_files:
            self.results += [*self._last_files.row_counts(), *self._last_files.blank_fields()]
        failed = [result for result in self.results if result["result"] == FAILED]
        if failed and not batch.force:
            raise ChecksFailedError(self, failed)
        for result in failed:
            result["result"] = FORCED

    def after_writing(self, counts: Mapping[str, Mapping[str, int]]) -> None:
        """Adds the checks that need the rows' outcomes, and can only warn."""
        if self._last_files:
            self.results += [*self._last_files.removals(counts), *self._last_files.staleness(counts)]

    def warnings(self) -> list[BatchWarning]:
        return [
            BatchWarning(code=str(result["code"]), message=result["message"], count=1)
            for result in self.results
            if result["result"] in (WARNED, FORCED)
        ]

    def profile(self) -> pl.DataFrame:
        """A row for each mapping and field, with its `records` and `blanks`. Empty unless the whole file was mapped."""
        mapped, rows = self.mapped, []
        is_whole = mapped.batch.is_whole_file and mapped.batch.reads_file
        for mapping in mapped.batch.mappings if is_whole and mapped.is_all_mapped else ():
            profile, dataset = mapped.tallies[mapping.id].profile, mapping.dataset
            rows += [(mapping.id, dataset.id, f.name, profile.records, profile.blanks[f.name]) for f in dataset.fields]
        return pl.DataFrame(rows, ["mapping", "dataset", "field", "records", "blanks"], orient="row")


class ChecksFailedError(FileRefusedError):
    """A file failed some checks. The results of all its `checks` are logged with the refusal."""

    def __init__(self, checks: FileChecks, failed: Iterable[CheckResult]) -> None:
        advice = "To load the file all the same, use `--force`."
        super().__init__(*(Problem(str(result["code"]), f"{result['message']} {advice}") for result in failed))
        self.checks = checks
