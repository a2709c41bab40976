"""Excel workbooks. Each row becomes a CSV row, whose line is its number in the sheet.

openpyxl is slow, but the faster readers round numbers, drop a format's leading zeros and blank error cells.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Hints, Reading, SampleRow, check_width, refusal
from rowcall.connectors.readers.csv_header import SAMPLE_ROWS, Header, choose_header
from rowcall.connectors.readers.workbook_cells import Book, Number, open_book
from rowcall.contracts.errors import suggestion
from rowcall.contracts.liquid.message import folded
from rowcall.contracts.spelling.numbers import DOT_OR_THOUSAND

_ROWS_PER_BLOCK = 50_000


def read_workbook(path: Path, hints: Hints, cleanup: ExitStack) -> Reading:
    book = open_book(path, cleanup)
    title, header = _chosen_sheet(book, hints)
    header.check()
    width = len(header.layout.columns or ())
    check_width(width)
    has_decimal_comma = hints.source.decimal_mark == "," or header.layout.doubtful_dot
    rows = (row for row in _rows(book, title, has_decimal_comma) if row.first_line > header.last_line)
    return Reading(replace(header.layout, width=width, is_padded=False, is_workbook=True), _blocks(rows, width))


def _chosen_sheet(book: Book, hints: Hints) -> tuple[str, Header]:
    headers = {
        title: choose_header(list(islice(_rows(book, title), SAMPLE_ROWS)), ",", hints)
        for title in _titles(book, hints.source.sheet)
    }
    ranks = {title: (header.rank[0], min(len(header.layout.columns or ()), 2)) for title, header in headers.items()}
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and ranks[best[0]][1]:
        raise refusal(
            "sheet_ambiguous", f"Several sheets could hold the rows ({', '.join(best)}). Name one with `sheet`."
        )
    return best[0], headers[best[0]]


def _titles(book: Book, wanted: str | None) -> list[str]:
    sheets = book.sheets
    if wanted is None:
        return [title for title, is_visible in sheets.items() if is_visible] or list(sheets)[:1]
    if titles := [title for title in sheets if folded(title) == folded(wanted)]:
        return titles
    advice = suggestion(wanted, list(sheets))
    raise refusal("sheet_not_found", f"`sheet` is {wanted}, but the workbook has none of that name. {advice}")


def _rows(book: Book, title: str, has_decimal_comma: bool = False) -> Iterator[SampleRow]:
    for number, cells in book.rows(title):
        yield SampleRow(number, number, list(map(_unmistakable, cells)) if has_decimal_comma else cells)


def _unmistakable(cell: str) -> str:
    return cell + "0" if isinstance(cell, Number) and re.fullmatch(DOT_OR_THOUSAND, cell) else cell


def _blocks(rows: Iterator[SampleRow], width: int) -> Iterator[pl.DataFrame]:
    while some := list(islice(rows, _ROWS_PER_BLOCK)):
        lines = pl.Series([row.first_line for row in some], dtype=pl.UInt32)
        yield pl.DataFrame({LINE: lines, PLACE: lines, ORIGINAL: [_as_csv(row.cells, width) for row in some]})


def _as_csv(cells: Sequence[str], width: int) -> str:
    """Cells to the right of the header belong to no column, and cannot have shifted the others."""
    text = io.StringIO()
    csv.writer(text).writerow([*cells, *[""] * width][:width])
    return text.getvalue().removesuffix("\r\n")
