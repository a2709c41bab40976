"""Reads the control figures of a file: the cells of its trailer, or the one row of its manifest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import polars as pl

from rowcall.connectors.readers import open_rows
from rowcall.connectors.readers.block import ERROR_MESSAGE, ORIGINAL, HeaderMatch, Layout, ReadOptions
from rowcall.connectors.readers.parse import parse
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.structures import Objects
from rowcall.contracts.definitions.source import Source, upload_source
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.liquid.message import ColumnMatcher, Message, folded


@dataclass(frozen=True)
class Figures:
    """One row of named values."""

    row: Column
    doubtful_dot: bool

    def named(self, name: str) -> Column:
        """The value of a column, or at a path such as `totals.paid` in JSON. Nil if there is none."""
        message = Message(self.row, ColumnMatcher())
        first, *others = [name] if message.has_column(name).all() else name.split(".")
        return reduce(lambda value, key: value.member(key), others, message.member(first))


def trailer_figures(line: str, layout: Layout, source: Source) -> Figures:
    """The cells of a trailer's last line, under the names in its `columns`, or in JSON under its own keys."""
    names, text, grammar = (source.trailer and source.trailer.columns) or [], pl.Series([line]), layout.grammar
    if layout.format == "json":
        return Figures(parse(text.to_frame(ORIGINAL), layout, source, bool).row, layout.doubtful_dot)
    if layout.format == "json_arrays":
        elements = parse(text.to_frame(ORIGINAL), Layout("json_arrays", names), source, bool).row
        return Figures(elements, layout.doubtful_dot)
    cells = grammar.restored(grammar.cells(grammar.standard(text)).explode())
    row = Objects.of(1, {name: Cells(cells.slice(index, 1)) for index, name in enumerate(names[: cells.len()])})
    return Figures(row, layout.doubtful_dot)


def manifest_figures(path: Path, name: str, source: Source, wanted: Sequence[str]) -> Figures:
    """Read a manifest, whose format is its own. The `wanted` names tell its header. It must have exactly one row."""
    spellings = {folded(part) for whole in wanted for part in (whole, whole.partition(".")[0])}

    def score(names: Sequence[str]) -> HeaderMatch:
        found = len(spellings.intersection(map(folded, names)))
        return HeaderMatch(found, is_whole=found > 0)

    plain = upload_source("manifest", totals_row="load", decimal_mark=source.decimal_mark)
    try:
        with open_rows(path, name, ReadOptions(plain, score)) as reading:
            blocks = [parse(block, reading.layout, plain, bool) for block in reading.blocks]
    except FileRefusedError as error:
        raise _invalid(name, f"cannot be read. {error}") from None
    if (rows := sum(block.origin.height for block in blocks)) != 1:
        raise _invalid(name, f"has {rows:,} rows under its header, and must have one.")
    (block,) = (block for block in blocks if block.origin.height)
    if reason := block.origin[ERROR_MESSAGE].item():
        raise _invalid(name, f"cannot be read. {reason}")
    return Figures(block.row, reading.layout.doubtful_dot)


def _invalid(name: str, reason: str) -> FileRefusedError:
    return FileRefusedError.of("manifest_invalid", f"The manifest {name} {reason}")
