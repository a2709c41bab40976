"""Regular expressions for CSV, so that Polars can test a million lines at once."""

from dataclasses import dataclass
from typing import Literal, TypeVar

import polars as pl

TEXT_FORMULA = '^="([^"]*)"$'
"""How exporters write a code, as in `="007"`, so that a spreadsheet keeps its zeros."""
_INSIDE = '(?:[^"]|"")*'
# Unicode noncharacters. They temporarily replace escaped quotes, delimiters and so on, so that no pattern sees them.
_QUOTE, _BACKSLASH, _DELIMITER, _OWN_UNIT, _BREAK = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3", "\ufdd4"
_UNIT = "\x1f"
"""The one-byte character that temporarily replaces a delimiter of more than one byte."""

Quoting = Literal["standard", "backslash", "none"]
Text = TypeVar("Text", pl.Expr, pl.Series)


@dataclass(frozen=True)
class Grammar:
    """The patterns for one delimiter and width. They match standard CSV, so text must go through `standard` first."""

    file_delimiter: str
    width: int
    quoting: Quoting = "standard"

    @property
    def delimiter(self) -> str:
        return self.file_delimiter if len(self.file_delimiter.encode()) == 1 else _UNIT

    def standard(self, text: Text) -> Text:
        """Convert a file's text to standard CSV, with double quotes and a delimiter of one byte."""
        changes = {} if self.delimiter == self.file_delimiter else {self.file_delimiter: _UNIT, _UNIT: _OWN_UNIT}
        if self.quoting == "none":
            changes['"'] = _QUOTE
        elif self.quoting == "backslash":
            changes |= {"\\\\": _BACKSLASH, '\\"': _QUOTE, "\\" + self.file_delimiter: _DELIMITER, "\\\n": _BREAK}
        return text.str.replace_many(changes) if changes else text

    def restored(self, cells: Text) -> Text:
        """Undo `standard`'s substitutions in cells that have been split."""
        changes = {} if self.delimiter == self.file_delimiter else {_UNIT: self.file_delimiter, _OWN_UNIT: _UNIT}
        if self.quoting != "standard":
            changes |= {_QUOTE: '"', _BACKSLASH: "\\", _DELIMITER: self.file_delimiter, _BREAK: "\n"}
        return cells.str.replace_many(changes) if changes else cells

    def cells(self, rows: pl.Series) -> pl.Series:
        """Split each row into a list of cells. The list is null if the row's quotes are malformed."""
        cell = pl.element().str.strip_suffix(self.delimiter)
        quoted = cell.str.strip_chars(" ")
        unquoted = quoted.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
        cells = (pl.col("row") + self.delimiter).str.extract_all(self.cell + self.separator)
        cells = cells.list.eval(pl.when(quoted.str.starts_with('"')).then(unquoted).otherwise(cell))
        return rows.to_frame("row").select(pl.when(pl.col("row").str.contains(self.any_row)).then(cells)).to_series()

    @property
    def separator(self) -> str:
        return f"\\x{ord(self.delimiter):02x}"

    @property
    def _padding(self) -> str:
        return "" if self.delimiter == " " else " *"

    @property
    def cell(self) -> str:
        """Matches one cell. It allows spaces around quotes, and a quote in an unquoted cell, as in `5" bolt`."""
        pad, separator = self._padding, self.separator
        return f'(?:{pad}"{_INSIDE}"{pad}|{pad}[^" {separator}][^{separator}]*|{pad})'

    @property
    def tidy_row(self) -> str:
        """Matches a row that Polars' CSV reader is sure to read correctly."""
        return self._row(f'(?:[^"{self.separator}]*|"{_INSIDE}")')

    @property
    def whole_row(self) -> str:
        return self._row(self.cell)

    def _row(self, cell: str) -> str:
        return f"^{cell}(?:{self.separator}{cell}){{{self.width - 1}}}$"

    @property
    def any_row(self) -> str:
        return f"^{self.cell}(?:{self.separator}{self.cell})*$"

    @property
    def empty_row(self) -> str:
        return f'^\\s*(?:""\\s*)?(?:{self.separator}\\s*(?:""\\s*)?)*\\x1a?$'

    @property
    def opens(self) -> str:
        """Matches a line that ends inside a quoted cell."""
        return f'^(?:{self.cell}{self.separator})*{self._padding}"{_INSIDE}$'

    @property
    def may_open(self) -> str:
        """Matches every line that `opens` does, and some others. It is quicker, as it is matched from the end."""
        return f'(?:^|{self.separator}){self._padding}"{_INSIDE}$'

    @property
    def stays_open(self) -> str:
        """Matches a line that starts and ends inside quoted cells."""
        return f'^{_INSIDE}(?:$|"{self._padding}{self.separator}{self.opens[1:]})'

    @property
    def closes(self) -> str:
        return f'^{_INSIDE}"{self._padding}(?:{self.separator}{self.cell})*$'
