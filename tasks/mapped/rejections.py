"""Turns rows' errors into rejections, one for each row, and stored rejections back into rows."""

from collections.abc import Iterator

import polars as pl

from rowcall.connectors.readers.block import DEFERRED_ERROR, ERROR_CODE, ERROR_MESSAGE, LINE, ORIGINAL, PLACE
from rowcall.connectors.readers.csv.table import ABOVE_HEADER
from rowcall.connectors.readers.csv.totals import NO_RECORD, TOTALS_ROW
from rowcall.connectors.readers.endings import MAYBE_CUT_OFF
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts.columns.series import repeat
from rowcall.contracts.definitions.source import Source
from rowcall.tasks.rows import Problems, Rows

_ROWS_PER_BLOCK = 100_000


def rejections_of(rows: Rows, problems: Problems, keys: pl.Series | None = None) -> pl.DataFrame:
    errors = problems.of_first_stage()
    detail = pl.struct("field", "code", "message").struct.json_encode()
    lists = errors.with_columns(detail=detail).group_by("row").agg(pl.col("stage", "code").first(), "message", "detail")
    keys = repeat(None, rows.height) if keys is None else keys
    rejections = rows.origin.gather(lists["row"]).select(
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
    return rejections.sort(PLACE, "item")


def unreadable(rows: Rows) -> pl.DataFrame:
    problems = Problems(rows.height)
    problems.add("read", rows.origin[ERROR_CODE], rows.origin[ERROR_MESSAGE], rows.origin[ERROR_CODE].is_not_null())
    return rejections_of(rows, problems)


def as_blocks(entries: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Turns one revision's stored rejections into blocks like a reader's, with each rejected row once."""
    marks = pl.selectors.by_name(ERROR_CODE, ERROR_MESSAGE, DEFERRED_ERROR, require_all=False)
    return entries.select(LINE, PLACE, ORIGINAL, marks).unique(PLACE).sort(PLACE).iter_slices(_ROWS_PER_BLOCK)


def with_standing_faults(entries: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Restores the read errors that come from a row's place in the file, as its stored text alone cannot show them."""
    code = pl.col("code")
    stands = code.is_in([ABOVE_HEADER, MAYBE_CUT_OFF] if source.cut_off_row == "reject" else [ABOVE_HEADER])
    is_no_record = (code == TOTALS_ROW).any().over(PLACE) & (source.totals_row == "reject")
    return entries.with_columns(
        pl.when(stands).then(code).alias(ERROR_CODE),
        pl.when(stands).then("message").alias(ERROR_MESSAGE),
        pl.when(is_no_record).then(pl.lit(NO_RECORD)).alias(DEFERRED_ERROR),
    )
