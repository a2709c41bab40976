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
