"""Time zones, by the rules of the installed `tzdata` package.

Polars has rules of its own, frozen when it was built, and `ZoneInfo(name)` prefers the system's. Neither is used.
"""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from rowcall.contracts.columns.series import counting, looked_up

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
# Python's dates end at the years 1 and 9999, and an offset must not push one past them.
_FIRST_DAY, _LAST_DAY = (datetime(1, 1, 3) - _EPOCH).days, (datetime(9999, 12, 28) - _EPOCH).days


class _Rule(NamedTuple):
    offset: int
    """Seconds ahead of UTC."""
    abbreviation: str


@cache
def zone_names() -> frozenset[str]:
    return frozenset(files("tzdata").joinpath("zones").read_text().split())


@cache
def zone_named(name: str) -> ZoneInfo:
    """The time zone for one of `zone_names`."""
    with files("tzdata").joinpath("zoneinfo", *name.split("/")).open("rb") as file:
        return ZoneInfo.from_file(file, name)


def local_times(instants: pl.Series, zone: str) -> pl.DataFrame:
    """Convert UTC instants to the zone: a frame of the `local` time, and the `offset` and `abbreviation` then."""
    utc = instants.dt.replace_time_zone(None)
    return _rules(utc, zone, are_local=False).with_columns(local=pl.lit(utc) + pl.duration(seconds="offset"))


def instants_of(local: pl.Series, zone: str) -> pl.Series:
    """Convert local times to UTC. One that the clocks repeat or skip takes the offset from before the change."""
    offsets = _rules(local, zone, are_local=True)
    return offsets.select((pl.lit(local) - pl.duration(seconds="offset")).dt.replace_time_zone("UTC")).to_series()


def _rules(moments: pl.Series, zone: str, are_local: bool) -> pl.DataFrame:
    """The `offset` and `abbreviation` for each moment. zoneinfo is asked about each distinct day, not each row."""
    seconds = moments.dt.epoch("us") // 1_000_000
    days = (seconds // _DAY).clip(_FIRST_DAY, _LAST_DAY)
    distinct = days.drop_nulls().unique()
    changes = [_change_on(day, zone, are_local) for day in distinct]
    schema = {"offset": pl.Int64, "abbreviation": pl.String}
    rules = pl.DataFrame([rule for _, *pair in changes for rule in pair], schema, orient="row")
    places = looked_up(days, distinct, counting(distinct.len()), pl.UInt32)
    is_after = seconds >= pl.Series([second for second, _, _ in changes], dtype=pl.Int64).gather(places)
    return rules.gather(places * 2 + is_after)


@lru_cache(maxsize=2**16)
def _change_on(day: int, zone: str, is_local: bool) -> tuple[int, _Rule, _Rule]:
    """The second at which the zone's rule changes that day (at most once), and the rules before and after."""

    def rule(second: int) -> _Rule:
        moment, tzinfo = _EPOCH + timedelta(seconds=second), zone_named(zone)
        local = moment.replace(tzinfo=tzinfo) if is_local else moment.replace(tzinfo=UTC).astimezone(tzinfo)
        return _Rule((local.utcoffset() or timedelta()) // timedelta(seconds=1), local.tzname() or "")

    seconds = range(day * _DAY, (day + 1) * _DAY)
    before, after = rule(seconds[0]), rule(seconds[-1])
    passed = 0 if before == after else bisect_left(seconds, True, key=lambda second: rule(second) == after)
    return seconds[passed], before, after
