"""Parses dates, times and timestamps. Each `read_` function returns `value`, and `problem`: a key of `ADVICE`."""

import polars as pl

from rowcall.contracts.columns.series import per_distinct
from rowcall.contracts.columns.values import SPACES
from rowcall.contracts.parsing import Locale, zones
from rowcall.contracts.parsing.formats import DATE_PARTS, OFFSET, TIME_PARTS, pattern_of

DAY_OR_MONTH, SHORT_YEAR, SKIPPED_HOUR, FINE_SECONDS, TWO_FORMATS = 1, 2, 3, 4, 5
ADVICE = {
    DAY_OR_MONTH: (
        "could be day first or month first; set `dates` to dmy or mdy on the source, or give the field a `format`"
    ),
    SHORT_YEAR: (
        "has a year of two digits; give the field a `format` with {YY}, or a list of formats if its values are spelled"
        " in several ways"
    ),
    SKIPPED_HOUR: "falls in the hour that the clocks skip in the workspace's time zone; correct it or add its offset",
    FINE_SECONDS: "has digits past the microsecond; set `fine_seconds: cut` on the source to drop them",
    TWO_FORMATS: "has another reading in each of two of the field's formats; keep only one of them in its `format`",
}

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: str(number) for number, name in enumerate(_NAMES.split(), 1) for length in (3, 9)}
_MONTHS["sept"] = "9"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_EITHER_ORDER = f"(?P<month>[0-9]{{1,2}})[-/.] ?(?P<day>[0-9]{{1,2}})[-/.] ?{_YEAR}"
_DATES = (
    "(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2}|[a-z]{3,9})[-/.](?P<day>[0-9]{1,2})",
    _EITHER_ORDER,
    "(?P<year>[0-9]{4})(?P<month>[0-9]{2})(?P<day>[0-9]{2})",
    rf"{_DAY}\.?[-/ ]?(?P<month>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}",
    rf"(?P<month>[a-z]{{3,9}})\.?[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
)
_CLOCK = (
    "(?i)^(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?)?"
    rf"\s*(?P<half>[ap]\.?m\.?)?\s*{OFFSET}?$"
)
_CLOCK_START = r"(?i)(?:t|,?\s+(?:at\s+)?)[0-9]{1,2}(?::[0-9]{2}|\s*[ap]\.?m)"
_PLAIN_ISO = r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}(?:[T ](?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2}(?:\.[0-9]{1,9})?Z?)?$"
_IS_FINE = pl.col("fraction").str.contains("^[0-9]{6}0*[1-9]").fill_null(False)
"""Whether the seconds have digits past the microsecond that are not all zeros."""
_ALL_PARTS = ("year", "month", "day", "hour", "minute", "second", "fraction", "half", "offset")


def read_dates(text: pl.Series, locale: Locale, form: str | None = None, drops_time: bool = True) -> pl.DataFrame:
    """Parse dates. One with a time other than midnight is null, unless `form` reads it and `drops_time` is set."""
    moments = _iso(text) if _is_iso(text, form) else per_distinct(text, lambda texts: _moments(texts, locale, form))
    is_whole_day = ((pl.col("micros") == 0) & ~_is_too_fine(locale)) | (form is not None and drops_time)
    return moments.select(value=pl.when(is_whole_day).then("date"), problem="problem")


def read_times(text: pl.Series, locale: Locale, form: str | None = None) -> pl.DataFrame:
    def read(texts: pl.Series) -> pl.DataFrame:
        parts = _parts(texts, pattern_of(form, TIME_PARTS) if form else _CLOCK)
        is_clock = pl.col("minute").is_not_null() | pl.col("half").is_not_null() | bool(form)
        value = (pl.when(is_clock & pl.col("offset").is_null()).then(_micros()) * 1000).cast(pl.Time)
        return _without_rounded(parts.select(value=value, problem=pl.lit(None, pl.Int32), is_fine=_IS_FINE), locale)

    return per_distinct(text, read)


def read_timestamps(text: pl.Series, locale: Locale, form: str | None = None) -> pl.DataFrame:
    if _is_iso(text, form):
        return _instants(_iso(text), locale)
    return per_distinct(text, lambda texts: _instants(_moments(texts, locale, form), locale))


def _is_iso(text: pl.Series, form: str | None) -> bool:
    return form is None and text.str.contains(_PLAIN_ISO).all()


def _iso(text: pl.Series) -> pl.DataFrame:
    """A faster `_moments` for ISO 8601, which programs and `parse_date` write."""
    whole = pl.col("text")
    clock = whole.str.slice(11).str.strip_suffix("Z").str.to_time("%H:%M:%S%.f", strict=False)
    return text.to_frame("text").select(
        date=whole.str.head(10).str.to_date("%Y-%m-%d", strict=False),
        problem=pl.lit(None, pl.Int32),
        micros=clock.to_physical().fill_null(0) // 1000,
        is_fine=clock.to_physical().fill_null(0) % 1000 != 0,
        offset=pl.when(whole.str.ends_with("Z")).then(pl.lit(0, pl.Int64)),
        timed=clock.is_not_null(),
    )


def _instants(moments: pl.DataFrame, locale: Locale) -> pl.DataFrame:
    local, offset, value = pl.col("local"), pl.col("offset"), pl.col("value")
    moments = moments.with_columns(local=pl.col("date").cast(pl.Datetime("us")) + pl.duration(microseconds="micros"))
    if locale.timezone == "UTC":
        offset, is_skipped = offset.fill_null(0), pl.lit(False)
    else:
        unzoned = moments.select(pl.when(offset.is_null()).then(local)).to_series()
        instants = zones.instants_of(unzoned, locale.timezone)
        shown = pl.lit(zones.local_times(instants, locale.timezone)["local"])
        offset = offset.fill_null((local - pl.lit(instants).dt.replace_time_zone(None)).dt.total_seconds())
        # A date with no time stays valid even if daylight saving skips its midnight.
        is_skipped = pl.when("timed").then(shown != local).otherwise(shown.dt.date() != pl.col("date")).fill_null(False)
    moments = moments.with_columns(value=(local - pl.duration(seconds=offset)).dt.replace_time_zone("UTC"))
    read = moments.select(
        "is_fine",
        value=pl.when(value.dt.year().is_between(1, 9999) & ~is_skipped).then(value),
        problem=pl.when(is_skipped).then(SKIPPED_HOUR).otherwise("problem"),
    )
    return _without_rounded(read, locale)


def _is_too_fine(locale: Locale) -> pl.Expr:
    return pl.col("is_fine") & (not locale.cuts_fine_seconds)


def _without_rounded(read: pl.DataFrame, locale: Locale) -> pl.DataFrame:
    """Make null the values that lost digits past the microsecond, unless the source allows that."""
    is_cut = _is_too_fine(locale) & pl.col("value").is_not_null()
    problem = pl.when(is_cut).then(FINE_SECONDS).otherwise("problem")
    return read.select(value=pl.when(~is_cut).then("value"), problem=problem)


def _moments(text: pl.Series, locale: Locale, form: str | None) -> pl.DataFrame:
    """Parse each text into `date`, `micros` since midnight, `offset` in seconds, and flags `is_fine` and `timed`."""
    text = text.str.strip_chars()
    if form:
        parts = _parts(text, pattern_of(form, DATE_PARTS))
        return parts.select(date=_date(locale), problem=pl.lit(None, pl.Int32), **_clock())
    cut = pl.col("text").str.find(_CLOCK_START)
    halves = text.to_frame("text").select(
        day=pl.when(cut.is_null()).then("text").otherwise(pl.col("text").str.head(cut)),
        clock=pl.col("text").str.slice(cut).str.strip_chars_start("atAT," + SPACES).fill_null("00:00"),
        timed=cut.is_not_null(),
    )
    days = per_distinct(halves["day"], lambda texts: _any_date(texts, locale))
    clocks = per_distinct(halves["clock"], lambda texts: _parts(texts, _CLOCK).select(**_clock()))
    return days.hstack(clocks).with_columns(halves["timed"])


def _any_date(text: pl.Series, locale: Locale) -> pl.DataFrame:
    dates = pl.DataFrame({"text": text}).with_columns(date=pl.lit(None, pl.Date), problem=pl.lit(None, pl.Int32))
    for pattern in _DATES:
        if dates["date"].null_count() == text.null_count():
            break
        date, problem = _date(locale), pl.lit(None, pl.Int32)
        if pattern == _EITHER_ORDER:
            day_first = _date(locale, month="day", day="month")
            if locale.dates is None:
                date, problem = pl.coalesce(date, day_first), pl.when(date != day_first).then(DAY_OR_MONTH)
            elif locale.dates == "dmy":
                date = day_first
        problem = pl.when(pl.col("year").str.len_bytes() == 2).then(SHORT_YEAR).otherwise(problem)
        parts = _parts(text, f"(?i)^{_WEEKDAY}{pattern}$")
        read = parts.select(date=pl.when(problem.is_null()).then(date), problem=problem)
        dates = dates.with_columns(pl.col(name).fill_null(read[name]) for name in ("date", "problem"))
    return dates.drop("text")


def _parts(text: pl.Series, pattern: str) -> pl.DataFrame:
    parts = text.str.strip_chars().str.extract_groups(pattern).struct.unnest()
    return parts.with_columns(pl.lit(None, pl.String).alias(name) for name in _ALL_PARTS if name not in parts)


def _date(locale: Locale, month: str = "month", day: str = "day") -> pl.Expr:
    year, first = pl.col("year"), locale.first_year
    widened = ((year.cast(pl.Int32) - first) % 100 + first).cast(pl.String)
    whole = pl.when(year.str.len_bytes() > 2).then(year).otherwise(widened)
    iso = pl.concat_str(whole, pl.col(month).str.to_lowercase().replace(_MONTHS), day, separator="-")
    return pl.when(year != "0000").then(iso).str.to_date("%Y-%m-%d", strict=False)


def _clock() -> dict[str, pl.Expr]:
    digits = pl.col("offset").str.replace_all("[^0-9]", "").str.pad_end(4, "0")
    hours, minutes = digits.str.head(2).cast(pl.Int64), digits.str.tail(2).cast(pl.Int64)
    sign = 1 - 2 * pl.col("offset").str.contains("-", literal=True).cast(pl.Int64)
    is_real = ((hours < 24) & (minutes < 60)).fill_null(True)
    timed = pl.col("hour").is_not_null()
    micros = pl.when(timed).then(_micros()).when(pl.col("year").is_not_null()).then(0)
    offset = sign * (hours * 3600 + minutes * 60)
    return {"micros": pl.when(is_real).then(micros), "offset": offset, "timed": timed, "is_fine": _IS_FINE}


def _micros() -> pl.Expr:
    hour = pl.col("hour").cast(pl.Int64)
    minute, second = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("minute", "second"))
    half = pl.col("half").str.head(1).str.to_lowercase()
    fraction = pl.col("fraction").fill_null("").str.head(6).str.pad_end(6, "0")
    hour = pl.when(half.is_null()).then(hour).when(hour.is_between(1, 12)).then(hour % 12 + (half == "p") * 12)
    fits = (hour < 24) & (minute < 60) & (second < 60)
    return pl.when(fits).then(((hour * 60 + minute) * 60 + second) * 1_000_000 + fraction.cast(pl.Int64))
