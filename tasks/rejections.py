"""From rows' problems to rejections: one for each row, with every failing field. And back to rows."""

from collections.abc import Iterator

import polars as pl

from rowcall.connectors.readers.block import FAULT, FAULT_MESSAGE, LINE, ORIGINAL, PLACE
from rowcall.connectors.warehouse.records import KEY
from rowcall.contracts.data.series import repeat
from rowcall.tasks.rows import Problems, Rows

_ROWS_PER_BLOCK = 100_000


def rejections_of(rows: Rows, problems: Problems, keys: pl.Series | None = None) -> pl.DataFrame:
    found = problems.of_first_stage()
    detail = pl.struct("field", "code", "message").struct.json_encode()
    lists = found.with_columns(detail=detail).group_by("row").agg(pl.col("stage", "code").first(), "message", "detail")
    keys = repeat(None, rows.height) if keys is None else keys
    return (
        rows.origin.gather(lists["row"])
        .select(
            *(LINE, PLACE, "item", "occurred_at"),
            pl.col(ORIGINAL).cast(pl.Binary),
            keys.gather(lists["row"]).alias(KEY),
            mapping=pl.lit(rows.mapping.id),
            dataset=pl.lit(rows.mapping.dataset.id),
            stage=lists["stage"].cast(pl.String),
            code=lists["code"],
            message=lists["message"].list.join(" "),
            errors="[" + lists["detail"].list.join(",") + "]",
        )
        .sort(PLACE, "item")
    )


def unreadable(rows: Rows) -> pl.DataFrame:
    problems = Problems(rows.height)
    problems.add("read", rows.origin[FAULT], rows.origin[FAULT_MESSAGE], rows.origin[FAULT].is_not_null())
    return rejections_of(rows, problems)


def as_blocks(entries: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """One revision's rejected rows, each once, as a reader would give them."""
    return entries.select(LINE, PLACE, ORIGINAL).unique(PLACE).sort(PLACE).iter_slices(_ROWS_PER_BLOCK)
