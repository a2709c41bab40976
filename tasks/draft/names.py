"""Guesses from a sample's file name the pattern of later files' names, and a name for its dataset."""

import re

from rowcall.tasks.draft.file_dates import FileDate, file_date

_MONTHS = (
    "january|february|march|april|may|june|july|august|september|october|november|december"
    "|januar|februar|märz|mai|juni|juli|oktober|dezember"
)
_SHORT_MONTHS = "jan|feb|mar|apr|jun|jul|aug|sept?|o[ck]t|nov|de[cz]"
_STARTS, _ENDS = r"(?<![^\W\d_])", r"(?![^\W\d_])"
_PARTS = (
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    rf"{_STARTS}(?:{_MONTHS}){_ENDS}",
    # Alone, a short month may be a name or a word.
    rf"{_STARTS}(?:{_SHORT_MONTHS})(?=[-_ .]?[0-9])|(?:(?<=[0-9])|(?<=[0-9][-_ .]))(?:{_SHORT_MONTHS}){_ENDS}",
    # A short number that ends a word, as in s3 or covid19, is part of the word.
    rf"(?:{_STARTS}(?:t|q|w|kw|fy|week|part|page)?[0-9]+|[0-9]{{4,}}|0[0-9]+)(?:t[0-9]+)?z?(?![^\W_])",
    rf"(?<=[0-9])[qw][0-9]+|[0-9]+(?=(?:[qw][0-9]|{_MONTHS}|{_SHORT_MONTHS}))",
)
_PART = f"(?:{'|'.join(_PARTS)})"
_SERIAL = re.compile(f"(?i)(?<![0-9]){_PART}(?:[-_ .:+]?{_PART})*")


def series_pattern(name: str, date: FileDate | None) -> str:
    """A glob for this file and its successors, which differ in a date, month, time or counter."""
    return _glob(date.before) + date.placeholder + _glob(date.after) if date else _glob(name)


def series_name(name: str) -> str:
    """The file's name without its date, counter and suffix: the words that later files will share."""
    date = file_date(name)
    words = "_".join(_SERIAL.sub("_", part) for part in ((date.before, date.after) if date else (name,)))
    return re.sub(r"[\W_]*_[\W_]*", "_", re.sub(r"(?:\.\w{1,7})?\.(?:gz|zst|zip)$|\.[^.]*$", "", words))


def _glob(text: str) -> str:
    pieces, end = [], 0
    for serial in _SERIAL.finditer(text):
        pieces += [_escaped(text[end : serial.start()]), _wildcard(serial[0])]
        end = serial.end()
    return "".join([*pieces, _escaped(text[end:])])


def _wildcard(serial: str) -> str:
    """Returns a glob for a date or counter. It requires a digit if it can, so as not to match `orders_returned`."""
    if re.search(_PARTS[0], serial, re.IGNORECASE):
        return "*-*-*-*-*"
    if serial[0].isdigit():
        return "[0-9]*"
    return "*[0-9]*" if re.search("[0-9]", serial) else "*"


def _escaped(text: str) -> str:
    return re.sub(r"([*?\[{])", r"[\1]", text)
