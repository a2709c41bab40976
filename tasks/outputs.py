"""Outputs: each file is rebuilt when it is behind the warehouse, so a run that died leaves them for the next."""

import json
import shutil
from contextlib import nullcontext

from rowcall.connectors.outputs.analytics import patch_analytics, reading_analytics, write_analytics
from rowcall.connectors.outputs.csv_file import write_projection
from rowcall.connectors.outputs.folder import ANALYTICS_FILE, OutputFolder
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
    clocks = meta.read_all(warehouse)
    interfaces = InterfaceViews(warehouse, definitions, clocks)
    interfaces.refresh_warehouse(everything)
    is_new = _write_analytics(warehouse, definitions, folder, interfaces, everything)
    files = {
        adapter.name(dataset.id): (dataset, adapter, clocks[meta.changed_at(dataset.id)])
        for dataset in definitions.datasets.values()
        for adapter in dataset.csv_files
        if adapter.enabled
    }
    behind = [name for name, (*_, stamp) in files.items() if everything or not folder.is_current(name, stamp)]
    # That file is read several times faster than Postgres is.
    is_worth_reading = is_new and behind and warehouse.serves_analysts
    with reading_analytics(folder.path / ANALYTICS_FILE) if is_worth_reading else nullcontext() as analytics:
        for name in behind:
            dataset, adapter, stamp = files[name]
            with folder.replacing(name, stamp) as draft:
                write_projection(store_of(warehouse, dataset), adapter, draft, analytics)
    folder.keep_only({ANALYTICS_FILE, *files})
    return behind + [ANALYTICS_FILE] * is_new


def _write_analytics(
    warehouse: Warehouse, definitions: Definitions, folder: OutputFolder, interfaces: InterfaceViews, everything: bool
) -> bool:
    now = Point.now(warehouse)
    stamp = json.dumps([now, interfaces.stamp, interfaces.facts[meta.CLOCK]])
    if not everything and folder.is_current(ANALYTICS_FILE, stamp):
        return False
    views, then = public_views(warehouse, definitions), None if everything or interfaces.stamp else _patchable(folder)
    with folder.replacing(ANALYTICS_FILE, stamp) as draft:
        if then and then.leads_to(now, warehouse):
            patch_analytics(warehouse, views, shutil.copyfile(folder.path / ANALYTICS_FILE, draft), then)
        else:
            write_analytics(warehouse, views, draft)
            interfaces.add_to(draft)
    return True


def _patchable(folder: OutputFolder) -> Point | None:
    """The point at which the analytics file was written, if a copy of it is worth bringing forward."""
    if not folder.is_as_written(ANALYTICS_FILE) or (folder.path / ANALYTICS_FILE).stat().st_size < WORTH_PATCHING_BYTES:
        return None
    point, interfaces, _ = json.loads(folder.stamps[ANALYTICS_FILE])
    return None if interfaces else Point(*point)
