"""What every reader gives: blocks of rows as text, each row with its line."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import polars as pl

from rowcall.connectors.readers.csv_grammar import Grammar
from rowcall.contracts import limits
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError

BLOCK_BYTES = 32 * 2**20

LINE, PLACE, ORIGINAL = "line", "place", "original"
"""`place` orders a file's rows: the line, or the row's number where rows may share a line."""
FAULT, FAULT_MESSAGE = "fault", "fault_message"
DOUBT = "doubt"
"""Why a row that can be read must be rejected all the same, unless a filter skips it."""

refusal = FileRefusedError.of


@dataclass(frozen=True)
class Layout:
    """All that is needed to read a row's original text again."""

    format: Literal["csv", "json"]
    columns: Sequence[str] | None = None
    """None where each row names its own."""
    delimiter: str = ","
    width: int = 0
    """The cells in a whole row, counting the empty ones that follow trailing separators."""
    is_padded: bool = False
    doubtful_dot: bool = False
    has_text_formulas: bool = False
    is_workbook: bool = False

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"columns": None if self.columns is None else list(self.columns)}

    @property
    def grammar(self) -> Grammar:
        return Grammar(self.delimiter, max(self.width, 1))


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


@dataclass(frozen=True)
class Reading:
    layout: Layout
    blocks: Iterator[pl.DataFrame]
    choices: dict[str, str] = field(default_factory=dict)
    """Once all is read, the source options that would keep a later file from being read another way."""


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


def fault(when: pl.Expr, code: str, message: str | pl.Expr) -> list[pl.Expr]:
    """Mark rows as unreadable, unless they are already."""
    is_new = when & pl.col(FAULT).is_null()
    text = pl.lit(message) if isinstance(message, str) else message
    return [
        pl.when(is_new).then(pl.lit(code)).otherwise(FAULT).alias(FAULT),
        pl.when(is_new).then(text).otherwise(FAULT_MESSAGE).alias(FAULT_MESSAGE),
    ]


def faultless(block: pl.DataFrame) -> pl.DataFrame:
    return block.with_columns(
        pl.lit(None, pl.String).alias(name) for name in (FAULT, FAULT_MESSAGE) if name not in block
    )


def too_long(line: int) -> FileRefusedError:
    return refusal("row_too_large", f"The row at line {line} has more than {limits.ROW_BYTES:,} bytes.")


def check_width(count: int) -> None:
    if count > limits.COLUMNS:
        raise refusal("too_many_columns", f"The file has {count:,} columns; the limit is {limits.COLUMNS:,}.")
