"""The custom filters on dates and times. Each maps text to text, and gives null for what it cannot read."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from rowcall.contracts.columns.series import by_group, compute, in_python, joined, patched, per_distinct, repeat, where
from rowcall.contracts.columns.values import decode, kind_of
from rowcall.contracts.liquid.options import RenderOptions
from rowcall.contracts.parsing import moments
from rowcall.contracts.parsing.zones import local_times, zone_names

# Noncharacters, which the readers let into no cell.
_OPEN, _CLOSE = "\U0010fffe", "\U0010ffff"
_FORMAT_CODE = re.compile("%(?:[-_0]?s|:{0,3}z|.)", re.DOTALL)
# Polars counts `%f` in nanoseconds, and lacks Ruby's `%L` and `%N`.
_RESPELLED_CODES = {"%f": "%6f", "%L": "%3f", "%N": "%9f", "%+": "%Y-%m-%dT%H:%M:%S%.f%:z"}
_ZONE_CODE = re.compile("(%(?:[-_0]?s|:{0,3}z|[Z%]))")
_LOCAL_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)? ?$"

NOT_ONE_DATE = "the value is not a date with one reading; use `parse_date` first, or set `dates` on the source"
KEEP_TIME_ADVICE = (
    "Write the cell as it is and give the field that `format`, or follow the date with `T` and the same cell through"
    " `convert_time`"
)
CENTURY_ADVICE = 'For a year of two digits, give the first year it may mean, as in `parse_date: "{M}/{D}/{YY}", 1925`'


def _by_format(
    text: pl.Series, forms: pl.Series | None, read: Callable[[pl.Series, str | None], pl.Series]
) -> pl.Series:
    def attempt(form: str | None, rows: pl.Series) -> pl.Series:
        try:
            return per_distinct(rows, lambda distinct: read(distinct, form or None))
        except (ValueError, pl.exceptions.ComputeError):
            return repeat(None, rows.len())

    if forms is None:
        return attempt(None, text)
    if (forms == forms.first()).all():
        return attempt(forms.item(0), text)
    return by_group(forms, lambda form, rows: attempt(form, text.gather(rows)))


def parse_date(
    options: RenderOptions, text: pl.Series, forms: pl.Series | None = None, first_years: pl.Series | None = None
) -> pl.Series:
    def read(texts: pl.Series, form: str | None) -> pl.Series:
        dates = moments.read_dates(texts, options.locale, form, drops_time=not options.needs_time)
        return dates["value"].cast(pl.String)

    def from_year(year: str, rows: pl.Series) -> pl.Series:
        if not re.fullmatch("[1-9][0-9]{3}", year):
            return repeat(None, rows.len())
        from_then = replace(options, locale=replace(options.locale, first_year=int(year)))
        return parse_date(from_then, text.gather(rows), None if forms is None else forms.gather(rows))

    return _by_format(text, forms, read) if first_years is None else by_group(first_years, from_year)


def why_no_date(options: RenderOptions, text: pl.Series) -> pl.Series:
    reason = "the value is not a date in that format; correct the value or the format"
    if options.needs_time:
        reason = f"the value is not a date in that format, or has a time that would be lost. {KEEP_TIME_ADVICE}"
    return repeat(reason, text.len())


def convert_time(options: RenderOptions, text: pl.Series, forms: pl.Series | None = None) -> pl.Series:
    def read(texts: pl.Series, form: str | None) -> pl.Series:
        return moments.read_times(texts, options.locale, form)["value"].dt.to_string("%T%.f")

    return _by_format(text, forms, read)


def unless_too_fine(reason: str, options: RenderOptions, text: pl.Series) -> pl.Series:
    """Return each unreadable time's error: that it has digits past the microsecond if so, and otherwise `reason`."""
    is_too_fine = text.str.contains("[.,][0-9]{6}0*[1-9]") & (not options.locale.cuts_fine_seconds)
    return where(is_too_fine, repeat(f"the time {moments.ADVICE[moments.FINE_SECONDS]}", text.len()), reason)


def _instants(options: RenderOptions, text: pl.Series) -> pl.Series:
    """Read timestamps, and also `now`, `today` and seconds since 1970."""
    instants = moments.read_timestamps(text, options.locale)["value"]
    if instants.has_nulls():
        word = pl.col("text").str.strip_chars()
        seconds = pl.when(word.str.contains("^[0-9]{9,11}$")).then(word).cast(pl.Int64)
        epoch = pl.from_epoch(seconds).dt.replace_time_zone("UTC")
        instants = instants.fill_null(compute(epoch, text=text))
        if (is_now := compute(word.is_in(["now", "today"]), text=text)).any():
            instants = instants.fill_null(compute(pl.when("is_now").then(options.clock.read()), is_now=is_now))
    return instants


def date(options: RenderOptions, text: pl.Series, forms: pl.Series) -> pl.Series:
    def write(texts: pl.Series, form: str | None) -> pl.Series:
        return _strftime(_instants(options, texts), options.locale.timezone, form) if form else texts

    return _by_format(text, forms, write)


def _strftime(instants: pl.Series, zone: str, form: str) -> pl.Series:
    """Format instants in a time zone. Polars is given only local times, since its zone rules may be out of date."""
    clocks = local_times(instants, zone)

    def piece(code: str) -> pl.Series:
        if not _ZONE_CODE.fullmatch(code):
            return clocks["local"].dt.to_string(code)
        if code.endswith("z"):
            return in_python(clocks["offset"].cast(pl.String), lambda seconds: _offset_text(int(seconds), code))
        return clocks["abbreviation"] if code == "%Z" else instants.dt.to_string(code)

    respelled = _FORMAT_CODE.sub(lambda code: _RESPELLED_CODES.get(code[0], code[0]), form)
    pieces = [piece(code) for code in _ZONE_CODE.split(respelled) if code]
    return where(instants.is_not_null(), joined(pieces, instants.len()))


def _offset_text(seconds: int, code: str) -> str:
    sign, size = "-" if seconds < 0 else "+", abs(seconds)
    hours, minutes = divmod((size if code == "%::z" else size + 30) // 60, 60)
    parts = {"%z": f"{minutes:02}", "%:z": f":{minutes:02}", "%::z": f":{minutes:02}:{size % 60:02}", "%:::z": ""}
    return f"{sign}{hours:02}{parts[code]}"


def check_date_format(form: str) -> None:
    try:
        _strftime(pl.Series([datetime.now(UTC)]), "UTC", form)
    except pl.exceptions.ComputeError:
        raise ValueError("this is not a strftime format") from None


def age(options: RenderOptions, text: pl.Series, occurred_at: pl.Series) -> pl.Series:
    """Count the whole years from each date to the row's `occurred_at`. Null if the date is unreadable or later."""
    born, today = (per_distinct(dates, lambda rows: _day_number(options, rows)) for dates in (text, occurred_at))
    return where(today >= born, (today - born) // 10_000).cast(pl.String)


def why_no_age(options: RenderOptions, text: pl.Series) -> pl.Series:
    ahead = f"the date is later than the row's own time, so it has no age; correct it. {CENTURY_ADVICE}"
    return where(_day_number(options, text).is_null(), repeat(NOT_ONE_DATE, text.len()), ahead)


def _day_number(options: RenderOptions, text: pl.Series) -> pl.Series:
    instants = moments.read_timestamps(text, options.locale)["value"]
    days = local_times(instants, options.locale.timezone)["local"]
    return days.dt.year().cast(pl.Int64) * 10_000 + days.dt.month().cast(pl.Int64) * 100 + days.dt.day()


def tz_offset(options: RenderOptions, zones: pl.Series, at: pl.Series | None = None) -> pl.Series:
    """Give each zone's UTC offset at the time `at`. Without `at`, give a placeholder that `with_offsets` fills in."""
    zones = zones.str.strip_chars()
    zones = where(zones.is_in([zone for zone in zones.unique() if zone in zone_names()]), zones)
    if at is None:
        return where(zones.is_not_null(), joined([_OPEN, zones, _CLOSE], zones.len()))
    blanks = where(zones.is_not_null(), repeat("", zones.len()))
    return where(at.str.strip_chars() != "", _offsets(options, zones, at), blanks)


def _offsets(options: RenderOptions, zones: pl.Series, at: pl.Series) -> pl.Series:
    def in_zone(zone: str, rows: pl.Series) -> pl.Series:
        if zone not in zone_names():
            return repeat(None, rows.len())
        zoned = replace(options, locale=replace(options.locale, timezone=zone))
        return per_distinct(at.gather(rows), lambda texts: _strftime(_instants(zoned, texts), zone, "%:z"))

    return by_group(zones, in_zone)


def with_offsets(options: RenderOptions, text: pl.Series) -> pl.Series:
    """Fill each `tz_offset` placeholder with the offset at the local time before it, or else at the batch's time."""

    def settle_first(rows: pl.Series) -> pl.Series:
        before, rest = rows.str.splitn(_OPEN, 2).struct.unnest()
        zones, after = rest.str.splitn(_CLOSE, 2).struct.unnest()
        # A skipped hour gets no offset, so the timestamp field rejects it rather than shift it.
        offsets = _offsets(options, zones, before.str.extract(_LOCAL_TIME, 0).fill_null("now"))
        return joined([before, offsets.fill_null("?"), after], rows.len())

    while options.defers_offsets and (is_waiting := text.str.contains(_OPEN, literal=True)).any():
        text = patched(text, is_waiting, settle_first)
    return text


def value_with_offsets(options: RenderOptions, value: object) -> object:
    """`with_offsets` for a single value."""
    if options.defers_offsets and isinstance(value, str) and _OPEN in value:
        return decode(kind_of(value), with_offsets(options, pl.Series([str(value)])).item())
    return value
