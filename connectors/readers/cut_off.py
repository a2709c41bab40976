"""Rejects the last row of a file that stops in the middle of a line, since it may be cut off."""

import polars as pl

from rowcall.connectors.readers.block import Blocks, mark_error, with_last_rows_changed

MAYBE_CUT_OFF = "maybe_cut_off"
_MESSAGE = (
    "The file stops without a line end, unlike the source's earlier ones, so it may be cut off. Have it sent again, or"
    " if this row is whole, set `cut_off_row: load` on the source."
)


def rejecting_the_last_row(blocks: Blocks) -> Blocks:
    marks = mark_error(pl.lit(True), MAYBE_CUT_OFF, _MESSAGE)
    return with_last_rows_changed(blocks, 1, lambda last: last.with_columns(marks))
