"""Tells when Polars can run a schema's `pattern`, which is a Python regular expression, with the same result."""

import re
from functools import cache

import polars as pl

_ESCAPE = r"\\[dDwWsStnr.^$*+?()\[\]{}|\\/-]"
_SET = rf"\[\^?(?:{_ESCAPE}|(?!&&|--|~~|\|\|)[^\\\[\]])+\]"
_REPEAT = r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})\??(?![*+?{])"
_SHARED = re.compile(rf"(?:{_ESCAPE}|\\b|{_SET}|\((?:\?:|(?!\?))|{_REPEAT}|[^\\\[\](*+?{{}}])*+")
# Python 3.11 knows Unicode 14.
_RARER = r"[^ -~\t\n\r[\p{L}&&\p{Age=14.0}]]"


@cache
def is_shared(pattern: str) -> bool:
    """Whether a pattern has only syntax that Polars and Python both know."""
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.ComputeError:
        return False
    return bool(_SHARED.fullmatch(pattern))


def is_read_alike(pattern: str, text: pl.Series) -> pl.Series:
    """A mask of the texts on which Polars and Python agree. They differ on a final line break and rare characters."""
    is_alike = ~text.str.ends_with("\n")
    return is_alike & ~text.str.contains(_RARER) if re.search(r"\\[wWsSdDb]", pattern) else is_alike
