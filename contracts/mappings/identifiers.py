"""The identifiers that mappings write for entities: their keys, how they are normalized, and their hashes."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import polars as pl
import polars_hash

from rowcall.contracts.columns.series import patched, per_distinct, where
from rowcall.contracts.definitions.builtin import IDENTIFICATIONS, IDENTIFIERS

# The keys for an identifier's uri, type and value, in each of the two lists that templates write. The usual is first.
SPELLINGS = {
    IDENTIFIERS: (("uri", "system"), ("type", "id_type"), ("value", "id_number")),
    IDENTIFICATIONS: (("uri", "system"), ("id_type", "type"), ("id_number", "value")),
}
COUNTRY = "country"
PARTS = ("uri", "id_type", "id_number")
"""What every identifier has."""
ALL_PARTS = (*PARTS, COUNTRY)
"""What tells identifiers apart. The country is null for most."""
COMPACT_PARTS = pl.Schema(dict.fromkeys(("uri", "id_type", COUNTRY), pl.Categorical()))
"""The types of those parts in memory: categorical, since a batch has few distinct values of them."""

_NO_VALUE = (
    r"n/?a|n\.a\.?|null|nil|none|nan|unknown|unk|undefined|tbd|tba|blank|empty|missing|pending|declined|refused"
    r"|not[ _-]?(?:available|applicable|provided|given|known|set)"
)
_FROM_PROGRAMS = r"\\N|-1|\[object Object\]|#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NULL!|NUM!)"
_MARK = r"[\s\pP[:punct:]]"
_FILLER = rf"[0{_MARK}]*|{_MARK}*(?:(?:x{_MARK}*){{3,}}|(?:9{_MARK}*){{9,}})"
_NO_EMAIL = r"(?:none|unknown|declined|refused|no[._-]?e?-?mail)@.*|(?:no|n/?a)@(?:e?mail|none|no|na)\.[a-z]+"
_PLACEHOLDER = rf"(?i)^(?:[(<\[]?(?:{_NO_VALUE})[)>\]]?|{_FROM_PROGRAMS}|{_FILLER}|{_NO_EMAIL})$"
_NAMIBIA = "NA"
NOT_PLAIN = "[^ -~]"
"""Matches every value that `normalized` may change, once it is trimmed."""
# White space and the separators from 1C to 1F are left, since they may stand between the parts of a value.
_INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\x01-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]"


def normalized(texts: pl.Series) -> pl.Series:
    """Texts without padding or invisible characters, in one Unicode form."""

    def mended(rows: pl.Series) -> pl.Series:
        visible = rows.str.replace_all(_INVISIBLE, "").str.replace_all(r"\p{Zs}", " ")
        return visible.str.replace_many(_plain_forms()).str.normalize("NFC")

    return patched(texts, texts.str.contains(NOT_PLAIN), mended).str.strip_chars()


@cache
def _plain_forms() -> dict[str, str]:
    """The plain form of each wide or narrow character and Latin ligature. All of NFKC would also make 10² into 102."""
    characters = map(chr, (*range(0xFB00, 0xFB07), *range(0xFF01, 0xFFEF)))
    return {character: unicodedata.normalize("NFKC", character) for character in characters}


def tidied(id_type: pl.Series, value: pl.Series) -> pl.Series:
    """Identifiers' values as they are stored: normalized, and e-mail addresses in lower case."""
    return normalized(with_emails_lowered(id_type, value))


def with_emails_lowered(id_type: pl.Series, value: pl.Series) -> pl.Series:
    return patched(value, id_type.str.contains("(?i)^email$"), lambda rows: rows.str.to_lowercase())


def tidied_countries(countries: pl.Series) -> pl.Series:
    """Identifiers' countries as they are stored: in upper case, and null for a blank or a placeholder."""

    def tidy(distinct: pl.Series) -> pl.Series:
        codes = normalized(distinct).str.to_uppercase()
        return where(~codes.str.contains(_PLACEHOLDER) | (codes == _NAMIBIA), codes)

    return per_distinct(countries, tidy) if countries.count() else countries


def is_usable(value: pl.Expr, blocked: Sequence[str]) -> pl.Expr:
    """Whether a value can identify someone: it is neither a placeholder, such as N/A, nor blocked by the settings."""
    usable = ~value.str.contains(_PLACEHOLDER)
    if blocked:
        usable &= ~value.str.to_lowercase().is_in(normalized(pl.Series(blocked)).str.to_lowercase().implode())
    return usable.fill_null(False)


def identifier_text() -> pl.Expr:
    """An identifier as one text. Stored digests and fingerprints depend on it, so it must never change."""
    return polars_hash.concat_str(*ALL_PARTS, separator="\0", ignore_nulls=True)


def written_out(identifier: Mapping[str, Any]) -> str:
    """An identifier as commands take it: `URI:TYPE:VALUE`, or `URI:TYPE@COUNTRY:VALUE`."""
    country = f"@{identifier[COUNTRY]}" if identifier[COUNTRY] else ""
    return f"{identifier['uri']}:{identifier['id_type']}{country}:{identifier['id_number']}"


def hash_seed(salt: str) -> int:
    return int(salt[:15], 16)


def identifier_hash(seed: int) -> pl.Expr:
    """A 128-bit hash that stands for an identifier while a batch is in memory. It is never stored."""
    return polars_hash.concat_str(identifier_text()).nchash.xxh3_128(seed=seed)


def identifier_digest(hashes: pl.Expr) -> pl.Expr:
    """An identifier's hash cut to 40 bits, so that those of one row can be added up and stored."""
    return (hashes % 2**40).cast(pl.Int64)
