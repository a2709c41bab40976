"""Simulated feeds: each gives the times of its files, and how many rows a sound one has on average."""

import calendar
from collections.abc import Callable
from datetime import datetime, timedelta
from math import exp, pi, sin, sqrt
from typing import NamedTuple

START = datetime(2023, 1, 11)
OFFICE, SHOP = (1.15, 1.05, 1, 1, 0.85, 0.12, 0.04), (0.8, 0.8, 0.85, 0.9, 1.2, 1.7, 1.3)
HOLIDAYS = "office with holidays"
_DAYS_OFF = {(1, 1), (5, 1), (7, 4), (11, 11), (12, 24), (12, 25), (12, 26), (12, 31)}


def days(years, step=1):
    return [START + timedelta(days=number) for number in range(0, 365 * years, step)]


def age(time):
    return (time - START).days / 365


def days_left(time):
    return calendar.monthrange(time.year, time.month)[1] - time.day


def is_last_working_day(time):
    return all((time.weekday() + ahead) % 7 > 4 for ahead in range(1, days_left(time) + 1))


class Feed(NamedTuple):
    times: list[datetime]
    mean: Callable[[datetime], float]
    noise: float
    is_whole: bool = False

    def draw(self, random):
        """Each file's rows: its mean, with the day's own luck and the scatter of any count."""
        means = (self.mean(time) * exp(random.gauss(0, self.noise)) for time in self.times)
        return [max(round(random.gauss(mean, sqrt(mean) * (not self.is_whole))), 0) for mean in means]


def feeds(years):
    daily = days(years)
    return {
        "office weeks": Feed(daily, lambda time: 5000 * OFFICE[time.weekday()], 0.08),
        HOLIDAYS: Feed(daily, lambda t: 5000 * OFFICE[-1 if (t.month, t.day) in _DAYS_OFF else t.weekday()], 0.08),
        "shop with seasons": Feed(daily, lambda t: 900 * SHOP[t.weekday()] * (1 + 0.25 * sin(2 * pi * age(t))), 0.1),
        "trebling each year": Feed(daily, lambda time: 400 * SHOP[time.weekday()] * 3 ** age(time), 0.07),
        "month-end peaks": Feed(daily, lambda t: 4000 * OFFICE[t.weekday()] * (2.5 if days_left(t) < 2 else 1), 0.08),
        "peaks on the 1st and 15th": Feed(daily, lambda time: 2000 * (3 if time.day in (1, 15) else 1), 0.06),
        "working days, closing peak": Feed(
            [day for day in daily if day.weekday() < 5],
            lambda time: 3000 * (4 if is_last_working_day(time) else 1),
            0.08,
        ),
        "a new customer each year": Feed(daily, lambda time: 1000 * 1.8 ** int(age(time) + 0.5), 0.05),
        "growing snapshot": Feed(daily, lambda time: 80_000 * 1.4 ** age(time), 0.002, is_whole=True),
        "weekly": Feed(days(years, 7), lambda time: 20_000 * 1.2 ** age(time), 0.07),
        "monthly": Feed([day for day in daily if day.day == 1], lambda time: 9000 * 1.3 ** age(time), 0.06),
        "every six hours": Feed(
            [START + timedelta(hours=6 * number) for number in range(365 * years)],
            lambda time: 2000 * SHOP[time.weekday()] * (0.1, 0.6, 1.5, 1)[time.hour // 6],
            0.08,
        ),
        "small": Feed(daily, lambda time: 12 * SHOP[time.weekday()], 0.3),
        "erratic": Feed(daily, lambda _: 700, 0.6),
    }
