"""A last row that sums up the others is not a record."""

import csv
import re

import polars as pl

from rowcall.connectors.readers.block import DOUBT, ORIGINAL, Layout
from rowcall.contracts.spelling.currencies import KNOWN

_TOTALS = (
    "The row looks like totals or a note below them, not a record. Skip it in the filter, or set `totals_row: load`"
    " on the source."
)
FOOTER_ROWS, _LONGEST_FOOTER = 5, 10_000
_DAY = r"[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{1,4}|[0-9]{1,2}[- ][^\W\d]{3,9}[- ][0-9]{2,4}"
# These are also names of shops and products, so they need the shape of a footer too.
_WORDS = (
    "(?:sub-? ?)?totals?|totale|totaal|totaux|totalt|sum|summa|suma|summe|gesamt|insgesamt|razem|celkem|итого|合計|合计"
    "|balance|saldo|solde|total (?:amount|due|debits?|credits?|net|gross|ht|ttc)|(?:net|gross) total"
)
_PHRASES = (
    "grand totals?|total g[eé]n[eé]ral|gesamt(?:summe|betrag)|(?:end|zwischen)summe"
    "|(?:closing|ending|final|new|opening|beginning|starting|previous|statement) balance"
    "|balance (?:carried|brought) forward|(?:end|schluss|anfangs|eind|begin|slut)saldo"
    "|(?:(?:neuer|alter) )?kontostand|(?:neuer|alter) saldo|(?:nouveau|ancien) solde"
    "|(?:saldo|solde) (?:finale?|ini[ctz]iale?|końcowe)"
)
_DETAIL = rf"(?: (?:(?:as )?(?:of|at)|on|am|per|vom|zum|au|al))?(?: (?:{_DAY}))?(?: (?:in )?{KNOWN}| \(.*\))?"
_LABEL = re.compile(f"(?i:(?P<phrase>{_PHRASES})|{_WORDS}){_DETAIL}(?P<colon> ?:)?")
_SIDE = "CR|DR|[CDSH]"
_is_amount = re.compile(
    rf"[-+(\u2212\s]*(?:{KNOWN})?[-\s]*[0-9][0-9.,'\u2019\s]*(?:-\s*)?(?:{KNOWN})?[-+)%\s]*(?:{_SIDE})?"
).fullmatch
_is_unit = re.compile(f"{KNOWN}|{_SIDE}|-").fullmatch
_is_day = re.compile(_DAY).fullmatch


def doubting_totals(block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Totals are the last rows, or have only notes of one cell below them."""
    footer = 0
    for back, row in enumerate(block[ORIGINAL].tail(FOOTER_ROWS).reverse(), 1):
        if len(row) > _LONGEST_FOOTER:
            break
        cells = _cells(row, layout)
        if _is_totals(cells, layout):
            footer = back
        elif sum(map(bool, cells)) > 1:
            break
    if not footer:
        return block
    is_footer = pl.int_range(pl.len()) >= block.height - footer
    return block.with_columns(pl.when(is_footer).then(pl.lit(_TOTALS)).alias(DOUBT))


def _cells(row: str, layout: Layout) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([" ".join(row.splitlines())], delimiter=layout.delimiter))]


def _is_totals(cells: list[str], layout: Layout) -> bool:
    """One label, with only amounts and their units. A bare word such as Total must come first, and leave a gap."""
    filled = [cell for cell in cells if cell and not _is_unit(cell)]
    words = [cell for cell in filled if not (_is_day(cell) or _is_amount(cell))]
    if len(words) != 1 or not (label := _LABEL.fullmatch(words[0])):
        return False
    days = sum(bool(_is_day(cell)) for cell in filled)
    before, has_amount = filled[: filled.index(words[0])], len(filled) > days + 1
    if label["phrase"] or label["colon"]:
        return has_amount and all(map(_is_day, before))
    return has_amount and not (before or days) and "" in cells[: len(layout.columns or ())]
