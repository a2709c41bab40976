"""Writes typed values as text, in the one form that keys, payloads and CSV files share."""

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.values import Kind

TIME_FORMAT = "%H:%M:%S%.f"
TIMESTAMP_FORMAT = f"%Y-%m-%dT{TIME_FORMAT}Z"


def as_text(values: pl.Series) -> pl.Series:
    match values.dtype:
        case pl.Datetime():
            return values.dt.to_string(TIMESTAMP_FORMAT)
        case pl.Time():
            return values.dt.to_string(TIME_FORMAT)
    return values.cast(pl.String)


def as_cells(values: pl.Series, is_json: bool) -> Cells:
    """Convert typed values for writing as JSON. Numbers, booleans and JSON fields are written as they are, unquoted."""
    is_bare = is_json or values.dtype.is_numeric() or values.dtype == pl.Boolean
    return Cells(as_text(values), Kind.NUMBER if is_bare else Kind.STRING)
