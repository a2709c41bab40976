"""Parses a block of rows, as CSV or JSON text, into values."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from rowcall.connectors.readers.block import DEFERRED_ERROR, ERROR_CODE, ORIGINAL, Layout, add_error_columns, mark_error
from rowcall.connectors.readers.csv.cells import split_cells
from rowcall.connectors.readers.csv.multiline_cells import IS_DOUBTFUL, judge_spans
from rowcall.connectors.readers.csv.totals import NO_RECORD, are_totals
from rowcall.connectors.readers.refusals import check_width
from rowcall.connectors.readers.text import UNDECODED, UNDECODED_PREFIX
from rowcall.connectors.readers.workbooks.sheets import ERRORS, UNCALCULATED
from rowcall.contracts.columns import jsontext
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import placement, where
from rowcall.contracts.columns.structures import Member, Objects
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.source import Source

_UNDECODED = (
    "The line has bytes that are not text in the file's encoding. Correct them, or set the right `encoding` on the"
    " source and run `ingest --again`."
)

_DOUBTFUL_QUOTE = (
    "A quoted cell runs over lines that look like rows of their own, so its quote may be unclosed. Close it, or if"
    " the lines are one cell, set `doubtful_quotes: load` on the source."
)
_SHIFTED = (
    "The row has a value past the last named column, where most rows have none, so its cells may have shifted. Quote"
    " the cells that hold the separator, or read the value as `{}` in a mapping."
)
_NO_ARRAY = "The row must be an array."
_NO_OBJECT = "The row must be a JSON object, as the file's others are."
_UNCALCULATED = "has a formula whose result was not saved. Open the workbook in a spreadsheet program and save it."
_ERROR_CELL = "shows a formula's error. Correct it, or list the error in `null_values` to read it as empty."


@dataclass(frozen=True)
class ParsedBlock:
    """A block of rows after parsing: where each came from, and its values as an object keyed by column name."""

    origin: pl.DataFrame
    """Each row's line, place, original text and error."""
    row: Column


def parse(block: pl.DataFrame, layout: Layout, source: Source, is_wanted: Callable[[str], bool]) -> ParsedBlock:
    """Parse a block, marking the rows that cannot be read. Of CSV, only the columns that `is_wanted` are kept."""
    block = add_error_columns(block)
    if block[ORIGINAL].cast(pl.Binary).bin.contains(UNDECODED_PREFIX).any():
        block = block.with_columns(mark_error(pl.col(ORIGINAL).str.contains(UNDECODED), "undecodable", _UNDECODED))
    if layout.format == "csv":
        return _parse_csv(block, layout, source, is_wanted)
    return _parse_json(block, layout, source)


def _parse_csv(block: pl.DataFrame, layout: Layout, source: Source, is_wanted: Callable[[str], bool]) -> ParsedBlock:
    named = {index: name for index, name in enumerate(layout.columns or ()) if name}
    names = {index: name for index, name in named.items() if is_wanted(name)}
    spare = [index for index in named if index >= layout.needed_cells and index not in names]
    block, cells = split_cells(block, layout, [*names, *spare], pads_short_rows=source.short_rows == "load")
    for index in spare:
        is_shifted = pl.lit(cells[str(index)].str.strip_chars() != "")
        block = block.with_columns(mark_error(is_shifted, "too_many_cells", _SHIFTED.format(named[index])))
    columns = {name: cells[str(index)] for index, name in names.items()}
    if source.null_values:
        columns = {name: where(~_is_null(text, source), text, "") for name, text in columns.items()}
    if layout.is_workbook:
        block = _mark_formula_errors(block, columns)
    elif source.doubtful_quotes == "reject":
        block = _mark_doubtful_quotes(block, layout)
    if source.totals_row == "reject" and (is_totals := are_totals(block[ORIGINAL], layout)).any():
        error = pl.when(is_totals).then(pl.lit(NO_RECORD)).otherwise(DEFERRED_ERROR)
        block = block.with_columns(error.alias(DEFERRED_ERROR))
    return ParsedBlock(block, Objects.of(block.height, {name: Cells(text) for name, text in columns.items()}))


def _mark_doubtful_quotes(block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    rows = block[ORIGINAL].str.contains("[\r\n]").arg_true()
    if rows.is_empty():
        return block
    spans = layout.grammar.standard(block[ORIGINAL].gather(rows))
    is_doubtful = judge_spans(spans, None, layout)[IS_DOUBTFUL].gather(placement(block.height, rows))
    return block.with_columns(mark_error(pl.lit(is_doubtful), "doubtful_quote", _DOUBTFUL_QUOTE))


def _mark_formula_errors(block: pl.DataFrame, columns: dict[str, pl.Series]) -> pl.DataFrame:
    """Mark the rows in which one of these columns has a formula with an error, or with no result."""
    for name, text in columns.items():
        if text.str.starts_with("#").any():
            cell = f"The cell under `{name}` "
            is_uncalculated = pl.lit(text == UNCALCULATED)
            block = block.with_columns(mark_error(is_uncalculated, "uncalculated_formula", cell + _UNCALCULATED))
            block = block.with_columns(mark_error(pl.lit(text.is_in(ERRORS)), "error_cell", cell + _ERROR_CELL))
    return block


def _is_null(text: pl.Series, source: Source) -> pl.Series:
    return text.str.strip_chars().is_in(source.null_values).fill_null(False)


def _parse_json(block: pl.DataFrame, layout: Layout, source: Source) -> ParsedBlock:
    text = block[ORIGINAL].str.strip_chars(jsontext.WHITE + "\ufeff")
    errors = pl.lit(jsontext.errors(text))
    block = block.with_columns(mark_error(errors.is_not_null(), "invalid_json", "The row is not JSON: " + errors + "."))
    row: Column
    if layout.format == "json_arrays":
        block, row = _named_elements(block, text, layout, source)
    else:
        block = block.with_columns(mark_error(~pl.lit(text).str.starts_with("{"), "not_an_object", _NO_OBJECT))
        row = Cells(where(block[ERROR_CODE].is_null(), text), Kind.OBJECT)
    check_width(len(row.keys()))
    if source.null_values:
        members = []
        for key in row.keys():
            rows = row.has(key).arg_true()
            values = row.member(key).take(rows)
            members.append(Member(key, choose(_is_null(values.text, source), nil(values.height), values), rows))
        row = Objects(block.height, members)
    return ParsedBlock(block, row)


def _named_elements(
    block: pl.DataFrame, text: pl.Series, layout: Layout, source: Source
) -> tuple[pl.DataFrame, Column]:
    """Rows that are arrays, as objects whose keys are the header's names."""
    names = layout.columns or ()
    block = block.with_columns(mark_error(~pl.lit(text).str.starts_with("["), "not_an_array", _NO_ARRAY))
    elements = Cells(where(block[ERROR_CODE].is_null(), text), Kind.ARRAY).elements()
    count = pl.lit(elements.lengths)
    message = f"The header has {len(names)} names, and this row has " + count.cast(pl.String) + " values."
    block = block.with_columns(mark_error(count > len(names), "too_many_cells", message))
    if source.short_rows == "reject":
        advice = " To read the missing ones as empty, set `short_rows: load` on the source."
        block = block.with_columns(mark_error(count < len(names), "too_few_cells", message + advice))
    return block, Objects.of(block.height, {name: elements.at(index) for index, name in enumerate(names)})
