"""The dates in a source's path: `{date}`, and `{date:FORM}` with a strftime form such as `%m-%d-%Y`."""

import calendar
import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from rowcall.contracts.parsing.zones import zone_named

PLACEHOLDER = re.compile(r"\{date(?::([^{}]*))?\}")
_PIECE = re.compile(r"(\{date(?::[^{}]*)?\}|\*\*/?|\*|\?|\[[^\]]+\])")
_WILDCARDS = {"*": "[^/]*?", "**": ".*?", "**/": "(?:.*/)?", "?": "[^/]"}
_TOKEN = re.compile(r"%-?.?|.", re.DOTALL)
_SHORTHANDS = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%R": "%H:%M", "%h": "%b"}
_PLAIN_FORMS = ("%Y-%m-%d", "%Y%m%d")
MONTH_NAMES = (
    *("jan(?:uary?)?", "feb(?:ruary?)?", "mar(?:ch)?|märz?", "apr(?:il)?", "ma[yi]", "jun[ei]?", "jul[yi]?"),
    *("aug(?:ust)?", "sep(?:t|tember)?", "o[ck]t(?:ober)?", "nov(?:ember)?", "de[cz](?:ember)?"),
)
"""A pattern for each month's English and German names, long and short."""


class _Directive(NamedTuple):
    """How one part of a date is found: the `strptime` letter that reads it, a glob, and a regular expression."""

    letter: str
    glob: str
    regex: str


_DIGITS = {"y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "I": 2, "M": 2, "S": 2, "U": 2, "W": 2, "V": 2, "u": 1, "w": 1}
_DIRECTIVES = {
    **{f"%{letter}": _Directive(letter, "[0-9]" * size, f"[0-9]{{{size}}}") for letter, size in _DIGITS.items()},
    **{f"%-{letter}": _Directive(letter, "[0-9]*", f"[0-9]{{1,{size}}}") for letter, size in _DIGITS.items()},
    **{f"%{letter}": _Directive(letter, "[12][0-9][0-9][0-9]", "(?:19|20)[0-9]{2}") for letter in "YG"},
    **{f"%{letter}": _Directive("b", "[A-Za-z]*", f"(?i:{'|'.join(MONTH_NAMES)})") for letter in "bB"},
    **{f"%{letter}": _Directive(letter, "[A-Za-z]*", "[A-Za-z]{3,9}") for letter in "aA"},
    "%p": _Directive("p", "[AaPp][Mm]", "[AaPp][Mm]"),
    "%f": _Directive("f", "[0-9]*", "[0-9]{1,6}"),
    "%s": _Directive("s", "[0-9]*", "[0-9]{9,10}"),
    "%z": _Directive("z", "[Z+-]*", "Z|[+-][0-9]{2}:?[0-9]{2}"),
}
_PLAIN = _Directive("F", "[12]*[0-9]", "(?:19|20)[0-9]{2}(?:-[0-9]{2}-[0-9]{2}|[0-9]{4})")
_WEEKS, _WEEKDAYS = set("UWV"), set("uwaA")


@dataclass(frozen=True)
class PathDate:
    """The time that a path names: an instant, or the start of a day, a week, a month or a year."""

    start: datetime
    """With no offset, it is in the workspace's time zone."""
    days: int = 1
    """How many days it covers. It is 0 for a time of day."""

    def instant(self, timezone: str) -> datetime:
        return self.start.replace(tzinfo=self.start.tzinfo or zone_named(timezone)).astimezone(UTC)

    def touches(self, first: date, last: date) -> bool:
        """Whether any of its days, as the path writes them, is in a range."""
        return self.start.date() <= last and first <= (self.start + timedelta(days=max(self.days - 1, 0))).date()

    def covers(self, other: "PathDate") -> bool:
        return self.touches(other.start.date(), other.start.date()) if self.days else self == other

    def __str__(self) -> str:
        return str(self.start.date() if self.days else self.start)


class PathPattern:
    """A glob that may hold dates. Get one with `path_pattern`."""

    def __init__(self, text: str) -> None:
        self.text, self.glob, self._regex = text, "", ""
        self._parts: list[tuple[int, str]] = []
        """For each part of a date: the number of its placeholder, and its letter."""
        self._stars = 0
        pieces = _PIECE.split(text)
        for index, piece in enumerate(pieces):
            is_suffix = index == len(pieces) - 2 and text.endswith(".*")
            if placeholder := PLACEHOLDER.fullmatch(piece):
                self._add_date(index, placeholder[1])
            elif piece in ("*", "**", "**/") and not is_suffix:
                self._add(piece, f"(?P<star{self._stars}>{_WILDCARDS[piece]})")
                self._stars += 1
            else:
                self._add(piece, _WILDCARDS.get(piece, piece.replace("[!", "[^")) if index % 2 else re.escape(piece))
        self._letters = _letters(letter for _, letter in self._parts)

    def _add(self, glob: str, regex: str) -> None:
        self.glob, self._regex = self.glob + glob, self._regex + regex

    def _add_date(self, number: int, form: str | None) -> None:
        tokens = ["{date}"] if form is None else _tokens(form)
        for index, token in enumerate(tokens):
            if directive := _PLAIN if form is None else _DIRECTIVES.get(token):
                if _may_lack_its_zero(tokens, index):
                    directive = _Directive(directive.letter, "*[0-9]" if index else "[0-9]*", "[0-9]{1,2}")
                self._add(directive.glob, f"(?P<part{len(self._parts)}>{directive.regex})")
                self._parts.append((number, directive.letter))
            else:
                self._add(re.sub(r"([*?\[])", r"[\1]", token[-1]), re.escape(token[-1]))

    @property
    def is_dated(self) -> bool:
        return PLACEHOLDER.search(self.text) is not None

    @property
    def has_time(self) -> bool:
        return not self._letters.isdisjoint("HIs")

    def mistakes(self) -> Iterator[str]:
        """Why its dates cannot be read, if they cannot."""
        tokens = [token for form in PLACEHOLDER.findall(self.text) for token in _tokens(form)]
        letters = self._letters
        if unknown := [token for token in tokens if token[0] == "%" and token not in (*_DIRECTIVES, "%%")]:
            yield f"`{unknown[0]}` is no part of a date that a path can hold. Write one such as {{date:%m-%d-%Y}}."
        elif not self.is_dated or "s" in letters:
            return
        elif ("V" in letters) != ("G" in letters) and not {"Y", "m", "d"} <= letters:
            yield "An ISO week needs its own year: write %G with %V."
        elif letters.isdisjoint("YG"):
            yield "The date needs a year: add %Y or %y."
        elif "d" in letters and "m" not in letters:
            yield "The day needs a month: add %m. %M is the minute."
        elif not letters.isdisjoint("MS") and not self.has_time:
            yield "%M and %S are the minute and the second, and need the hour, %H. The month is %m."
        elif self.has_time and not _names_a_day(letters):
            yield "A time of day needs a whole date, with its day."
        elif "I" in letters and "p" not in letters:
            yield "%I counts twelve hours, and needs %p. For 24 hours write %H."

    def date_in(self, path: str) -> PathDate | None:
        """The date of a path that fits the pattern. None if it does not fit, or has no real date."""
        match = re.fullmatch(self._regex, path) if self._parts else None
        if match is None:
            return None
        by_placeholder: dict[int, dict[str, str]] = {}
        for index, (number, letter) in enumerate(self._parts):
            by_placeholder.setdefault(number, {}).update(_as_numbers(letter, match[f"part{index}"]))
        # Where placeholders disagree, as a month's folder and its file may, the fullest and then the first counts.
        fullest_first = sorted(by_placeholder.values(), key=len, reverse=True)
        return _read(dict(ChainMap(*fullest_first)))

    def date_in_end(self, path: str) -> PathDate | None:
        """Like `date_in`, for a file that may be in another folder than the pattern's."""
        for tail in self._tails():
            if tail._letters == self._letters:
                depth = tail.glob.count("/") + 1
                if found := tail.date_in(path) or tail.date_in("/".join(path.split("/")[-depth:])):
                    return found
        return None

    def stars_in(self, path: str) -> tuple[str, ...] | None:
        """What each `*` but a final `.*` stands for in a path. None if it is no fit, its fixed folders aside."""
        tail = next(tail for tail in self._tails() if "/" not in tail.glob or re.match(r"[^/]*[*?\[]", tail.glob))
        match = re.fullmatch(f"(?:.*/)??{tail._regex}", path)
        return tuple(match[f"star{index}"] for index in range(tail._stars)) if match else None

    def _tails(self) -> Iterator["PathPattern"]:
        """The pattern, and then the same without its first folder, and so on."""
        split = PLACEHOLDER.sub(lambda match: _expanded(match[0]).replace("/", "}/{date:"), self.text).split("/")
        return (path_pattern("/".join(split[start:])) for start in range(len(split)))

    def spellings(self, day: date) -> list[str]:
        """The pattern with a day written in its placeholders, in each way that they allow."""
        start = datetime.combine(day, time(), UTC)

        def spelled(plain: str) -> str:
            return PLACEHOLDER.sub(lambda match: start.strftime(match[1] or plain), self.text)

        return list(dict.fromkeys(map(spelled, _PLAIN_FORMS)))

    def date_of(self, day: date) -> PathDate:
        """The date of the path that is spelled for a day, such as that day's month."""
        found = _read({letter: day.strftime(f"%{letter}") for letter in self._letters})
        assert found is not None
        return found


@lru_cache(maxsize=256)
def path_pattern(text: str) -> PathPattern:
    return PathPattern(text)


def _expanded(form: str) -> str:
    return re.sub("%.", lambda match: _SHORTHANDS.get(match[0], match[0]), form)


def _tokens(form: str) -> list[str]:
    # A `Z` right after a time says that the time is in UTC.
    return _TOKEN.findall(re.sub("(?<=%[HMSf])Z", "%z", _expanded(form)))


def _may_lack_its_zero(tokens: list[str], index: int) -> bool:
    """Whether a token is a day or a month that stands apart, as in 3-5-2020, so that one digit can be read too."""
    is_apart = sum(token in _DIRECTIVES for token in tokens[max(index - 1, 0) : index + 2]) == 1
    return is_apart and tokens[index] in ("%d", "%m") and "%d" in tokens


def _letters(letters: Iterator[str]) -> set[str]:
    """The parts of a date that these directives give, with one letter for all ways to write a year or a month."""
    return set("".join({"F": "Ymd", "b": "m", "y": "Y"}.get(letter, letter) for letter in letters))


def _names_a_day(letters: set[str]) -> bool:
    return not letters.isdisjoint("dj") or bool(letters & _WEEKS and letters & _WEEKDAYS)


def _as_numbers(letter: str, text: str) -> dict[str, str]:
    """One directive's text, under the letters that `_letters` gives."""
    if letter == "F":
        digits = text.replace("-", "")
        return {"Y": digits[:4], "m": digits[4:6], "d": digits[6:]}
    if letter == "b":
        return {"m": next(str(n) for n, name in enumerate(MONTH_NAMES, 1) if re.fullmatch(name, text, re.IGNORECASE))}
    return {"Y": str(datetime.strptime(text, "%y").year)} if letter == "y" else {letter: text}


def _read(parts: dict[str, str]) -> PathDate | None:
    """The date that these parts make, by their `strptime` letters. None if there is no such date."""
    if "s" in parts:
        return PathDate(datetime.fromtimestamp(int(parts["s"]), UTC), 0)
    letters = set(parts)
    if {"Y", "m", "d"} <= letters:
        parts = {letter: text for letter, text in parts.items() if letter not in (*_WEEKS, *_WEEKDAYS, "G", "j")}
    elif letters & _WEEKS and not letters & _WEEKDAYS:
        parts = parts | {"w": "0" if "U" in letters else "1"}
    try:
        start = datetime.strptime(" ".join(parts.values()), " ".join(f"%{letter}" for letter in parts))
    except ValueError:
        return None
    if not letters.isdisjoint("HI"):
        return PathDate(start, 0)
    if _names_a_day(letters) or letters & _WEEKS:
        return PathDate(start, 1 if _names_a_day(letters) else 7)
    in_year = 365 + calendar.isleap(start.year)
    return PathDate(start, calendar.monthrange(start.year, start.month)[1] if "m" in letters else in_year)
