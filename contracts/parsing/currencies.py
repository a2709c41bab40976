"""Finds and removes currency marks: the signs, codes and words that stand beside an amount."""

from collections.abc import Sequence

import polars as pl

from rowcall.contracts.columns.series import patched

GAPS = "'\u2019 \u00a0\u202f\u2009"
"""The spaces and apostrophes that may separate an amount's groups of digits, or the amount from its currency."""
# Codes recognised without being declared. Those that are also words (ALL, TOP) are left out; a field may list any.
_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|KWD|MXN|MYR|NGN"
    "|NOK|NZD|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_WORDS = r"zł|Kč|[Kk]r\.?|S?Fr\.|Ft|lei|Rs\.?|Rp|TL|[Ee]uros?|лв\.?|грн|руб\.?|円|元|원"  # noqa: RUF001
_SIGN = "[A-Z]{0,2}[$¢£¥฿\u20a0-\u20c0\uffe5]"
KNOWN = f"(?:{_SIGN}|{_CODES}|{_WORDS})"
_GAP = f"[{GAPS}]"
_OPENING, _CLOSING = "[-+(\u2212]?", "[-)]?"


def marks_in(text: pl.Series) -> pl.Series:
    """The currency mark of each amount, or null. Letters right before digits, as in EUR123, are taken for an id."""
    amount = f"{_OPENING}[0-9.,{GAPS}]*[0-9](?:[.,]-?)?{_CLOSING}"
    before = f"(?:({_SIGN}){_GAP}*|({KNOWN}){_GAP}+){amount}"
    groups = text.str.extract_groups(f"^{_OPENING}(?:{before}|{amount}{_GAP}*({KNOWN})){_CLOSING}$")
    return groups.struct.unnest().select(pl.coalesce(pl.all())).to_series()


def marks_left_in(text: pl.Series) -> pl.Series:
    """Like `marks_in`, but also finds a currency sign anywhere in a text that is no well-formed amount."""
    return marks_in(text).fill_null(text.str.extract(_SIGN, 0))


def without(text: pl.Series, marks: Sequence[str]) -> pl.Series:
    """Each amount without its currency, if that is one of `marks`, before or after it, in any letter case."""
    if not marks:
        return text
    mark = f"{_GAP}*{_one_of(marks)}{_GAP}*"
    pattern = f"^({_OPENING}){mark}|{mark}({_CLOSING})$"
    # Removing `Rs` from `Rs.500` would leave .500, so such text is left as it is unless `Rs.` is listed too.
    lowered = [word.lower() for word in marks]
    words = [word for word in marks if word[-1:].isalpha() and f"{word.lower()}." not in lowered]
    kept = "^[-0-9.]*$" + (rf"|^\s*{_OPENING}{_GAP}*{_one_of(words)}\." if words else "")
    return patched(text, ~text.str.contains(kept), lambda rows: rows.str.strip_chars().str.replace(pattern, "${1}${2}"))


def other_currency_advice(listed: Sequence[str]) -> str:
    remedy = "convert the amount, or if it is the same money, add its sign to the field's `currency`"
    return f"is not in {' or '.join(listed)}; {remedy}"


def _one_of(marks: Sequence[str]) -> str:
    return f"(?i:{'|'.join(map(pl.escape_regex, sorted(marks, key=len, reverse=True)))})"
