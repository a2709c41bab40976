"""Outputs: each file is rebuilt when it is behind the warehouse, so a run that died leaves them for the next."""

from rowcall.connectors.outputs.analytics import write_analytics
from rowcall.connectors.outputs.csv_file import write_projection
from rowcall.connectors.outputs.folder import ANALYTICS_FILE, OutputFolder
from rowcall.connectors.warehouse import meta
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.records import store_of
from rowcall.connectors.warehouse.views import public_views
from rowcall.contracts.definitions.loading import Definitions
from rowcall.tasks.interfaces.views import InterfaceViews
from rowcall.tasks.stage import stage


@stage("outputs")
def write_outputs(warehouse: Warehouse, definitions: Definitions, folder: OutputFolder, everything: bool) -> list[str]:
    """Returns the names of the files that were written."""
    clocks, written = meta.read_all(warehouse), []
    declared = {ANALYTICS_FILE}
    for dataset in definitions.datasets.values():
        stamp = clocks[meta.changed_at(dataset.id)]
        for adapter in dataset.csv_files:
            name = adapter.name(dataset.id)
            declared |= {name} if adapter.enabled else set()
            if adapter.enabled and (everything or not folder.is_current(name, stamp)):
                with folder.replacing(name, stamp) as draft:
                    write_projection(store_of(warehouse, dataset), adapter, draft)
                written.append(name)
    interfaces = InterfaceViews(warehouse, definitions, clocks)
    interfaces.refresh_warehouse(everything)
    stamp = clocks[meta.CLOCK] + interfaces.stamp
    if everything or not folder.is_current(ANALYTICS_FILE, stamp):
        with folder.replacing(ANALYTICS_FILE, stamp) as draft:
            write_analytics(warehouse, public_views(warehouse, definitions), draft)
            interfaces.add_to(draft)
        written.append(ANALYTICS_FILE)
    folder.keep_only(declared)
    return written
