"""Finds a table's separator and header. The header is the row that holds the columns the mappings read."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from rowcall.connectors.readers.block import Hints, Layout, SampleRow, check_width, refusal
from rowcall.connectors.readers.csv_grammar import TEXT_FORMULA
from rowcall.connectors.readers.header_guess import Guessed, guess_header
from rowcall.contracts import limits
from rowcall.contracts.definitions.names import visible
from rowcall.contracts.spelling.numbers import COMMA_DECIMAL

SAMPLE_CHARACTERS = 2**20
SAMPLE_ROWS = 2 * limits.HEADER_SEARCH_ROWS
_DELIMITERS = ",;\t|"
_is_text_formula = re.compile(TEXT_FORMULA).match
_is_comma_decimal = re.compile(COMMA_DECIMAL).fullmatch


class Header(NamedTuple):
    layout: Layout
    last_line: int
    rank: tuple[int, ...]
    doubt: str | None = None

    def check(self) -> None:
        if self.doubt:
            raise refusal("header_not_found", self.doubt)


def find_header(sample: str, hints: Hints, default_delimiter: str = ",") -> Header:
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?:\r|\n|$)', sample, re.IGNORECASE)
    given = hints.source.delimiter or (declared[1] if declared and declared[1].isascii() else None)
    headers = []
    for delimiter in given or dict.fromkeys(default_delimiter + _DELIMITERS):
        rows = list(islice(_rows(sample, delimiter), bool(declared), SAMPLE_ROWS))
        headers.append(choose_header(rows, delimiter, hints, skipped=int(bool(declared))))
    best = max(headers, key=lambda header: header.rank)
    check_width(best.layout.width)
    if not given and not hints.score and (single := _as_one_column(sample, best, hints)):
        best = single
    best.check()
    return best


def _as_one_column(sample: str, header: Header, hints: Hints) -> Header | None:
    """Under a lone name, the commas of `Lee, Ann` or `12,50` separate nothing."""
    first, *others = sample.strip().splitlines()[:SAMPLE_ROWS] or [""]
    if header.layout.delimiter != "," or "," in first or hints.source.columns:
        return None
    is_text = all(_is_comma_decimal(line.strip()) or not re.search(r",\S|,$", line) for line in others)
    unused = next((each for each in _DELIMITERS if each not in sample), None)
    is_padded_table = header.layout.width > 2 and all(line.count(",") == header.layout.width - 1 for line in others)
    if not is_text or unused is None or is_padded_table:
        return None
    return choose_header(list(islice(_rows(sample, unused), SAMPLE_ROWS)), unused, hints)


def _rows(sample: str, delimiter: str) -> Iterator[SampleRow]:
    lines, start = io.StringIO(sample, newline="").readlines(), 0
    while start < len(lines):
        cells, count = _row_at(lines, start, delimiter)
        if any(cell.strip().strip("\x1a") for cell in cells):
            yield SampleRow(start + 1, start + count, cells)
        start += count


def _row_at(lines: list[str], start: int, delimiter: str) -> tuple[list[str], int]:
    """Its cells and how many lines they take. An unclosed quote ends with its line."""
    reader = csv.reader(map(lines.__getitem__, range(start, len(lines))), delimiter=delimiter, strict=True)
    with suppress(csv.Error):
        return next(reader), reader.line_num
    with suppress(csv.Error):
        return next(csv.reader([lines[start]], delimiter=delimiter)), 1
    return [], 1


def choose_header(rows: Sequence[SampleRow], delimiter: str, hints: Hints, skipped: int = 0) -> Header:
    source = hints.source
    usual, count = Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (0, 0)
    if source.columns:
        rank: tuple[int, ...] = (sum(len(row.cells) == len(source.columns) for row in rows), usual)
        return Header(_layout(source.columns, rows, delimiter), skipped, rank)
    candidates = [row for row in rows[: limits.HEADER_SEARCH_ROWS] if source.header_row in (None, row.first_line)]
    if not candidates:
        if source.header_row and rows:
            raise refusal("header_not_found", f"`header_row` is {source.header_row}, but no row starts on that line.")
        return Header(Layout("csv", (), delimiter), 0, (0,))
    header, doubt = _best_fit(candidates, hints) if hints.score or source.header_row else guess_header(candidates)
    names = _names(header.cells)
    below = [row for row in rows if row.first_line > header.last_line]
    last_line = below.pop(0).last_line if below and _is_underline(below[0].cells) else header.last_line
    layout = _layout(names, below, delimiter)
    rank = (hints.fit(names).found, len(names) > 1, count * (usual > 1), len(names))
    return Header(layout, last_line, rank, doubt)


def _best_fit(rows: Sequence[SampleRow], hints: Hints) -> Guessed:
    fullest = max(row.filled for row in rows)
    return Guessed(max(rows, key=lambda row: (hints.fit(_names(row.cells)).found, row.filled * 3 >= fullest * 2)))


def _is_underline(cells: Sequence[str]) -> bool:
    """Database shells rule a line under the header."""
    return all(re.fullmatch("[-+ ]+", cell) for cell in cells) and any("---" in cell for cell in cells)


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub('^"(.*)"$', r"\1", visible(cell).strip()).strip() for cell in cells]


def _layout(names: Sequence[str], rows: Sequence[SampleRow], delimiter: str) -> Layout:
    named = max((index + 1 for index, name in enumerate(names) if name), default=0)
    # Trailing separators count only where most rows have them: on one row they may hide a shifted cell.
    widths = Counter(
        len(row.cells) for row in rows if len(row.cells) >= named and not "".join(row.cells[named:]).strip()
    )
    width = next((width for width, count in widths.most_common(1) if count * 2 > len(rows)), len(names))
    # A writer that pads may still put a quote straight after the separator.
    later_cells = [
        cell for row in rows for cell in row.cells[1:] if cell and {delimiter, '"', "\n", "\r"}.isdisjoint(cell)
    ]
    padded = sum(cell.startswith(" ") for cell in later_cells)
    return Layout(
        "csv",
        tuple(names[:named]),
        delimiter,
        width,
        is_padded=len(later_cells) > 1 and padded * 10 >= len(later_cells) * 9,
        has_text_formulas=any(_is_text_formula(cell) for row in rows for cell in row.cells),
        doubtful_dot=delimiter == ";" or any(_is_comma_decimal(cell.strip()) for row in rows for cell in row.cells),
    )
