"""Handles the end of a file: removes and checks its trailer lines, and rejects a last row that may be cut off."""

import polars as pl

from rowcall.connectors.readers.block import (
    ORIGINAL,
    Blocks,
    Layout,
    Outline,
    ReadOptions,
    UnfinishedFileError,
    mark_error,
    with_last_rows_changed,
)
from rowcall.contracts.definitions.source import Trailer

MAYBE_CUT_OFF = "maybe_cut_off"
_MESSAGE = (
    "The file stops without a line end, unlike the source's earlier ones, so it may be cut off. Have it sent again, or"
    " if this row is whole, set `cut_off_row: load` on the source."
)


def without_trailer(blocks: Blocks, layout: Layout, options: ReadOptions, outline: Outline) -> Blocks:
    """The blocks without the trailer's lines, which are counted in `outline`. Raises if the file lacks it."""
    if (trailer := options.source.trailer) is None:
        yield from blocks
        return
    is_closed = False
    for block in blocks:
        is_trailer = block[ORIGINAL].str.contains(trailer.match)
        if not is_trailer.all():
            last_row = (~is_trailer).arg_true().item(-1)
            outline.early_trailer_lines = outline.trailer_lines + int(is_trailer.head(last_row).sum())
            yield block.filter(~is_trailer)
        outline.trailer_lines += int(is_trailer.sum())
        is_closed = is_trailer.item(-1) and _is_whole(block[ORIGINAL].tail(1), layout, trailer)
        outline.last_trailer_line = block[ORIGINAL].item(-1) if is_closed else None
    if options.needs_trailer and not is_closed:
        ends_with_one = outline.trailer_lines > outline.early_trailer_lines
        lacks = "has fewer cells than its `columns`" if ends_with_one else "does not match the last line"
        message = f"The source's `trailer` {lacks}, so the file may be cut short. Have it sent again."
        raise UnfinishedFileError.of("trailer_missing", message)


def _is_whole(line: pl.Series, layout: Layout, trailer: Trailer) -> bool:
    if trailer.columns is None or layout.format != "csv":
        return True
    return (layout.grammar.cells(layout.grammar.standard(line)).list.len() >= len(trailer.columns)).any()


def rejecting_the_last_row(blocks: Blocks) -> Blocks:
    marks = mark_error(pl.lit(True), MAYBE_CUT_OFF, _MESSAGE)
    return with_last_rows_changed(blocks, 1, lambda last: last.with_columns(marks))
