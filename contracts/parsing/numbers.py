"""Reduces numbers, with grouped digits and either decimal mark, to plain digits."""

import re

import polars as pl

from rowcall.contracts.columns.series import patched, per_distinct
from rowcall.contracts.parsing import Locale
from rowcall.contracts.parsing.currencies import GAPS, KNOWN

PLAIN = r"-?[0-9]+(?:\.[0-9]+)?"
DOTTED_DIGITS = r"[1-9][0-9]{0,2}\.[0-9]{3}"
DOT_OR_THOUSAND = f"-?{DOTTED_DIGITS}"
could_be_thousands = re.compile(DOT_OR_THOUSAND).fullmatch
_BESIDE_DIGITS = f"[-+(){GAPS}]*(?:{KNOWN}[-+(){GAPS}]*)?"
_GROUPED = f"[0-9]+(?:[.{GAPS}][0-9]{{3}})+"
COMMA_DECIMAL = (
    f"{_BESIDE_DIGITS}(?:(?:[0-9][0-9.]*|{_GROUPED}),(?:[0-9]{{1,2}}|[0-9]{{4,}}|-)|(?:0|{_GROUPED}),[0-9]{{3}})"
    + _BESIDE_DIGITS
)
"""A number or amount whose comma can only be a decimal mark. Python and Polars both read this pattern."""
SHORTENED_ID = r"^\s*[1-9](?:[.,][0-9]+)?[eE]\+[0-9]{2,3}\s*$"
"""Matches a long id that a spreadsheet has rounded, such as `1.23E+15`. A code such as `12E45` has no plus."""
SHORTENED_ADVICE = "is in a spreadsheet's shortened notation; export the column as text"
AMBIGUOUS = "?"
AMBIGUOUS_ADVICE = 'could have a decimal mark or a thousands mark; set `decimal_mark` to "." or "," on the source'


def plain_digits(text: pl.Series, locale: Locale) -> pl.Series:
    """Normalize each number to the form `-1234.5` or `1.2e3`. Null if it is not a number; `AMBIGUOUS` if unclear."""
    needs_reading = ~text.str.contains(f"^{PLAIN}$")
    if not locale.trusts_dot:
        needs_reading |= text.str.contains(f"^{DOT_OR_THOUSAND}$")
    return patched(text, needs_reading, lambda rows: per_distinct(rows, lambda texts: _read(texts, locale)))


def unmistakable(digits: pl.Series, locale: Locale) -> pl.Series:
    """Add a zero to numbers such as `1.234` where the dot could be read back as a thousands mark."""
    return digits if locale.trusts_dot else digits.str.replace(f"^({DOT_OR_THOUSAND})$", "${1}0")


def _read(text: pl.Series, locale: Locale) -> pl.Series:
    body, dot, comma = pl.col("body"), pl.col("dot"), pl.col("comma")
    signed = pl.col("text").str.strip_chars().str.replace("\u2212", "-", literal=True)
    # The dash of `100,-` or `100.-` stands for no cents, and is not a minus.
    signed = signed.str.replace(r"^\((.*)\)$|^(.*[^.,])-$", "-${1}${2}")
    if locale.decimal_mark == ".":
        chosen = dot
    elif locale.decimal_mark == ",":
        chosen = pl.coalesce(comma, dot)
    else:
        is_doubtful = body.str.contains(",", literal=True) | locale.doubtful_dot
        chosen = pl.when((dot != comma) & is_doubtful).then(pl.lit(AMBIGUOUS)).otherwise(pl.coalesce(dot, comma))
    sign = pl.when(pl.col("negative") & (chosen != AMBIGUOUS)).then(pl.lit("-")).otherwise(pl.lit(""))
    return (
        text.to_frame("text")
        .select(negative=signed.str.starts_with("-"), body=signed.str.replace("^[-+]", ""))
        .with_columns(dot=_reading(body, ".", ","), comma=_reading(body, ",", "."))
        .select(sign + chosen)
        .to_series()
    )


def _reading(body: pl.Expr, mark: str, grouping: str) -> pl.Expr:
    gap = f"[{grouping}{GAPS}]"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if grouping == "," else ""
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+{lakhs})"
    number = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,3}})?"
    fits = body.str.contains(f"^(?:{number}|{whole}[{mark}]-)$")
    digits = body.str.replace_all(gap, "").str.replace(",", ".", literal=True)
    return pl.when(fits).then(digits.str.replace(r"^\.", "0.").str.replace(r"\.-?($|[eE])", "${1}"))
