"""Tells what `1.234` means where a file may have decimal commas.

As the file's own text, it may be over a thousand. As a JSON number, or where a template wrote it, its dot is decimal.
"""

from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.jsontext import STRING
from rowcall.contracts.columns.series import repeat, where
from rowcall.contracts.parsing import Locale
from rowcall.contracts.parsing.numbers import DOT_OR_THOUSAND

UNCLEAR_ADVICE = (
    "could have the file's thousands mark, or the dot that `replace` made of a comma; drop that `replace`, and let"
    ' `decimal_mark: ","` on the source read the comma'
)


class Dots(NamedTuple):
    is_decimal: pl.Series
    is_unclear: pl.Series
    """Where the row has the digits both with a dot and with a comma, and a template turns commas into dots."""


def judge_dots(text: pl.Series, originals: pl.Series, locale: Locale) -> Dots:
    """Judges the values that are spelled like `1.234`, by their rows' `originals`. Both masks are false for others."""
    is_grouped = text.str.contains(f"^{DOT_OR_THOUSAND}$")
    if not is_grouped.any():
        return Dots(none := repeat(False, text.len(), pl.Boolean), none)
    row, digits = pl.col("row"), pl.col("digits").str.strip_prefix("-")
    is_decimal = ~row.str.contains(digits, literal=True)
    if locale.is_json:
        is_decimal |= row.str.replace_all(STRING, "").str.extract_all("[0-9.]+").list.contains(digits)
    has_comma = row.str.contains(digits.str.replace(".", ",", literal=True), literal=True)
    masks = pl.DataFrame({"row": where(is_grouped, originals), "digits": text}).select(
        is_decimal=is_decimal, is_unclear=~is_decimal & has_comma & locale.commas_become_dots
    )
    return Dots(*masks.fill_null(False))
