"""Keyed hashes, which stand for a key or an identifier where its value must not be stored."""

from collections.abc import Sequence

import polars as pl
import polars_hash

from rowcall.contracts.identifiers import PARTS
from rowcall.contracts.types.printing import as_text


def fingerprint(salt: str, *parts: str | pl.Expr) -> pl.Expr:
    """Null if a part is."""
    return polars_hash.concat_str(pl.lit(salt), *parts, separator="\0").chash.sha2_256()


def of_key(salt: str, dataset: str, key: pl.Expr) -> pl.Expr:
    return fingerprint(salt, pl.lit(f"key of {dataset}"), key)


def of_identifier(salt: str) -> pl.Expr:
    return fingerprint(salt, pl.lit("identifier"), *PARTS)


def of_subjects_key(salt: str, dataset: str, key: pl.Expr) -> pl.Expr:
    """A key of an erased entity. It may pass to someone else, so it counts only in a row that names nobody."""
    return fingerprint(salt, pl.lit(f"subject's key of {dataset}"), key)


def of_rival(salt: str, identifier: pl.Expr, uri: pl.Expr, id_type: pl.Expr) -> pl.Expr:
    """An identifier in a row that starts with another of the subject's own kind, and so is about someone else."""
    return fingerprint(salt, pl.lit("rival"), identifier, uri, id_type)


def of_text(salt: str, text: pl.Expr) -> pl.Expr:
    return fingerprint(salt, pl.lit("text"), text.str.strip_chars().str.to_lowercase())


def of_companion(salt: str) -> pl.Expr:
    """An identifier of an entity that went with a record. It counts only on that record's lines."""
    return fingerprint(salt, pl.lit("companion"), *PARTS)


def of_values(salt: str, dataset: str, rows: pl.DataFrame, columns: Sequence[str]) -> pl.Expr:
    """A row key names a line, which another revision fills with something else; so such a record is its values."""
    return fingerprint(
        salt, pl.lit(f"values of {dataset}"), *(pl.lit(as_text(rows[each]).fill_null("")) for each in columns)
    )
