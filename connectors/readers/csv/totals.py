"""Recognises rows that are not records: totals, wherever they stand, and notes below the table."""

import polars as pl

from rowcall.connectors.readers.block import DEFERRED_ERROR, LINE, ORIGINAL, Blocks, Layout, with_last_rows_changed
from rowcall.contracts.columns.series import placement
from rowcall.contracts.parsing.currencies import KNOWN

TOTALS_ROW = "totals_row"
NO_RECORD = (
    "The row looks like totals, or a note below the table, not a record. Skip it in the filter, or set"
    " `totals_row: load` on the source."
)
FOOTER_ROWS = 5
_LAST_ROWS = FOOTER_ROWS + 2
_DAY = r"[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{1,4}|[0-9]{1,2}[- ][A-Za-zÀ-ž]{3,9}[- ][0-9]{2,4}"
# These words are also names of shops and products, so a row with one must also be shaped like a footer.
WORDS = (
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
_LABEL = f"(?i:{_PHRASES}|{WORDS}){_DETAIL}(?: ?:)?"
_SURE_LABEL = f"(?i:{_PHRASES}){_DETAIL}|.*:"
_SIDE = "CR|DR|[CDSH]"
_UNIT = f"{KNOWN}|{_SIDE}|-"
_AMOUNT = rf"[-+(\u2212\s]*(?:{KNOWN})?[-\s]*[0-9][0-9.,'\u2019\s]*(?:-\s*)?(?:{KNOWN})?[-+)%\s]*(?:{_SIDE})?"


def are_totals(rows: pl.Series, layout: Layout) -> pl.Series:
    """A mask of the rows that hold a label such as Total, and otherwise only amounts, their units and gaps.

    A word such as Total must be the first text, in a row with an empty cell. A phrase or `Total:` may follow a date.
    """
    grammar = layout.grammar
    rows = grammar.standard(rows)
    # A quick first test. Nearly every row fails it at its first cell, so few rows have to be split.
    before = f'(?:[ "]*(?:{_UNIT}|{_DAY})?[ "]*{grammar.separator})*'
    suspects = rows.str.contains(f'^{before}[ "]*(?i:{_PHRASES}|{WORDS})')
    if not suspects.any():
        return suspects
    cell = pl.element().str.strip_chars()

    def fits(pattern: str) -> pl.Expr:
        return cell.str.contains(f"^(?:{pattern})$")

    kind = pl.when(cell == "").then(pl.lit("_"))
    for letter, pattern in (("u", _UNIT), ("d", _DAY), ("a", _AMOUNT)):
        kind = kind.when(fits(pattern)).then(pl.lit(letter))  # type: ignore[assignment]
    label = pl.when(~fits(_LABEL)).then(pl.lit("x")).when(fits(_SURE_LABEL)).then(pl.lit("P")).otherwise(pl.lit("W"))
    cells = grammar.cells(rows.filter(suspects)).list.head(layout.needed_cells)
    # One letter for each cell: a gap, unit, day or amount; a sure Phrase, a bare Word, or x for other text.
    kinds = cells.list.eval(kind.otherwise(label)).list.join("")
    has_gap = kinds.str.contains("_", literal=True)
    is_totals = kinds.str.contains("^[_ud]*P[_uda]*a[_uda]*$") | (kinds.str.contains("^[_u]*W[_ua]*a[_ua]*$") & has_gap)
    return is_totals.gather(placement(rows.len(), suspects.arg_true())).fill_null(False)


def marking_notes(blocks: Blocks, layout: Layout, first_line: int) -> Blocks:
    """Give a deferred error to the notes at the file's end: rows of one cell, below totals or an empty line.

    `first_line` is the one under the header.
    """

    def marked(last: pl.DataFrame) -> pl.DataFrame:
        cells = layout.grammar.cells(layout.grammar.standard(last[ORIGINAL]))
        filled = cells.list.eval(pl.element().str.strip_chars().filter(pl.element().str.strip_chars() != ""))
        is_lone = (filled.list.len() == 1).fill_null(False)
        if not is_lone.item(-1):
            return last
        # A record with only its key also has one cell. Tell it from a note by its look: one word with a digit in it.
        is_text = ~filled.list.first().str.contains(r"^\S*\d\S*$")
        next_line = pl.col(LINE) + pl.col(ORIGINAL).str.count_matches("\r\n?|\n") + 1
        is_whole_table = last.height < _LAST_ROWS
        empty_above = pl.col(LINE).cast(pl.Int64) - next_line.shift(fill_value=first_line if is_whole_table else None)
        # Some files have an empty line after every row. Rows too far from the end to be notes show that too.
        may_be_note = pl.lit(is_lone) & (pl.int_range(pl.len()) >= last.height - FOOTER_ROWS)
        is_apart = empty_above > empty_above.filter(~may_be_note | (pl.int_range(pl.len()) == 0)).min().fill_null(0)
        starts = pl.lit(are_totals(last[ORIGINAL], layout)).shift() | (is_apart & is_text)
        # A database shell prints a count, such as `(3 rows)`, right under the rows, in a line with no separator.
        is_bare = (cells.list.len() == 1) & last[ORIGINAL].str.contains(r"\S \S") & bool(layout.has_last_line_end)
        starts |= pl.lit(is_bare)
        only_lone_from_here = may_be_note.cum_min(reverse=True)
        is_note = (starts.fill_null(False) & only_lone_from_here).cum_max()
        return last.with_columns(pl.when(is_note).then(pl.lit(NO_RECORD)).alias(DEFERRED_ERROR))

    return with_last_rows_changed(blocks, _LAST_ROWS, marked) if layout.needed_cells > 1 else blocks
