"""Finds the formulas of an xls workbook that have no saved result, which xlrd reads as empty text or as 0."""

import io
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from xlrd import compdoc

Cells = dict[int, list[int]]
"""The indexes of some columns, by row number from 1."""

# The types of record, as [MS-XLS] names them.
_FORMULA, _EOF, _UNCALCED, _BOUND_SHEET, _RECALC_ID, _BOF = 0x06, 0x0A, 0x5E, 0x85, 0x1C1, 0x809
_WORKSHEET = 0
_CALCULATE_ON_OPENING = 0b11


def uncalculated_cells(path: Path) -> dict[int, Cells]:
    """The formula cells that hold only a stand-in, by the index of their worksheet.

    The format has no mark for them: a library that cannot calculate saves empty text, or 0 and a request to calculate.
    Both may be true results, so they are stand-ins only if no formula has any other, and no program says that it
    calculated the sheet.
    """
    stream = _workbook_stream(path.read_bytes())
    starts, is_calculated = [], False
    for kind, record in _records(stream, 0):
        if kind == _BOUND_SHEET and record[5] == _WORKSHEET:
            starts.append(int.from_bytes(record[:4], "little"))
        elif kind == _RECALC_ID:
            is_calculated = any(record[4:])
    sheets = {}
    for index, start in enumerate(starts):
        cells, awaits_calculation = defaultdict[int, list[int]](list), not is_calculated
        for kind, record in _records(stream, start):
            awaits_calculation |= kind == _UNCALCED
            if kind == _FORMULA:
                row, column, _, result, flags = struct.unpack_from("<HHH8sH", record)
                is_empty = result[0] == 3 and result.endswith(b"\xff\xff")
                if not (is_empty or (flags & _CALCULATE_ON_OPENING and not any(result))):
                    return {}
                cells[row + 1].append(column)
        if awaits_calculation:
            sheets[index] = dict(cells)
    return sheets


def _workbook_stream(content: bytes) -> bytes:
    if not content.startswith(compdoc.SIGNATURE):
        return content
    container = compdoc.CompDoc(content, logfile=io.StringIO())
    return bytes(container.get_named_stream("Workbook") or container.get_named_stream("Book"))


def _records(stream: bytes, position: int) -> Iterator[tuple[int, bytes]]:
    """Yield the type and content of each record of the part that starts here, and of any charts inside it."""
    depth = 0
    while position + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, position)
        depth += (kind == _BOF) - (kind == _EOF)
        if depth <= 0:
            return
        position += 4 + size
        yield kind, stream[position - size : position]
