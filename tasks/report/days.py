"""A source's calendar: how each day's files fared, and the days on which a file was due but none came."""

from calendar import SATURDAY, monthrange
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

import polars as pl

from rowcall.connectors.warehouse.stores.revisions import CORRECTED, DISMISSED, LOADED, NEW
from rowcall.contracts.definitions.source import Source
from rowcall.tasks.report import wording
from rowcall.tasks.report.files import FileLog
from rowcall.tasks.report.period import Period, are_history

STATUSES = {
    "loaded": "Loaded",
    "warned": "Loaded with a warning",
    "rejected": "Some rows rejected",
    "refused": "File refused",
    "missing": "File missing",
    "withdrawn": "Taken back or dismissed",
    "none": "No file due",
}
_WORST_FIRST = pl.Enum(["refused", "rejected", "warned", "loaded", "withdrawn"])
_MOST_MONTHS, _MOST_SPANS, _FILES_FOR_DELAY, _LONGEST_DELAY = 25, 8, 7, 7
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Calendar:
    statuses: dict[date, str]
    """Of every day of the period, in order."""

    @property
    def counts(self) -> Counter[str]:
        return Counter(self.statuses.values())

    @property
    def months(self) -> list[list[date]]:
        """The months to draw, each with all its days."""
        months = list(dict.fromkeys((day.year, day.month) for day in self.statuses))[-_MOST_MONTHS:]
        return [_days(date(*month, 1), date(*month, monthrange(*month)[1])) for month in months]

    def listed(self, status: str) -> str:
        """The last days with a status, in words, with those in a row as one."""
        spans = [list(days) for found, days in groupby(self.statuses, self.statuses.get) if found == status]
        words = [" to ".join(map(wording.day, dict.fromkeys((days[0], days[-1])))) for days in spans[-_MOST_SPANS:]]
        earlier = sum(map(len, spans[:-_MOST_SPANS]))
        return "; ".join(words) + (f"; and {earlier:,} earlier" if earlier else "")


def file_statuses(log: FileLog) -> pl.DataFrame:
    """Each revision with its `status`. One that a later content of its path replaced is left out."""
    rejecting = log.rows.filter(pl.col("rejected") > 0)["revision"]
    warning = log.last_loads.filter(pl.col("warnings").list.len() > 0)["revision"]
    refused = log.last_tries.filter(~pl.col("is_committed"))["revision"]
    revision, state = pl.col("revision"), pl.col("state")
    status = (
        pl.when((state == NEW) & revision.is_in(refused.implode()))
        .then(pl.lit("refused"))
        .when(~state.is_in([NEW, LOADED]))
        .then(pl.lit("withdrawn"))
        .when(revision.is_in(rejecting.implode()))
        .then(pl.lit("rejected"))
        .when(revision.is_in(warning.implode()))
        .then(pl.lit("warned"))
        .otherwise(pl.lit("loaded"))
    )
    is_last_of_day = revision == revision.max().over("source", "file", "day")
    is_replaced = (state == CORRECTED) | (state.is_in([NEW, DISMISSED]) & ~is_last_of_day)
    return log.revisions.filter(~is_replaced).with_columns(status=status.cast(_WORST_FIRST))


def calendar_of(files: pl.DataFrame, source: Source | None, period: Period, today: date) -> Calendar:
    """`files` are the source's own. One that is no longer defined misses none."""
    worst = dict(files.sort("status").unique("day", keep="first").select("day", "status").rows())
    missing = set(_missing_days(files, source, period, today)) if source and source.path and worst else set()
    days = _days(period.first, period.last)
    return Calendar({day: worst.get(day, "missing" if day in missing else "none") for day in days})


def _days(first: date, last: date) -> list[date]:
    return [first + number * _DAY for number in range((last - first).days + 1)]


def _usual_delay(files: pl.DataFrame) -> int:
    """How many days after its date a file comes. Those of the first day say nothing, and then one is assumed."""
    last = files.filter(pl.col("arrived_on") > pl.col("arrived_on").min()).sort("day").tail(_FILES_FOR_DELAY)
    delays = (last["arrived_on"] - last["day"]).dt.total_days().clip(0, _LONGEST_DELAY)
    return int(min(delays, default=1))


def _share_in_first_week(day: date, filled: Counter[int], days: int) -> float:
    """How likely a file is on a weekday that has not come round before: as on any day, but weekends may be off."""
    is_off = day.weekday() >= SATURDAY and max(filled) < SATURDAY
    return 0 if is_off else filled.total() / days


def _missing_days(files: pl.DataFrame, source: Source, period: Period, today: date) -> Iterator[date]:
    """The days with no file, where that weekday mostly has one or `expect_every` has run out."""
    sent = set(files["day"])
    span = _days(max(min(sent), min(period.first, max(sent)) - timedelta(weeks=52)), max(sent))
    weekdays, filled = Counter(map(date.weekday, span)), Counter(day.weekday() for day in span if day in sent)
    last_due = max(sent) if are_history(files) else max(*sent, today - (_usual_delay(files) + 1) * _DAY)
    previous = max((day for day in sent if day < period.first), default=None)
    for day in _days(period.first, min(period.last, last_due)):
        if day in sent:
            previous = day
        elif previous:
            others = weekdays[day.weekday()] - (day <= span[-1])
            usual = filled[day.weekday()] / others if others > 0 else _share_in_first_week(day, filled, len(span))
            is_late = source.expect_every is not None and day - previous > source.expect_every
            if is_late or (len(sent) > 1 and usual > 0.5):
                yield day
