"""ods workbooks, read by calamine, which holds the whole workbook in memory."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.readers.workbooks.ods_survey import survey_sheets
from rowcall.connectors.readers.workbooks.sheets import PROTECTED, Merge, Row, cell_text, check_size, error_text, whole


class Ods:
    def __init__(self, path: Path, archive: zipfile.ZipFile, cleanup: ExitStack) -> None:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise refusal("file_unreadable", PROTECTED)
        check_size(archive.getinfo("content.xml").file_size)
        with archive.open("content.xml") as content:
            self._surveys = survey_sheets(content)
        if not self._surveys:
            raise refusal("file_unreadable", "Cannot read the file: it is an OpenDocument file, but no workbook.")
        check_size(sum(survey.size for survey in self._surveys.values()))
        # Given a path, calamine would go by its suffix.
        with path.open("rb") as file:
            self._book = cleanup.enter_context(CalamineWorkbook.from_filelike(file))
        self.sheets = {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in self._book.sheets_metadata}

    def rows(self, title: str) -> Iterator[Row]:
        sheet = self._book.get_sheet_by_name(title, load_merged_cells=False)
        # Calamine gives the empty rows above the first cell, but not the empty columns to its left.
        margin = [""] * (sheet.start[1] if sheet.start else 0)
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        return self._surveys[title].corrected(enumerate((margin + list(map(_text, row)) for row in rows), 1))

    def merges(self, title: str) -> list[Merge]:
        return self._surveys[title].merges


def _text(value: Any) -> str:
    if isinstance(value, CellError):
        return error_text(value.value)
    return cell_text(whole(value) if isinstance(value, float) else value)
