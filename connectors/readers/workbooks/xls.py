"""Reads xls workbooks with xlrd. Calamine gives no number formats, so a code such as 007 would lose its zeros."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl
import xlrd
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.readers.workbooks.number_formats import BUILT_IN, NumberFormat
from rowcall.connectors.readers.workbooks.sheets import (
    PROTECTED,
    UNCALCULATED,
    Merge,
    Row,
    as_cells,
    cell_text,
    check_size,
    error_text,
    whole,
)
from rowcall.connectors.readers.workbooks.xls_formulas import uncalculated_cells


class Xls:
    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        check_size(path.stat().st_size)
        self._book = book = cleanup.enter_context(_open(path))
        self.sheets = {sheet.name: sheet.visibility == 0 for sheet in book.sheets()}
        codes = BUILT_IN | {key: entry.format_str for key, entry in book.format_map.items() if entry.format_str}
        epoch = MAC_EPOCH if book.datemode else WINDOWS_EPOCH
        formats = {key: NumberFormat(code, epoch) for key, code in codes.items()}
        self._formats = [formats.get(style.format_key, formats[0]) for style in book.xf_list]
        self._uncalculated = uncalculated_cells(path)

    def cells(self, title: str) -> Iterator[pl.DataFrame]:
        return as_cells(self._rows(title))

    def _rows(self, title: str) -> Iterator[Row]:
        sheet = self._book.sheet_by_name(title)
        uncalculated = self._uncalculated.get(sheet.number, {})
        for number, cells in enumerate(sheet.get_rows(), 1):
            texts = list(map(self._cell_text, cells))
            for column in uncalculated.get(number, ()):
                texts[column] = UNCALCULATED
            yield number, texts

    def merges(self, title: str) -> list[Merge]:
        return [Merge(top + 1, bottom, left) for top, bottom, left, _ in self._book.sheet_by_name(title).merged_cells]

    def _cell_text(self, cell: Any) -> str:
        match cell.ctype:
            case xlrd.XL_CELL_NUMBER | xlrd.XL_CELL_DATE:
                number_format: NumberFormat = self._formats[cell.xf_index]
                return number_format.text(number_format.value(whole(cell.value)))
            case xlrd.XL_CELL_BOOLEAN:
                return cell_text(bool(cell.value))
            case xlrd.XL_CELL_ERROR:
                return error_text(xlrd.error_text_from_code.get(cell.value, ""))
        return str(cell.value)


def _open(path: Path) -> Any:
    try:
        # Its log would go to stdout, and can quote a cell.
        return xlrd.open_workbook(path, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    except xlrd.XLRDError as error:
        # A protected xlsx file has the same container as an xls file, as have Word's and Outlook's.
        if "encrypted" in str(error) or "EncryptedPackage".encode("utf-16-le") in path.read_bytes():
            raise refusal("file_unreadable", PROTECTED) from error
        if "Can't find workbook" in str(error):
            message = "Cannot read the file: it is an Office document, but no workbook."
            raise refusal("file_unreadable", message) from error
        raise
