"""Guesses the form of the date in a sample's name, for the `{date}` of a drafted path."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rowcall.contracts.parsing.path_dates import MONTH_NAMES, path_pattern

_PARTS = {
    "Y": "(?:19|20)[0-9]{2}",
    "m": "0[1-9]|1[0-2]",
    "d": "0[1-9]|[12][0-9]|3[01]",
    "-m": "0?[1-9]|1[0-2]",
    "-d": "0?[1-9]|[12][0-9]|3[01]",
    "b": rf"(?<![^\W\d_])(?i:{'|'.join(MONTH_NAMES)})(?![^\W\d_])",
    "G": "(?:19|20)[0-9]{2}",
    "V": "0[1-9]|[1-4][0-9]|5[0-3]",
    "H": "[01][0-9]|2[0-3]",
    "M": "[0-5][0-9]",
    "S": "[0-5][0-9]",
}
_GAPS = ("-", "_", ".", " ")
_PLAIN = ("%Y-%m-%d", "%Y%m%d")
_NESTED = ("%Y/%m/%d", "year=%Y/month=%m/day=%d", "%Y/%m", "year=%Y/month=%m")


def _joined(gaps: Sequence[str], *orders: str) -> list[str]:
    return [gap.join(f"%{part}" for part in order.split()) for order in orders for gap in gaps]


# Each list has the likelier forms first.
_DAYS = [
    *_joined((*_GAPS, ""), "Y m d"),
    *_joined(".", "d m Y"),
    *_joined((*_GAPS, ""), "m d Y", "d m Y", "d b Y", "Y b d", "b d Y"),
    *_joined(".", "-d -m Y"),
    *_joined(_GAPS, "-m -d Y", "-d -m Y", "-d b Y", "b -d Y"),
    *_joined(_GAPS, "Y -m -d"),
    "%b %-d, %Y",
    *(form for form in _NESTED if "%d" in form),
]
_WEEKS_AND_MONTHS = [
    *(f"%G{gap}W%V" for gap in (*_GAPS, "")),
    *_joined((*_GAPS, ""), "Y m", "b Y", "Y b"),
    *_joined(_GAPS, "m Y"),
    *(form for form in _NESTED if "%d" not in form),
]
_TIMES = [before + time for time in _joined(("", ":", *_GAPS[:3]), "H M S", "H M") for before in ("T", "", *_GAPS)]


class FileDate(NamedTuple):
    """The date in a name: the text around it, and its strftime form."""

    before: str
    form: str
    after: str
    other_form: str | None = None
    """The form with the day and the month swapped, if the name fits that as well."""

    @property
    def placeholder(self) -> str:
        return "{date}" if self.form in _PLAIN else f"{{date:{self.form}}}"


def inbox_name(sample: Path) -> str:
    """The sample's path inside the inbox: its name, and its folders too if only they have a date."""
    folders = sample.absolute().parent.parts
    for form in _NESTED:
        if re.fullmatch(_regex(form), folder := "/".join(folders[-1 - form.count("/") :])):
            break
    else:
        folder = folders[-1]
    is_dated = (date := file_date(folder)) and not date.after and not re.search("[^\\W\\d]$", date.before)
    return f"{folder}/{sample.name}" if is_dated and not file_date(sample.name) else sample.name


def sample_date(sample: Path, order: str | None) -> FileDate | None:
    """The date in the sample's `inbox_name`, judged together with the names beside it."""
    name, folder = inbox_name(sample), sample.absolute().parent
    if name == sample.name:
        return file_date(name, [other.name for other in folder.glob("*")], order)
    return file_date(name, [f"{other.name}/{sample.name}" for other in folder.parent.glob("*")], order)


def file_date(name: str, siblings: Sequence[str] = (), order: str | None = None) -> FileDate | None:
    """The date in a name, if it has one.

    Whether the day or the month is first is settled by the names of `siblings`, and else guessed from `order`.
    """
    found = next(_readings(name, _DAYS), None) or next(_readings(name, _WEEKS_AND_MONTHS), None)
    if found is None or not (swap := re.match("(%-?[dm])(.?)(%-?[dm])", found.form)):
        return found
    swapped = found._replace(form=swap[3] + swap[2] + swap[1] + found.form[swap.end() :])
    series = [other for other in {name, *siblings} if other.startswith(found.before) and other.endswith(found.after)]
    fits, swapped_fits = (sum(_fits(reading, other) for other in series) for reading in (found, swapped))
    if fits != swapped_fits:
        return found if fits > swapped_fits else swapped
    if order and order[0] != swap[1][-1]:
        found, swapped = swapped, found
    return found._replace(other_form=swapped.form)


def _readings(name: str, forms: Sequence[str]) -> Iterator[FileDate]:
    is_day = forms is _DAYS
    for form in forms:
        # Digits that follow a day may be its time, and digits near a month may be a day or a longer number.
        edges = ("(?<![0-9])", "(?=(?:[0-9]{4}|[0-9]{6})?(?![0-9]))")
        start, end = edges if is_day else ("(?<![0-9])(?<![0-9][-_. ])", "(?![-_. ]?[0-9])")
        if match := re.search(start + _regex(form) + end, name):
            found = FileDate(name[: match.start()], form, name[match.end() :])
            if _fits(found, name):
                yield _with_time(found) if is_day else found


def _with_time(found: FileDate) -> FileDate:
    """Takes in the time of day that follows the date. Digits that start with 00 are more likely a counter."""
    for form in _TIMES if not re.match("[-_. ]?00", found.after) else ():
        if match := re.match(_regex(form) + "(Z(?![a-zA-Z]))?(?![0-9])", found.after):
            return FileDate(found.before, found.form + form + (match[1] or ""), found.after[match.end() :])
    return found


def _fits(found: FileDate, name: str) -> bool:
    text = name.removeprefix(found.before).removesuffix(found.after)
    return path_pattern(found.placeholder).date_in(text) is not None


def _regex(form: str) -> str:
    return re.sub(r"%(-?.)|.", lambda match: f"(?:{_PARTS[match[1]]})" if match[1] else re.escape(match[0]), form)
