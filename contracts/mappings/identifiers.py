"""The identifiers that mappings write for entities: their keys, how they are normalized, and their hashes."""

from collections.abc import Sequence

import polars as pl
import polars_hash

from rowcall.contracts.columns.series import patched
from rowcall.contracts.definitions.builtin import IDENTIFICATIONS, IDENTIFIERS

# The keys for an identifier's uri, type and value, in each of the two lists that templates write. The usual is first.
SPELLINGS = {
    IDENTIFIERS: (("uri", "system"), ("type", "id_type"), ("value", "id_number")),
    IDENTIFICATIONS: (("uri", "system"), ("id_type", "type"), ("id_number", "value")),
}
COUNTRY = "country"
PARTS = ("uri", "id_type", "id_number")
COMPACT_PARTS = pl.Schema({"uri": pl.Categorical(), "id_type": pl.Categorical()})
"""The types of `uri` and `id_type` in memory: categorical, since a batch has few distinct values of them."""

_PLACEHOLDER = r"(?i)^(?:n/?a|#n/a|n\.a\.?|null|nil|none|nan|unknown|undefined|-1|[-0 ._?/]*)$"


def tidied(id_type: pl.Series, value: pl.Series) -> pl.Series:
    """Identifiers' values without padding, and e-mail addresses in lower case."""
    return patched(value.str.strip_chars(), id_type.str.contains("(?i)^email$"), lambda rows: rows.str.to_lowercase())


def is_usable(value: pl.Expr, blocked: Sequence[str]) -> pl.Expr:
    """Whether a value can identify someone: it is neither a placeholder, such as N/A, nor blocked by the settings."""
    usable = ~value.str.contains(_PLACEHOLDER)
    if blocked:
        usable &= ~value.str.to_lowercase().is_in([choice.strip().lower() for choice in blocked])
    return usable.fill_null(False)


def hash_seed(salt: str) -> int:
    return int(salt[:15], 16)


def identifier_hash(seed: int) -> pl.Expr:
    """A 128-bit hash that stands for an identifier while a batch is in memory. It is never stored."""
    return polars_hash.concat_str(*PARTS, separator="\0").nchash.xxh3_128(seed=seed)


def identifier_digest(hashes: pl.Expr) -> pl.Expr:
    """An identifier's hash cut to 40 bits, so that those of one row can be added up and stored."""
    return (hashes % 2**40).cast(pl.Int64)
