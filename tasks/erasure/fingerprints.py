"""Fingerprints: keyed hashes that stand for a key or an identifier where its value must not be stored."""

from collections.abc import Callable, Sequence

import polars as pl
import polars_hash

from rowcall.contracts.columns.printing import as_text
from rowcall.contracts.columns.series import placement, where
from rowcall.contracts.mappings.identifiers import COUNTRY, NOT_PLAIN, identifier_text


def fingerprint(salt: str, *parts: str | pl.Expr) -> pl.Expr:
    """The salted SHA-256 of the parts, or null if any is null."""
    return polars_hash.concat_str(pl.lit(salt), *parts, separator="\0").chash.sha2_256()


def of_key(salt: str, dataset: str, key: pl.Expr) -> pl.Expr:
    return fingerprint(salt, pl.lit(f"key of {dataset}"), key)


def of_identifier(salt: str) -> pl.Expr:
    return fingerprint(salt, pl.lit("identifier"), identifier_text())


def of_namesake(salt: str) -> pl.Expr:
    """Fingerprints an exception: someone else's identifier, which is an erased one but for having a country."""
    return fingerprint(salt, pl.lit("namesake"), identifier_text())


def found_among(known: pl.Series, identifiers: pl.DataFrame, of: Callable[[str], pl.Expr], salt: str) -> pl.Series:
    """For each of a block's identifiers, the one of the `known` fingerprints that stands for it, or null.

    One that was erased with no country stands for any. Warehouse format 1 kept none, and did not normalize values.
    """

    def found(rows: pl.DataFrame) -> pl.Series:
        marks = rows.select(of(salt)).to_series()
        return where(marks.is_in(known.implode()), marks)

    marks = found(identifiers)
    rows = identifiers.select(pl.col(COUNTRY).is_not_null() | pl.col("as_written").str.contains(NOT_PLAIN)).to_series()
    if not rows.any():
        return marks
    doubtful = identifiers.filter(rows)
    spellings = (doubtful["id_number"], doubtful["as_written"], doubtful["id_number"].str.normalize("NFD"))
    distinct = [values for place, values in enumerate(spellings) if not (place and values.equals(spellings[0]))]
    loose = (found(doubtful.with_columns(id_number=values, country=pl.lit(None, pl.String))) for values in distinct)
    is_namesake = of_namesake(salt).is_in(known.implode())
    others = doubtful.select(pl.when(~is_namesake).then(pl.coalesce(*loose))).to_series()
    return marks.fill_null(others.gather(placement(rows.len(), rows.arg_true())))


def of_subjects_key(salt: str, dataset: str, key: pl.Expr) -> pl.Expr:
    """Fingerprints an erased entity's record key. Keys get reused, so it matches only rows that have no identifier."""
    return fingerprint(salt, pl.lit(f"subject's key of {dataset}"), key)


def of_rival(salt: str, identifier: pl.Expr, uri: pl.Expr, id_type: pl.Expr) -> pl.Expr:
    """Fingerprints an exception: ignore the erased `identifier` if a row's first identifier has this uri and type.

    The subject had a different identifier of that type, so the row is about someone who only shares, say, a phone.
    """
    return fingerprint(salt, pl.lit("rival"), identifier, uri, id_type)


def of_text(salt: str, text: pl.Expr) -> pl.Expr:
    """Fingerprints a value or a whole row as plain text, ignoring letter case and surrounding white space."""
    return fingerprint(salt, pl.lit("text"), text.str.strip_chars().str.to_lowercase())


def of_companion(salt: str) -> pl.Expr:
    """Fingerprints an identifier of an entity erased along with a record. It matches only on that record's lines."""
    return fingerprint(salt, pl.lit("companion"), identifier_text())


def of_values(salt: str, dataset: str, rows: pl.DataFrame, columns: Sequence[str]) -> pl.Expr:
    """Fingerprints a record's values, for a dataset keyed by row number, where the next file may reuse the key."""
    texts = (pl.lit(as_text(rows[column]).fill_null("")) for column in columns)
    return fingerprint(salt, pl.lit(f"values of {dataset}"), *texts)
