"""The date, time and timestamp types."""

from collections.abc import Callable

import polars as pl

from rowcall.contracts.columns.series import where
from rowcall.contracts.parsing import Locale, moments
from rowcall.contracts.types.base import BOUNDS, Converted, FieldType, RawValues, RowError

Reader = Callable[[pl.Series, Locale, str | None], pl.DataFrame]

_CODES = {
    moments.DAY_OR_MONTH: "ambiguous_date",
    moments.SHORT_YEAR: "ambiguous_date",
    moments.TWO_FORMATS: "ambiguous_date",
    moments.SKIPPED_HOUR: "skipped_hour",
    moments.FINE_SECONDS: "too_precise",
}
_ISO = r"^(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|T| [0-9]{2}:)|[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?$)"


def _moment(read: Reader, example: str) -> FieldType:
    def convert(raw: RawValues) -> Converted:
        values, problems = _in_formats(read, raw) if raw.field.format else read(raw.text, raw.locale, None)
        row_errors = [RowError(problems == problem, code, moments.ADVICE[problem]) for problem, code in _CODES.items()]
        return Converted(values, row_errors if problems.null_count() < problems.len() else [])

    expected = f"{example}, or match the field's `format`, which may be a list of formats"
    return FieldType(convert, expected, BOUNDS | {"format"})


def _in_formats(read: Reader, raw: RawValues) -> tuple[pl.Series, pl.Series]:
    """Parse with each of the field's formats, giving values and problems. Formats that disagree are a problem."""
    text, locale = raw.text, raw.locale
    (values, problems), *others = (read(text, locale, form) for form in raw.field.format or ())
    for other_values, other_problems in others:
        disagrees = (values != other_values).fill_null(False)
        problems = problems.fill_null(other_problems).set(disagrees, moments.TWO_FORMATS)
        values = values.fill_null(other_values)
    if (is_unread := values.is_null() & problems.is_null() & text.is_not_null()).any():
        # Defaults, bounds and what `parse_date` gives are ISO 8601, whatever the file's format.
        iso_values, iso_problems = read(where(is_unread & text.str.contains(_ISO), text), locale, None)
        values, problems = values.fill_null(iso_values), problems.fill_null(iso_problems)
    return where(problems.is_null(), values), problems


DATE = _moment(moments.read_dates, "a real date with no time of day, such as 2026-03-01")
TIME = _moment(moments.read_times, "a time of day, such as 14:30:00")
TIMESTAMP = _moment(moments.read_timestamps, "a real date and time, such as 2026-03-01T14:30:00Z")
