"""Judges a file's figures by those of its source's last files. Plain functions of numbers and times."""

import calendar
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from math import exp, log, sqrt
from statistics import median
from typing import Literal, NamedTuple

SMALL = 50
"""Fewer rows than this show nothing."""
FEWEST_FILES = 3
FILES_FOR_BLANKS = 10
_LEAST_RATIO, _SPREADS = 1.5, 3
"""How far off a count must be: by this factor, and by this many times the scatter of the last files."""
_RECENT, _WEEKS, _FILES_FOR_SCATTER, _TURN_DAYS = 7, 8, 56, 4
_WEEK, _MONTH, _QUARTER = timedelta(days=7), timedelta(days=31), timedelta(days=98)
_FILES_FOR_REMOVALS, _REMOVALS_RATIO, _LEAST_REMOVED, _LEAST_REMOVED_SHARE = 70, 3, 20, 0.02

Slots = Callable[[datetime], Hashable]
"""Says which files are alike, such as those of one weekday."""


class Count(NamedTuple):
    """How many rows a file had, and its time in the workspace's zone."""

    time: datetime
    rows: int


class Expected(NamedTuple):
    """The sizes that a file may have, likeliest first, and how far off it may be. See `_size`."""

    sizes: list[float]
    margin: float
    may_peak: bool = False

    @property
    def rows(self) -> int:
        return round(exp(self.sizes[0])) - 1

    def allows(self, rows: int) -> bool:
        is_near = any(abs(_size(rows) - size) <= self.margin for size in self.sizes)
        return is_near or max(rows, self.rows) < SMALL or (self.may_peak and rows > self.rows)


def _size(rows: int) -> float:
    """The logarithm of a count, so that differences are ratios."""
    return log(rows + 1)


def expected_rows(earlier: Sequence[Count], time: datetime, is_whole: bool = False) -> Expected | None:
    """What to expect of the file of this time: the last files' level, moved by its weekday. None if nobody can tell.

    `earlier` is oldest first. `is_whole` says that each file lists everything, so that its day hardly matters.
    """
    if len(earlier) < FEWEST_FILES:
        return None
    slots = None if is_whole else _slots([*(count.time for count in earlier[-2 * _RECENT :]), time])
    kept = max(sum(time - count.time < _QUARTER for count in earlier) if slots else 0, _FILES_FOR_SCATTER)
    times, sizes = zip(*((count.time, _size(count.rows)) for count in earlier[-kept:]), strict=True)
    levels, rise = list(sizes), 0.0
    if slots:
        rises = _rises(times, sizes, slots, time)
        if slots(time) not in rises:
            return None
        levels = [size - rises.get(slots(other), 0) for other, size in zip(times, sizes, strict=True)]
        rise = rises[slots(time)]
    errors = [levels[index] - median(levels[max(index - _RECENT, 0) : index]) for index in range(1, len(levels))]
    usual = median(levels[-_RECENT:]) + rise
    # With few weeks, the rises have taken up the scatter.
    is_young = slots is not None and time - times[0] < 3 * _WEEK
    steps = [later - before for before, later in pairwise(sizes)] if is_young else errors
    margin = max(log(_LEAST_RATIO), _SPREADS * _scatter(steps, exp(median(sizes)), exp(usual)))
    expected = Expected([usual], margin)
    if min(abs(level + rise - usual) for level in levels[-2:]) > margin > abs(levels[-1] - levels[-2]):
        # Two files in a row at a new level may have set it.
        expected.sizes.append(median(levels[-2:]) + rise)
    return _in_its_month(expected, time.date(), times[1:], errors) if slots else expected


def _slots(times: Sequence[datetime]) -> Slots | None:
    """Files go by weekday, and by the hour too if a day has several. None for weekly and rarer ones."""
    gap = timedelta(seconds=median((later - before).total_seconds() for before, later in pairwise(times)))
    if timedelta(minutes=1) < gap < timedelta(hours=18):
        return lambda time: (time.weekday(), time.hour)
    return datetime.weekday if gap <= timedelta(days=3) else None


def _rises(times: Sequence[datetime], sizes: Sequence[float], slots: Slots, now: datetime) -> dict[Hashable, float]:
    """How far each slot's files stand above the level of their weeks: Tukey's median polish of weeks by slots."""
    files = [
        ((now - time - timedelta.resolution) // _WEEK, slots(time), size)
        for time, size in zip(times, sizes, strict=True)
    ]
    files = [file for file in files if file[0] < _WEEKS]
    rises = _medians((slot, size) for _, slot, size in files)
    for _ in range(2):
        levels = _medians((week, size - rises[slot]) for week, slot, size in files)
        rises = _medians((slot, size - levels[week]) for week, slot, size in files)
    return rises


def _medians(pairs: Iterator[tuple[Hashable, float]]) -> dict[Hashable, float]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return {key: median(values) for key, values in groups.items()}


def _scatter(errors: Sequence[float], typical_rows: float, expected_rows: float) -> float:
    """The standard deviation of the errors, judged by their median so that a bad file does not widen it."""
    centre = median(errors)
    spread = 1.48 * median(abs(error - centre) for error in errors) * (1 + 3 / len(errors))
    # A small count scatters by chance alone, and a quiet day's more than the others'.
    return sqrt(max(spread**2, 1 / typical_rows) + max(1 / expected_rows - 1 / typical_rows, 0))


def _in_its_month(expected: Expected, day: date, times: Sequence[datetime], errors: Sequence[float]) -> Expected:
    """Allows for the peak or the lull that this day of the month had in the last months."""
    own = _places_in_month(day)
    if day - times[0].date() < _MONTH:
        # Until a month's turn has been seen, a peak there may be its way.
        return expected._replace(may_peak=min(own[:2]) < _TURN_DAYS)
    earlier = [
        (_places_in_month(time.date()), error) for time, error in zip(times, errors, strict=True) if time.date() != day
    ]
    seen = [[error for places, error in earlier if places[way] == place] for way, place in enumerate(own)]
    shifts = [median(found) if found else 0 for found in seen]
    peaks = [expected.sizes[0] + shift for shift in shifts if abs(shift) > 0.75 * expected.margin]
    # Where the calendar's days and the working days agree on a peak, a file without one is short.
    is_due = any(min(pair) > expected.margin for pair in (shifts[::2], shifts[1::2])) and min(map(len, seen)) > 1
    return expected._replace(sizes=peaks if is_due else [*expected.sizes, *peaks])


@lru_cache(maxsize=512)
def _places_in_month(day: date) -> tuple[int, int, int, int]:
    """How many days of its month are before and after a day, and how many working days, if it is one itself."""
    first, length = calendar.monthrange(day.year, day.month)
    works = [(first + number) % 7 < calendar.SATURDAY for number in range(length)]
    working = (sum(works[: day.day - 1]), sum(works[day.day :])) if works[day.day - 1] else (-1, -1)
    return day.day - 1, length - day.day, *working


def usual_removals(earlier: Sequence[int], removed: int, rows: int) -> int | None:
    """The most records that the last files removed, if this one removes far more. Else None."""
    if len(earlier) < FEWEST_FILES or removed < max(_LEAST_REMOVED, _LEAST_REMOVED_SHARE * rows):
        return None
    largest = sorted(earlier[-_FILES_FOR_REMOVALS:], reverse=True)
    # Over two months, what came only once is not usual, and a monthly purge is.
    most = largest[1] if len(largest) == _FILES_FOR_REMOVALS else largest[0]
    return most if removed > _REMOVALS_RATIO * most else None


class Blanks(NamedTuple):
    """Of a file's records, how many had no value in some field."""

    records: int
    blanks: int


def was_filled(earlier: Sequence[Blanks], file: Blanks) -> Literal["always", "often"] | None:
    """For a field that is blank throughout a file of some size, how it was filled in every one of the last files."""
    earlier = earlier[-FILES_FOR_BLANKS:]
    shares, rows_seen = list(_filled_shares(earlier)), sum(other.records for other in earlier)
    if file.blanks < file.records or min(file.records, rows_seen) < SMALL or len(shares) < FEWEST_FILES:
        return None
    if min(shares) >= 0.99:
        return "always"
    return "often" if min(shares) * file.records >= SMALL / 2 else None


def _filled_shares(files: Sequence[Blanks]) -> Iterator[float]:
    return (1 - file.blanks / file.records for file in files if file.records)
