"""Extra steps for two built-in datasets: decoding a document's content, and keying a beneficial owner's record."""

import polars as pl

from rowcall.contracts.columns.series import where
from rowcall.contracts.definitions.builtin import CONTENT, OWNER
from rowcall.contracts.digests import bytes_digest
from rowcall.contracts.liquid.conditions import scalar_text
from rowcall.contracts.mappings.identifiers import PARTS
from rowcall.tasks import mdm
from rowcall.tasks.rows import Problems
from rowcall.tasks.transform import Transformed
from rowcall.tasks.validate import key_text


def with_content(values: pl.DataFrame, transformed: Transformed, problems: Problems) -> pl.DataFrame:
    """Decodes each document's base64 `content`, and adds the bytes, their digest and their size to `values`."""
    text = scalar_text(transformed.record.member(CONTENT))
    text = text.str.replace(r"^data:[^,]*;base64,", "").str.replace_all(r"[\s=]", "")
    text = where((text != "") & ~transformed.is_tombstone, text.str.replace_many({"-": "+", "_": "/"}))
    padded = pl.col("text").str.pad_end((pl.col("text").str.len_chars() + 3) // 4 * 4, "=")
    content = text.to_frame("text").select(padded).to_series().str.decode("base64", strict=False)
    is_invalid = content.is_null() & text.is_not_null()
    problems.add("validate", "invalid_base64", f"`{CONTENT}` must be base64.", is_invalid, CONTENT)
    digests = pl.Series([data and bytes_digest(data) for data in content], dtype=pl.String)
    sizes = content.bin.size().cast(pl.Int64)
    return values.with_columns(content_digest=digests, content_bytes=sizes, _content=content)


def with_owner(values: pl.DataFrame, subjects: mdm.Subjects) -> pl.DataFrame:
    """Adds the subject's first identifier, which is part of the key, to each ownership record."""
    return values.with_columns(key_text([subjects.first(part, values.height) for part in PARTS]).alias(OWNER))
