"""Reads a CSV file, after one quick pass over all its lines to work out their layout."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from rowcall.connectors.readers import text
from rowcall.connectors.readers.block import ORIGINAL, Blocks, Layout, Reading, ReadOptions
from rowcall.connectors.readers.csv.header import Header, find_header, is_usual
from rowcall.connectors.readers.csv.records import records
from rowcall.connectors.readers.csv.table import read_table
from rowcall.connectors.readers.csv_grammar import Grammar
from rowcall.connectors.readers.decimal_commas import has_decimal_comma
from rowcall.connectors.readers.refusals import check_width, refusal
from rowcall.connectors.threads import mapped_meanwhile
from rowcall.contracts.definitions.source import Source


def read_csv(path: Path, sample: str, options: ReadOptions, default_delimiter: str) -> Reading:
    """Open a CSV file that is in UTF-8. `sample` is the text that it starts with."""
    if re.match(r"(?i)\s*<(!doctype|html|table|\?xml)\b", sample):
        raise refusal("file_unreadable", "Cannot read the file: it is HTML or XML. Save it as CSV or .xlsx.")
    header = find_header(sample, options, default_delimiter)
    if not header.names:
        raise refusal("file_empty", "The file is empty, with not even a header. Its transfer may have failed.")
    layout = _layout(path, header, options.source)
    check_width(layout.width)

    def rows(first_line: int, last_line: int | None) -> Blocks:
        lines = text.line_blocks(path, first_line, last_line)
        return records(lines, layout, trusts_quotes=options.source.doubtful_quotes == "load")

    reading = read_table(header, layout, rows, options)
    if not is_usual(layout.delimiter) or (layout.width == 1 and "," in sample):
        reading.outline.choices["delimiter"] = layout.delimiter
    return reading


def _layout(path: Path, header: Header, source: Source) -> Layout:
    """Scan all the lines for their usual width, padding after separators, and decimal commas."""
    layout = Layout("csv", header.names, header.delimiter, len(header.names), source.quoting)
    grammar = layout.grammar
    named = max((number for number, name in enumerate(header.names, 1) if name), default=1)
    doubtful_dot, counts, widths = header.delimiter == ";", Counter[str](), Counter[int]()

    def survey(block: pl.DataFrame) -> tuple[Counter[str], dict[int, int], bool]:
        lines = grammar.standard(block["whole"].str.strip_chars_end("\r\n"))
        has_comma = not doubtful_dot and source.decimal_mark != "." and has_decimal_comma(lines, grammar)
        return _spacings(lines, grammar), _widths(lines, layout, named), has_comma

    blocks = partial(text.line_blocks, path, header.last_line + 1, size=text.GLANCE_BYTES)
    for spacings, block_widths, has_comma in mapped_meanwhile(survey, blocks()):
        counts.update(spacings)
        widths.update(block_widths)
        doubtful_dot |= has_comma
    # Trailing separators count only where most rows have them: on one row they may hide a shifted cell.
    width = next((width for width, count in widths.most_common(1) if count * 2 > counts["rows"]), layout.width)
    layout = replace(layout, width=width, doubtful_dot=doubtful_dot, has_last_line_end=text.ends_its_last_line(path))
    if counts["opening padded"] or (counts["opening"] and _is_padded(counts, width)):
        # The lines inside cells of several lines may have tipped the count, so only the rows can tell.
        rows = (grammar.standard(block[ORIGINAL]) for block in records(blocks(), layout, trusts_quotes=True))
        counts = sum(mapped_meanwhile(partial(_spacings, grammar=grammar), rows), Counter[str]())
    return replace(layout, is_padded=_is_padded(counts, width))


def _spacings(lines: pl.Series, grammar: Grammar) -> Counter[str]:
    """Counts the `rows`, those with a space after each separator or with none, and those that are `opening` a quote."""
    cell, separator = grammar.cell, grammar.separator
    # A file that puts spaces after separators may omit them before a quote, so quoted cells count as neither.
    tight, padded = (f'^{cell}(?:{separator}{cell})*?{separator}{start}[^ "{separator}]' for start in ("", " +"))
    loose = lines.filter(~lines.str.contains(tight))
    empty, spaced = (int(loose.str.contains(pattern).sum()) for pattern in (grammar.empty_row, padded))
    counts = Counter(rows=lines.len() - empty, tight=lines.len() - loose.len(), padded=spaced)
    if spaced and (opening := lines.filter(lines.str.contains(grammar.may_open))).len():
        is_padded = opening.str.contains(padded) & ~opening.str.contains(tight)
        counts.update({"opening": opening.len(), "opening padded": int(is_padded.sum())})
    return counts


def _is_padded(counts: Counter[str], width: int) -> bool:
    return counts["padded"] * (width - 1) > 1 and counts["padded"] >= 9 * counts["tight"]


def _widths(lines: pl.Series, layout: Layout, named: int) -> dict[int, int]:
    """Count lines by their number of cells, among those whose cells after the first `named` are all empty.

    Lines as wide as the header may go uncounted, since that width is used unless most lines have another.
    """
    grammar = layout.grammar
    start = f"^{grammar.cell}(?:{grammar.separator}{grammar.cell}){{{named - 1}}}"
    if named == layout.width:
        lines = lines.filter(lines.str.contains(f'{grammar.separator}[ "]*$'))
    tail = f'(?:{grammar.separator} *(?:"" *)?){"+" if named == layout.width else "*"}$'
    lines = lines.filter(lines.str.contains(start + tail))
    tails = lines.filter(~lines.str.contains(grammar.empty_row)).str.extract(f"{start}({tail})")
    return dict((tails.str.count_matches(grammar.separator) + named).value_counts().iter_rows())
