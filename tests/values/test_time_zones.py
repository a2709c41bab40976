"""Time zones follow the installed `tzdata`, whatever rules Polars or the system have."""

from datetime import UTC, datetime, timedelta
from importlib.resources import files
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from rowcall.contracts.parsing import Locale, moments, zones

SECOND, WEEK = timedelta(seconds=1), timedelta(days=7)


def from_tzdata(name):
    with (files("tzdata") / "zoneinfo" / name).open("rb") as file:
        return ZoneInfo.from_file(file)


def changes(zone, years):
    """The first instant of each new offset."""
    for year in years:
        for week in range(53):
            before = datetime(year, 1, 1, tzinfo=UTC) + week * WEEK
            after = before + WEEK
            if (was := before.astimezone(zone).utcoffset()) != after.astimezone(zone).utcoffset():
                while after - before > SECOND:
                    middle = before + (after - before) // SECOND // 2 * SECOND
                    before, after = (middle, after) if middle.astimezone(zone).utcoffset() == was else (before, middle)
                yield after


def check_zone(name, years):
    zone = from_tzdata(name)
    instants = [datetime(year, month, 2, 12, tzinfo=UTC) for year in (2, 1880, 2027, 2200, 9999) for month in (1, 7)]
    instants += [change + step * SECOND for change in changes(zone, years) for step in (-1, 0)]
    shown = [instant.astimezone(zone).replace(tzinfo=None, fold=0) for instant in instants]
    assert zones.local_times(pl.Series(instants), name)["local"].to_list() == shown, name

    def first_instant(local):
        instant = local.replace(tzinfo=zone).astimezone(UTC)
        return instant if instant.astimezone(zone).replace(tzinfo=None) == local else None

    times = [local + step * SECOND for local in shown for step in (-1, 0, 1)]
    read = moments.read_timestamps(pl.Series([local.isoformat() for local in times]), Locale(name))
    assert read["value"].to_list() == list(map(first_instant, times)), name


@pytest.mark.slow
def test_every_zone_agrees_with_zoneinfo():
    for name in sorted(zones.zone_names()):
        check_zone(name, [2026, 2027])


@pytest.mark.slow
def test_every_zone_agrees_with_zoneinfo_throughout_its_history():
    for name in sorted(zones.zone_names()):
        check_zone(name, range(1880, 2041))


def test_fields_filters_and_the_time_of_a_row_share_the_rules(space):
    local = datetime(2026, 12, 2, 23, 30, tzinfo=from_tzdata("America/Vancouver"))
    space.settings(timezone="America/Vancouver")
    space.dataset("t", {"id": "int", "at": "timestamp", "shown": "string", "offset": "string", "age": "int"})
    template = {
        "id": "1",
        "at": "{{ msg.at }}",
        "shown": '{{ msg.utc | date: "%F %T %z %:z %Z %s %%z" }}',
        "offset": "{{ msg.timezone | tz_offset: msg.at }}",
        "age": '{{ "2000-12-03T07:30:00Z" | age }}',
    }
    space.mapping("m", "t", template)
    space.source("m", occurred_at="at")
    space.load(f"at,utc\n2026-12-02 23:30,{local.astimezone(UTC).isoformat()}\n")
    offset = local.isoformat()[-6:]
    shown = f"2026-12-02 23:30:00 {local:%z} {offset} {local:%Z} {local.timestamp():.0f} %z"
    assert space.rows('select "at", occurred_at, shown, "offset", age from t') == [(local, local, shown, offset, 26)]


def test_a_day_whose_midnight_is_skipped_starts_at_its_first_instant(space):
    space.settings(timezone="America/Sao_Paulo")
    space.table({"id": "int", "v": "timestamp"})
    space.load("id,v\n1,2018-11-04\n2,2018-11-04 00:00\n")
    assert space.column("select v from t") == [datetime(2018, 11, 4, 3, tzinfo=UTC)]
    assert space.rejected() == [(3, "skipped_hour")]
