"""A last row that sums up the others is not a record."""

import csv
import re

import polars as pl

from rowcall.connectors.readers.block import DOUBT, ORIGINAL, Layout

_TOTALS = (
    "The row looks like totals or a note below them, not a record. Skip it in the filter, or set `totals_row: load`"
    " on the source."
)
FOOTER_ROWS, _LONGEST_FOOTER = 5, 10_000
_TOTALS_LABEL = "(?:(?:grand )?totals?|totale?|sum|summe|gesamt)"
_is_amount = re.compile(r"[-+($€£ ]*[0-9][0-9.,' ]*[)%$€£ ]*").fullmatch


def doubting_totals(block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Totals are the last row, or have only notes of one cell below them."""
    for back, row in enumerate(block[ORIGINAL].tail(FOOTER_ROWS).reverse(), 1):
        if _is_totals(row, layout):
            is_footer = pl.int_range(pl.len()) >= block.height - back
            return block.with_columns(pl.when(is_footer).then(pl.lit(_TOTALS)).alias(DOUBT))
        if len(row) > _LONGEST_FOOTER or sum(map(bool, _cells(row, layout))) > 1:
            break
    return block


def _cells(row: str, layout: Layout) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([" ".join(row.splitlines())], delimiter=layout.delimiter))]


def _is_totals(row: str, layout: Layout) -> bool:
    """A label such as Total, then only numbers and gaps, with at least one of each."""
    if (
        not re.match(rf'(?i)[\s"{re.escape(layout.delimiter)}]*{_TOTALS_LABEL}', row[:200])
        or len(row) > _LONGEST_FOOTER
    ):
        return False
    cells = _cells(row, layout)
    label, *amounts = filter(None, cells)
    has_gap = "" in cells[: len(layout.columns or ())]
    return bool(re.fullmatch(f"(?i){_TOTALS_LABEL}:?", label) and has_gap and amounts and all(map(_is_amount, amounts)))
