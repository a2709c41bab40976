"""What every reader gives: blocks of rows as text, each row with its line."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain, count
from typing import Any, Literal, NamedTuple

import polars as pl

from rowcall.connectors.readers.csv_grammar import Grammar, Quoting
from rowcall.contracts import limits
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.liquid.message import folded

BLOCK_BYTES = 32 * 2**20

LINE, PLACE, ORIGINAL = "line", "place", "original"
"""`place` orders a file's rows: the line, or the row's number where rows may share a line."""
FAULT, FAULT_MESSAGE = "fault", "fault_message"
DOUBT = "doubt"
"""Why a row that can be read must be rejected all the same, unless a filter skips it."""

refusal = FileRefusedError.of
Blocks = Iterator[pl.DataFrame]


class UnfinishedFileError(FileRefusedError):
    """The file lacks its end. A young one may still be on its way in."""


@dataclass(frozen=True)
class Layout:
    """All that is needed to read a row's original text again."""

    format: Literal["csv", "json", "json_arrays"]
    columns: Sequence[str] | None = None
    """None where each row names its own. An empty name is that of a column with no values."""
    delimiter: str = ","
    width: int = 0
    """The cells in a whole row, counting the empty ones that follow trailing separators."""
    quoting: Quoting = "standard"
    spare_columns: int = 0
    """How many of the last columns have no name and are mostly empty, so that a value there may have shifted."""
    is_padded: bool = False
    doubtful_dot: bool = False
    is_workbook: bool = False
    has_last_line_end: bool | None = None
    """None for a file that is not read line by line."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"columns": None if self.columns is None else list(self.columns)}

    @property
    def grammar(self) -> Grammar:
        return Grammar(self.delimiter, max(self.width, 1), self.quoting)

    @property
    def needed_cells(self) -> int:
        """How many cells a row must have: those of all columns but the spare ones."""
        return len(self.columns or ()) - self.spare_columns


class Fit(NamedTuple):
    """How well some names match the columns that the mappings read."""

    found: int
    is_whole: bool
    """None is missing but optional ones."""


@dataclass(frozen=True)
class Hints:
    """What the contracts know about a file before it is opened."""

    source: Source
    score: Callable[[Sequence[str]], Fit] | None = None
    """None where there are no mappings yet."""

    def fit(self, names: Sequence[str]) -> Fit:
        return self.score(names) if self.score else Fit(0, is_whole=True)


class SampleRow(NamedTuple):
    first_line: int
    last_line: int
    cells: Sequence[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def reach(self) -> int:
        """The number of the last cell that is filled."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


@dataclass
class Outline:
    """What a file holds besides its rows. It is whole once all the blocks have been read."""

    encoding: str | None = None
    header_line: int | None = None
    above_header: list[SampleRow] = field(default_factory=list)
    """The lines there that are passed over."""
    under_header: list[SampleRow] = field(default_factory=list)
    """The same, for `extra_header_rows`."""
    skipped_rows: pl.DataFrame | None = None
    """Those of both that have as many cells as a row, as a block. A snapshot must not remove a key that they hold."""
    header_like_row: SampleRow | None = None
    """The first row, if it looks like a header or more of one. It is read as a row all the same."""
    trailer_lines: int = 0
    early_trailer_lines: int = 0
    """Those that a row follows."""
    unnamed: dict[str, int] = field(default_factory=dict)
    """The columns that have no name, or another's, by the names made up for them. Each with its count of values."""
    other_arrays: dict[str, int] = field(default_factory=dict)
    """In JSON, the arrays of objects that are not the records, with their lengths."""
    listed_columns: list[str] | None = None
    """The `columns` that pandas writes beside an array of rows."""
    choices: dict[str, Any] = field(default_factory=dict)
    """The source options that would keep a later file from being read another way."""


@dataclass(frozen=True)
class Reading:
    layout: Layout
    blocks: Blocks
    outline: Outline = field(default_factory=Outline)


def stable_names(names: Sequence[str]) -> list[str]:
    """A name for every column: the third is `column_3` if it has none, and a second `qty` is `qty_2`."""
    taken, seen, stable = set(map(folded, names)), set[str](), []
    for number, name in enumerate(names, 1):
        if not name or folded(name) in seen:
            stem = name or f"column_{number}"
            choices = chain([stem], (f"{stem}_{suffix}" for suffix in count(2)))
            name = next(choice for choice in choices if folded(choice) not in taken)
            taken.add(folded(name))
        seen.add(folded(name))
        stable.append(name)
    return stable


def fault(when: pl.Expr, code: str, message: str | pl.Expr) -> list[pl.Expr]:
    """Mark rows as unreadable, unless they are already."""
    is_new = when & pl.col(FAULT).is_null()
    text = pl.lit(message) if isinstance(message, str) else message
    return [
        pl.when(is_new).then(pl.lit(code)).otherwise(FAULT).alias(FAULT),
        pl.when(is_new).then(text).otherwise(FAULT_MESSAGE).alias(FAULT_MESSAGE),
    ]


def faultless(block: pl.DataFrame) -> pl.DataFrame:
    """The block with the columns for faults and doubts, empty where it had none."""
    return block.with_columns(
        pl.lit(None, pl.String).alias(name) for name in (FAULT, FAULT_MESSAGE, DOUBT) if name not in block
    )


def changing_the_end(blocks: Blocks, rows: int, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Blocks:
    """The blocks, with `change` made to the file's last `rows` rows, wherever the blocks happen to part."""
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


def too_long(line: int) -> FileRefusedError:
    return refusal("row_too_large", f"The row at line {line} has more than {limits.ROW_BYTES:,} bytes.")


def check_width(count: int) -> None:
    if count > limits.COLUMNS:
        raise refusal("too_many_columns", f"The file has {count:,} columns; the limit is {limits.COLUMNS:,}.")
