"""Interprets Excel number formats, which decide whether a cell's number is a date, a duration, a code or a number."""

import operator
import re
from datetime import date, datetime, time, timedelta

import polars as pl
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from rowcall.connectors.readers.workbooks.sheets import Number, cell_text
from rowcall.contracts.liquid.operators import ORDERINGS
from rowcall.contracts.parsing import Locale
from rowcall.contracts.parsing.numbers import plain_digits

BUILT_IN: dict[int, str] = {
    **BUILTIN_FORMATS,
    # Chinese, Japanese, Korean and Thai formats. Their look depends on the locale; only their kind matters here.
    **dict.fromkeys((*range(27, 37), *range(50, 59), *range(71, 75), 81), "yyyy-mm-dd"),
    **dict.fromkeys((32, 33, 75, 76, 77, 78, 80), "h:mm:ss"),
    79: "[h]:mm:ss",
}
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.')
_CONDITION = re.compile(r"\[([<>=]+)(-?[0-9.]+)\]")
_COMPARISONS = ORDERINGS | {"=": operator.eq, "<>": operator.ne}
_DIGITS = ("0", "#")
_OF_A_QUANTITY = {*".,%?Ee$€£¥"}
_has_a_unit = re.compile(r"[$€£¥] ?1+|1+(?: \D+|[%°$€£¥]\D*)").fullmatch


class NumberFormat:
    def __init__(self, code: str, epoch: datetime) -> None:
        self._code, self._epoch = code, epoch
        self._is_date, self._is_duration = is_date_format(code), is_timedelta_format(code)
        self._sections = _sections(code)
        self._may_be_code = any(section.is_code for section in self._sections)

    @property
    def changes_numbers(self) -> bool:
        """Whether a number may read as anything but itself."""
        return self._is_date or self._may_be_code

    def value(self, number: float) -> float | str | date | time | timedelta:
        """Converts the number to the date, time or duration that this format shows. Other numbers stay numbers."""
        if not self._is_date:
            return number
        try:
            moment = from_excel(number, self._epoch, timedelta=self._is_duration)
        except (OverflowError, ValueError):
            return "#VALUE!"
        return "#VALUE!" if moment is None else moment

    def text(self, value: float | str | date | time | timedelta) -> str:
        if isinstance(value, datetime) and value.time() == time() and "h" not in self._code.lower():
            value = value.date()
        elif isinstance(value, timedelta) and ".0" not in self._code:
            value = timedelta(seconds=round(value.total_seconds()))
        text = cell_text(value)
        if self._may_be_code and isinstance(text, Number) and text.isdigit():
            section = next((section for section in self._sections if section.applies(int(text))), None)
            return section.filled(text) if section and section.is_code else text
        return text


class _Section:
    """One of the parts, between semicolons, of a format."""

    def __init__(self, tokens: list[str]) -> None:
        self._conditions = [match.groups() for token in tokens if (match := _CONDITION.fullmatch(token))]
        # Colours, locales and padding show nothing.
        self._tokens = [token for token in tokens if token[0] not in "[_*"]
        digits = [token for token in self._tokens if token in _DIGITS]
        self._width = len(digits)
        # `00000-0000` formats a code, whose zeros are kept. `0.00`, `#,##0` and `00" h"` format a quantity.
        is_quantity = not _OF_A_QUANTITY.isdisjoint(self._tokens)
        is_padded = digits[:1] == ["0"] and (len(digits) > 2 or self._tokens == ["0", "0"])
        self.is_code = is_padded and not is_quantity and not self._spells_a_quantity()

    def _spells_a_quantity(self) -> bool:
        """Whether its literal signs add a unit, or would read as another number, as those of `0\\.000` and `(000)`."""
        digits = "1" * self._width
        if (shown := self.filled(digits)) == digits:
            return False
        readings = (plain_digits(pl.Series([shown]), Locale(decimal_mark=mark)).item() for mark in (".", ","))
        return bool(_has_a_unit(shown)) or any(reading not in (None, digits) for reading in readings)

    def applies(self, number: int) -> bool:
        return all(_COMPARISONS[sign](number, float(limit)) for sign, limit in self._conditions if sign in _COMPARISONS)

    def filled(self, digits: str) -> str:
        """Fill the format's placeholders with the digits, from the right. The first one takes any extra digits."""
        padded = digits.zfill(self._width)
        cut = len(padded) - self._width + 1
        places = iter([padded[:cut], *padded[cut:]])
        text = "".join(next(places) if token in _DIGITS else _literal(token) for token in self._tokens).strip()
        return Number(text) if text.isdigit() else text


def _sections(code: str) -> list[_Section]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return list(map(_Section, sections))


def _literal(token: str) -> str:
    return token[1:-1] if token.startswith('"') else token[-1]
