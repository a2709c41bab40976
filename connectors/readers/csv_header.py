"""Finds a table's separator and header. The header is the row that holds the columns the mappings read."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rowcall.connectors.readers.block import Hints, Layout, check_width, refusal
from rowcall.contracts import limits
from rowcall.contracts.spelling.numbers import COMMA_DECIMAL

SAMPLE_CHARACTERS = 2**20
SAMPLE_ROWS = 2 * limits.HEADER_SEARCH_ROWS
_DELIMITERS = ",;\t|"
_is_comma_decimal = re.compile(COMMA_DECIMAL).fullmatch


class SampleRow(NamedTuple):
    first_line: int
    last_line: int
    cells: Sequence[str]


class Header(NamedTuple):
    layout: Layout
    last_line: int
    rank: tuple[int, ...]


def find_header(sample: str, hints: Hints, default_delimiter: str = ",") -> Header:
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?:\r|\n|$)', sample, re.IGNORECASE)
    given = hints.source.delimiter or (declared[1] if declared and declared[1].isascii() else None)
    headers = []
    for delimiter in given or dict.fromkeys(default_delimiter + _DELIMITERS):
        rows = list(islice(_rows(sample, delimiter), bool(declared), SAMPLE_ROWS))
        headers.append(choose_header(rows, delimiter, hints, skipped=int(bool(declared))))
    best = max(headers, key=lambda header: header.rank)
    check_width(best.layout.width)
    return best


def _rows(sample: str, delimiter: str) -> Iterator[SampleRow]:
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
    last = 0
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = []
        if any(cell.strip() for cell in cells):
            yield SampleRow(last + 1, reader.line_num, cells)
        last = reader.line_num


def choose_header(rows: Sequence[SampleRow], delimiter: str, hints: Hints, skipped: int = 0) -> Header:
    source = hints.source
    usual, count = Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (0, 0)
    if source.columns:
        rank = (sum(len(row.cells) == len(source.columns) for row in rows), usual)
        return Header(_layout(source.columns, rows, delimiter), skipped, rank)
    candidates = [row for row in rows[: limits.HEADER_SEARCH_ROWS] if source.header_row in (None, row.first_line)]
    if not candidates:
        if source.header_row and rows:
            raise refusal("header_not_found", f"`header_row` is {source.header_row}, but no row starts on that line.")
        return Header(Layout("csv", (), delimiter), 0, (0,))
    fullest = max(map(_filled, candidates))
    header = max(candidates, key=lambda row: (hints.score(_names(row.cells)), _filled(row) * 3 >= fullest * 2))
    names = _names(header.cells)
    layout = _layout(names, [row for row in rows if row.first_line > header.last_line], delimiter)
    return Header(layout, header.last_line, (hints.score(names), len(names) > 1, count * (usual > 1), len(names)))


def _filled(row: SampleRow) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub('^"(.*)"$', r"\1", cell.strip().strip("\ufeff")).strip() for cell in cells]


def _layout(names: Sequence[str], rows: Sequence[SampleRow], delimiter: str) -> Layout:
    named = max((index + 1 for index, name in enumerate(names) if name), default=0)
    # Trailing separators count only where most rows have them: on one row they may hide a shifted cell.
    widths = Counter(
        len(row.cells) for row in rows if len(row.cells) >= named and not "".join(row.cells[named:]).strip()
    )
    width = next((width for width, count in widths.most_common(1) if count * 2 > len(rows)), len(names))
    later_cells = [cell for row in rows for cell in row.cells[1:] if cell]
    padded = sum(cell.startswith(" ") for cell in later_cells)
    return Layout(
        "csv",
        tuple(names[:named]),
        delimiter,
        width,
        is_padded=len(later_cells) > 1 and padded * 10 >= len(later_cells) * 9,
        doubtful_dot=delimiter == ";" or any(_is_comma_decimal(cell.strip()) for row in rows for cell in row.cells),
    )
