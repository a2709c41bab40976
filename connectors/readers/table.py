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
from rowcall.connectors.readers.header_guess import NO_VALUE, is_more_header, last_run
from rowcall.connectors.readers.totals import doubting_notes
from rowcall.connectors.readers.trailers import without_trailer
from rowcall.contracts.definitions.source import Source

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
    records = _like_records(_could_be_rows(header, layout, source), layout, rows_after(start), header.last_line)
    outline = Outline(
        header_line=header.line,
        above_header=[row for row in header.above if row not in records],
        under_header=[row for row in header.under if row not in records],
        header_like_row=header.first_rows[0] if is_more_header(header.first_rows, header.line is not None) else None,
        unnamed=unnamed,
    )
    if passed_over := [row for row in (*outline.above_header, *outline.under_header) if _fits(row, layout)]:
        outline.skipped_rows = _rows_at(passed_over, rows)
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
    """The suspects that have the shape of some row of the table, with words and figures in mostly the same places."""
    compared = min(layout.needed_cells, _CELLS_COMPARED)
    shapes = {row.first_line: _shape_of(row, compared) for row in suspects}
    records, has_rows = set[int](), False
    for block in rows if suspects else ():
        _, cells = split_cells(block, layout, range(compared))
        known = cells.select(pl.concat_str(map(_kind, map(pl.col, cells.columns)))).to_series().unique().drop_nulls()
        records |= {line for line, shape in shapes.items() if any(_is_like(shape, other) for other in known)}
        has_rows = True
        if len(records) == len(shapes):
            break
    if not has_rows:
        # With nothing to compare them with, a header that was sorted last must not hide the rows above it.
        return [row for row in suspects if row.last_line < header_end and row.filled * 2 > layout.needed_cells]
    return [row for row in suspects if row.first_line in records]


def _could_be_rows(header: Header, layout: Layout, source: Source) -> list[SampleRow]:
    """The lines around the header that nothing marks as titles: one lone cell, a label, or an empty line below."""
    adjoining = last_run([*header.above, SampleRow(header.line or 0, header.last_line, ())])[:-1]
    return [
        row
        for row in (*(() if source.header_row else adjoining), *header.under)
        if _fits(row, layout) and row.filled >= min(2, layout.needed_cells) and not row.cells[0].endswith(":")
    ]


def _fits(row: SampleRow, layout: Layout) -> bool:
    return layout.is_workbook or layout.needed_cells <= len(row.cells) <= layout.width


def _kind(cell: pl.Expr) -> pl.Expr:
    """`w` for words, `f` for figures and signs, and `_` for no value."""
    kind = pl.when(cell.str.strip_chars().str.contains(f"^(?:{NO_VALUE})$")).then(pl.lit("_"))
    return kind.when(cell.str.contains(r"\pL")).then(pl.lit("w")).when(cell.is_not_null()).then(pl.lit("f"))


def _shape_of(row: SampleRow, width: int) -> str:
    cells = pl.DataFrame({"cell": [*row.cells, *[""] * width][:width]})
    return "".join(cells.select(_kind(pl.col("cell"))).to_series())


def _is_like(shape: str, other: str) -> bool:
    """A line with many gaps, as a title has, needs just the same shape. A full one needs two thirds of it."""
    if shape.count("_") * 2 >= len(shape) and not shape.startswith("f"):
        return shape == other
    agrees = [own == theirs for own, theirs in zip(shape, other, strict=True) if "_" not in (own, theirs)]
    return sum(agrees) * 3 >= len(agrees) * 2 > 0


def _early_rows(records: Sequence[SampleRow], rows: Rows, header_end: int) -> Blocks:
    """The records among the header's lines. Those above it are rejected, as they may yet be titles."""
    if records:
        yield _rows_at(records, rows).with_columns(fault(pl.col(LINE) < header_end, ABOVE_HEADER, _LIKE_A_RECORD))


def _rows_at(wanted: Sequence[SampleRow], rows: Rows) -> pl.DataFrame:
    lines = pl.concat(map(faultless, rows(wanted[0].first_line, wanted[-1].last_line)))
    return lines.filter(pl.col(LINE).is_in([row.first_line for row in wanted]))
