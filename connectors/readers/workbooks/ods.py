"""Reads ods workbooks with calamine, which holds the whole workbook in memory.

What calamine omits is read from each sheet's XML: merges, leading zeros, durations and formulas with no result.
"""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

import polars as pl
from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.readers.workbooks import sheets
from rowcall.connectors.readers.workbooks.sheets import Merge, Number, Row, as_cells, cell_text, check_size, set_cell
from rowcall.contracts import limits

_OFFICE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text")
)
_CELLS = (_TABLE + "table-cell", _TABLE + "covered-table-cell")
_CODE = re.compile(r"0[0-9][-0-9./ ]*|[0-9][0-9./ ]*(-[0-9]+)+")
_DURATION = re.compile(r"(-?)P(?:([0-9]+)D)?T?(?:([0-9]+)H)?(?:([0-9]+)M)?(?:([0-9.]+)S)?")
_BYTES_PER_CELL = 56
"""The bytes of memory that calamine takes for each cell, even for an empty one between others."""


class Ods:
    def __init__(self, path: Path, archive: zipfile.ZipFile, cleanup: ExitStack) -> None:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise refusal("file_unreadable", sheets.PROTECTED)
        check_size(archive.getinfo("content.xml").file_size)
        with archive.open("content.xml") as content:
            self._surveys = _survey_sheets(content)
        if not self._surveys:
            raise refusal("file_unreadable", "Cannot read the file: it is an OpenDocument file, but no workbook.")
        check_size(sum(survey.size for survey in self._surveys.values()))
        # Given a path, calamine would go by its suffix.
        with path.open("rb") as file:
            self._book = cleanup.enter_context(CalamineWorkbook.from_filelike(file))
        self.sheets = {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in self._book.sheets_metadata}

    def cells(self, title: str) -> Iterator[pl.DataFrame]:
        sheet = self._book.get_sheet_by_name(title, load_merged_cells=False)
        # Calamine gives the empty rows above the first cell, but not the empty columns to its left.
        margin = [""] * (sheet.start[1] if sheet.start else 0)
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        return as_cells(self._surveys[title].corrected(enumerate((margin + list(map(_text, row)) for row in rows), 1)))

    def merges(self, title: str) -> list[Merge]:
        return self._surveys[title].merges


def _text(value: Any) -> str:
    if isinstance(value, CellError):
        return sheets.error_text(value.value)
    return cell_text(sheets.whole(value) if isinstance(value, float) else value)


class _Survey:
    """One sheet's size, merged cells, and corrections to what calamine reads, built up row by row."""

    def __init__(self) -> None:
        self.merges: list[Merge] = []
        self._corrections: defaultdict[int, dict[int, str]] = defaultdict(dict)
        self._rows = self._height = self._width = self._text_bytes = 0

    @property
    def size(self) -> int:
        """The bytes that the sheet takes in memory. One short element may repeat a cell a billion times."""
        return self._height * self._width * _BYTES_PER_CELL + self._text_bytes

    def add(self, row: Element) -> None:
        first_row, column = self._rows + 1, 0
        self._rows += int(row.get(_TABLE + "number-rows-repeated", 1))
        numbers = range(first_row, self._rows + 1)
        for cell in row:
            if cell.tag in _CELLS:
                columns = range(column, column + int(cell.get(_TABLE + "number-columns-repeated", 1)))
                column = columns.stop
                if len(cell) or _OFFICE + "value-type" in cell.attrib or _TABLE + "formula" in cell.attrib:
                    self._add_cell(cell, numbers, columns)

    def _add_cell(self, cell: Element, numbers: range, columns: range) -> None:
        shown = "".join(text for paragraph in cell.findall(_TEXT + "p") for text in paragraph.itertext())
        self._height, self._width = numbers[-1], max(self._width, columns.stop)
        self._text_bytes += (len(shown) + sum(map(len, cell.attrib.values()))) * len(numbers) * len(columns)
        if (span := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
            self.merges.append(Merge(numbers[0], numbers[0] + span - 1, columns[0]))
        if self.size <= limits.WORKBOOK_BYTES and (text := _correction(cell, shown)):
            for number in numbers:
                self._corrections[number] |= dict.fromkeys(columns, text)

    def corrected(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Calamine's rows, with the right text in the cells that it misreads, or leaves out at the end."""
        for number in range(1, self._height + 1):
            _, cells = next(rows, (number, []))
            for column, text in self._corrections.get(number, {}).items():
                set_cell(cells, column, text)
            yield number, cells


def _survey_sheets(content: IO[bytes]) -> dict[str, _Survey]:
    """Survey each sheet in `content.xml`, by name. A document that is no spreadsheet has none."""
    surveys, survey, is_spreadsheet = {}, _Survey(), False
    for _, element in iterparse(content):
        if element.tag == _TABLE + "table-row":
            survey.add(element)
            element.clear()
        elif element.tag == _TABLE + "table":
            surveys[element.get(_TABLE + "name", "")], survey = survey, _Survey()
        elif element.tag == _OFFICE + "spreadsheet":
            is_spreadsheet = True
    return surveys if is_spreadsheet else {}


def _correction(cell: Element, shown: str) -> str | None:
    """The cell's correct text if calamine would misread it, or else None."""
    match cell.get(_OFFICE + "value-type"):
        case None if not len(cell) and _TABLE + "formula" in cell.attrib:
            return sheets.UNCALCULATED
        case "float" if _CODE.fullmatch(shown):
            is_code = float(re.sub("[^0-9]", "", shown)) == float(cell.get(_OFFICE + "value", "nan"))
            return (Number(shown) if shown.isdigit() else shown) if is_code else None
        case "time" if duration := _DURATION.fullmatch(cell.get(_OFFICE + "time-value", "")):
            days, hours, minutes, seconds = map(float, duration.groups("0")[1:])
            length = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
            return cell_text(-length if duration[1] else length)
    return None
