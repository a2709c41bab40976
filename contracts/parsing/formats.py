"""Turns date and time formats, in brace tokens or strftime, into regular expressions with named groups."""

import re
from functools import lru_cache

import polars as pl

OFFSET = r"(?P<offset>z|utc|gmt|(?:utc|gmt)?[-+][0-9]{2}(?::?[0-9]{2})?)"
_SHORT = "[0-9]{1,2}"
# For each token: the part of a date that it reads, its pattern, and its pattern when it is next to other digits.
_PARTS = {
    "YYYY": ("year", "[0-9]{4}", "[0-9]{4}"),
    "YY": ("year", "[0-9]{2}", "[0-9]{2}"),
    **dict.fromkeys(("M", "0M"), ("month", _SHORT, "[0-9]{2}")),
    **dict.fromkeys(("Mshort", "Mfull"), ("month", "[a-z]{3,9}", "[a-z]{3,9}")),
    **dict.fromkeys(("D", "0D"), ("day", _SHORT, "[0-9]{2}")),
    **dict.fromkeys(("h24", "h12"), ("hour", _SHORT, "[0-9]{2}")),
    "m": ("minute", _SHORT, "[0-9]{2}"),
    "s": ("second", _SHORT, "[0-9]{2}"),
    **dict.fromkeys(("am", "AM"), ("half", r"[ap]\.?m\.?", r"[ap]\.?m\.?")),
    "%f": ("fraction", "[0-9]{1,9}", "[0-9]{1,9}"),
}
_DATE_CODES = {"Y": "YYYY", "y": "YY", "m": "M", "d": "D", "e": "D", "b": "Mshort", "h": "Mshort", "B": "Mfull"}
_TIME_CODES = {"H": "h24", "k": "h24", "I": "h12", "l": "h12", "M": "m", "S": "s", "p": "AM", "P": "am"}
_STRFTIME = _DATE_CODES | _TIME_CODES
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}
_FIXED = {"%%": "%", "%a": "[a-z]{3,9}", "%A": "[a-z]{3,9}", "%z": OFFSET, "%Z": OFFSET}
_TOKEN = re.compile(r"\{(\w*)\}|%[-_0:]?(.?)|(\s+)|(.)", re.DOTALL)

DATE_PARTS = frozenset({"year", "month", "day"})
TIME_PARTS = frozenset({"hour"})


@lru_cache(maxsize=256)
def pattern_of(form: str, needs: frozenset[str]) -> str:
    """The regular expression for a format. Raises ValueError if the format is wrong or lacks a part in `needs`."""
    tokens = _tokens(re.sub("%.", lambda code: _SHORTHANDS.get(code[0], code[0]), form))
    parts = [_PARTS[token][0] for token in tokens if token in _PARTS]
    if missing := sorted(needs - set(parts)):
        raise ValueError(f"the format has no {' and no '.join(missing)}")
    if len(set(parts)) < len(parts) or tokens.count(OFFSET) > 1:
        raise ValueError("the format names one part twice")
    is_digits = [token in _PARTS and _PARTS[token][1].startswith("[0-9]") for token in tokens]
    for index, token in enumerate(tokens):
        if token in _PARTS:
            part, loose, tight = _PARTS[token]
            is_packed = any(is_digits[max(index - 1, 0) : index] + is_digits[index + 1 : index + 2])
            tokens[index] = f"(?P<{part}>{tight if is_packed else loose})"
    return f"(?i)^{''.join(tokens)}$"


def has_time(form: str) -> bool:
    try:
        return "?P<hour>" in pattern_of(form, frozenset())
    except ValueError:
        return False


def _tokens(form: str) -> list[str]:
    tokens = []
    for match in _TOKEN.finditer(form.strip()):
        brace, code, gap, char = match.groups()
        if gap or char:
            tokens.append(r"\s*" if gap else f"(?:{pl.escape_regex(char)})")
        elif f"%{code}" in _FIXED:
            tokens.append(_FIXED[f"%{code}"])
        elif (token := brace if code is None else _STRFTIME.get(code, f"%{code}")) in _PARTS:
            tokens.append(token)
        else:
            known = " ".join(f"{{{name}}}" for name in _PARTS if name != "%f")
            raise ValueError(f"`{match[0]}` is not a date or time token; use strftime or {known}")
    return tokens
