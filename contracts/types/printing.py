"""Typed values as text, in the one spelling that keys, payloads and CSV files share."""

import polars as pl


def as_text(values: pl.Series) -> pl.Series:
    match values.dtype:
        case pl.Datetime():
            return values.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
        case pl.Time():
            return values.dt.to_string("%H:%M:%S%.f")
    return values.cast(pl.String)
