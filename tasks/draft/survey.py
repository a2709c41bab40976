"""Reads the whole of a sample file, to learn what its columns hold."""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import DEFERRED_ERROR, ERROR_CODE, ERROR_MESSAGE, LINE, Layout, Outline
from rowcall.connectors.readers.parse import ParsedBlock
from rowcall.contracts import limits
from rowcall.contracts.checks.datasets import is_reserved
from rowcall.contracts.columns.series import repeat
from rowcall.contracts.definitions.model import snake_case
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.tasks.draft.dialect import opened
from rowcall.tasks.draft.skips import Skip, cells_of
from rowcall.tasks.draft.types import KEYS, Guess, all_candidates

_MOST_KEY_CANDIDATES = 5


@dataclass
class Survey:
    """What a whole sample holds: a guess for each column, and counts of its rows."""

    layout: Layout
    outline: Outline
    guesses: dict[str, Guess] = field(default_factory=dict)
    """Each column's guess, by its header."""
    rows: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """How many rows the drafted filter skips for each reason."""
    second_table: int | None = None
    """The line where another table seems to start. Its rows are ignored in guessing types, so a load rejects them."""
    first_skipped: dict[str, int] = field(default_factory=dict)


def survey_sample(path: Path, source: Source, skips: list[Skip]) -> Survey:
    first_error = None
    with opened(path, source) as sample:
        survey = Survey(sample.layout, sample.outline)
        _add_columns(survey.guesses, filter(None, sample.layout.columns or ()), sample.layout, source)
        for block in sample.blocks:
            is_record = block.origin[ERROR_CODE].is_null() & ~_count_skipped(survey, block, skips)
            if sample.layout.format == "csv" and not survey.second_table:
                survey.second_table = _second_table(block, is_record)
            is_record &= block.origin[LINE] < (survey.second_table or 2**32 - 1)
            sound = (is_record & block.origin[DEFERRED_ERROR].is_null()).arg_true()
            survey.rows += sound.len()
            first_error = first_error or block.origin.select(LINE, ERROR_MESSAGE).drop_nulls().head(1).rows()
            _add_columns(survey.guesses, block.row.keys(), sample.layout, source)
            _see(survey.guesses, block, sound)
    if first_error and not survey.rows:
        raise FileRefusedError.of("file_unreadable", "No row can be read. Line {}: {}".format(*first_error[0]))
    if not survey.guesses:
        raise FileRefusedError.of("file_empty", f"{path.name} has no columns to draft definitions from.")
    if len(survey.guesses) > limits.DATASET_FIELDS:
        message = f"The file has {len(survey.guesses):,} columns, and a dataset holds {limits.DATASET_FIELDS:,} fields."
        raise FileRefusedError.of("too_many_columns", message + " Draft from a copy with fewer.")
    return survey


def _second_table(block: ParsedBlock, is_record: pl.Series) -> int | None:
    """Finds a second table's first line, or None: a row of only words, after an empty line, under a numeric column."""
    cells, lines = cells_of(block).filter(is_record), block.origin[LINE].filter(is_record)
    has_digit = pl.all().str.contains("[0-9]")
    is_words = pl.all_horizontal(pl.all().str.contains(r"\pL") & ~has_digit)
    had_figures = pl.any_horizontal(pl.all().str.contains(r"^[^\pL]*[0-9]").cum_min().shift())
    is_apart = (pl.lit(lines.diff()) > 1) & (pl.lit(lines.diff()).shift() == 1)
    return next(iter(lines.filter(cells.select(is_words & had_figures & is_apart).to_series())), None)


def _count_skipped(survey: Survey, block: ParsedBlock, skips: list[Skip]) -> pl.Series:
    """Count the rows that each skip matches, and give a mask of them all."""
    is_skipped = repeat(False, block.origin.height, pl.Boolean)
    for skip in skips:
        is_new = cells_of(block).select(skip.matches()).to_series() & ~is_skipped
        if is_new.any():
            survey.skipped[skip.reason] += int(is_new.sum())
            survey.first_skipped.setdefault(skip.reason, block.origin[LINE].filter(is_new).item(0))
        is_skipped |= is_new
    return is_skipped


def _add_columns(guesses: dict[str, Guess], headers: Iterable[str], layout: Layout, source: Source) -> None:
    cuts = source.fine_seconds == "cut" or "fine_seconds" not in source.model_fields_set
    locale = replace(source.locale("UTC", layout.doubtful_dot), cuts_fine_seconds=cuts)
    for header in headers:
        if header not in guesses:
            stem = short_name(header, 50) or "column"
            name = unused(f"source_{stem}" if is_reserved(stem) else stem, {guess.name for guess in guesses.values()})
            guesses[header] = Guess(header, name, all_candidates(locale), layout.format != "csv")


def _see(guesses: dict[str, Guess], block: ParsedBlock, sound: pl.Series) -> None:
    keys = [guess.header for index, guess in enumerate(guesses.values()) if not index or KEYS.search(guess.name)]
    for header in block.row.keys():
        guesses[header].see(block.row.member(header).take(sound), header in keys[:_MOST_KEY_CANDIDATES])


def short_name(text: str, size: int) -> str:
    return snake_case(text).strip("_").encode()[:size].decode(errors="ignore")


def unused(name: str, taken: Container[str]) -> str:
    """The name, with a number added if it is taken."""
    return next(choice for choice in chain([name], (f"{name}_{number}" for number in count(2))) if choice not in taken)
