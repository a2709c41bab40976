"""Reads a workbook. Each row of a sheet becomes a CSV row, whose line is its number in the sheet."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Blocks, Layout, Reading, ReadOptions, SampleRow
from rowcall.connectors.readers.csv.header import SAMPLE_ROWS, Header, choose_header
from rowcall.connectors.readers.csv.table import read_table
from rowcall.connectors.readers.decimal_commas import has_decimal_comma
from rowcall.connectors.readers.refusals import check_width, refusal
from rowcall.connectors.readers.workbooks.sheets import Book, Number, set_cell
from rowcall.connectors.readers.wrappers import first_bytes, spare_file
from rowcall.contracts.errors import suggestion
from rowcall.contracts.liquid.message import folded
from rowcall.contracts.parsing.numbers import could_be_thousands

_ROWS_PER_BLOCK = 50_000


def read_workbook(path: Path, options: ReadOptions, cleanup: ExitStack) -> Reading:
    book = _open_book(path, cleanup)
    title, header = _chosen_sheet(book, options)
    header.check()
    if not header.names:
        raise refusal("file_empty", "The sheet is empty, with not even a header.")
    sheet = _Sheet(_rows(book, title), spare_file(cleanup), header.last_line)
    width = max(len(header.names), sheet.width)
    check_width(width)
    layout = Layout("csv", header.names, ",", width, doubtful_dot=sheet.has_decimal_comma, is_workbook=True)
    text = "unmistakable" if options.source.decimal_mark == "," or layout.doubtful_dot else ORIGINAL

    def rows(first_line: int, last_line: int | None) -> Blocks:
        padding = pl.lit(",").repeat_by(width - pl.col("width").clip(upper_bound=width)).list.join("")
        is_wanted = pl.col(LINE).is_between(first_line, last_line or pl.col(LINE))
        for block in map(pl.read_ipc, sheet.files):
            if (block := block.filter(is_wanted)).height:
                original = pl.coalesce(text, ORIGINAL) + padding
                yield block.select(LINE, pl.col(LINE).alias(PLACE), original.alias(ORIGINAL))

    return read_table(header, layout, rows, options)


def _open_book(path: Path, cleanup: ExitStack) -> Book:
    """Open a workbook in the format that its content shows, whatever its name."""
    # These bring libraries that are slow to import, and that most runs do not need.
    from rowcall.connectors.readers.workbooks.ods import Ods
    from rowcall.connectors.readers.workbooks.xls import Xls
    from rowcall.connectors.readers.workbooks.xlsx import Xlsx

    if not first_bytes(path).startswith(b"PK"):
        return Xls(path, cleanup)
    archive = cleanup.enter_context(zipfile.ZipFile(path))
    return Ods(path, archive, cleanup) if "content.xml" in archive.namelist() else Xlsx(archive)


def _chosen_sheet(book: Book, options: ReadOptions) -> tuple[str, Header]:
    headers = {
        title: choose_header(list(islice(_rows(book, title), SAMPLE_ROWS)), ",", options)
        for title in _titles(book, options.source.sheet)
    }
    ranks = {title: (header.rank[0], min(sum(map(bool, header.names)), 2)) for title, header in headers.items()}
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and ranks[best[0]][1]:
        message = f"Several sheets could hold the rows ({', '.join(best)}). Name one with `sheet`."
        raise refusal("sheet_ambiguous", message)
    return best[0], headers[best[0]]


def _titles(book: Book, wanted: str | None) -> list[str]:
    sheets = book.sheets
    if wanted is None:
        return [title for title, is_visible in sheets.items() if is_visible] or list(sheets)[:1]
    if titles := [title for title in sheets if folded(title) == folded(wanted)]:
        return titles
    advice = suggestion(wanted, list(sheets))
    raise refusal("sheet_not_found", f"`sheet` is {wanted}, but the workbook has none of that name. {advice}")


def _rows(book: Book, title: str) -> Iterator[SampleRow]:
    """Yield the non-empty rows, without trailing empty cells. A vertically merged cell is repeated in each row."""
    waiting = sorted(book.merges(title), reverse=True)
    repeated: dict[int, tuple[int, str]] = {}
    for number, cells in book.rows(title):
        if not any(map(str.strip, cells)):
            continue
        for column, (last_row, text) in repeated.items():
            if number <= last_row:
                set_cell(cells, column, text)
        while waiting and waiting[-1].first_row <= number:
            merge = waiting.pop()
            if merge.first_row == number and merge.column < len(cells):
                repeated[merge.column] = (merge.last_row, cells[merge.column])
        row = SampleRow(number, number, cells)
        yield row._replace(cells=cells[: row.last_filled])


class _Sheet:
    """A sheet's rows, kept in temporary files, since a workbook is too slow to read twice."""

    def __init__(self, rows: Iterator[SampleRow], spare: Path, header_end: int) -> None:
        self.files: list[Path] = []
        self.width, self.has_decimal_comma = 0, False
        while block_rows := list(islice(rows, _ROWS_PER_BLOCK)):
            block = pl.DataFrame(
                [(row.first_line, len(row.cells), _as_csv(row.cells), _unmistakable(row.cells)) for row in block_rows],
                schema={LINE: pl.UInt32, "width": pl.Int64, ORIGINAL: pl.String, "unmistakable": pl.String},
                orient="row",
            )
            below = block.filter(pl.col(LINE) > header_end)
            self.width = max([self.width, *below["width"].unique()])
            self.has_decimal_comma |= has_decimal_comma(below[ORIGINAL], Layout("csv").grammar)
            self.files.append(spare.with_suffix(f".{len(self.files)}"))
            block.write_ipc(self.files[-1])


def _unmistakable(cells: Sequence[str]) -> str | None:
    """The row as CSV with 1.234 written as 1.2340, so that the dot reads as a decimal mark. None if nothing changes."""
    marked = [cell + "0" if isinstance(cell, Number) and could_be_thousands(cell) else cell for cell in cells]
    return None if marked == list(cells) else _as_csv(marked)


def _as_csv(cells: Sequence[str]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n")
