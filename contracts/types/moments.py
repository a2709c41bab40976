"""The date, time and timestamp types."""

from collections.abc import Callable

import polars as pl

from rowcall.contracts.spelling import Spelling, moments
from rowcall.contracts.types.base import BOUNDS, Converted, FieldType, Given, Misfit

_CODES = {
    moments.DAY_OR_MONTH: "ambiguous_date",
    moments.SHORT_YEAR: "ambiguous_date",
    moments.SKIPPED_HOUR: "skipped_hour",
}
_ISO = r"^(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|T)|[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?$)"


def _moment(read: Callable[[pl.Series, Spelling, str | None], pl.DataFrame], example: str) -> FieldType:
    def convert(given: Given) -> Converted:
        values, doubts = read(given.text, given.spelling, given.field.format)
        if given.field.format and values.has_nulls():
            # Defaults, bounds and what `parse_date` gives are ISO 8601, whatever the file's format.
            iso = given.text.zip_with(given.text.str.contains(_ISO), given.text.clear(1))
            values = values.fill_null(read(iso, given.spelling, None)["value"])
        misfits = [Misfit(doubts == doubt, code, moments.ADVICE[doubt]) for doubt, code in _CODES.items()]
        return Converted(values, misfits if doubts.null_count() < doubts.len() else [])

    return FieldType(convert, f"{example}, or match the field's `format`", BOUNDS | {"format"})


DATE = _moment(moments.read_dates, "a real date with no time of day, such as 2026-03-01")
TIME = _moment(lambda text, _, form: moments.read_times(text, form), "a time of day, such as 14:30:00")
TIMESTAMP = _moment(
    moments.read_timestamps, "a real date and time, to the microsecond at most, such as 2026-03-01T14:30:00Z"
)
