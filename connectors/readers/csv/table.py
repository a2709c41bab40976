"""Reads a table from CSV or a sheet. Each line and column ends up in the rows or is recorded in the `Outline`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import polars as pl

from rowcall.connectors.readers import block
from rowcall.connectors.readers.block import LINE, Blocks, Layout, Outline, Reading, ReadOptions, SampleRow
from rowcall.connectors.readers.csv.cells import split_cells
from rowcall.connectors.readers.csv.header import Header
from rowcall.connectors.readers.csv.header_guess import NO_VALUE, is_more_header, last_adjoining
from rowcall.connectors.readers.csv.totals import marking_notes
from rowcall.connectors.readers.endings import without_trailer
from rowcall.contracts.definitions.source import Source

Rows = Callable[[int, int | None], Blocks]
"""Reads the rows from one line to another, or to the end."""

_CELLS_COMPARED = 20
ABOVE_HEADER = "above_header"
_LIKE_A_RECORD = (
    "The line stands above the header, but looks like a record. If the file was sorted with its header, send it again"
    " with the header first; if the line is a title, set `header_row` on the source and run `ingest --again`."
)


def read_table(header: Header, layout: Layout, rows: Rows, options: ReadOptions) -> Reading:
    """Open the table under a header: name its columns, and sort the lines near the header into rows and titles."""
    source = options.source

    def rows_after(line: int) -> Blocks:
        return map(block.add_error_columns, rows(line + 1, None))

    start = max([header.last_line, *(row.last_line for row in header.under)])
    layout, unnamed = _with_names(layout, lambda: rows_after(start), options)
    records = _like_records(_could_be_rows(header, layout, source), layout, rows_after(start), header.last_line)
    outline = Outline(
        header_line=header.line,
        header_end=header.last_line if source.header_height else header.line,
        above_header=[row for row in header.above if row not in records],
        under_header=[row for row in header.under if row not in records],
        header_like_row=header.first_rows[0] if is_more_header(header.first_rows, header.line is not None) else None,
        header_levels=header.levels,
        unnamed=unnamed,
    )
    if passed_over := [row for row in (*outline.above_header, *outline.under_header) if _fits(row, layout)]:
        outline.skipped_rows = _rows_at(passed_over, rows)
    early = _early_rows(records, rows, header.last_line)
    blocks = without_trailer(chain(early, rows_after(start)), layout, options, outline)
    if source.totals_row == "reject":
        blocks = marking_notes(blocks, layout, header.last_line + 1)
    return Reading(layout, blocks, outline)


def _with_names(layout: Layout, rows: Callable[[], Blocks], options: ReadOptions) -> tuple[Layout, dict[str, int]]:
    """Name the columns that have values but no name of their own. Also gives how many values each of them has."""
    given = [*(layout.columns or ()), *[""] * layout.width][: layout.width]
    names = block.unique_names(given)
    counts = dict.fromkeys((index for index, name in enumerate(given) if name != names[index]), 0)
    whole_rows = 0
    for rows_read in rows() if counts else ():
        marked, cells = split_cells(rows_read, replace(layout, columns=names), list(counts), pads_short_rows=True)
        whole_rows += marked[block.ERROR_CODE].null_count()
        for index in counts:
            counts[index] += int((cells[str(index)].str.strip_chars() != "").sum())
    # Drop the made-up name of an empty column, unless a mapping reads it: then it must exist even when it is empty.
    for index in counts:
        if not (given[index] or counts[index] or options.fit([names[index]]).found):
            names[index] = ""
    used = max((number for number, name in enumerate(names, 1) if name), default=0)
    needed = max((index + 1 for index in range(used) if given[index] or counts[index] * 2 > whole_rows), default=0)
    # A sheet has no spare columns, since no stray separator can shift its cells.
    layout = replace(layout, columns=tuple(names[:used]), spare_columns=0 if layout.is_workbook else used - needed)
    return layout, {names[index]: count for index, count in counts.items() if count}


def _like_records(suspects: Sequence[SampleRow], layout: Layout, rows: Blocks, header_end: int) -> list[SampleRow]:
    """The `suspects` that look like records: they have words and numbers in mostly the same columns as some row."""
    compared = min(layout.needed_cells, _CELLS_COMPARED)
    patterns = {row.first_line: _pattern_of(row, compared) for row in suspects}
    records, has_rows = set[int](), False
    for rows_read in rows if suspects else ():
        _, cells = split_cells(rows_read, layout, range(compared))
        known = cells.select(pl.concat_str(map(_kind, map(pl.col, cells.columns)))).to_series().unique().drop_nulls()
        records |= {line for line, pattern in patterns.items() if any(_is_like(pattern, other) for other in known)}
        has_rows = True
        if len(records) == len(patterns):
            break
    if not has_rows:
        # No rows follow the header, so it may have been sorted to the end. Count the well-filled lines above as rows.
        return [row for row in suspects if row.last_line < header_end and row.filled * 2 > layout.needed_cells]
    return [row for row in suspects if row.first_line in records]


def _could_be_rows(header: Header, layout: Layout, source: Source) -> list[SampleRow]:
    """The lines near the header that may be rows. Titles are not: one cell, a `label:`, or above an empty line."""
    adjoining = last_adjoining([*header.above, SampleRow(header.line or 0, header.last_line, ())])[:-1]
    nearby = header.under if source.header_row else [*adjoining, *header.under]
    full = [row for row in nearby if _fits(row, layout) and row.filled >= min(2, layout.needed_cells)]
    return [row for row in full if not row.cells[0].endswith(":")]


def _fits(row: SampleRow, layout: Layout) -> bool:
    return layout.is_workbook or layout.needed_cells <= len(row.cells) <= layout.width


def _kind(cell: pl.Expr) -> pl.Expr:
    """One letter for a cell: `w` for words, `f` for figures and signs, and `_` for no value."""
    kind = pl.when(cell.str.strip_chars().str.contains(f"^(?:{NO_VALUE})$")).then(pl.lit("_"))
    return kind.when(cell.str.contains(r"\pL")).then(pl.lit("w")).when(cell.is_not_null()).then(pl.lit("f"))


def _pattern_of(row: SampleRow, width: int) -> str:
    cells = pl.DataFrame({"cell": [*row.cells, *[""] * width][:width]})
    return "".join(cells.select(_kind(pl.col("cell"))).to_series())


def _is_like(pattern: str, other: str) -> bool:
    """Whether two patterns of `_kind` letters match: exactly if the first is half empty, else in 2/3 of cells."""
    if pattern.count("_") * 2 >= len(pattern) and not pattern.startswith("f"):
        return pattern == other
    agrees = [pair[0] == pair[1] for pair in zip(pattern, other, strict=True) if "_" not in pair]
    return sum(agrees) * 3 >= len(agrees) * 2 > 0


def _early_rows(records: Sequence[SampleRow], rows: Rows, header_end: int) -> Blocks:
    """Yield the records found around the header. Those above it get an error, as they may be titles after all."""
    if records:
        marks = block.mark_error(pl.col(LINE) < header_end, ABOVE_HEADER, _LIKE_A_RECORD)
        yield _rows_at(records, rows).with_columns(marks)


def _rows_at(wanted: Sequence[SampleRow], rows: Rows) -> pl.DataFrame:
    lines = pl.concat(map(block.add_error_columns, rows(wanted[0].first_line, wanted[-1].last_line)))
    return lines.filter(pl.col(LINE).is_in([row.first_line for row in wanted]))
