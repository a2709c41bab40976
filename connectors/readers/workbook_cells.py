"""Opens a workbook of any format, and gives its cells as text."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from rowcall.connectors.readers.sheets import ERRORS, UNCALCULATED, Number, Row, SheetReader

__all__ = ["ERRORS", "UNCALCULATED", "Book", "Number", "open_book"]


class Book:
    def __init__(self, reader: SheetReader) -> None:
        self._reader = reader
        self.sheets = reader.sheets
        """Each sheet's name, and whether it is visible."""

    def rows(self, title: str) -> Iterator[Row]:
        """The rows that hold something. A cell that is merged down a column is in each of its rows."""
        waiting = sorted(self._reader.merges(title), reverse=True)
        repeated: dict[int, tuple[int, str]] = {}
        for number, cells in self._reader.rows(title):
            if not any(map(str.strip, cells)):
                continue
            for column, (last_row, text) in repeated.items():
                if number <= last_row:
                    cells += [""] * (column + 1 - len(cells))
                    cells[column] = text
            while waiting and waiting[-1].first_row <= number:
                merge = waiting.pop()
                if merge.first_row == number and merge.column < len(cells):
                    repeated[merge.column] = (merge.last_row, cells[merge.column])
            yield number, cells


def open_book(path: Path, cleanup: ExitStack) -> Book:
    """The file's content decides its format, whatever its name."""
    # These bring libraries that are slow to import, and that most runs do not need.
    from rowcall.connectors.readers.ods import Ods
    from rowcall.connectors.readers.xls import Xls
    from rowcall.connectors.readers.xlsx import Xlsx

    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return Book(Xls(path, cleanup))
    archive = cleanup.enter_context(zipfile.ZipFile(path))
    return Book(Ods(path, archive, cleanup) if "content.xml" in archive.namelist() else Xlsx(archive))
