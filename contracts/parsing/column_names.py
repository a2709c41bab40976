"""Normalizes the column names in files, and tells a name from a value."""

import re
import unicodedata

INVISIBLE = (
    "\u00ad\u061c\u180e\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2061\u2062\u2063\u2064\u2066\u2067\u2068\u2069\ufeff"
)
_WITHOUT_INVISIBLE = dict.fromkeys(map(ord, INVISIBLE))
_LONGEST_NAME = 64
_MOST_DIGITS = 4


def visible(name: str) -> str:
    """A name without zero-width or direction marks, and with accents composed, so that look-alikes are equal."""
    return unicodedata.normalize("NFC", name.translate(_WITHOUT_INVISIBLE))


def is_name(text: str) -> bool:
    """Whether text looks like a column name, rather than an address, a number, a date or a long code."""
    digits, letters = sum(map(str.isdigit, text)), sum(map(str.isalpha, text))
    is_wordy = 0 < letters >= digits <= _MOST_DIGITS
    return is_wordy and len(text) <= _LONGEST_NAME and not re.search(r".@|://|^\d", text)
