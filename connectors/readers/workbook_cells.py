"""A workbook's cells as text."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

UNCALCULATED = "#UNCALCULATED!"
"""Stands in a row's text for a formula with no saved result."""
ERRORS = (
    *("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A", "#GETTING_DATA", "#SPILL!", "#CALC!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#PYTHON!", "#ERROR!"),
)
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)([0-9]+):[A-Z]+([0-9]+)"')
_is_zero_padded = re.compile("00+").fullmatch


class Number(str):
    """The text of a cell that the sheet holds as a number, so its dot is a decimal mark in any locale."""


def open_book(path: Path, cleanup: ExitStack) -> "Book":
    return Book(path, cleanup)


class Book:
    """openpyxl gives either formulas or their results, and shows a missing result as an empty cell."""

    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self.path, self.cleanup = path, cleanup
        self.formulas = self._opened(data_only=False)

    @property
    def sheets(self) -> dict[str, bool]:
        """Each sheet's name, and whether it is visible."""
        return {sheet.title: sheet.sheet_state == "visible" for sheet in self.formulas.worksheets}

    def _opened(self, data_only: bool) -> Any:
        import openpyxl

        # Its warnings can quote a cell.
        warnings.filterwarnings("ignore", module="openpyxl")
        file = self.cleanup.enter_context(self.path.open("rb"))
        return openpyxl.load_workbook(file, read_only=True, data_only=data_only)

    @cached_property
    def _results(self) -> Any:
        return self._opened(data_only=True)

    @cached_property
    def _awaits_calculation(self) -> bool:
        """Libraries that cannot calculate save 0 for each formula, and ask for a calculation on opening."""
        with zipfile.ZipFile(self.path) as archive:
            parts = (archive.read(name) for name in archive.namelist() if name.endswith("/workbook.xml"))
            return any(re.search(rb'fullCalcOnLoad="(1|true)"', part) for part in parts)

    def rows(self, title: str) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold something. A cell that is merged down a column is in each of its rows."""
        merged = _merged_down(self.formulas[title])
        held: dict[int, tuple[int, str]] = {}
        for number, cells in self._own_rows(title):
            if not any(map(str.strip, cells)):
                continue
            for column, (last, text) in held.items():
                if number <= last:
                    cells += [""] * (column - len(cells))
                    cells[column - 1] = text
            held |= {
                column: (last, cells[column - 1]) for column, last in merged.get(number, ()) if column <= len(cells)
            }
            yield number, cells

    def _own_rows(self, title: str) -> Iterator[tuple[int, list[str]]]:
        """Only a sheet with formulas is read twice."""
        results = None
        for number, row in _numbered(self.formulas[title]):
            if not any(cell.data_type == "f" for cell in row):
                yield number, [_text(cell) for cell in row]
                continue
            results = results or _numbered(self._results[title])
            saved = next(cells for at, cells in results if at == number)
            yield (
                number,
                [
                    UNCALCULATED if cell.data_type == "f" and self._is_missing(result) else _text(result)
                    for cell, result in zip(row, saved, strict=True)
                ],
            )

    def _is_missing(self, result: Any) -> bool:
        if result.value is None:
            return bool(result.data_type != "str")
        is_zero = result.value is not False and result.value in (0, time(), timedelta())
        return is_zero and self._awaits_calculation


def _merged_down(sheet: Any) -> dict[int, set[tuple[int, int]]]:
    """By first row, the column and last row of each merged cell. openpyxl tells this only of a sheet held in memory."""
    from openpyxl.utils import column_index_from_string

    merged: dict[int, set[tuple[int, int]]] = {}
    with sheet._get_source() as source:
        text = b""
        while piece := source.read(2**22):
            text = text[-100:] + piece
            for column, first, last in _MERGED.findall(text):
                merged.setdefault(int(first), set()).add((column_index_from_string(column.decode()), int(last)))
    return merged


def _numbered(sheet: Any) -> Iterator[tuple[int, Any]]:
    # Some writers state a size that is too small, and openpyxl would stop there.
    sheet.reset_dimensions()
    return enumerate(sheet.iter_rows(), 1)


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case int() | float():
            # Excel keeps fifteen digits; more are the noise of binary fractions.
            digits = str(value) if isinstance(value, int) else f"{Decimal(f'{value:.15g}'):f}"
            return Number(
                digits.zfill(len(cell.number_format))
                if digits.isdigit() and _is_zero_padded(cell.number_format)
                else digits
            )
        case datetime() if value.time() == time() and "h" not in cell.number_format.lower():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            sign, seconds = "-" * (value < timedelta()), abs(round(value.total_seconds()))
            return f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return re.sub("_x(00[01][0-9A-F]|005F)_", lambda escape: chr(int(escape[1], 16)), str(value))
