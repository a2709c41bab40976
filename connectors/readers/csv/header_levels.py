"""Headers of several rows, as pivot tables and pandas have: how their names are joined, and how to recognise one.

,sales,sales      a level
,sum,mean         a level
region,,          the index row, which names the first columns
East,10.5,5.25
"""

from collections.abc import Sequence
from itertools import pairwise, zip_longest

from rowcall.connectors.readers.block import SampleRow
from rowcall.connectors.readers.csv.header_guess import ROWS_COMPARED, WORDS, is_units, kind_of

_MOST_LEVELS, _MOST_TITLES = 4, 2


def joined(rows: Sequence[SampleRow]) -> SampleRow:
    """The rows as one header, in which each column's name is its cells from the top down, with spaces between."""
    if len(rows) == 1:
        return rows[0]
    index = _texts(rows[-1])[: rows[-1].last_filled] if _is_index_row(rows[-1], rows[:-1]) else []
    levels = rows[:-1] if index else rows
    columns = [list(cells) for cells in zip_longest(*map(_texts, levels), fillvalue="")][len(index) :]
    for left, cells in pairwise(columns):
        # A heading that spans several columns is written only in the first.
        gap = next((level for level, cell in enumerate(cells) if cell), 0)
        cells[:gap] = left[:gap] if left[gap] else cells[:gap]
    # A sheet repeats a cell that is merged down the header.
    names = (cells[0] if len(set(cells)) == 1 else " ".join(filter(None, cells)) for cells in columns)
    return SampleRow(rows[0].first_line, rows[-1].last_line, [*index, *names])


def guess_levels(rows: Sequence[SampleRow]) -> Sequence[SampleRow]:
    """The rows of a header of several rows, if a table's first rows show one. Otherwise none."""
    wide = [index for index, row in enumerate(rows) if row.last_filled > 1][: _MOST_TITLES + 1]
    # A header comes first, or stands apart from the titles. Some files have an empty line after every row.
    spacing = _spacing(rows[: max(wide, default=0) + 2])
    for top in (index for index in wide if index == wide[0] or spacing[index - 1] > min(spacing[index - 1 :])):
        ends = range(top + 2, min(top + _MOST_LEVELS + 2, len(rows)))
        splits = [(rows[top:end], rows[end : end + ROWS_COMPARED]) for end in ends]
        splits = [(header, body) for header, body in splits if _belong_together(header, body[0])]
        for is_header in (_ends_with_index_row, _has_spans):
            if header := next((header for header, body in splits if is_header(header, body)), None):
                return header
    return ()


def _ends_with_index_row(header: Sequence[SampleRow], body: Sequence[SampleRow]) -> bool:
    """Whether these are levels and an index row, rather than a header and records of which the last has only a key."""
    *levels, last = header
    top, *lower = levels
    size = last.last_filled
    if not _is_index_row(last, levels) or any(is_units(row.cells) for row in lower):
        return False
    if any(kind_of(cell) not in ("", WORDS) for row in header for cell in row.cells[:size]):
        return False
    if _names_values(last, body):
        return True
    if not lower:
        return False
    is_named = [any(_texts(level)[:size]) for level in levels]
    has_gaps = _has_gaps(top, lower[-1], size)
    if _are_labels(lower, body):
        return not (is_named[0] and has_gaps) or _is_spanning(top, lower[-1])
    # The lower rows look like records, as the numbers of months do, or the table holds only words.
    if not any(is_named):
        return True
    is_one_level = len(lower) == len(set(map(kind_of, lower[0].cells[size:]))) == 1
    return is_one_level and not is_named[0] and (has_gaps or _repeats_neighbour(top)) and not _repeats(joined(levels))


def _has_spans(header: Sequence[SampleRow], body: Sequence[SampleRow]) -> bool:
    """Whether these are levels that name each column only together, as the upper ones span several columns."""
    top, last = header[0], header[-1]
    if not _is_spanning(top, last) or any(is_units(row.cells) for row in header) or _repeats(joined(header)):
        return False
    has_level_name = not _texts(top)[0] and _names_values(last._replace(cells=last.cells[:1]), body)
    return (has_level_name or _are_labels(header[1:], body)) and not _are_labels(body[:1], body[1:])


def _is_spanning(top: SampleRow, level: SampleRow) -> bool:
    """Whether `top` has headings over several columns each: written in all of them, or only in the first."""
    cells = _texts(top)
    if _repeats_neighbour(top):
        return len(set(cells)) > 1
    # A title spans too, but from the first column on, or with no heading after it.
    is_title = cells[0] and not cells[1] and any(_texts(level)[1:2])
    has_inner_gap = "" in cells[list(map(bool, cells)).index(True) : top.last_filled]
    return has_inner_gap and not is_title and _repeats(level)


def _is_index_row(row: SampleRow, levels: Sequence[SampleRow]) -> bool:
    """Whether a row fills only the first columns, above which each of several levels has at most its own name."""
    size = row.last_filled
    if any(level.last_filled <= size for level in levels):
        return False
    starts = [list(map(bool, _texts(level))).index(True, size) for level in levels]
    names = [sum(map(bool, _texts(level)[:size])) for level in levels]
    return starts[0] == min(starts) and max(names) <= (1 if len(levels) > 1 else 0)


def _are_labels(rows: Sequence[SampleRow], body: Sequence[SampleRow]) -> bool:
    """Whether each of the rows has text above the table's columns of values, and none of it is such a value."""
    kinds = _value_kinds(body)
    cells = [[(kind_of(cell), usual) for cell, usual in zip(row.cells, kinds, strict=False) if usual] for row in rows]
    return all(any(kind for kind, _ in row) and not any(kind in usual for kind, usual in row) for row in cells)


def _names_values(row: SampleRow, body: Sequence[SampleRow]) -> bool:
    return any(usual and kind_of(cell) == WORDS for cell, usual in zip(row.cells, _value_kinds(body), strict=False))


def _value_kinds(body: Sequence[SampleRow]) -> list[set[str]]:
    """The kinds of value in each column, such as numbers or dates. None for a column that has words."""
    columns = zip_longest(*(row.cells for row in body), fillvalue="")
    return [set() if WORDS in (kinds := set(map(kind_of, cells)) - {""}) else kinds for cells in columns]


def _texts(row: SampleRow) -> list[str]:
    return [cell.strip() for cell in row.cells]


def _belong_together(header: Sequence[SampleRow], first_row: SampleRow) -> bool:
    """Whether the header's rows are evenly spaced, and no further from each other than from the first row."""
    *inside, below = _spacing([*header, first_row])
    return min(inside) == max(inside) <= below


def _spacing(rows: Sequence[SampleRow]) -> list[int]:
    return [lower.first_line - upper.last_line for upper, lower in pairwise(rows)]


def _has_gaps(top: SampleRow, level: SampleRow, start: int) -> bool:
    return any(cell and not above for above, cell in list(zip_longest(_texts(top), _texts(level)))[start:])


def _repeats(row: SampleRow) -> bool:
    return len(set(_texts(row)) - {""}) < row.filled


def _repeats_neighbour(row: SampleRow) -> bool:
    return any(left == right != "" for left, right in pairwise(_texts(row)))
