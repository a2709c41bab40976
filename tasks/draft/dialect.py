"""Finds the reading options that a sample needs: how it quotes, where its header is, and whether rows stop short."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rowcall.connectors.readers import open_rows
from rowcall.connectors.readers.block import ERROR_CODE, ORIGINAL, Layout, Outline, ReadOptions
from rowcall.connectors.readers.csv.table import ABOVE_HEADER
from rowcall.connectors.readers.parse import ParsedBlock, parse
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError

_MOST_EXTRA_ROWS = 3


class Sample(NamedTuple):
    layout: Layout
    outline: Outline
    blocks: Iterator[ParsedBlock]


@contextmanager
def opened(path: Path, source: Source) -> Iterator[Sample]:
    """Open a sample file and parse its rows, with all their columns."""
    with open_rows(path, path.name, ReadOptions(source)) as reading:
        blocks = (parse(block, reading.layout, source, lambda _: True) for block in reading.blocks)
        yield Sample(reading.layout, reading.outline, blocks)


def with_dialect(path: Path, source: Source) -> Source:
    """The source with the reading options that the sample needs. Those that the user set stay as they are."""
    given, source = set(source.model_fields_set), _with_cell_options(path, source)
    if "extra_header_rows" not in given:
        with opened(path, source) as sample:
            if len(levels := sample.outline.header_levels) > 1:
                source = source.model_copy(update={"header_height": len(levels)})
    for _ in range(_MOST_EXTRA_ROWS + 1):
        change = _header_option(path, source)
        if not change or not given.isdisjoint(change):
            break
        source = source.model_copy(update=change)
    return source


def _with_cell_options(path: Path, source: Source) -> Source:
    """Sets `quoting` or `short_rows` if the sample's errors point to it and it reduces them; not for a stray line."""
    layout, seen = _symptoms(path, source)
    if layout.format != "csv" or layout.is_workbook or not seen["errors"]:
        return source
    options: list[tuple[str, str, bool]] = [
        ("quoting", "backslash", seen["backslashes"] > 0),
        # Where commas separate, some cell will need its quotes one night.
        ("quoting", "none", layout.delimiter not in (",", ";") and seen["quoted"] <= seen["quote_errors"] > 0),
        # A writer that leaves out last empty cells never ends a row with one.
        ("short_rows", "load", not seen["open_ended"] and seen["short"] > max(1, seen["rows"] // 10)),
    ]
    for option, value, is_likely in options:
        if is_likely and option not in source.model_fields_set:
            changed = source.model_copy(update={option: value})
            try:
                _, seen_after = _symptoms(path, changed)
            except FileRefusedError:
                continue
            if seen_after["errors"] < seen["errors"]:
                source, seen = changed, seen_after
    return source


def _symptoms(path: Path, source: Source) -> tuple[Layout, Counter[str]]:
    """Read the sample, and count the rows that show each sign of needing another option."""
    seen, text, code = Counter[str](), pl.col(ORIGINAL), pl.col(ERROR_CODE)
    has_backslash = text.str.contains(r'\\(?:"|$)') | text.shift().str.ends_with("\\")
    with opened(path, source) as sample:
        grammar, delimiter = sample.layout.grammar, sample.layout.delimiter
        for block in sample.blocks if sample.layout.format == "csv" else ():
            counts = block.origin.select(
                rows=pl.len(),
                errors=code.count(),
                short=((code == "too_few_cells") & text.str.contains(delimiter, literal=True)).sum(),
                quote_errors=code.str.ends_with("_quote").sum(),
                backslashes=(code.is_not_null() & has_backslash).sum(),
                quoted=(code.is_null() & grammar.standard(text).str.contains(f'(?:^|{grammar.separator})"')).sum(),
                open_ended=text.str.ends_with(delimiter).sum(),
            )
            seen.update(counts.row(0, named=True))
    return sample.layout, seen


def _header_option(path: Path, source: Source) -> dict[str, Any]:
    """Returns the source option that skips titles or extra header rows at the sample's top, or {} if there are none."""
    with opened(path, source) as sample:
        block = next(sample.blocks, None) if sample.layout.format == "csv" else None
    if block is None:
        return {}
    if (block.origin[ERROR_CODE] == ABOVE_HEADER).any():
        return {"header_row": sample.outline.header_line}
    if (row := sample.outline.header_like_row) is None:
        return {}
    if sample.outline.header_line:
        return {"extra_header_rows": source.extra_header_rows + 1}
    return {"header_row": row.first_line}
