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

from rowcall.connectors.readers.block import Hints, SampleRow, check_width, refusal, stable_names
from rowcall.connectors.readers.csv_grammar import Grammar
from rowcall.connectors.readers.header_guess import Guessed, guess_header
from rowcall.contracts import limits
from rowcall.contracts.definitions.names import visible
from rowcall.contracts.parsing.numbers import COMMA_DECIMAL

SAMPLE_CHARACTERS = 2**20
SAMPLE_ROWS = 2 * limits.HEADER_SEARCH_ROWS
_DELIMITERS = ",;\t|"
_is_comma_decimal = re.compile(COMMA_DECIMAL).fullmatch
_runs_of_signs = re.compile(r"[|~^:¦§þ\x01\x1f]+").findall


class Header(NamedTuple):
    names: Sequence[str]
    """As the file has them, so some may be empty or repeated."""
    delimiter: str
    last_line: int
    """Of the header, and of any `sep=` line or rule of dashes that goes with it."""
    rank: tuple[int, ...]
    line: int | None = None
    above: Sequence[SampleRow] = ()
    under: Sequence[SampleRow] = ()
    """The source's `extra_header_rows`."""
    doubt: str | None = None
    first_rows: Sequence[SampleRow] = ()

    def check(self) -> None:
        check_width(len(self.names))
        if self.doubt:
            raise refusal("header_not_found", self.doubt)


def find_header(sample: str, hints: Hints, default_delimiter: str = ",") -> Header:
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?:\r|\n|$)', sample, re.IGNORECASE)
    given = hints.source.delimiter or (declared[1] if declared and declared[1] != '"' else None)

    def header_with(delimiter: str) -> Header:
        rows = list(islice(_rows(sample, delimiter, hints), bool(declared), SAMPLE_ROWS))
        return choose_header(rows, delimiter, hints, skipped=int(bool(declared)))

    best = max(map(header_with, [given] if given else dict.fromkeys(default_delimiter + _DELIMITERS)), key=_rank)
    if not given and (unusual := _unusual_delimiter(sample, best)):
        if not hints.score:
            best = header_with(unusual)
        elif header_with(unusual).rank[0] > best.rank[0] or hints.source.columns:
            raise refusal("unknown_delimiter", f"The cells seem to be separated by `{unusual}`. Set `delimiter` to it.")
    elif not given and not hints.score and (single := _as_one_column(sample, best, hints)):
        best = single
    best.check()
    return best


def _rank(header: Header) -> tuple[int, ...]:
    return header.rank


def is_usual(delimiter: str) -> bool:
    """Whether a load finds this delimiter without being told."""
    return delimiter in list(_DELIMITERS)


def _unusual_delimiter(sample: str, header: Header) -> str | None:
    """A run of signs, such as `~` or `~|~`, that the header has between all its names, and most lines as often."""
    lines = [
        line for line in re.split("\r\n?|\n", sample)[max(header.last_line - 1, 0) :][:SAMPLE_ROWS] if line.strip()
    ]
    runs = set(_runs_of_signs(lines[0])) if lines else set()
    if len(runs) != 1 or is_usual(run := runs.pop()) or (len(header.names) > 1 and header.delimiter not in run):
        return None
    alike = sum(line.count(run) == lines[0].count(run) for line in lines)
    return str(run) if alike * 2 > len(lines) else None


def _as_one_column(sample: str, header: Header, hints: Hints) -> Header | None:
    """Under a lone name, the commas of `Lee, Ann` or `12,50` separate nothing."""
    first, *others = sample.strip().splitlines()[:SAMPLE_ROWS] or [""]
    if header.delimiter != "," or "," in first or hints.source.columns:
        return None
    is_text = all(_is_comma_decimal(line.strip()) or not re.search(r",\S|,$", line) for line in others)
    unused = next((each for each in _DELIMITERS if each not in sample), None)
    width = len(header.names)
    is_padded_table = width > 2 and all(line.count(",") == width - 1 for line in others)
    if not is_text or unused is None or is_padded_table:
        return None
    return choose_header(list(islice(_rows(sample, unused, hints), SAMPLE_ROWS)), unused, hints)


def _rows(sample: str, delimiter: str, hints: Hints) -> Iterator[SampleRow]:
    grammar = Grammar(delimiter, 1, hints.source.quoting)
    standard = grammar.standard(pl.Series([sample])).item()
    lines, start = io.StringIO(standard, newline="").readlines(), 0
    while start < len(lines):
        cells, count = _row_at(lines, start, grammar.delimiter)
        if any(cell.strip().strip("\x1a") for cell in cells):
            yield SampleRow(
                start + 1, start + count, cells if standard == sample else list(grammar.restored(pl.Series(cells)))
            )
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
    """The header among a table's first rows. `skipped` is how many lines stand before those."""
    source = hints.source
    usual, count = Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (0, 0)
    like_columns = (sum(len(row.cells) == len(source.columns or ()) for row in rows), usual)
    if source.columns and not source.header_row:
        return Header(source.columns, delimiter, skipped, like_columns, first_rows=rows)
    candidates = [row for row in rows[: limits.HEADER_SEARCH_ROWS] if source.header_row in (None, row.first_line)]
    if not candidates:
        doubt = f"`header_row` is {source.header_row}, but no row starts on that line." if rows else None
        return Header((), delimiter, 0, (0,), doubt=doubt)
    header, doubt = _best_fit(candidates, hints) if hints.score or source.header_row else guess_header(candidates)
    names = _names(header.cells)
    above, below = rows[: rows.index(header)], list(rows[rows.index(header) + 1 :])
    last_line = below.pop(0).last_line if below and _is_underline(below[0].cells) else header.last_line
    rank = like_columns if source.columns else (_found(names, hints), len(names) > 1, count * (usual > 1), len(names))
    under, rest = below[: source.extra_header_rows], below[source.extra_header_rows :]
    return Header(source.columns or names, delimiter, last_line, rank, header.first_line, above, under, doubt, rest)


def _best_fit(rows: Sequence[SampleRow], hints: Hints) -> Guessed:
    fullest = max(row.filled for row in rows)
    return Guessed(max(rows, key=lambda row: (_found(_names(row.cells), hints), row.filled * 3 >= fullest * 2)))


def _found(names: Sequence[str], hints: Hints) -> int:
    return hints.fit(stable_names(names[: limits.COLUMNS])).found


def _is_underline(cells: Sequence[str]) -> bool:
    """Database shells rule a line under the header."""
    return all(re.fullmatch("[-+: ]*", cell) for cell in cells) and any("---" in cell for cell in cells)


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub('^=?"(.*)"$', r"\1", visible(cell).strip()).strip() for cell in cells]
