"""Rejected rows as a CSV file for whoever sent them: what is wrong, then the row's own columns."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from rowcall.connectors.outputs.csv_file import write_csv
from rowcall.connectors.outputs.saving import saving
from rowcall.connectors.readers.block import FAULT, ORIGINAL
from rowcall.connectors.readers.parse import parse
from rowcall.connectors.warehouse.engines.base import Condition, Warehouse
from rowcall.connectors.warehouse.stores import batch_log, rejection_log
from rowcall.contracts.definitions.source import upload_source
from rowcall.contracts.outcomes import DELIVER

_ABOUT = ("id", "file", "line", "mapping", "code", "message")


def export_rejections(warehouse: Warehouse, conditions: Sequence[Condition], path: Path) -> int:
    entries = rejection_log.entries(warehouse, *conditions)
    about = pl.col(_ABOUT).name.prefix("rejection_")
    tables = [entries.clear().select(about)]
    is_delivery = pl.col("stage") == DELIVER
    if (changes := entries.filter(is_delivery)).height:
        tables.append(changes.select(about, rejection_envelope=ORIGINAL))
    for (revision,), rows in entries.filter(~is_delivery).partition_by("revision", as_dict=True).items():
        layout = batch_log.layout_of(warehouse, int(revision))
        chunk = parse(rows.select(ORIGINAL), layout, upload_source(""), lambda _: True)
        table = rows.select(about, rejection_unread_text=pl.when(chunk.origin[FAULT].is_not_null()).then(ORIGINAL))
        tables.append(
            table.hstack([chunk.row.member(name).text.alias(name) for name in chunk.row.keys() if name not in table])
        )
    whole = pl.concat(tables, how="diagonal")
    # Rows go out as they came, with any restricted values.
    with saving(path, make_private=not path.exists()) as draft:
        write_csv(draft, whole.columns, [whole])
    return entries.height
