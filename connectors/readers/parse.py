"""From a block of rows as text to their values."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from rowcall.connectors.readers.block import DOUBT, FAULT, ORIGINAL, Layout, check_width, fault, faultless
from rowcall.connectors.readers.csv_cells import split_cells
from rowcall.connectors.readers.csv_spans import IS_DOUBTFUL, judged
from rowcall.connectors.readers.text import UNDECODED, UNDECODED_PREFIX
from rowcall.connectors.readers.totals import doubting_totals
from rowcall.connectors.readers.workbook_cells import ERRORS, UNCALCULATED
from rowcall.contracts.data import jsontext
from rowcall.contracts.data.cells import Cells
from rowcall.contracts.data.column import Column, nil
from rowcall.contracts.data.combining import choose
from rowcall.contracts.data.series import placement, where
from rowcall.contracts.data.structures import Member, Objects
from rowcall.contracts.data.values import Kind
from rowcall.contracts.definitions.source import Source

_UNDECODED = (
    "The line has bytes that are not text in the file's encoding. Correct them, or set the right `encoding` on the"
    " source and run `ingest --again`."
)

_DOUBTFUL_QUOTE = (
    "A quoted cell runs over lines that look like rows of their own, so its quote may be unclosed. Close it, or if"
    " the lines are one cell, set `doubtful_quotes: load` on the source."
)
_UNCALCULATED = "has a formula whose result was not saved. Open the workbook in a spreadsheet program and save it."
_ERROR_CELL = "shows a formula's error. Correct it, or list the error in `null_values` to read it as empty."


@dataclass(frozen=True)
class Chunk:
    origin: pl.DataFrame
    """Each row's line, place, original text and fault."""
    row: Column


def parse(block: pl.DataFrame, layout: Layout, source: Source, is_wanted: Callable[[str], bool]) -> Chunk:
    block = faultless(block).with_columns(pl.lit(None, pl.String).alias(DOUBT))
    if block[ORIGINAL].cast(pl.Binary).bin.contains(UNDECODED_PREFIX).any():
        block = block.with_columns(fault(pl.col(ORIGINAL).str.contains(UNDECODED), "undecodable", _UNDECODED))
    if layout.format == "json":
        return _parse_json(block, source)
    names = {index: name for index, name in enumerate(layout.columns or ()) if name and is_wanted(name)}
    block, cells = split_cells(block, layout, list(names))
    columns = {name: cells[str(index)] for index, name in names.items()}
    if source.null_values:
        columns = {name: where(~_is_null(text, source), text, "") for name, text in columns.items()}
    if layout.is_workbook:
        block = _without_lost_cells(block, columns)
    elif source.doubtful_quotes == "reject":
        block = _without_doubtful_quotes(block, layout)
    if source.totals_row == "reject":
        block = doubting_totals(block, layout)
    return Chunk(block, Objects.of(block.height, {name: Cells(text) for name, text in columns.items()}))


def _without_doubtful_quotes(block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    rows = block[ORIGINAL].str.contains("[\r\n]").arg_true()
    if rows.is_empty():
        return block
    is_doubtful = judged(block[ORIGINAL].gather(rows), None, layout)[IS_DOUBTFUL].gather(placement(block.height, rows))
    return block.with_columns(fault(pl.lit(is_doubtful), "doubtful_quote", _DOUBTFUL_QUOTE))


def _without_lost_cells(block: pl.DataFrame, columns: dict[str, pl.Series]) -> pl.DataFrame:
    """Only in the columns that are read."""
    for name, text in columns.items():
        if text.str.starts_with("#").any():
            cell = f"The cell under `{name}` "
            block = block.with_columns(
                fault(pl.lit(text == UNCALCULATED), "uncalculated_formula", cell + _UNCALCULATED)
            )
            block = block.with_columns(fault(pl.lit(text.is_in(ERRORS)), "error_cell", cell + _ERROR_CELL))
    return block


def _is_null(text: pl.Series, source: Source) -> pl.Series:
    return text.str.strip_chars().is_in(source.null_values).fill_null(False)


def _parse_json(block: pl.DataFrame, source: Source) -> Chunk:
    text = block[ORIGINAL].str.strip_chars(jsontext.WHITE + "\ufeff")
    faults = pl.lit(jsontext.faults(text))
    block = block.with_columns(fault(faults.is_not_null(), "invalid_json", "The row is not JSON: " + faults + "."))
    block = block.with_columns(
        fault(~pl.lit(text).str.starts_with("{"), "not_an_object", "The row must be a JSON object.")
    )
    row: Column = Cells(where(block[FAULT].is_null(), text), Kind.OBJECT)
    check_width(len(row.keys()))
    if source.null_values:
        members = []
        for key in row.keys():
            rows = row.has(key).arg_true()
            values = row.member(key).take(rows)
            members.append(Member(key, choose(_is_null(values.text, source), nil(values.height), values), rows))
        row = Objects(block.height, members)
    return Chunk(block, row)
