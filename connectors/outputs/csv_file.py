"""CSV files for people to open."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import cast

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.records import Store
from rowcall.connectors.warehouse.sqltypes import by_code_point
from rowcall.connectors.warehouse.views import public_columns
from rowcall.contracts.data.series import patched
from rowcall.contracts.definitions.adapters import CsvFile
from rowcall.contracts.types.printing import TIME_FORMAT, TIMESTAMP_FORMAT

_CONTRACT_ID = "_contract_id"
_FORMULA = "^[-=+@\t\r]"
_SIGNED_NUMBER = r"^[-+](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def write_projection(store: Store, adapter: CsvFile, path: Path, analytics: Warehouse | None) -> None:
    """From the analytics file, if one is given and has all the columns."""
    dataset = store.dataset
    usual = ["record_id", *(field.column for field in dataset.fields if not field.is_restricted)]
    headings = adapter.headings or [(name, name) for name in usual]
    names = [str(dataset.stored_column(given)) for _, given in headings]
    key = [field.column for field in dataset.key_fields] or ["_order"]
    stored = store.select(list({*names, *key} - {_CONTRACT_ID}))
    source, rows = store.warehouse, cast(sa.FromClause, stored.subquery())
    if analytics and set(rows.c.keys()).issubset(public_columns(store)):
        source, rows = analytics, sa.table(dataset.id, *(sa.column(each.name, each.type) for each in rows.c))
    columns = (sa.cast(sa.literal(dataset.id), sa.Text) if name == _CONTRACT_ID else rows.c[name] for name in names)
    query = sa.select(*(each.label(f"column {index}") for index, each in enumerate(columns))).select_from(rows)
    frames = source.frames(query.order_by(*by_code_point(rows.c[name] for name in key)))
    write_csv(path, [heading for heading, _ in headings], frames, adapter.escape_formulas)


def write_csv(path: Path, headings: list[str], frames: Iterable[pl.DataFrame], escape_formulas: bool = True) -> None:
    header = pl.DataFrame({str(index): [heading] for index, heading in enumerate(headings)})
    with path.open("wb") as file:
        for frame in chain([header], frames):
            if escape_formulas:
                risks = frame.select(pl.selectors.string().str.contains(_FORMULA))
                frame = frame.with_columns(
                    patched(frame[each.name], each, _defused).alias(each.name) for each in risks if each.any()
                )
            frame.write_csv(file, include_header=False, datetime_format=TIMESTAMP_FORMAT, time_format=TIME_FORMAT)


def _defused(text: pl.Series) -> pl.Series:
    """A spreadsheet would run these as formulas."""
    return text.zip_with(text.str.contains(_SIGNED_NUMBER), "'" + text)
