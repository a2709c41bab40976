"""Sorts the keys of JSON objects, on whole columns of text, so that numbers keep their digits."""

import polars as pl

from rowcall.contracts.columns.jsontext import STRING, VALUE
from rowcall.contracts.columns.series import counting, joined, patched
from rowcall.contracts.columns.structures import join_by_row


def with_sorted_keys(text: pl.Series) -> pl.Series:
    """Compact JSON with the keys of its objects sorted, at every depth. Arrays keep their order."""
    has_object = text.str.contains(r"^(?:\{|\[.*\{)")
    # A template can nest a value deeper than the pattern reaches, and cutting such a text would lose parts of it.
    return patched(text, has_object, lambda rows: patched(rows, rows.str.contains(f"^{VALUE}$"), _sorted))


def _sorted(containers: pl.Series) -> pl.Series:
    members = containers.str.slice(1).str.extract_all(f"(?:{STRING}:)?{VALUE}")
    parts = pl.DataFrame({"row": counting(containers.len()), "member": members}).explode("member").drop_nulls()
    # An array's elements have no key, and a stable sort leaves them, like a key that comes twice, as they were.
    parts = parts.with_columns(key=pl.col("member").str.extract(f"^{STRING}:", 0).fill_null(""))
    parts = parts.sort("row", "key", maintain_order=True)
    values = with_sorted_keys(parts.select(pl.col("member").str.strip_prefix(pl.col("key"))).to_series())
    inside = join_by_row(containers.len(), parts["row"], parts["key"] + values, ",")
    return joined([containers.str.head(1), inside, containers.str.tail(1)], containers.len())
