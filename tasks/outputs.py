"""The outputs stage: writes the analytics file and the CSV files.

A file is written whenever it is behind the warehouse, so the next run makes up for one that died.
"""

import json
import shutil
from functools import partial
from typing import NamedTuple

from rowcall.connectors.outputs.analytics import patch_analytics, reading_analytics, write_analytics
from rowcall.connectors.outputs.folder import ANALYTICS_FILE, OutputFolder
from rowcall.connectors.outputs.projection import CsvProjection, EarlierCsv, restricted_columns
from rowcall.connectors.threads import side_by_side
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.engines.duck import DuckWarehouse
from rowcall.connectors.warehouse.schema.views import public_views
from rowcall.connectors.warehouse.stores import long_values
from rowcall.connectors.warehouse.stores.changes import Cursor, last_tokens
from rowcall.connectors.warehouse.stores.served import served_store
from rowcall.contracts.definitions.adapters import CsvFile
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.interfaces.views import InterfaceViews
from rowcall.tasks.stage import stage

WORTH_PATCHING_BYTES = 4 * 2**20


@stage("outputs")
def write_outputs(warehouse: Warehouse, definitions: Definitions, folder: OutputFolder, everything: bool) -> list[str]:
    """Writes the files that are out of date, or with `everything` all of them, and returns their names."""
    return _Outputs(warehouse, definitions, folder, everything).write()


class _CsvJob(NamedTuple):
    """A CSV file to write. `stamp` changes when its data does. `earlier` is the old file to patch, or None."""

    name: str
    dataset: Dataset
    adapter: CsvFile
    stamp: str
    earlier: EarlierCsv | None


class _Outputs:
    def __init__(self, warehouse: Warehouse, definitions: Definitions, folder: OutputFolder, everything: bool) -> None:
        self.warehouse, self.definitions, self.folder, self.everything = warehouse, definitions, folder, everything
        self.now, self.tokens = Cursor.now(warehouse), last_tokens(warehouse)
        folder.last_change = self.now.number

    def write(self) -> list[str]:
        files = {
            adapter.name(dataset.id): (dataset, adapter)
            for dataset in self.definitions.served.values()
            for adapter in dataset.csv_files
            if adapter.enabled
        }
        # First, since a new name may be another spelling of an old one.
        self.folder.keep_only({ANALYTICS_FILE, *files})
        behind = [
            _CsvJob(name, dataset, adapter, stamp, self._earlier(name, dataset))
            for name, (dataset, adapter) in files.items()
            if self._is_behind(name, stamp := self._csv_stamp(dataset, adapter))
        ]
        if behind and isinstance(self.warehouse, DuckWarehouse):
            with self.warehouse.second() as second:
                write_csv_files = partial(self._write_csv_files, behind, second, None)
                wrote_analytics, _ = side_by_side(self._write_analytics, write_csv_files)
        elif (wrote_analytics := self._write_analytics()) and behind:
            # That file is read several times faster than Postgres is.
            with reading_analytics(self.folder.path / ANALYTICS_FILE) as analytics:
                long_values.make_room(self.warehouse, analytics)
                self._write_csv_files(behind, self.warehouse, analytics)
        else:
            self._write_csv_files(behind, self.warehouse, None)
        names = [job.name for job in behind]
        return [*names, ANALYTICS_FILE] if wrote_analytics else names

    def _csv_stamp(self, dataset: Dataset, adapter: CsvFile) -> str:
        """Text that changes with the dataset, and with the restricted columns, which decide who may read the file."""
        return " ".join([self.tokens.get(dataset.id, ""), *restricted_columns(dataset, adapter)])

    def _is_behind(self, name: str, stamp: str) -> bool:
        return self.everything or not self.folder.is_current(name, stamp)

    def _earlier(self, name: str, dataset: Dataset) -> EarlierCsv | None:
        if (since := self._changes_since(name)) is None or since[1].get(dataset.id):
            return None
        return EarlierCsv(self.folder.path / name, self.folder.files[name]["pages"], since[0])

    def _write_csv_files(self, jobs: list[_CsvJob], warehouse: Warehouse, analytics: Warehouse | None) -> None:
        for name, dataset, adapter, stamp, earlier in jobs:
            projection = CsvProjection(served_store(warehouse, dataset), adapter, analytics)
            with self.folder.replacing(name, stamp, restricted_columns(dataset, adapter)) as (draft, details):
                details |= {"cursor": self.now, "pages": projection.write(draft, earlier)}

    def _write_analytics(self) -> bool:
        """Brings the interfaces' views and the analytics file up to date, and says whether the file was written."""
        interfaces = InterfaceViews(self.warehouse, self.definitions, self.tokens)
        interfaces.refresh_warehouse(self.everything)
        stamp = json.dumps([self.now, interfaces.stamp])
        if not self._is_behind(ANALYTICS_FILE, stamp):
            return False
        views = public_views(self.warehouse, self.definitions)
        with self.folder.replacing(ANALYTICS_FILE, stamp) as (draft, details):
            if not interfaces.stamp and (since := self._changes_since(ANALYTICS_FILE)):
                patch_analytics(
                    self.warehouse, views, shutil.copyfile(self.folder.path / ANALYTICS_FILE, draft), *since
                )
            else:
                write_analytics(self.warehouse, views, draft)
                interfaces.add_to(draft)
            details["cursor"] = None if interfaces.stamp else self.now
        return True

    def _changes_since(self, name: str) -> tuple[Cursor, dict[str, bool]] | None:
        """The cursor at which the file was last written, and what has changed since. None if it cannot be patched."""
        if self.everything or not self.folder.is_as_written(name):
            return None
        if (self.folder.path / name).stat().st_size < WORTH_PATCHING_BYTES:
            return None
        if not (stored := self.folder.files[name].get("cursor")):
            return None
        changed = Cursor(*stored).changes_since(self.warehouse)
        return None if changed is None else (Cursor(*stored), changed)
