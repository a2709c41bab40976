"""Outputs: each file is rebuilt when it is behind the warehouse, so a run that died leaves them for the next."""

import json
import shutil
from contextlib import nullcontext

from rowcall.connectors.outputs.analytics import patch_analytics, reading_analytics, write_analytics
from rowcall.connectors.outputs.folder import ANALYTICS_FILE, OutputFolder
from rowcall.connectors.outputs.projection import Earlier, Projection
from rowcall.connectors.warehouse import meta
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.deltas import Point
from rowcall.connectors.warehouse.records import store_of
from rowcall.connectors.warehouse.views import public_views
from rowcall.contracts.definitions.loading import Definitions
from rowcall.tasks.interfaces.views import InterfaceViews
from rowcall.tasks.stage import stage

WORTH_PATCHING_BYTES = 16 * 2**20


@stage("outputs")
def write_outputs(warehouse: Warehouse, definitions: Definitions, folder: OutputFolder, everything: bool) -> list[str]:
    """Returns the names of the files that were written."""
    return _Outputs(warehouse, definitions, folder, everything).write()


class _Outputs:
    def __init__(self, warehouse: Warehouse, definitions: Definitions, folder: OutputFolder, everything: bool) -> None:
        self.warehouse, self.definitions, self.folder, self.everything = warehouse, definitions, folder, everything
        self.clocks, self.now = meta.read_all(warehouse), Point.now(warehouse)

    def write(self) -> list[str]:
        is_new = self._write_analytics()
        files = {
            adapter.name(dataset.id): (dataset, adapter, self.clocks[meta.changed_at(dataset.id)])
            for dataset in self.definitions.datasets.values()
            for adapter in dataset.csv_files
            if adapter.enabled
        }
        behind = [name for name, (*_, stamp) in files.items() if self._is_behind(name, stamp)]
        # That file is read several times faster than Postgres is.
        is_worth_reading = is_new and behind and self.warehouse.serves_analysts
        with reading_analytics(self.folder.path / ANALYTICS_FILE) if is_worth_reading else nullcontext() as analytics:
            for name in behind:
                dataset, adapter, stamp = files[name]
                self._write_csv(name, stamp, Projection(store_of(self.warehouse, dataset), adapter, analytics))
        self.folder.keep_only({ANALYTICS_FILE, *files})
        return behind + [ANALYTICS_FILE] * is_new

    def _is_behind(self, name: str, stamp: str) -> bool:
        return self.everything or not self.folder.is_current(name, stamp)

    def _write_csv(self, name: str, stamp: str, projection: Projection) -> None:
        earlier = None
        if then := self._patchable(name):
            earlier = Earlier(
                self.folder.path / name, self.folder.files[name]["pages"], then.batches_since(self.warehouse)
            )
        with self.folder.replacing(name, stamp) as (draft, facts):
            facts |= {"point": self.now, "pages": projection.write(draft, earlier)}

    def _write_analytics(self) -> bool:
        interfaces = InterfaceViews(self.warehouse, self.definitions, self.clocks)
        interfaces.refresh_warehouse(self.everything)
        stamp = json.dumps([self.now, interfaces.stamp, self.clocks[meta.CLOCK]])
        if not self._is_behind(ANALYTICS_FILE, stamp):
            return False
        views = public_views(self.warehouse, self.definitions)
        with self.folder.replacing(ANALYTICS_FILE, stamp) as (draft, facts):
            if not interfaces.stamp and (then := self._patchable(ANALYTICS_FILE)):
                patch_analytics(self.warehouse, views, shutil.copyfile(self.folder.path / ANALYTICS_FILE, draft), then)
            else:
                write_analytics(self.warehouse, views, draft)
                interfaces.add_to(draft)
            facts["point"] = None if interfaces.stamp else self.now
        return True

    def _patchable(self, name: str) -> Point | None:
        """The point at which a file was written, if a copy of it is worth bringing forward."""
        folder = self.folder
        if (
            self.everything
            or not folder.is_as_written(name)
            or (folder.path / name).stat().st_size < WORTH_PATCHING_BYTES
        ):
            return None
        then = Point(*point) if (point := folder.files[name]["point"]) else None
        return then if then and then.leads_to(self.now, self.warehouse) else None
