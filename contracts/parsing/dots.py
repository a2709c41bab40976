"""Tells what `1.234` means where a file may have decimal commas.

As the file's own text, it may be over a thousand. As a JSON number, or where a template wrote it, its dot is decimal.
Templates pass on only text, so the row's original shows which it was. A decimal dot is marked by one more zero.
Text that a lookup found comes from another file, so neither reading is safe.
"""

import re
from collections.abc import Sequence

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.jsontext import STRING
from rowcall.contracts.columns.series import joined, repeat, where
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.parsing import Locale, Origin
from rowcall.contracts.parsing.numbers import DOTTED_DIGITS

GROUPED = f"^([^0-9]*)({DOTTED_DIGITS})([^0-9]*)$"
"""Matches such digits, with any sign or currency around them."""
UNCLEAR_ADVICE = (
    "could have a thousands mark or a decimal dot, since the row or the template has its digits both ways; give the"
    " cell straight to arithmetic, as in `{{ msg.price | times: 1 }}`, with no `replace`, write constants unquoted, and"
    " declare a field that is looked up as a number"
)
_FOUND, _TEXT, _NUMBER = "\0found", " text ", " number "
_WITH_DOTS, _WITH_COMMA = r"[1-9][0-9]*(?:\.[0-9]+)*", "[1-9][0-9]*,[0-9]+"
_ANY_DIGITS = "[0-9][0-9.]*"


def with_found(originals: pl.Series, looked_up: Sequence[Column]) -> pl.Series:
    """The rows' originals, followed by any such digits that their lookups found, and whether as a text or a number."""
    found = [
        label + where(values.is_kind(kind), values.text).str.extract(GROUPED, 2) + ";"
        for values in looked_up
        for label, kind in ((_TEXT, Kind.STRING), (_NUMBER, Kind.NUMBER))
    ]
    return joined([originals, _FOUND, *found], originals.len()) if found else originals


def marked(text: pl.Series, originals: pl.Series, locale: Locale, origin: Origin) -> tuple[pl.Series, pl.Series]:
    """The texts with their decimal dots marked, and a mask of those that are unclear. `originals` are their rows."""
    is_grouped = text.str.contains(GROUPED)
    if not is_grouped.any():
        return text, repeat(False, text.len(), pl.Boolean)
    halves = where(is_grouped, originals).str.splitn(_FOUND, 2).struct.rename_fields(["row", "found"])
    rows = halves.struct.unnest().with_columns(text=where(is_grouped, text))
    row, found, digits = pl.col("row"), pl.col("found"), pl.col("text").str.extract(GROUPED, 2)

    def is_in(text: pl.Expr) -> pl.Expr:
        return text.str.extract_all(_WITH_DOTS).list.contains(digits)

    def is_found_as(label: str) -> pl.Expr:
        return found.fill_null("").str.contains(label + digits + ";", literal=True) & origin.may_be_made

    is_text, is_number = is_in(row), pl.lit(False)
    if locale.is_json:
        # An escape, such as \u00a3 for the pound sign, may end in a digit.
        row = row.str.replace_all(r"(?i)\\u002e", ".").str.replace_all(r"\\u[0-9A-Fa-f]{4}", " ")
        is_text, is_number = is_in(row.str.extract_all(STRING).list.join("")), is_in(row.str.replace_all(STRING, ""))
    is_number, is_foreign = is_number | is_found_as(_NUMBER), is_found_as(_TEXT)
    is_written = digits.is_in(pl.Series(re.findall(_WITH_DOTS, " ".join(origin.texts)), dtype=pl.String).implode())
    is_constant = is_written & origin.is_constant
    if "." in origin.texts:
        is_written |= row.str.extract_all(_WITH_COMMA).list.contains(digits.str.replace(".", ",", literal=True))
        # As `{{ msg.euros }}.{{ msg.cents }}` does, the dot may join two cells.
        is_written |= digits.str.split(".").list.set_difference(row.str.extract_all(_ANY_DIGITS)).list.len() == 0
    is_decimal = (~is_text & ~is_foreign & (is_number | origin.may_be_made)) | is_constant
    # With no `decimal_mark`, whatever is not marked is rejected as ambiguous.
    is_unclear = ~is_decimal & (is_foreign | (is_text & (is_number | is_written))) & (locale.decimal_mark == ",")
    masks = rows.select(is_decimal=is_decimal, is_unclear=is_unclear).fill_null(False)
    return where(masks["is_decimal"], rows["text"].str.replace(GROUPED, "${1}${2}0${3}"), text), masks["is_unclear"]
