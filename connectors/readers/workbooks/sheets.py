"""The interface that each workbook format's reader implements, and helpers that turn cell values into text."""

import math
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import NamedTuple, Protocol

import polars as pl

from rowcall.connectors.readers.refusals import refusal
from rowcall.contracts import limits

UNCALCULATED = "#UNCALCULATED!"
"""The text that is put in place of a formula with no saved result."""
ERRORS = (
    *("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A", "#GETTING_DATA", "#SPILL!", "#CALC!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#PYTHON!", "#ERROR!"),
)
PROTECTED = "Cannot read the workbook: it is protected by a password. Save it without one."

Row = tuple[int, list[str]]
"""A row's number in the sheet, from 1, and its cells from column A on."""
CELLS = pl.Schema({"line": pl.UInt32(), "column": pl.Int64(), "text": pl.String(), "is_number": pl.Boolean()})
"""Cells, one to a row of the frame. `column` counts from 0, and `is_number` stands for `Number`."""
ROWS_PER_FRAME = 10_000


class Number(str):
    """The text of a cell that the sheet holds as a number, so its dot is a decimal mark in any locale."""


class Merge(NamedTuple):
    """Merged cells, whose value is in the first row. `column` indexes a row's cells."""

    first_row: int
    last_row: int
    column: int


class Book(Protocol):
    """An open workbook. `Xlsx`, `Xls` and `Ods` each implement this."""

    sheets: dict[str, bool]
    """Each worksheet's name, and whether it is visible."""

    def cells(self, title: str) -> Iterator[pl.DataFrame]:
        """A sheet's `CELLS`, in frames of whole rows, from the top."""

    def merges(self, title: str) -> Iterable[Merge]: ...


def as_cells(rows: Iterator[Row]) -> Iterator[pl.DataFrame]:
    while some := list(islice(rows, ROWS_PER_FRAME)):
        cells = [
            (line, *cell, isinstance(cell[1], Number)) for line, texts in some for cell in enumerate(texts) if cell[1]
        ]
        yield pl.DataFrame(cells, CELLS, orient="row")


def set_cell(cells: list[str], column: int, text: str) -> None:
    cells += [""] * (column + 1 - len(cells))
    cells[column] = text


def cell_text(value: str | float | date | time | timedelta) -> str:
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int():
            return Number(value)
        case float():
            # Excel keeps fifteen digits; more are the noise of binary fractions.
            return Number(f"{Decimal(f'{value:.15g}'):f}") if math.isfinite(value) else "#NUM!"
        case timedelta():
            sign = "-" if value < timedelta() else ""
            seconds, millis = divmod(round(abs(value.total_seconds()) * 1000), 1000)
            fraction = f".{millis:03}" if millis else ""
            return f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
    return value.isoformat()


def error_text(shown: str) -> str:
    """A formula's error as one of `ERRORS`, whatever the program called it, so that parsing recognises it."""
    return shown if shown in ERRORS else "#ERROR!"


def whole(number: float) -> float:
    """Convert a whole float to an int, so that `cell_text` does not round it to fifteen digits."""
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def check_size(size: int) -> None:
    if size > limits.WORKBOOK_BYTES:
        message = f"The workbook expands to more than {limits.WORKBOOK_BYTES:,} bytes. Save it as CSV."
        raise refusal("file_too_large", message)
