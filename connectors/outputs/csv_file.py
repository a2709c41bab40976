"""CSV files for people to open."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.records import Store
from rowcall.connectors.warehouse.sqltypes import by_code_point
from rowcall.contracts.data.series import patched
from rowcall.contracts.definitions.adapters import CsvFile
from rowcall.contracts.types.printing import TIME_FORMAT, TIMESTAMP_FORMAT

_SIGNED_NUMBER = r"^[-+](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def write_projection(store: Store, adapter: CsvFile, path: Path) -> None:
    dataset = store.dataset
    usual = ["record_id", *(field.column for field in dataset.fields if not field.is_restricted)]
    headings = adapter.headings or [(name, name) for name in usual]
    columns = [
        sa.cast(sa.literal(dataset.id), sa.Text) if name == "_contract_id" else store.column(store.live, str(name))
        for name in (dataset.stored_column(given) for _, given in headings)
    ]
    key = [store.column(store.live, field.column) for field in dataset.key_fields] or [store.live.c["_order"]]
    query = (
        store.select([])
        .add_columns(*(each.label(f"column {index}") for index, each in enumerate(columns)))
        .order_by(*by_code_point(key))
    )
    write_csv(path, [heading for heading, _ in headings], store.warehouse.frames(query), adapter.escape_formulas)


def write_csv(path: Path, headings: list[str], frames: Iterable[pl.DataFrame], escape_formulas: bool = True) -> None:
    header = pl.DataFrame({str(index): [heading] for index, heading in enumerate(headings)})
    with path.open("wb") as file:
        for frame in chain([header], frames):
            if escape_formulas:
                frame = frame.with_columns(
                    _defused(column).alias(column.name) for column in frame.select(pl.selectors.string())
                )
            frame.write_csv(file, include_header=False, datetime_format=TIMESTAMP_FORMAT, time_format=TIME_FORMAT)


def _defused(text: pl.Series) -> pl.Series:
    """A spreadsheet would run these as formulas."""
    return patched(
        text,
        text.str.contains("^[-=+@\t\r]"),
        lambda rows: rows.zip_with(rows.str.contains(_SIGNED_NUMBER), "'" + rows),
    )
