"""Writes CSV files that are safe to open in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from rowcall.contracts.columns.printing import as_text
from rowcall.contracts.columns.series import patched, per_distinct

_FORMULA = "^[-=+@\t\r]"
_SIGNED_NUMBER = r"^[-+](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def write_csv(path: Path, headings: list[str], frames: Iterable[pl.DataFrame], escape_formulas: bool = True) -> None:
    with path.open("wb") as file:
        write_header(file, headings, escape_formulas)
        for frame in frames:
            write_rows(file, frame, escape_formulas)


def write_header(file: BinaryIO, headings: list[str], escape_formulas: bool) -> None:
    write_rows(file, pl.DataFrame({str(index): [heading] for index, heading in enumerate(headings)}), escape_formulas)


def write_rows(file: BinaryIO, rows: pl.DataFrame, escape_formulas: bool) -> None:
    if escape_formulas:
        is_formula = rows.select(pl.selectors.string().str.contains(_FORMULA))
        names = [mask.name for mask in is_formula if mask.any()]
        rows = rows.with_columns(patched(rows[name], is_formula[name], _defused).alias(name) for name in names)
    # Formatting a time costs more than writing all the rest of its row.
    times = rows.select(pl.selectors.by_dtype(pl.Time) | pl.selectors.datetime())
    rows = rows.with_columns(per_distinct(column, as_text).alias(column.name) for column in times)
    rows.write_csv(file, include_header=False)


def _defused(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Signed numbers are left alone."""
    return text.zip_with(text.str.contains(_SIGNED_NUMBER), "'" + text)
