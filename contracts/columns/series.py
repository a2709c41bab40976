"""Small tools for working on whole Polars series."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import polars as pl

Result = TypeVar("Result", pl.Series, pl.DataFrame)
Keys = pl.Series | list[Any]


def compute(expression: pl.Expr, **columns: pl.Series) -> pl.Series:
    """Evaluate an expression on these series, which it refers to by their keywords."""
    return pl.DataFrame(columns).select(expression).to_series()


def repeat(value: str | int | bool | None, height: int, dtype: type[pl.DataType] = pl.String) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, height)


def counting(height: int) -> pl.Series:
    """The row numbers from 0 to `height - 1`."""
    return pl.int_range(height, dtype=pl.UInt32, eager=True)


def where(mask: pl.Series, chosen: pl.Series, other: pl.Series | str | None = None) -> pl.Series:
    """`chosen` in the rows where the mask is true, and `other` in the rest."""
    if chosen.len() == mask.len() and mask.all(ignore_nulls=False):
        return chosen
    if not isinstance(other, pl.Series):
        other = pl.Series([other], dtype=chosen.dtype)
    return chosen.zip_with(mask.fill_null(False), other)


def joined(parts: Sequence[pl.Series | str], height: int) -> pl.Series:
    """Concatenate the parts, row by row. A null part adds nothing."""
    columns = {f"part{index}": part for index, part in enumerate(parts) if isinstance(part, pl.Series)}
    if not columns:
        return repeat("".join(map(str, parts)), height)
    if len(parts) == 1:
        return columns["part0"].fill_null("")
    pieces = [pl.lit(part) if isinstance(part, str) else pl.col(f"part{index}") for index, part in enumerate(parts)]
    return compute(pl.concat_str(pieces, ignore_nulls=True), **columns)


def placement(height: int, rows: pl.Series) -> pl.Series:
    """Invert `rows`: for each row number below `height`, give its index in `rows`, or null if it is not there."""
    return repeat(None, height, pl.UInt32).scatter(rows, counting(rows.len()))


def places_in(distinct: pl.Series, values: pl.Series) -> pl.Series:
    """Find each value's index in `distinct`, or null if it is not there. Only the shorter series is hashed."""
    sides = values.to_frame("key").with_row_index("row"), distinct.to_frame("key").with_row_index("place")
    pairs = sides[0].join(sides[1], on="key")
    return repeat(None, values.len(), pl.UInt32).scatter(pairs["row"], pairs["place"])


def patched(series: pl.Series, mask: pl.Series, mend: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """The series with `mend` applied to only the rows where the mask is true."""
    rows = mask.arg_true()
    if rows.is_empty():
        return series
    return where(mask, mend(series.gather(rows)).gather(placement(series.len(), rows)), series)


def looked_up(series: pl.Series, keys: Keys, values: Keys, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    """Map `keys` to `values`, and all else to null. Unlike Polars' own, it gives `dtype` even for an empty series."""
    return series.replace_strict(keys, values, default=None, return_dtype=dtype).cast(dtype)


def translated(series: pl.Series, table: Mapping[Any, Any], dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return looked_up(series, list(table), list(table.values()), dtype)


def is_blank(text: pl.Series) -> pl.Series:
    return (text.str.strip_chars() == "").fill_null(True)


def has_nul(text: pl.Series) -> pl.Series:
    return text.cast(pl.Binary).bin.contains(b"\0")


def per_distinct(series: pl.Series, work: Callable[[pl.Series], Result]) -> Result:
    """Return `work(series)`. If many values repeat, `work` runs on the distinct values only, to save time."""
    distinct = series.unique()
    if distinct.len() * 2 >= series.len():
        return work(series)
    return work(distinct).gather(looked_up(series, distinct, counting(distinct.len()), pl.UInt32))


def in_python(series: pl.Series, work: Callable[[str], str | None]) -> pl.Series:
    """Apply a Python function to a series of text, once for each distinct value."""
    distinct = series.drop_nulls().unique()
    results = pl.Series([work(value) for value in distinct], dtype=pl.String)
    return looked_up(series, distinct, results, pl.String)


def by_group(keys: pl.Series, work: Callable[[str, pl.Series], pl.Series]) -> pl.Series:
    """Call `work(key, row_numbers)` for each distinct key, and return the results in row order. Meant for few keys."""
    groups = keys.to_frame("key").with_row_index("row").partition_by("key", as_dict=True)
    if not groups:
        return keys
    results = pl.concat([work(str(key), group["row"]) for (key,), group in groups.items()])
    if len(groups) == 1:
        return results
    return results.gather(placement(keys.len(), pl.concat([group["row"] for group in groups.values()])))
