"""The regular expressions that Polars reads just as Python does."""

import re
from functools import cache

import polars as pl

_ESCAPE = r"\\[dDwWsStnr.^$*+?()\[\]{}|\\/-]"
_SET = rf"\[\^?(?:{_ESCAPE}|(?!&&|--|~~|\|\|)[^\\\[\]])+\]"
_REPEAT = r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})\??(?![*+?{])"
_SHARED = re.compile(rf"(?:{_ESCAPE}|\\b|{_SET}|\((?:\?:|(?!\?))|{_REPEAT}|[^\\\[\](*+?{{}}])*+")


@cache
def is_shared(pattern: str) -> bool:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.ComputeError:
        return False
    return bool(_SHARED.fullmatch(pattern))


def is_read_alike(pattern: str, text: pl.Series) -> pl.Series:
    """The two differ on Unicode's letters and spaces, and on whether `$` matches before a last line break."""
    return ~text.str.contains("[^ -~]") if re.search(r"\\[wWsSdDb]", pattern) else ~text.str.ends_with("\n")
