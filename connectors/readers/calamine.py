"""xls and ods workbooks, read by calamine, which holds the whole workbook in memory."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum, SheetVisibleEnum

from rowcall.connectors.readers.block import refusal
from rowcall.connectors.readers.ods import survey_sheets
from rowcall.connectors.readers.sheets import Merge, Row, cell_text, error_text
from rowcall.connectors.scratch import Scratch
from rowcall.contracts import limits

_PROTECTED = "Cannot read the workbook: it is protected by a password. Save it without one."


class _CalamineBook:
    def __init__(self, book: CalamineWorkbook) -> None:
        self._book = book
        self.sheets = {
            sheet.name: sheet.visible == SheetVisibleEnum.Visible
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        }

    def rows(self, title: str) -> Iterator[Row]:
        sheet = self._book.get_sheet_by_name(title, load_merged_cells=False)
        # Calamine gives the empty rows above the first cell, but not the empty columns to its left.
        margin = [""] * (sheet.start[1] if sheet.start else 0)
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        for number, values in enumerate(rows, 1):
            yield number, margin + list(map(_text, values))


class Xls(_CalamineBook):
    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        _check_size(path.stat().st_size)
        try:
            super().__init__(_open_as(".xls", path, cleanup))
        except CalamineError as error:
            if "Stream 'Workbook' not found" not in str(error):
                raise
            # A protected xlsx file has the same container as an xls file, as have Word's and Outlook's.
            is_protected = "EncryptedPackage".encode("utf-16-le") in path.read_bytes()
            message = _PROTECTED if is_protected else "Cannot read the file: it is an Office document, but no workbook."
            raise refusal("file_unreadable", message) from error

    def merges(self, title: str) -> list[Merge]:
        ranges = self._book.get_sheet_by_name(title, load_merged_cells=True).merged_cell_ranges
        return [Merge(top + 1, bottom + 1, left) for (top, left), (bottom, _) in ranges]


class Ods(_CalamineBook):
    def __init__(self, path: Path, archive: zipfile.ZipFile, cleanup: ExitStack) -> None:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise refusal("file_unreadable", _PROTECTED)
        _check_size(archive.getinfo("content.xml").file_size)
        with archive.open("content.xml") as content:
            self._surveys = survey_sheets(content)
        if not self._surveys:
            raise refusal("file_unreadable", "Cannot read the file: it is an OpenDocument file, but no workbook.")
        _check_size(sum(survey.size for survey in self._surveys.values()))
        super().__init__(_open_as(".ods", path, cleanup))

    def rows(self, title: str) -> Iterator[Row]:
        yield from self._surveys[title].corrected(super().rows(title))

    def merges(self, title: str) -> list[Merge]:
        return self._surveys[title].merges


def _open_as(suffix: str, path: Path, cleanup: ExitStack) -> CalamineWorkbook:
    """Calamine says why a file cannot be read only if the file's name tells its format."""
    link = Path(cleanup.enter_context(Scratch())) / f"book{suffix}"
    link.symlink_to(path.resolve())
    try:
        return cleanup.enter_context(CalamineWorkbook.from_path(link))
    except PasswordError as error:
        raise refusal("file_unreadable", _PROTECTED) from error


def _check_size(size: int) -> None:
    if size > limits.WORKBOOK_BYTES:
        message = f"The workbook expands to more than {limits.WORKBOOK_BYTES:,} bytes. Save it as CSV."
        raise refusal("file_too_large", message)


def _text(value: Any) -> str:
    if isinstance(value, CellError):
        return error_text(value.value)
    # Whole numbers come as floats, of which `cell_text` keeps only fifteen digits.
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return cell_text(int(value) if is_whole else value)
