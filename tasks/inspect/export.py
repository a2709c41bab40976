"""Writes rejected rows to a CSV file for whoever sent them: what is wrong with each, then its own columns."""

from pathlib import Path

import polars as pl

from rowcall.connectors.outputs.csv_file import write_csv
from rowcall.connectors.outputs.saving import saving
from rowcall.connectors.readers.block import ERROR_CODE, ORIGINAL
from rowcall.connectors.readers.parse import parse
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, rejection_log
from rowcall.connectors.warehouse.stores.rejection_log import Selection
from rowcall.contracts.definitions.source import upload_source
from rowcall.contracts.outcomes import DELIVER

_REJECTION_COLUMNS = ("id", "file", "line", "mapping", "code", "message")


def export_rejections(warehouse: Warehouse, selection: Selection, path: Path) -> int:
    rejections = rejection_log.last_entries(warehouse, selection.conditions(warehouse))
    details = pl.col(_REJECTION_COLUMNS).name.prefix("rejection_")
    tables = [rejections.clear().select(details)]
    is_delivery = pl.col("stage") == DELIVER
    if (changes := rejections.filter(is_delivery)).height:
        tables.append(changes.select(details, rejection_envelope=ORIGINAL))
    for (revision,), rows in rejections.filter(~is_delivery).partition_by("revision", as_dict=True).items():
        layout = batch_log.layout_of(warehouse, int(revision))
        chunk = parse(rows.select(ORIGINAL), layout, upload_source(""), lambda _: True)
        unread_text = pl.when(chunk.origin[ERROR_CODE].is_not_null()).then(ORIGINAL)
        table = rows.select(details, rejection_unread_text=unread_text)
        cells = [chunk.row.member(name).text.alias(name) for name in chunk.row.keys() if name not in table]
        tables.append(table.hstack(cells))
    exported = pl.concat(tables, how="diagonal")
    # Rows go out as they came, with any restricted values.
    with saving(path, make_private=not path.exists()) as draft:
        write_csv(draft, exported.columns, [exported])
    return rejections.height
