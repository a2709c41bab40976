"""CSV as regular expressions, which Polars can test a million lines against at once."""

from dataclasses import dataclass

TEXT_FORMULA = '^="([^"]*)"$'
"""How exporters write a code, as in `="007"`, so that a spreadsheet keeps its zeros."""
_INSIDE = '(?:[^"]|"")*'


@dataclass(frozen=True)
class Grammar:
    delimiter: str
    width: int

    @property
    def separator(self) -> str:
        return f"\\x{ord(self.delimiter):02x}"

    @property
    def _padding(self) -> str:
        return "" if self.delimiter == " " else " *"

    @property
    def cell(self) -> str:
        """Allows spaces around a quoted cell, and a quote inside an unquoted one, as in `5" bolt`."""
        pad, separator = self._padding, self.separator
        return f'(?:{pad}"{_INSIDE}"{pad}|{pad}[^" {separator}][^{separator}]*|{pad})'

    @property
    def tidy_row(self) -> str:
        """What Polars' own reader is sure to read right."""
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
        """A line that ends inside a quoted cell."""
        return f'^(?:{self.cell}{self.separator})*{self._padding}"{_INSIDE}$'

    @property
    def may_open(self) -> str:
        """True of every line that `opens`, and quicker to test, since it is matched from the end."""
        return f'(?:^|{self.separator}){self._padding}"{_INSIDE}$'

    @property
    def stays_open(self) -> str:
        """A line that starts and ends inside quoted cells."""
        return f'^{_INSIDE}(?:$|"{self._padding}{self.separator}{self.opens[1:]})'

    @property
    def closes(self) -> str:
        return f'^{_INSIDE}"{self._padding}(?:{self.separator}{self.cell})*$'
