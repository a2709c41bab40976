"""Typed values as text, in the one spelling that keys, payloads and CSV files share."""

import polars as pl

TIME_FORMAT = "%H:%M:%S%.f"
TIMESTAMP_FORMAT = f"%Y-%m-%dT{TIME_FORMAT}Z"


def as_text(values: pl.Series) -> pl.Series:
    match values.dtype:
        case pl.Datetime():
            return values.dt.to_string(TIMESTAMP_FORMAT)
        case pl.Time():
            return values.dt.to_string(TIME_FORMAT)
    return values.cast(pl.String)
