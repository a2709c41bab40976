"""The types that all readers share: blocks of rows as text with line numbers, and a file's layout and outline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain, count
from typing import Any, Literal, NamedTuple

import polars as pl

from rowcall.connectors.readers.csv_grammar import Grammar, Quoting
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.liquid.message import folded

BLOCK_BYTES = 24 * 2**20

LINE, PLACE, ORIGINAL = "line", "place", "original"
"""A block's columns: each row's line number, its order in the file (as rows may share a line), and its text."""
ERROR_CODE, ERROR_MESSAGE = "fault", "fault_message"
"""The columns for the code and message of a row that cannot be read. Null in the other rows."""
DEFERRED_ERROR = "doubt"
"""The column for an error that rejects its row only if no filter skips the row, as for a row of totals."""

Blocks = Iterator[pl.DataFrame]


class UnfinishedFileError(FileRefusedError):
    """The file lacks the trailer or the manifest that its source declares. A new file may still be being written."""


@dataclass(frozen=True)
class Layout:
    """How a file's rows are written: all that is needed to parse one of them again, for a replay."""

    format: Literal["csv", "json", "json_arrays"]
    columns: Sequence[str] | None = None
    """The column names, or None if each row has its own keys. A column with no name and no values is named ""."""
    delimiter: str = ","
    width: int = 0
    """How many cells a whole row has, counting the empty ones after trailing separators."""
    quoting: Quoting = "standard"
    spare_columns: int = 0
    """How many of the last columns are unnamed and mostly empty. A value there may be a shifted cell."""
    is_padded: bool = False
    doubtful_dot: bool = False
    is_workbook: bool = False
    has_last_line_end: bool | None = None
    """Whether the file ends with a line end. None for a file that is not read line by line."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"columns": None if self.columns is None else list(self.columns)}

    @property
    def grammar(self) -> Grammar:
        return Grammar(self.delimiter, max(self.width, 1), self.quoting)

    @property
    def needed_cells(self) -> int:
        """How many cells a row must have: one for each column, not counting the `spare_columns`."""
        return len(self.columns or ()) - self.spare_columns


class HeaderMatch(NamedTuple):
    """How well a header, or some keys, match the columns that the mappings read."""

    found: int
    is_whole: bool
    """Whether the names include every required column. `found` counts the mapped columns among them."""


@dataclass(frozen=True)
class ReadOptions:
    """What a reader is told before it opens a file: the source's options, and how to recognise the header."""

    source: Source
    score: Callable[[Sequence[str]], HeaderMatch] | None = None
    """Scores a list of names as a header. None when `init --from` drafts definitions, as no mappings exist yet."""
    needs_trailer: bool = True
    """False for a content that is loaded already, perhaps from before its source had a trailer."""

    def fit(self, names: Sequence[str]) -> HeaderMatch:
        return self.score(names) if self.score else HeaderMatch(0, is_whole=True)


class SampleRow(NamedTuple):
    """One of a table's first rows, among which the header is looked for."""

    first_line: int
    last_line: int
    cells: Sequence[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def last_filled(self) -> int:
        """The position, from 1, of the last cell that is not blank."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


@dataclass
class Outline:
    """What a file holds besides its rows, such as titles and trailers. Complete once all blocks have been read."""

    encoding: str | None = None
    header_line: int | None = None
    header_end: int | None = None
    above_header: list[SampleRow] = field(default_factory=list)
    """The lines above the header that are not read as rows."""
    under_header: list[SampleRow] = field(default_factory=list)
    """The lines under the header that `extra_header_rows` leaves out."""
    skipped_rows: pl.DataFrame | None = None
    """The skipped lines near the header that are as wide as a row. A snapshot must not remove a key that they hold."""
    header_like_row: SampleRow | None = None
    """The first row, if it looks like a header or a header's second line. It is still read as a row."""
    header_levels: Sequence[SampleRow] = ()
    """The rows of what looks like a header of several rows, if only one of them was read as the header."""
    trailer_lines: int = 0
    early_trailer_lines: int = 0
    """How many of the trailer lines have a row after them."""
    last_trailer_line: str | None = None
    unnamed: dict[str, int] = field(default_factory=dict)
    """For each column with an empty or repeated name, the name made up for it and its count of values."""
    other_arrays: dict[str, int] = field(default_factory=dict)
    """In JSON, the arrays of objects that are not the records, with their lengths."""
    listed_columns: list[str] | None = None
    """The `columns` that pandas writes beside an array of rows."""
    choices: dict[str, Any] = field(default_factory=dict)
    """Source options, such as `delimiter`, that would make later files be read the same way as this one."""


@dataclass(frozen=True)
class Reading:
    """An open file: its layout, its rows in blocks, and what else it holds."""

    layout: Layout
    blocks: Blocks
    outline: Outline = field(default_factory=Outline)


def unique_names(names: Sequence[str]) -> list[str]:
    """Give every column its own name: the third is `column_3` if it has none, and a second `qty` is `qty_2`."""
    taken, seen, unique = set(map(folded, names)), set[str](), []
    for number, name in enumerate(names, 1):
        if not name or folded(name) in seen:
            stem = name or f"column_{number}"
            choices = chain([stem], (f"{stem}_{suffix}" for suffix in count(2)))
            name = next(choice for choice in choices if folded(choice) not in taken)
            taken.add(folded(name))
        seen.add(folded(name))
        unique.append(name)
    return unique


def mark_error(when: pl.Expr, code: str, message: str | pl.Expr) -> list[pl.Expr]:
    """Expressions that give an error to the rows where `when` is true, unless they have one already."""
    is_new = when & pl.col(ERROR_CODE).is_null()
    text = pl.lit(message) if isinstance(message, str) else message
    return [
        pl.when(is_new).then(pl.lit(code)).otherwise(ERROR_CODE).alias(ERROR_CODE),
        pl.when(is_new).then(text).otherwise(ERROR_MESSAGE).alias(ERROR_MESSAGE),
    ]


def add_error_columns(block: pl.DataFrame) -> pl.DataFrame:
    """The block with the three error columns, which are null where it did not have them."""
    missing = (name for name in (ERROR_CODE, ERROR_MESSAGE, DEFERRED_ERROR) if name not in block)
    return block.with_columns(pl.lit(None, pl.String).alias(name) for name in missing)


def with_last_rows_changed(blocks: Blocks, rows: int, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Blocks:
    """The blocks, with `change` applied to the file's last `rows` rows, even if those span blocks."""
    held = next(blocks, None)
    if held is None:
        return
    for block in blocks:
        if block.height < rows:
            held = pl.concat([held, block])
        else:
            yield held
            held = block
    yield pl.concat([held.head(max(held.height - rows, 0)), change(held.tail(rows))])
