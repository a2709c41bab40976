"""Keyed hashes, which stand for a key or an identifier where its value must not be stored."""

import polars as pl
import polars_hash

from rowcall.contracts.identifiers import PARTS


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
