"""Guesses a table's header when no mapping names its columns, as in `init --from`: the row of names above values."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from statistics import multimode

from rowcall.connectors.readers.block import SampleRow

ROWS_COMPARED = 10
NO_VALUE = r"(?i:|[-?.]+|#?n/?[ad]|null|none|nan|unknown)"
_KINDS = {
    "": NO_VALUE,
    "year": r"(19|20)\d\d",
    "number": r"[-+($€£¥₹ ]*\d[\d.,' ]*[)%$€£¥₹ ]*",
    "email": r"\S+@\S+",
    "uuid": r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "truth": r"(?i)true|false",
}
WORDS = "words"

Guessed = tuple[SampleRow, str | None]
"""The likeliest header, and an error message for refusing the file if the guess is too uncertain."""


def guess_header(rows: Sequence[SampleRow]) -> Guessed:
    kinds = [list(map(kind_of, row.cells)) for row in rows]
    first = next((index for index in range(len(rows)) if _value_columns(kinds, index)), None)
    if first is None:
        return _first_full_row(rows)
    if start := _table_after_summary(rows, kinds, first):
        return guess_header(rows[start:])
    width = max(row.last_filled for row in rows[first : first + ROWS_COMPARED])
    columns = _value_columns(kinds, first)
    filled = [{column for column, kind in enumerate(row_kinds) if kind} for row_kinds in kinds[:first]]
    above = [rows[index] for index in range(first) if filled[index].intersection(columns)]
    above = [row for row in above if not is_units(row.cells)] or above
    # pandas leaves its index column unnamed, so also accept a row with exactly one empty cell.
    above = above or [row for row in rows[:first] if row.last_filled == width and row.filled == width - 1 > 0]
    if not above:
        advice = "List the `columns`, or name the header's line with `header_row`."
        error = f"Line {rows[first].first_line} holds values, and no row above it names them. {advice}"
        return rows[first], error
    # Rows above an empty line are probably titles, so prefer rows below it that are full enough to be the header.
    adjoining = [row for row in last_adjoining(rows[:first]) if row in above and row.filled * 3 >= width * 2]
    return _best_of(adjoining or above, width)


def last_adjoining(rows: Sequence[SampleRow]) -> Sequence[SampleRow]:
    """The last run of rows with no empty line between them."""
    gaps = [index for index in range(1, len(rows)) if rows[index].first_line > rows[index - 1].last_line + 1]
    return rows[max(gaps, default=0) :]


def _table_after_summary(rows: Sequence[SampleRow], kinds: list[list[str]], first: int) -> int | None:
    """The index of the real header below a summary, such as a statement's balances: a wider row of words. Or None."""
    for index in range(first + 1, len(rows) - 1):
        if rows[index].filled > max(row.last_filled for row in rows[:index]):
            is_table = set(kinds[index]) <= {"", WORDS} and _value_columns(kinds, index + 1)
            return index if is_table and len(rows[index + 1].cells) >= rows[index].last_filled else None
    return None


def kind_of(cell: str) -> str:
    """A cell's kind, such as `number` or `words`; "" for no value. A date or code gives its pattern, such as `9-9`."""
    text = cell.strip()
    shape = re.sub(r"\d+", "9", text) if re.search(r"\d", text) else WORDS
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, text)), shape)


def _value_columns(kinds: list[list[str]], index: int) -> list[int]:
    """The columns where row `index` holds a value, such as a number or date, of the same kind as most rows below."""
    row_kinds, *below = kinds[index : index + 2]
    # A title that holds a date is not a record, even above a column of dates.
    if below and set(below[0]) == {WORDS} and len(below[0]) > sum(map(bool, row_kinds)):
        return []
    columns = []
    for column, (kind, *beneath) in enumerate(zip_longest(*kinds[index : index + ROWS_COMPARED], fillvalue="")):
        filled = list(filter(None, beneath))
        is_usual = filled.count(kind) * 2 >= len(filled) > 0 or (kind == "number" and index == len(kinds) - 1)
        if kind not in ("", WORDS) and is_usual:
            columns.append(column)
    return columns


def _best_of(rows: Sequence[SampleRow], width: int) -> Guessed:
    """Choose the header among these rows. Titles lose: they have gaps or digits, are too wide, or stand apart."""

    def rank(row: SampleRow) -> tuple[int, bool, bool, bool]:
        is_apart = row is not rows[-1] and all(other.first_line != row.last_line + 1 for other in rows)
        has_digits = re.search(r"\d", "".join(row.cells))
        repeats_itself = len({cell.strip() for cell in row.cells} - {""}) < row.filled
        return min(row.filled, width), not is_apart, not repeats_itself, not has_digits

    ranks = list(map(rank, rows))
    best = [row for row, row_rank in zip(rows, ranks, strict=True) if row_rank == max(ranks)]
    best = [row for row in best if row.last_filled <= width] or best
    # Two equally good rows are ambiguous. More than two are taken to be a header and its records.
    return best[0], (_either(*best) if len(best) == 2 else None)


def is_units(cells: Sequence[str]) -> bool:
    """Whether a row looks like units: most of its cells are in brackets, or start with a symbol such as % or $."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return sum(bool(re.fullmatch(r"[(\[].*[)\]]|[%°$€£]\S*", cell)) for cell in filled) * 2 > len(filled)


def is_more_header(rows: Sequence[SampleRow], has_header: bool) -> bool:
    """Whether a table's first row looks like a header: it has no value, and has words above columns of values.

    If `has_header`, two such columns are needed, unless the row looks like units or its first cell is empty.
    """
    if len(rows) < 2:
        return False
    first = rows[0]
    # A row of units has a dash for each column that has no unit.
    if has_header and {cell.strip() for cell in first.cells} == {"", "-"}:
        return True
    is_title = first.filled == first.last_filled == 1 and len(first.cells) > 1
    if is_title or _value_columns([list(map(kind_of, row.cells)) for row in rows[:ROWS_COMPARED]], 0):
        return False
    # Skip the second row, which may also be part of the header.
    later = rows[2:] if len(rows) > 3 else rows[1:]
    beneath = [row.cells for row in later[:ROWS_COMPARED] if len(row.cells) == len(first.cells)]
    named = 0
    for name, *cells in zip(first.cells, *beneath, strict=True):
        kinds = set(map(kind_of, cells)) - {""}
        named += kind_of(name) == WORDS and bool(kinds) and WORDS not in kinds
    needs_two = has_header and not is_units(first.cells) and first.cells[0].strip()
    return named >= (2 if needs_two else 1)


def _first_full_row(rows: Sequence[SampleRow]) -> Guessed:
    """Guess the header of a table of nothing but words: the first row that is about as full as most."""
    width = max(multimode(len(row.cells) for row in rows[1:] or rows))
    fitting = [row for row in rows if len(row.cells) == width]
    # Use the commonest fill, since an unnamed last column may be filled in only some records.
    last_filled = max(multimode(row.last_filled for row in fitting))
    filled = max(multimode(row.filled for row in fitting))
    first = next((row for row in fitting if row.last_filled >= last_filled and row.filled * 3 >= filled * 2), rows[0])
    following = rows[rows.index(first) + 1 :][:1]
    if following and following[0].last_filled > first.last_filled:
        return first, _either(first, following[0])
    return first, None


def _either(one: SampleRow, other: SampleRow) -> str:
    return f"Line {one.first_line} or {other.first_line} could be the header. Name it with `header_row`."
