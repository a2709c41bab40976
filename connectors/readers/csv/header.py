"""Finds a table's separator and header. The header is the row that holds the columns the mappings read."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import ReadOptions, SampleRow, unique_names
from rowcall.connectors.readers.csv.header_guess import Guessed, guess_header
from rowcall.connectors.readers.csv.header_levels import guess_levels, joined
from rowcall.connectors.readers.csv_grammar import Grammar
from rowcall.connectors.readers.refusals import check_width, refusal
from rowcall.contracts import limits
from rowcall.contracts.parsing.column_names import visible
from rowcall.contracts.parsing.numbers import COMMA_DECIMAL

SAMPLE_CHARACTERS = 2**20
SAMPLE_ROWS = 2 * limits.HEADER_SEARCH_ROWS
_DELIMITERS = ",;\t|"
_is_comma_decimal = re.compile(COMMA_DECIMAL).fullmatch
_runs_of_signs = re.compile(r"[|~^:¦§þ\x01\x1f]+").findall


class Header(NamedTuple):
    """A table's header, as found with one delimiter, and the rows around it."""

    names: Sequence[str]
    """The names as the file has them, so some may be empty or repeated."""
    delimiter: str
    last_line: int
    """The header's last line, counting any `sep=` line or rule of dashes that goes with it."""
    rank: tuple[int, ...]
    """How well the delimiter fits; the highest wins. It starts with the count of mapped columns found."""
    line: int | None = None
    above: Sequence[SampleRow] = ()
    under: Sequence[SampleRow] = ()
    """The rows that the source's `extra_header_rows` leaves out."""
    error: str | None = None
    first_rows: Sequence[SampleRow] = ()
    levels: Sequence[SampleRow] = ()
    """The rows of what looks like a header of several rows, where the source has no `header_height`."""

    def check(self) -> None:
        check_width(len(self.names))
        if self.error:
            raise refusal("header_not_found", self.error)


def find_header(sample: str, options: ReadOptions, default_delimiter: str) -> Header:
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?:\r|\n|$)', sample, re.IGNORECASE)
    given = options.source.delimiter or (declared[1] if declared and declared[1] != '"' else None)
    skipped = 1 if declared else 0

    def header_with(delimiter: str) -> Header:
        rows = list(islice(_rows(sample, delimiter, options), skipped, SAMPLE_ROWS))
        return choose_header(rows, delimiter, options, skipped)

    # Those that the sample lacks all read it alike, so the first stands for them.
    absent = [delimiter for delimiter in dict.fromkeys(default_delimiter + _DELIMITERS) if delimiter not in sample]
    usual = (delimiter for delimiter in default_delimiter + _DELIMITERS if delimiter not in absent[1:])
    delimiters = [given] if given else dict.fromkeys(usual)
    best = max(map(header_with, delimiters), key=lambda header: header.rank)
    if not given and (unusual := _unusual_delimiter(sample, best)):
        if not options.score:
            best = header_with(unusual)
        elif header_with(unusual).rank[0] > best.rank[0] or options.source.columns:
            raise refusal("unknown_delimiter", f"The cells seem to be separated by `{unusual}`. Set `delimiter` to it.")
    elif not given and not options.score and (single := _as_one_column(sample, best, options)):
        best = single
    best.check()
    return best


def is_usual(delimiter: str) -> bool:
    """Whether a load finds this delimiter without being told."""
    return delimiter in list(_DELIMITERS)


def _unusual_delimiter(sample: str, header: Header) -> str | None:
    """Find a delimiter such as `~` or `~|~`: a run of symbols in the header that most lines have equally often."""
    first = max(header.last_line - 1, 0)
    from_header = re.split("\r\n?|\n", sample, maxsplit=first + SAMPLE_ROWS)[first:]
    lines = [line for line in from_header[:SAMPLE_ROWS] if line.strip()]
    runs = set(_runs_of_signs(lines[0])) if lines else set()
    if len(runs) != 1 or is_usual(run := runs.pop()) or (len(header.names) > 1 and header.delimiter not in run):
        return None
    alike = sum(line.count(run) == lines[0].count(run) for line in lines)
    return str(run) if alike * 2 > len(lines) else None


def _as_one_column(sample: str, header: Header, options: ReadOptions) -> Header | None:
    """The header if the file has one column whose commas are just text, as in `Lee, Ann`. Otherwise None."""
    first, *others = sample.strip().splitlines()[:SAMPLE_ROWS] or [""]
    if header.delimiter != "," or "," in first or options.source.columns:
        return None
    is_text = all(_is_comma_decimal(line.strip()) or not re.search(r",\S|,$", line) for line in others)
    unused = next((delimiter for delimiter in _DELIMITERS if delimiter not in sample), None)
    width = len(header.names)
    is_padded_table = width > 2 and all(line.count(",") == width - 1 for line in others)
    if not is_text or unused is None or is_padded_table:
        return None
    return choose_header(list(islice(_rows(sample, unused, options), SAMPLE_ROWS)), unused, options)


def _rows(sample: str, delimiter: str, options: ReadOptions) -> Iterator[SampleRow]:
    grammar = Grammar(delimiter, 1, options.source.quoting)
    standard = grammar.standard(pl.Series([sample])).item()
    lines, start = io.StringIO(standard, newline="").readlines(), 0
    while start < len(lines):
        cells, count = _row_at(lines, start, grammar.delimiter)
        if any(cell.strip().strip("\x1a") for cell in cells):
            cells = cells if standard == sample else list(grammar.restored(pl.Series(cells)))
            yield SampleRow(start + 1, start + count, cells)
        start += count


def _row_at(lines: list[str], start: int, delimiter: str) -> tuple[list[str], int]:
    """The cells of the row that starts at a line, and how many lines it takes. An unclosed quote ends with its line."""
    reader = csv.reader(map(lines.__getitem__, range(start, len(lines))), delimiter=delimiter, strict=True)
    with suppress(csv.Error):
        return next(reader), reader.line_num
    with suppress(csv.Error):
        return next(csv.reader([lines[start]], delimiter=delimiter)), 1
    return [], 1


def choose_header(rows: Sequence[SampleRow], delimiter: str, options: ReadOptions, skipped: int = 0) -> Header:
    """Choose the header among a table's first rows. `skipped` is the number of lines before those rows."""
    source = options.source
    usual_width, count = Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (0, 0)
    like_columns = (sum(len(row.cells) == len(source.columns or ()) for row in rows), usual_width)
    if source.columns and not source.header_row:
        return Header(source.columns, delimiter, skipped, like_columns, first_rows=rows)
    height = source.header_height or 1
    starts = [index for index, row in enumerate(rows) if source.header_row in (None, row.first_line)]
    candidates = [joined(rows[index : index + height]) for index in starts if index < limits.HEADER_SEARCH_ROWS]
    if not candidates:
        error = f"`header_row` is {source.header_row}, but no row starts on that line." if rows else None
        return Header((), delimiter, 0, (0,), error=error)
    levels = [row for row in guess_levels(rows) if row.first_line >= (source.header_row or 0)]
    if options.score or source.header_row:
        header, error = _best_fit(candidates, options)
    else:
        header, error = _guess(rows, candidates, levels, source.header_height)
    names = _names(header.cells)
    above = [row for row in rows if row.first_line < header.first_line]
    below = [row for row in rows if row.first_line > header.last_line]
    last_line = below.pop(0).last_line if below and _is_underline(below[0].cells) else header.last_line
    rank: tuple[int, ...] = like_columns
    if not source.columns:
        rank = (_columns_found(names, options), len(names) > 1, count if usual_width > 1 else 0, len(names))
    under, rest = below[: source.extra_header_rows], below[source.extra_header_rows :]
    if source.header_height or header not in levels:
        levels = []
    names = source.columns or names
    return Header(names, delimiter, last_line, rank, header.first_line, above, under, error, rest, levels)


def _guess(
    rows: Sequence[SampleRow], candidates: Sequence[SampleRow], levels: Sequence[SampleRow], height: int | None
) -> Guessed:
    """Guess the header where no mapping names its columns. `candidates` has one that starts at each row."""
    if height == 1 or not (height or levels):
        return guess_header(candidates)
    top = levels[0] if levels else guess_header(rows[: len(candidates)])[0]
    # With no levels to go by, the guessed row may be any of the header's: take the highest start that holds it.
    holding = [row for row in candidates if row.first_line <= top.first_line <= row.last_line]
    return holding[-1 if levels else 0] if holding else candidates[0], None


def _best_fit(rows: Sequence[SampleRow], options: ReadOptions) -> Guessed:
    fullest = max(row.filled for row in rows)
    best = max(rows, key=lambda row: (_columns_found(_names(row.cells), options), row.filled * 3 >= fullest * 2))
    return best, None


def _columns_found(names: Sequence[str], options: ReadOptions) -> int:
    return options.fit(unique_names(names[: limits.COLUMNS])).found


def _is_underline(cells: Sequence[str]) -> bool:
    """Whether a row is the rule of dashes that database shells draw under the header."""
    return all(re.fullmatch("[-+: ]*", cell) for cell in cells) and any("---" in cell for cell in cells)


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub('^=?"(.*)"$', r"\1", visible(cell).strip()).strip() for cell in cells]
