"""Accounts for every line and column of a table, be it CSV or a sheet: what is a row, and what else is there."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import polars as pl

from rowcall.connectors.readers.block import (
    FAULT,
    LINE,
    Blocks,
    Hints,
    Layout,
    Outline,
    Reading,
    SampleRow,
    fault,
    faultless,
    stable_names,
)
from rowcall.connectors.readers.csv_cells import split_cells
from rowcall.connectors.readers.csv_header import Header
from rowcall.connectors.readers.header_guess import is_more_header
from rowcall.connectors.readers.totals import doubting_notes
from rowcall.connectors.readers.trailers import without_trailer

Rows = Callable[[int, int | None], Blocks]
"""Reads the rows from one line to another, or to the end."""

_CELLS_COMPARED = 20
ABOVE_HEADER = "above_header"
_LIKE_A_RECORD = (
    "The line stands above the header, but looks like a record. If the file was sorted with its header, send it again"
    " with the header first; if the line is a title, set `header_row` on the source and run `ingest --again`."
)


def read_table(header: Header, layout: Layout, rows: Rows, hints: Hints) -> Reading:
    source = hints.source

    def rows_after(line: int) -> Blocks:
        return map(faultless, rows(line + 1, None))

    start = max([header.last_line, *(row.last_line for row in header.under)])
    layout, unnamed = _with_names(layout, lambda: rows_after(start), hints)
    # Where the source names the header's line, whatever stands above it is declared to be no row.
    suspects = [*(() if source.header_row else header.above), *header.under]
    records = _like_records(suspects, layout, rows_after(start), header.last_line)
    outline = Outline(
        header_line=header.line,
        above_header=[row for row in header.above if row not in records],
        under_header=[row for row in header.under if row not in records],
        header_like_row=header.first_rows[0] if is_more_header(header.first_rows, header.line is not None) else None,
        unnamed=unnamed,
    )
    early = _early_rows(records, rows, header.last_line)
    blocks = without_trailer(chain(early, rows_after(start)), layout, source.trailer, outline)
    return Reading(layout, doubting_notes(blocks, layout) if source.totals_row == "reject" else blocks, outline)


def _with_names(layout: Layout, rows: Callable[[], Blocks], hints: Hints) -> tuple[Layout, dict[str, int]]:
    """Names each column that has values and no name of its own. Also gives how many values each of those has."""
    given = [*(layout.columns or ()), *[""] * layout.width][: layout.width]
    names = stable_names(given)
    counts = dict.fromkeys((index for index, name in enumerate(given) if name != names[index]), 0)
    whole_rows = 0
    for block in rows() if counts else ():
        block, cells = split_cells(block, replace(layout, columns=names), list(counts), pads_short_rows=True)
        whole_rows += block[FAULT].null_count()
        for index in counts:
            counts[index] += int((cells[str(index)].str.strip_chars() != "").sum())
    # A column that is read must be there even on a night when it is empty.
    names = [
        name if given[index] or counts[index] or hints.fit([name]).found else "" for index, name in enumerate(names)
    ]
    used = max((number for number, name in enumerate(names, 1) if name), default=0)
    needed = max((index + 1 for index in range(used) if given[index] or counts[index] * 2 > whole_rows), default=0)
    # A sheet's cells cannot shift.
    layout = replace(layout, columns=tuple(names[:used]), spare_columns=0 if layout.is_workbook else used - needed)
    return layout, {names[index]: count for index, count in counts.items() if count}


def _like_records(suspects: Sequence[SampleRow], layout: Layout, rows: Blocks, header_end: int) -> list[SampleRow]:
    """The suspects that have the shape of some row of the table: as many cells, with words and figures alike."""
    needed = layout.needed_cells
    fitting = [row for row in suspects if layout.is_workbook or needed <= len(row.cells) <= layout.width]
    # A title is one cell of several words, and so may be a note below the table.
    fitting = [row for row in fitting if row.filled > 1 or needed == 1 or " " not in "".join(row.cells).strip()]
    patterns = {row.first_line: _like(row, needed) for row in fitting}
    records, has_rows = set[int](), False
    for block in rows if patterns else ():
        _, cells = split_cells(block, layout, range(min(needed, _CELLS_COMPARED)))
        shapes, has_rows = (
            cells.select(pl.concat_str(map(_kind, map(pl.col, cells.columns)))).to_series().unique(),
            True,
        )
        records |= {line for line, pattern in patterns.items() if shapes.str.contains(pattern).any()}
        if len(records) == len(patterns):
            break
    if not has_rows:
        # With nothing to compare them with, a header that was sorted last must not hide the rows above it.
        records = {row.first_line for row in fitting if row.last_line < header_end and row.filled * 2 > needed}
    return [row for row in suspects if row.first_line in records]


def _kind(cell: pl.Expr) -> pl.Expr:
    """`w` for words, `f` for figures and signs, and `_` for a gap."""
    return (
        pl.when(cell.str.contains(r"\pL"))
        .then(pl.lit("w"))
        .when(cell.str.contains(r"\S"))
        .then(pl.lit("f"))
        .when(cell.is_not_null())
        .then(pl.lit("_"))
    )


def _like(row: SampleRow, needed: int) -> str:
    """A pattern for the shapes of rows like this one. One with many gaps, as a title has, needs the same gaps."""
    cells = pl.Series("cell", [*row.cells, *[""] * needed][: min(needed, _CELLS_COMPARED)])
    kinds = cells.to_frame().select(_kind(pl.col("cell"))).to_series()
    if row.filled * 2 > needed:
        kinds = kinds.replace({"w": "[w_]", "f": "[f_]", "_": "."})
    return f"^{''.join(kinds)}$"


def _early_rows(records: Sequence[SampleRow], rows: Rows, header_end: int) -> Blocks:
    """The records among the header's lines. Those above it are rejected, as they may yet be titles."""
    if records:
        lines = pl.concat(map(faultless, rows(records[0].first_line, records[-1].last_line)))
        lines = lines.filter(pl.col(LINE).is_in([row.first_line for row in records]))
        yield lines.with_columns(fault(pl.col(LINE) < header_end, ABOVE_HEADER, _LIKE_A_RECORD))
