"""Finds the header where no contract says what the columns are: it is the row of names above the values."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from statistics import multimode
from typing import NamedTuple

from rowcall.connectors.readers.block import SampleRow

_ROWS_COMPARED = 10
NO_VALUE = r"(?i:|[-?.]+|#?n/?[ad]|null|none|nan|unknown)"
_KINDS = {
    "": NO_VALUE,
    "year": r"(19|20)\d\d",
    "number": r"[-+($€£¥₹ ]*\d[\d.,' ]*[)%$€£¥₹ ]*",
    "email": r"\S+@\S+",
    "uuid": r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "truth": r"(?i)true|false",
}
_WORDS = "words"


class Guessed(NamedTuple):
    row: SampleRow
    doubt: str | None = None


def guess_header(rows: Sequence[SampleRow]) -> Guessed:
    kinds = [list(map(_kind, row.cells)) for row in rows]
    first = next((index for index in range(len(rows)) if _value_columns(kinds, index)), None)
    if first is None:
        return _first_full_row(rows)
    if start := _past_a_summary(rows, kinds, first):
        return guess_header(rows[start:])
    reach = max(row.reach for row in rows[first : first + _ROWS_COMPARED])
    columns = _value_columns(kinds, first)
    above = [
        row
        for row, own in zip(rows[:first], kinds, strict=False)
        if any(map(any, (own[at : at + 1] for at in columns)))
    ]
    above = [row for row in above if not _is_units(row.cells)] or above
    # A data frame's index has no name.
    above = above or [row for row in rows[:first] if row.reach == reach and row.filled == reach - 1 > 0]
    if not above:
        return Guessed(
            rows[first],
            f"Line {rows[first].first_line} holds values, and no row above it names them. List the `columns`, or name"
            " the header's line with `header_row`.",
        )
    # Rows that an empty line parts from the table describe it, if those below the line can name its columns.
    adjoining = [row for row in last_run(rows[:first]) if row in above and row.filled * 3 >= reach * 2]
    return _best_of(adjoining or above, reach)


def last_run(rows: Sequence[SampleRow]) -> Sequence[SampleRow]:
    """The last rows that have no empty line between them."""
    gaps = [index for index in range(1, len(rows)) if rows[index].first_line > rows[index - 1].last_line + 1]
    return rows[max(gaps, default=0) :]


def _past_a_summary(rows: Sequence[SampleRow], kinds: list[list[str]], first: int) -> int | None:
    """A statement's balances stand above its table, which starts with a wider row of words."""
    for index in range(first + 1, len(rows) - 1):
        if rows[index].filled > max(row.reach for row in rows[:index]):
            is_table = set(kinds[index]) <= {"", _WORDS} and _value_columns(kinds, index + 1)
            return index if is_table and len(rows[index + 1].cells) >= rows[index].reach else None
    return None


def _kind(cell: str) -> str:
    """Blank for no value. Dates, times and codes are told by their shape."""
    text = cell.strip()
    shape = re.sub(r"\d+", "9", text) if re.search(r"\d", text) else _WORDS
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, text)), shape)


def _value_columns(kinds: list[list[str]], index: int) -> list[int]:
    """Where a row has the same kind of value as most of those beneath it. The last row needs only a number."""
    own, *below = kinds[index : index + 2]
    # A dated title is no record, even above a column of dates.
    if below and set(below[0]) == {_WORDS} and len(below[0]) > sum(map(bool, own)):
        return []
    found = []
    for column, (kind, *beneath) in enumerate(zip_longest(*kinds[index : index + _ROWS_COMPARED], fillvalue="")):
        filled = list(filter(None, beneath))
        is_usual = filled.count(kind) * 2 >= len(filled) > 0 or (kind == "number" and index == len(kinds) - 1)
        if kind not in ("", _WORDS) and is_usual:
            found.append(column)
    return found


def _best_of(rows: Sequence[SampleRow], reach: int) -> Guessed:
    """A title has gaps, spills past the table, holds a date or number, or stands apart from the rows below."""

    def rank(row: SampleRow) -> tuple[int, bool, bool, bool]:
        is_apart = row is not rows[-1] and all(other.first_line != row.last_line + 1 for other in rows)
        return (
            min(row.filled, reach),
            not is_apart,
            not _repeats_itself(row.cells),
            not re.search(r"\d", "".join(row.cells)),
        )

    ranks = list(map(rank, rows))
    best = [row for row, own in zip(rows, ranks, strict=True) if own == max(ranks)]
    best = [row for row in best if row.reach <= reach] or best
    # More than two rows of words are a header and its records.
    return Guessed(best[0], _either(*best) if len(best) == 2 else None)


def _is_units(cells: Sequence[str]) -> bool:
    """Whether most of a row's cells are in brackets or start with a sign, as names do not."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return sum(bool(re.fullmatch(r"[(\[].*[)\]]|[%°$€£]\S*", cell)) for cell in filled) * 2 > len(filled)


def _repeats_itself(cells: Sequence[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    return len(set(filled)) < len(filled)


def is_more_header(rows: Sequence[SampleRow], has_header: bool) -> bool:
    """Whether the first of a table's rows is no record: it has no value, but words above columns of nothing but values.

    Under a header, one such column proves little, unless the row has the look of units or lacks its first cell.
    """
    if (
        len(rows) < 2
        or (rows[0].filled == 1 and rows[0].reach == 1 < len(rows[0].cells))
        or _value_columns([list(map(_kind, row.cells)) for row in rows[:_ROWS_COMPARED]], 0)
    ):
        return False
    # The row after may be more of the header too.
    beneath = [
        row.cells for row in rows[1 + (len(rows) > 3) :][:_ROWS_COMPARED] if len(row.cells) == len(rows[0].cells)
    ]
    named = 0
    for name, *cells in zip(rows[0].cells, *beneath, strict=True):
        kinds = set(map(_kind, cells)) - {""}
        named += _kind(name) == _WORDS and bool(kinds) and _WORDS not in kinds
    return named > (has_header and not _is_units(rows[0].cells) and bool(rows[0].cells[0].strip()))


def _first_full_row(rows: Sequence[SampleRow]) -> Guessed:
    """Among nothing but words, titles show only by being shorter or longer than the table's rows."""
    width = max(multimode(len(row.cells) for row in rows[1:] or rows))
    fitting = [row for row in rows if len(row.cells) == width]
    # Only some records may fill a last column that has no name.
    reach, filled = (max(multimode(sizes)) for sizes in zip(*((row.reach, row.filled) for row in fitting), strict=True))
    first = next((row for row in fitting if row.reach >= reach and row.filled * 3 >= filled * 2), rows[0])
    following = rows[rows.index(first) + 1 :][:1]
    if following and following[0].reach > first.reach:
        return Guessed(first, _either(first, following[0]))
    return Guessed(first)


def _either(one: SampleRow, other: SampleRow) -> str:
    return f"Line {one.first_line} or {other.first_line} could be the header. Name it with `header_row`."
