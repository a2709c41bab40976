"""Finds a sample's subtotals and notes, and writes a filter that skips them, and similar rows in later files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import DEFERRED_ERROR, ERROR_CODE
from rowcall.connectors.readers.csv.totals import WORDS
from rowcall.connectors.readers.parse import ParsedBlock
from rowcall.contracts.definitions.model import snake_case
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.parsing import Locale, numbers
from rowcall.tasks.draft.dialect import opened
from rowcall.tasks.draft.types import KEYS

_ONLY_TOTAL, _ENDS_IN_TOTAL = rf"(?i)^(?:{WORDS}):?$", rf"(?i)(?:^|[ -])({WORDS}):?$"
_TOTAL = rf"{_ENDS_IN_TOTAL}|^(?:{WORDS}):? "
_ROUNDING = 0.002
_MOST_GAPS, _MOST_SKIPS = 3, 10
_IS_DOUBTED, _IS_LONE, _HAS_TOTAL = "doubted", "lone", "total"
_TEXT, _AMOUNT, _SUM_ABOVE = "=", "#", "+"
"""Name prefixes for each header's three frame columns. Without one, Polars would read a name like `*` as a pattern."""


@dataclass(frozen=True)
class Skip:
    """One condition of the drafted filter: it skips rows that have `text` in `column` and nothing in `gaps`."""

    reason: str
    column: str
    text: str
    is_exact: bool
    gaps: tuple[str, ...]

    def matches(self) -> pl.Expr:
        label = _cell(self.column)
        has_text = label == self.text if self.is_exact else label.str.contains(self.text, literal=True)
        return pl.all_horizontal(has_text, *map(_is_blank, self.gaps)).fill_null(False)

    def condition(self, paths: dict[str, str]) -> str:
        tests = [f'{paths[self.column]} {"==" if self.is_exact else "contains"} "{self.text}"'] if self.text else []
        return " and ".join(tests + [f"{paths[gap]} == blank" for gap in self.gaps])


def cells_of(block: ParsedBlock) -> pl.DataFrame:
    return pl.DataFrame({_TEXT + name: block.row.member(name).text for name in block.row.keys()})


def _cell(name: str) -> pl.Expr:
    return pl.col(_TEXT + name)


def _is_blank(name: str) -> pl.Expr:
    return _cell(name).str.strip_chars() == ""


def filter_template(skips: list[Skip], paths: dict[str, str]) -> str:
    """A Liquid filter that gives the reason of the first skip to match. `paths` has each column's variable."""
    return "{% if " + "{% elsif ".join(skip.condition(paths) + " %}" + skip.reason for skip in skips) + "{% endif %}"


def find_skips(path: Path, source: Source) -> list[Skip]:
    """Find conditions that match the sample's totals and notes, and none of its records."""
    with opened(path, source) as sample:
        names = [name for name in sample.layout.columns or () if name]
        if sample.layout.format != "csv" or len(names) < 2:
            return []
        table = _Table(names, source.locale("UTC", sample.layout.doubtful_dot), list(names), list(names))
        for block in sample.blocks:
            table.add(block)
    if not any(rows.height for rows in table.suspects):
        return []
    non_records, records = table.classified()
    skips: list[Skip] = []
    for _ in range(_MOST_SKIPS):
        if non_records.is_empty():
            break
        likely = table.skips_for(non_records.row(0, named=True))
        skip = next((skip for skip in likely if records.filter(skip.matches()).is_empty()), None)
        non_records = non_records.filter(~skip.matches()) if skip else non_records[1:]
        if skip:
            skips.append(skip)
    return skips


@dataclass
class _Table:
    """Collects a sample's suspects, the rows that may be totals or notes, and what its ordinary rows are like."""

    names: list[str]
    locale: Locale
    always_filled: list[str]
    never_prose: list[str]
    ordinary_rows: int = 0
    suspects: list[pl.DataFrame] = field(default_factory=list)
    sums: dict[str, float] = field(default_factory=dict)
    """The sum of each column's numbers in the ordinary rows so far."""

    def add(self, block: ParsedBlock) -> None:
        rows = cells_of(block).with_columns(block.origin[DEFERRED_ERROR].is_not_null().alias(_IS_DOUBTED))
        rows = rows.filter(block.origin[ERROR_CODE].is_null()).with_columns(
            (pl.sum_horizontal(~_is_blank(name) for name in self.names) == 1).alias(_IS_LONE),
            self._any(_TOTAL).alias(_HAS_TOTAL),
        )
        is_suspect = rows[_IS_DOUBTED] | rows[_IS_LONE] | rows[_HAS_TOTAL]
        ordinary = rows.filter(~is_suspect)
        self.ordinary_rows += ordinary.height
        self.always_filled = [name for name in self.always_filled if ordinary.filter(_is_blank(name)).is_empty()]
        self.never_prose = [name for name in self.never_prose if ordinary.filter(_is_prose(name)).is_empty()]
        suspects = rows.filter(is_suspect)
        for name in self.names:
            amounts = numbers.plain_digits(rows[_TEXT + name], self.locale).cast(pl.Float64, strict=False)
            before = (amounts.fill_null(0) * ~is_suspect).cum_sum() + self.sums.get(name, 0)
            self.sums[name] = before.item(-1) if rows.height else self.sums.get(name, 0)
            suspects = suspects.with_columns(
                amounts.filter(is_suspect).alias(_AMOUNT + name), before.filter(is_suspect).alias(_SUM_ABOVE + name)
            )
        self.suspects.append(suspects)

    def classified(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Split the suspects into those that are totals or notes, and those that are records.

        A totals row has a word like "Total" and adds up, or has a cell ending in it and lacks text every record has.
        A note has one filled cell: that word alone, or prose in a column that otherwise holds no prose.
        """
        amounts = [name for name in self.names if not KEYS.search(snake_case(name))]
        counted = pl.sum_horizontal(0, *(pl.col(_AMOUNT + name).is_not_null() for name in amounts))
        adds_up = pl.sum_horizontal(0, *map(_adds_up, amounts)) * 2 >= counted.clip(lower_bound=1)
        lacks_text = pl.any_horizontal(False, *map(_is_blank, self._always_text()))
        is_totals = adds_up & (lacks_text | self._any(_ONLY_TOTAL))
        is_totals |= self._any(_ENDS_IN_TOTAL) & (adds_up | lacks_text)
        has_gap = pl.any_horizontal(False, *map(_is_blank, self.always_filled))
        is_note = has_gap & pl.any_horizontal(self._any(_ONLY_TOTAL), *map(_is_prose, self.never_prose))
        is_non_record = pl.col(_IS_DOUBTED) | pl.when(_IS_LONE).then(is_note).otherwise(pl.col(_HAS_TOTAL) & is_totals)
        suspects = pl.concat(self.suspects)
        # Where the word is in most rows, it is part of what they are about.
        is_non_record &= pl.lit(self.ordinary_rows >= suspects[_HAS_TOTAL].sum()) | pl.col(_IS_DOUBTED)
        return suspects.filter(is_non_record), suspects.filter(~is_non_record)

    def _any(self, pattern: str) -> pl.Expr:
        return pl.any_horizontal(_cell(name).str.contains(pattern) for name in self.names)

    def _always_text(self) -> list[str]:
        """The columns in which every ordinary row has text. A gap in a column of numbers says little."""
        return [name for name in self.always_filled if not self.sums[name]]

    def skips_for(self, row: dict[str, str]) -> Iterator[Skip]:
        """Yield conditions that would skip this row and no ordinary one, the most general first."""
        cells = {name: row[_TEXT + name] for name in self.names}
        gaps = tuple(name for name in self.always_filled if not cells[name].strip())[:_MOST_GAPS]
        text_gaps = tuple(name for name in self._always_text() if not cells[name].strip())[:_MOST_GAPS]
        filled = [name for name, text in cells.items() if text.strip()]
        reason = "note" if row[_IS_LONE] else "totals"
        if row[_IS_LONE] and gaps and " " in cells[filled[0]].strip():
            yield Skip(reason, filled[0], " ", False, gaps)
        for name in (name for name in filled if any(map(str.isalpha, cells[name]))):
            word, before_date = re.search(_ENDS_IN_TOTAL, cells[name]), re.match(r"(\D+ \D+)\d", cells[name])
            if word and text_gaps:
                yield Skip(reason, name, word[1], False, text_gaps)
            # A Liquid string has no escapes.
            if set(cells[name]).isdisjoint('"{}%\r\n') and (gaps or re.search(_TOTAL, cells[name])):
                yield Skip(reason, name, before_date[1] if before_date else cells[name], not before_date, gaps)


def _is_prose(name: str) -> pl.Expr:
    return _cell(name).str.contains(r"\pL\S* +\S*\pL")


def _adds_up(name: str) -> pl.Expr:
    """Whether a suspect's number sums the rows above: all, the ordinary ones, or those since the previous suspect."""
    amount, before = pl.col(_AMOUNT + name), pl.col(_SUM_ABOVE + name)
    sums = (before + amount.fill_null(0).cum_sum() - amount, before, before.diff())
    is_sum = pl.any_horizontal(amount.is_close(total, rel_tol=_ROUNDING) for total in sums)
    return ((amount != 0) & is_sum).fill_null(False)
