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


def plain(value: object) -> str:
    """A cell's control characters are shown, not sent to the terminal."""
    text = dump_json(value) if isinstance(value, list) else to_text(value)
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda char: repr(char[0])[1:-1], text)


def say(*lines: str) -> None:
    for line in lines:
        print(plain(line))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], groups_digits: bool = True) -> None:
    """Nothing is cut or wrapped, so that what is printed can be searched and copied."""
    rows = list(rows)
    is_number = [all(row[index] is None or type(row[index]) is int for row in rows) for index in range(len(headings))]
    cells = [
        [f"{cell:,}" if groups_digits and type(cell) is int else plain(cell) for cell in row]
        for row in (headings, *rows)
    ]
    widths = [min(max(cell_len(row[index]) for row in cells), _WIDEST_ALIGNED) for index in range(len(headings))]
    for row in (cells[0], ["-" * width for width in widths], *cells[1:]):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print(
            "  ".join(
                gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, is_number, strict=True)
            ).rstrip()
        )


def print_records(records: Sequence[Mapping[str, object]], *columns: str, title: str | None = None) -> None:
    if records and title:
        say("", title)
    if records:
        print_table(columns, ([record[name] for name in columns] for record in records), groups_digits=False)


def print_facts(facts: Mapping[str, object], indent: str = "") -> None:
    shown = {plain(name): value for name, value in facts.items() if value is not None}
    for name, value in shown.items():
        print(f"{indent}{name:{max(map(len, shown))}}  {plain(value)}".rstrip())


def report_error(error: RowcallError, as_json: bool) -> int:
    if as_json:
        print(json.dumps({"errors": [problem.as_dict() for problem in error.problems]}))
    else:
        for problem in error.problems:
            print("error: " + "\n".join(map(plain, str(problem).split("\n"))), file=sys.stderr)
    return error.exit_code


class _Progress(logging.Handler):
    """Debug records are progress: a live line on a terminal, and now and then a plain one in a log."""

    def __init__(self) -> None:
        super().__init__()
        self.is_live = False
        self.last_line = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        text = plain(record.getMessage())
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
        if isinstance(handler, _Progress):
            handler.clear()


@contextmanager
def showing_progress() -> Iterator[None]:
    log, handler = logging.getLogger("rowcall"), _Progress()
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
