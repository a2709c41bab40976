"""Excel workbooks. Each row becomes a CSV row, whose line is its number in the sheet.

openpyxl is slow, but the faster readers round numbers, drop a format's leading zeros and blank error cells.
"""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.readers.block import LINE, ORIGINAL, PLACE, Hints, Reading, check_width, refusal
from rowcall.connectors.readers.csv_header import SAMPLE_ROWS, SampleRow, choose_header
from rowcall.contracts.errors import suggestion
from rowcall.contracts.spelling.numbers import DOT_OR_THOUSAND

_ROWS_PER_BLOCK = 50_000
_is_zero_padded = re.compile("00+").fullmatch


def read_workbook(path: Path, hints: Hints, cleanup: ExitStack) -> Reading:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(cleanup.enter_context(path.open("rb")), read_only=True, data_only=True)
    wanted = hints.source.sheet
    sheets = {
        sheet.title: sheet
        for sheet in book.worksheets
        if (sheet.title == wanted if wanted else sheet.sheet_state == "visible")
    }
    if not sheets:
        raise refusal(
            "sheet_not_found", f"The workbook has no sheet `{wanted}`. {suggestion(wanted or '', book.sheetnames)}"
        )
    headers = {
        title: choose_header(list(islice(_rows(sheet, False), SAMPLE_ROWS)), ",", hints)
        for title, sheet in sheets.items()
    }
    ranks = {title: (header.rank[0], min(len(header.layout.columns or ()), 2)) for title, header in headers.items()}
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and ranks[best[0]][1]:
        raise refusal(
            "sheet_ambiguous", f"Several sheets could hold the rows ({', '.join(best)}). Name one with `sheet`."
        )
    header = headers[best[0]]
    width = len(header.layout.columns or ())
    check_width(width)
    has_decimal_comma = hints.source.decimal_mark == "," or header.layout.doubtful_dot
    rows = (row for row in _rows(sheets[best[0]], has_decimal_comma) if row.first_line > header.last_line)
    return Reading(replace(header.layout, width=width, is_padded=False), _blocks(rows, width))


def _rows(sheet: Any, has_decimal_comma: bool) -> Iterator[SampleRow]:
    # Some writers state a size that is too small, and openpyxl would stop there.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_text(cell, has_decimal_comma) for cell in row]
        if any(map(str.strip, cells)):
            yield SampleRow(number, number, cells)


def _text(cell: Any, has_decimal_comma: bool) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case int() | float():
            # Excel keeps fifteen digits; more are the noise of binary fractions.
            digits = str(value) if isinstance(value, int) else f"{Decimal(f'{value:.15g}'):f}"
            if has_decimal_comma and re.fullmatch(DOT_OR_THOUSAND, digits):
                return digits + "0"
            return (
                digits.zfill(len(cell.number_format))
                if digits.isdigit() and _is_zero_padded(cell.number_format)
                else digits
            )
        case datetime() if value.time() == time() and "h" not in cell.number_format.lower():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            seconds = round(value.total_seconds())
            return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return re.sub("_x(00[01][0-9A-F]|005F)_", lambda escape: chr(int(escape[1], 16)), str(value))


def _blocks(rows: Iterator[SampleRow], width: int) -> Iterator[pl.DataFrame]:
    while some := list(islice(rows, _ROWS_PER_BLOCK)):
        lines = pl.Series([row.first_line for row in some], dtype=pl.UInt32)
        yield pl.DataFrame({LINE: lines, PLACE: lines, ORIGINAL: [_as_csv(row.cells, width) for row in some]})


def _as_csv(cells: Sequence[str], width: int) -> str:
    """Cells to the right of the header belong to no column, and cannot have shifted the others."""
    text = io.StringIO()
    csv.writer(text).writerow([*cells, *[""] * width][:width])
    return text.getvalue().removesuffix("\r\n")
