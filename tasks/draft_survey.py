"""Reads the whole of a sample file, to learn what its columns hold."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import polars as pl

from rowcall.connectors.readers import open_rows
from rowcall.connectors.readers.block import DOUBT, FAULT, FAULT_MESSAGE, LINE, Hints, Layout
from rowcall.connectors.readers.parse import Chunk, parse
from rowcall.contracts import limits
from rowcall.contracts.definitions.dataset_checks import is_reserved
from rowcall.contracts.definitions.model import snake_case
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.spelling import Spelling
from rowcall.tasks.columns import duplicate_column, twin_columns
from rowcall.tasks.draft_types import Guess, all_readings

KEYS = re.compile(r"(^|_)(id|key|uuid|sku|code|no|number|ref)$")
_MOST_KEY_CANDIDATES = 5


@dataclass(frozen=True)
class Survey:
    guesses: list[Guess]
    rows: int
    choices: dict[str, str]


def survey(path: Path, source: Source) -> Survey:
    guesses, rows, first_fault = dict[str, Guess](), 0, None
    with open_rows(path, path.name, Hints(source)) as reading:
        layout = reading.layout
        if twins := twin_columns(layout.columns or ()):
            raise FileRefusedError(*(duplicate_column(each, layout.columns) for each in twins))
        _add_columns(guesses, filter(None, layout.columns or ()), layout, source)
        for block in reading.blocks:
            chunk = parse(block, layout, source, lambda _: True)
            sound = (chunk.origin[FAULT].is_null() & chunk.origin[DOUBT].is_null()).arg_true()
            rows += sound.len()
            first_fault = first_fault or chunk.origin.select(LINE, FAULT_MESSAGE).drop_nulls().head(1).rows()
            _add_columns(guesses, chunk.row.keys(), layout, source)
            _see(guesses, chunk, sound)
    if first_fault and not rows:
        raise FileRefusedError.of("file_unreadable", "No row can be read. Line {}: {}".format(*first_fault[0]))
    if not guesses:
        raise FileRefusedError.of("file_empty", f"{path.name} has no columns to draft definitions from.")
    return Survey(list(guesses.values())[: limits.DATASET_FIELDS], rows, reading.choices)


def _add_columns(guesses: dict[str, Guess], headers: Iterable[str], layout: Layout, source: Source) -> None:
    spelling = Spelling(dates=source.dates, decimal_mark=source.decimal_mark, doubtful_dot=layout.doubtful_dot)
    for header in headers:
        if header not in guesses:
            name = _field_name(header, {each.name for each in guesses.values()})
            guesses[header] = Guess(header, name, all_readings(spelling), layout.format == "json")


def _see(guesses: dict[str, Guess], chunk: Chunk, sound: pl.Series) -> None:
    keys = [each.header for index, each in enumerate(guesses.values()) if not index or KEYS.search(each.name)]
    for header in chunk.row.keys():
        guesses[header].see(chunk.row.member(header).take(sound), header in keys[:_MOST_KEY_CANDIDATES])


def short_name(text: str, size: int) -> str:
    return snake_case(text).strip("_").encode()[:size].decode(errors="ignore")


def unused(name: str, taken: Container[str]) -> str:
    return next(each for each in chain([name], (f"{name}_{number}" for number in count(2))) if each not in taken)


def _field_name(header: str, taken: set[str]) -> str:
    name = short_name(header, 50) or "column"
    return unused(f"source_{name}" if is_reserved(name) else name, taken)
