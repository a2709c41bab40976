"""From a block of rows as text to their values."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from rowcall.connectors.readers.block import FAULT, ORIGINAL, Layout, check_width, fault, faultless
from rowcall.connectors.readers.csv_cells import split_cells
from rowcall.connectors.readers.text import UNDECODED, UNDECODED_PREFIX
from rowcall.contracts.data import jsontext
from rowcall.contracts.data.column import Cells, Column, choose, nil
from rowcall.contracts.data.series import where
from rowcall.contracts.data.structures import Member, Objects
from rowcall.contracts.data.values import Kind
from rowcall.contracts.definitions.source import Source

_UNDECODED = (
    "The line has bytes that are not text in the file's encoding. Correct them, or set `encoding` on the source."
)


@dataclass(frozen=True)
class Chunk:
    origin: pl.DataFrame
    """Each row's line, place, original text and fault."""
    row: Column


def parse(block: pl.DataFrame, layout: Layout, source: Source, is_wanted: Callable[[str], bool]) -> Chunk:
    block = faultless(block)
    if block[ORIGINAL].cast(pl.Binary).bin.contains(UNDECODED_PREFIX).any():
        block = block.with_columns(fault(pl.col(ORIGINAL).str.contains(UNDECODED), "undecodable", _UNDECODED))
    if layout.format == "json":
        return _parse_json(block, source)
    names = {index: name for index, name in enumerate(layout.columns or ()) if name and is_wanted(name)}
    block, cells = split_cells(block, layout, list(names))
    columns = {name: cells[str(index)] for index, name in names.items()}
    if source.null_values:
        columns = {name: where(~_is_null(text, source), text, "") for name, text in columns.items()}
    return Chunk(block, Objects.of(block.height, {name: Cells(text) for name, text in columns.items()}))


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
