"""Builds a batch's warnings about the parts of its file that are not rows, and about fields that no column fills."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from rowcall.connectors.readers.block import Outline, SampleRow
from rowcall.connectors.warehouse.stores.revisions import Revision
from rowcall.contracts.errors import pointer_parts
from rowcall.contracts.parsing.column_names import is_name
from rowcall.tasks.checks.columns import ExpectedColumns


class Remark(NamedTuple):
    """A finding about a file: a warning if new, but a note if the last file had it, as a nightly alarm is ignored."""

    code: str
    state: str
    """The detail to compare: the remark is not new if the last file had the same `code` and `state`."""
    message: str
    cells: int

    @property
    def key(self) -> str:
        return f"{self.code}:{self.state}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def lines_of(rows: Sequence[SampleRow]) -> str:
    return line_range(rows[0].first_line, rows[-1].last_line)


def line_range(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first} to {last}"


def holds_a_table(rows: Sequence[SampleRow]) -> bool:
    return sum(row.filled > 1 for row in rows) > 2


def on_outline(outline: Outline, expected: ExpectedColumns) -> Iterator[Remark]:
    if above := outline.above_header:
        advice = " They may be another table; `header_row` names the one to read." * holds_a_table(above)
        yield _passed_over("lines_above_header", above, "above the header", advice)
    if outline.under_header:
        yield _passed_over("extra_header_rows", outline.under_header, "under the header", "")
    levels = outline.header_levels
    if levels and levels[-1].first_line != outline.header_line and levels[-1] not in outline.under_header:
        message = f"The header seems to take {lines_of(levels)}, but line {levels[-1].first_line} was read as a row."
        advice = f" If it does, set `header_height: {len(levels)}` on the source, and read the joined names."
        yield Remark("header_like_row", "levels", message + advice, levels[-1].filled)
    elif row := outline.header_like_row:
        option = "extra_header_rows" if outline.header_line else "header_row"
        message = f"Line {row.first_line} was read as a row, but looks like a header or its units."
        yield Remark("header_like_row", "", f"{message} If it is, set `{option}` on the source.", row.filled)
    if early := outline.early_trailer_lines:
        message = f"The source's `trailer` took {counted(early, 'line')} among the rows."
        yield Remark("trailer_among_rows", str(early), f"{message} Check that its `match` fits no record.", early)
    for name, values in outline.unnamed.items():
        if not expected.is_read(name):
            message = f"A column with no name of its own has {counted(values, 'value')}."
            yield Remark("unnamed_column", name, f"{message} No mapping reads it as `{name}`.", values)
    for pointer, objects in outline.other_arrays.items():
        # A key may be data.
        name = f"`{pointer}`" if all(map(is_name, pointer_parts(pointer))) else "another array"
        yield Remark("unread_array", name, f"Passed over {counted(objects, 'object')} in {name}.", objects)


def on_date(revision: Revision) -> Iterator[Remark]:
    if revision.occurred_at > revision.arrived_at + timedelta(days=1):
        message = "The date in its path was over a day ahead when it came, so it outranks the files until then."
        yield Remark("dated_ahead", "", f"{message} If that is a slip, run `rowcall batches revert`.", 1)


def _passed_over(code: str, rows: Sequence[SampleRow], where: str, advice: str) -> Remark:
    cells = sum(row.filled for row in rows)
    message = f"Passed over {counted(len(rows), 'line')} {where}, with {counted(cells, 'value')} ({lines_of(rows)})."
    return Remark(code, str(len(rows)), message + advice, cells)


def on_unfed_fields(mapping: str, fields: Sequence[str]) -> Iterator[Remark]:
    if fields:
        names = ", ".join(f"`{name}`" for name in fields)
        message = (
            f"No column feeds {names} of `{mapping}`. Add `aliases` to the source, or if the files may lack them, list"
            " them in `optional_columns`."
        )
        yield Remark("unfed_field", f"{mapping}:{names}", message, len(fields))
