"""Text for people: results on stdout, progress and errors on stderr."""

import json
import logging
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.cells import cell_len

from rowcall.contracts.columns.values import dump_json, to_text
from rowcall.contracts.errors import RowcallError

_SECONDS_BETWEEN_LINES = 2
_WIDEST_ALIGNED = 60


def printable(value: object) -> str:
    """A value as text with its control characters escaped, so that a cell cannot drive the terminal."""
    text = dump_json(value) if isinstance(value, list) else to_text(value)
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda char: repr(char[0])[1:-1], text)


def say(*lines: str) -> None:
    """Print each line, with its control characters escaped."""
    for line in lines:
        print(printable(line))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], groups_digits: bool = True) -> None:
    """Print rows in aligned columns. Nothing is cut or wrapped, so that the text can be searched and copied."""
    rows = list(rows)
    is_number = [all(row[index] is None or type(row[index]) is int for row in rows) for index in range(len(headings))]
    cells = [
        [f"{cell:,}" if groups_digits and type(cell) is int else printable(cell) for cell in row]
        for row in (headings, *rows)
    ]
    widths = [min(max(cell_len(row[index]) for row in cells), _WIDEST_ALIGNED) for index in range(len(headings))]
    for row in (cells[0], ["-" * width for width in widths], *cells[1:]):
        print("  ".join(map(_padded, row, widths, is_number)).rstrip())


def _padded(cell: str, width: int, aligns_right: bool) -> str:
    gap = " " * (width - cell_len(cell))
    return gap + cell if aligns_right else cell + gap


def print_records(records: Sequence[Mapping[str, object]], *columns: str, title: str = "", if_none: str = "") -> None:
    """Print these keys of some dicts as a table. If there are none, print only `if_none`."""
    if records and title:
        say("", title)
    if records:
        print_table(columns, ([record[name] for name in columns] for record in records), groups_digits=False)
    elif if_none:
        say(if_none)


def print_fields(fields: Mapping[str, object], indent: str = "") -> None:
    """Print a line for each name and value, leaving out those that are None."""
    shown = {printable(name): value for name, value in fields.items() if value is not None}
    for name, value in shown.items():
        print(f"{indent}{name:{max(map(len, shown))}}  {printable(value)}".rstrip())


def report_error(error: RowcallError, as_json: bool) -> int:
    """Print an error's problems, and return its exit code."""
    if as_json:
        print(json.dumps({"errors": [problem.as_dict() for problem in error.problems]}))
    else:
        for problem in error.problems:
            print("error: " + "\n".join(map(printable, str(problem).split("\n"))), file=sys.stderr)
    return error.exit_code


class _ProgressHandler(logging.Handler):
    """Prints log records to stderr. Debug ones are progress: a live line on a terminal, else a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self.is_live = False
        self.last_line = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        if record.levelno > logging.DEBUG:
            self.clear()
            print(f"warning: {text}" if record.levelno >= logging.WARNING else text, file=sys.stderr)
        elif sys.stderr.isatty():
            print(f"\r\x1b[K{text[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True)
            self.is_live = True
        elif time.monotonic() - self.last_line > _SECONDS_BETWEEN_LINES:
            print(text, file=sys.stderr)
            self.last_line = time.monotonic()

    def clear(self) -> None:
        if self.is_live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self.is_live = False


def clear_progress() -> None:
    for handler in logging.getLogger("rowcall").handlers:
        if isinstance(handler, _ProgressHandler):
            handler.clear()


@contextmanager
def showing_progress() -> Iterator[None]:
    """Send Rowcall's log to stderr inside a `with` block."""
    log, handler = logging.getLogger("rowcall"), _ProgressHandler()
    before = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    log.propagate = False
    try:
        yield
    finally:
        handler.clear()
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]
