"""The date, time and timestamp types."""

from collections.abc import Callable

import polars as pl

from rowcall.contracts.columns.series import where
from rowcall.contracts.parsing import Spelling, moments
from rowcall.contracts.types.base import BOUNDS, Converted, FieldType, Given, RowError

Reader = Callable[[pl.Series, Spelling, str | None], pl.DataFrame]

_CODES = {
    moments.DAY_OR_MONTH: "ambiguous_date",
    moments.SHORT_YEAR: "ambiguous_date",
    moments.TWO_FORMATS: "ambiguous_date",
    moments.SKIPPED_HOUR: "skipped_hour",
    moments.FINE_SECONDS: "too_precise",
}
_ISO = r"^(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|T| [0-9]{2}:)|[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?$)"


def _moment(read: Reader, example: str) -> FieldType:
    def convert(given: Given) -> Converted:
        values, doubts = _in_formats(read, given) if given.field.format else read(given.text, given.spelling, None)
        row_errors = [RowError(doubts == doubt, code, moments.ADVICE[doubt]) for doubt, code in _CODES.items()]
        return Converted(values, row_errors if doubts.null_count() < doubts.len() else [])

    expected = f"{example}, or match the field's `format`, which may be a list of formats"
    return FieldType(convert, expected, BOUNDS | {"format"})


def _in_formats(read: Reader, given: Given) -> tuple[pl.Series, pl.Series]:
    """The values and doubts. The order of the formats decides nothing: those that fit a text must agree on it."""
    text, spelling = given.text, given.spelling
    (values, doubts), *others = (read(text, spelling, form) for form in given.field.format or ())
    for other_values, other_doubts in others:
        doubts = doubts.fill_null(other_doubts).set((values != other_values).fill_null(False), moments.TWO_FORMATS)
        values = values.fill_null(other_values)
    if (is_unread := values.is_null() & doubts.is_null() & text.is_not_null()).any():
        # Defaults, bounds and what `parse_date` gives are ISO 8601, whatever the file's format.
        iso_values, iso_doubts = read(where(is_unread & text.str.contains(_ISO), text), spelling, None)
        values, doubts = values.fill_null(iso_values), doubts.fill_null(iso_doubts)
    return where(doubts.is_null(), values), doubts


DATE = _moment(moments.read_dates, "a real date with no time of day, such as 2026-03-01")
TIME = _moment(moments.read_times, "a time of day, such as 14:30:00")
TIMESTAMP = _moment(moments.read_timestamps, "a real date and time, such as 2026-03-01T14:30:00Z")
