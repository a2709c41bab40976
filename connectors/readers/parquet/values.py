"""Converts Parquet's scalar values to forms that Polars writes as JSON with no loss.

Left to itself, Polars panics on some types and far dates, and writes other values as null.
"""

import re
import zoneinfo
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from rowcall.connectors.readers.refusals import refusal
from rowcall.contracts.columns.series import compute, in_python, patched, where

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_PER_DAY = 86_400
_FARTHEST_DAY = 90_000_000
"""About how far from 1970 Polars can write a date."""
_OFFSET = re.compile("([-+])([0-9]{2}):?([0-9]{2})")
_zone_names = cache(zoneinfo.available_timezones)


class Leaf(NamedTuple):
    """A Parquet column of scalars, which may lie inside structs, lists and maps."""

    column: Any
    """Its `ColumnSchema`."""
    in_nanoseconds: pa.Array | None
    """Its values again, with INT96 read as nanoseconds."""


def plain_values(array: pa.Array, leaf: Leaf) -> pl.Series:
    """One column of scalars as a series that Polars writes as JSON with no loss."""
    if leaf.column.physical_type == "INT96":
        return _int96(array, leaf.in_nanoseconds)
    if leaf.column.logical_type.type == "UUID":
        return pl.Series(array).bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    if leaf.column.converted_type == "INTERVAL":
        return _intervals(pl.Series(array))
    if leaf.column.logical_type.type in ("STRING", "JSON"):
        _check_text(array, leaf.column.path)
    match array.type:
        case pa.TimestampType():
            return _timestamps(array)
        case pa.Time32Type() | pa.Time64Type():
            return _times(array)
        case pa.Decimal256Type():
            return _wide_decimals(array)
        case kind if pa.types.is_date(kind):
            return _dates(array.cast(pa.date32()))
    series = pl.Series(array)
    return series.bin.encode("base64") if series.dtype == pl.Binary else series


def json_values(series: pl.Series) -> pl.Series:
    """Each value as JSON text."""
    objects = series.to_frame("v").to_struct().struct.json_encode()
    return where(series.is_not_null(), objects.str.strip_prefix('{"v":').str.strip_suffix("}"))


def _text(series: pl.Series) -> pl.Series:
    """Dates or times, spelled as Polars spells them in JSON."""
    return json_values(series).str.strip_chars('"')


def _check_text(array: pa.Array, name: str) -> None:
    try:
        array.validate(full=True)
    except pa.ArrowInvalid as error:
        message = f"The column `{name}` is marked as text, but has bytes that are not UTF-8. Export it again."
        raise refusal("file_unreadable", message) from error


def _wide_decimals(array: pa.Array) -> pl.Series:
    """256-bit decimals as plain digits. Arrow alone would write the smallest with an exponent."""
    text = pl.Series(array.cast(pa.string()))
    return patched(text, text.str.contains("E"), lambda rows: in_python(rows, lambda number: f"{Decimal(number):f}"))


def _dates(array: pa.Array) -> pl.Series:
    days = pl.Series(array.view(pa.int32())).cast(pl.Int64)
    is_far = ~days.is_between(-_FARTHEST_DAY, _FARTHEST_DAY)
    if not is_far.any():
        return pl.Series(array)
    return where(is_far, _far_text(days, "D", infinity=2**31 - 1), _text(where(~is_far, days).cast(pl.Date)))


def _timestamps(array: pa.Array) -> pl.Series:
    unit, zone, ticks = array.type.unit, array.type.tz, pl.Series(array.view(pa.int64()))
    farthest = min(_FARTHEST_DAY * _SECONDS_PER_DAY * _TICKS_PER_SECOND[unit], 2**63 - 2)
    is_far = ~ticks.is_between(-farthest, farthest)
    moments = where(~is_far, ticks).cast(pl.Datetime(unit))
    if zone:
        moments = _zoned(moments, zone)
    if not is_far.any():
        return moments
    return where(is_far, _far_text(ticks, unit, infinity=2**63 - 1), _text(moments))


def _far_text(ticks: pl.Series, unit: str, infinity: int) -> pl.Series:
    """Dates too far off for Polars, as text. The type's largest number is `infinity`, as DuckDB stores it."""
    text = pl.Series(np.datetime_as_string(ticks.fill_null(0).to_numpy().astype(f"datetime64[{unit}]")))
    return where(ticks < infinity, where(ticks > -infinity, text, "-infinity"), "infinity")


def _zoned(utc: pl.Series, zone: str) -> pl.Series:
    """Convert UTC timestamps to the zone. One stays in UTC if its local form could not be written exactly."""
    in_utc = utc.dt.replace_time_zone("UTC")
    if zone in _zone_names():
        local = in_utc.dt.convert_time_zone(zone)
        wall = local.dt.replace_time_zone(None)
    elif offset := _OFFSET.fullmatch(zone):
        sign, hours, minutes = offset.groups()
        wall = utc.dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
        local = _text(wall).str.replace(" ", "T") + f"{sign}{hours}:{minutes}"
    else:
        return in_utc
    # Offsets are written in whole minutes, but historical ones, from before standard time, had seconds too.
    is_inexact = (wall.dt.second() != utc.dt.second()) | ~wall.dt.year().is_between(1, 9999)
    return where(is_inexact, _text(in_utc), _text(local)) if is_inexact.any() else local


def _int96(in_microseconds: pa.Array, in_nanoseconds: pa.Array) -> pl.Series:
    """Convert the INT96 timestamps of Spark, Hive and Impala, which are in UTC though the file does not say so."""
    moments = _timestamps(in_microseconds.view(pa.timestamp("us", "UTC")))
    micros, nanos = (pl.Series(array.view(pa.int64())) for array in (in_microseconds, in_nanoseconds))
    # Past the year 2262 both terms overflow by the same amount, so their difference is still right.
    last_digits = nanos - micros * 1000
    if not (last_digits != 0).any():
        return moments
    seconds = micros.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.6f")
    return where(last_digits != 0, seconds + last_digits.cast(pl.String).str.zfill(3) + "+00:00", _text(moments))


def _times(array: pa.Array) -> pl.Series:
    ticks = pl.Series(array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())).cast(pl.Int64)
    per_second = _TICKS_PER_SECOND[array.type.unit]
    whole_day = _SECONDS_PER_DAY * per_second
    is_outside = ~ticks.is_between(0, whole_day - 1)
    times = (where(~is_outside, ticks) * (10**9 // per_second)).cast(pl.Time)
    if not is_outside.any():
        return times
    # DuckDB and Postgres allow 24:00:00. Any other value outside the day is left as a number.
    return where(is_outside, ticks.cast(pl.String).replace(str(whole_day), "24:00:00"), _text(times))


def _intervals(stored: pl.Series) -> pl.Series:
    """ISO 8601 durations, such as P14M3DT4.5S, from the months, days and milliseconds that Parquet stores."""
    # Parquet says that these are unsigned, but some writers store negative intervals, so read them as signed.
    numbers = pl.col("stored").bin.reinterpret(dtype=pl.Array(pl.Int32, 3))
    months, days, millis = (numbers.arr.get(index) for index in range(3))
    seconds = (millis.cast(pl.Decimal(13, 3)) / 1000).cast(pl.String).str.replace(r"\.?0*$", "")
    return compute(pl.format("P{}M{}DT{}S", months, days, seconds), stored=stored)
