"""Read: turns a block of text into each mapping's rows, and rejects the lines that cannot be read."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl

from rowcall.connectors.readers.block import DEFERRED_ERROR, ERROR_CODE, ERROR_MESSAGE, LINE, ORIGINAL, PLACE, Layout
from rowcall.connectors.readers.parse import ParsedBlock, parse
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.printing import as_text
from rowcall.contracts.columns.series import joined, repeat
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.liquid.message import MESSAGE, ColumnMatcher, Message
from rowcall.contracts.liquid.options import OCCURRED_AT, ROW_TEXT, SEED, RenderOptions
from rowcall.contracts.types import conversion
from rowcall.tasks.batch import Batch, Replay
from rowcall.tasks.checks.columns import ExpectedColumns
from rowcall.tasks.lookups import with_lookups
from rowcall.tasks.mapped.block import OUTSIDE_DATES, MappingResult
from rowcall.tasks.mapped.rejections import unreadable
from rowcall.tasks.records import nested_rows
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.stage import stage

_TIME_CODE, _TIME_MESSAGE = "time_code", "time_message"


@stage("read")
def read(batch: Batch, block: pl.DataFrame, layout: Layout) -> ParsedBlock:
    """Splits a block's text into values, and gives each row its time."""
    earlier = [former.mapping for formers in batch.former.values() for former in formers]
    chunk = parse(block, layout, batch.source, ExpectedColumns(batch.source, [*batch.mappings, *earlier]).is_read)
    origin = chunk.origin.select(LINE, PLACE, ORIGINAL, ERROR_CODE, ERROR_MESSAGE, DEFERRED_ERROR)
    origin = origin.cast({LINE: pl.Int64, PLACE: pl.Int64})
    times = _times(batch, chunk.row, batch.setting(layout))
    return ParsedBlock(origin.with_columns(item=pl.lit(None, pl.Int32), **times), chunk.row)


def _times(batch: Batch, row: Column, setting: RenderOptions) -> dict[str, pl.Expr]:
    """Returns expressions for each row's `occurred_at`, and for the error code and message if that time is bad."""
    name = batch.source.occurred_at
    if name is None:
        none = pl.lit(None, pl.String)
        return {"occurred_at": pl.lit(batch.revision.occurred_at), _TIME_CODE: none, _TIME_MESSAGE: none}
    naming = ColumnMatcher(tuple((first, *others) for first, others in batch.source.aliases.items()))
    column = Message(row, naming).member(name)
    times, row_errors = conversion.convert(column, Field(name=name, type="timestamp", required=True), setting.locale)
    is_ahead = pl.lit(times) > batch.started_at + timedelta(days=1)
    ahead_message = "is more than a day ahead; correct it, or replay the row when its day comes"
    reason: Any = pl.when(is_ahead).then(pl.lit(ahead_message))
    rejection_code = pl.lit("invalid_occurred_at")
    for rows, code, message in row_errors:
        reason = reason.when(pl.lit(rows)).then(pl.lit("is blank; fill it in" if code == "required" else message))
        if code == "too_precise":
            rejection_code = pl.when(pl.lit(rows)).then(pl.lit(code)).otherwise(rejection_code)
    return {
        "occurred_at": pl.when(~is_ahead).then(pl.lit(times)),
        _TIME_CODE: rejection_code,
        _TIME_MESSAGE: f"`{name}`, the row's time, " + reason + ".",
    }


def rows_by_mapping(batch: Batch, chunk: ParsedBlock, layout: Layout) -> Iterator[Rows]:
    """The block's rows as each mapping's templates see them."""
    setting = batch.setting(layout)
    for mapping in batch.mappings:
        message = Message(chunk.row, mapping.naming(batch.source), batch.injected())
        yield Rows(mapping, setting, chunk.origin, {MESSAGE: message})


def keep_readable(batch: Batch, parents: Rows, result: MappingResult) -> Rows:
    """Returns the rows for the filter stage. Rejects unreadable rows, and filters rows outside a backfill's dates."""
    rows = with_context(_replayed(batch, expanded(parents)), batch)
    result.tally.read = rows.height
    is_kept = rows.origin[ERROR_CODE].is_null()
    if not is_kept.all():
        result.rejections.append(unreadable(rows.where(~is_kept)))
    if batch.window is not None:
        is_outside = is_kept & ~rows.origin["occurred_at"].is_between(*batch.window, closed="left").fill_null(True)
        result.tally.count_filtered(OUTSIDE_DATES, int(is_outside.sum()))
        result.unread = rows.origin[PLACE].filter(is_outside)
        is_kept &= ~is_outside
    return rows.where(is_kept)


def _replayed(batch: Batch, rows: Rows) -> Rows:
    """In a replay, keeps only the rows that this mapping rejected before. In any other batch, keeps every row."""
    if not isinstance(batch.mode, Replay):
        return rows
    rejected = batch.mode.rejections.filter(mapping=rows.mapping.id).select(PLACE, rejected_item="item")
    pairs = rows.origin.select(PLACE, "item").with_row_index("row").join(rejected, on=PLACE)
    return rows.take(pairs.filter((pl.col("item") == pl.col("rejected_item")).fill_null(True))["row"].unique().sort())


def problems_of(rows: Rows) -> Problems:
    """Returns the read errors that count only if the filter keeps the row: a totals row, and a bad `occurred_at`."""
    problems, messages = Problems(rows.height), rows.origin[_TIME_MESSAGE]
    problems.add_failures("read", "totals_row", rows.origin[DEFERRED_ERROR])
    problems.add("read", rows.origin[_TIME_CODE], messages, messages.is_not_null())
    return problems


def expanded(parents: Rows) -> Rows:
    """A row for each element of the mapping's `for_each`, if it has one."""
    pointer = parents.mapping.declared.for_each
    return parents if pointer is None else nested_rows.element_rows(parents, pointer)


def with_context(rows: Rows, batch: Batch) -> Rows:
    """Adds `lookup`, and the hidden variables that its filters need: the row's time, its text and its seed."""
    used = {name for template in rows.mapping.templates for name in template.hidden_variables}
    variables = dict(rows.variables)
    if OCCURRED_AT in used:
        variables[OCCURRED_AT] = Cells(as_text(rows.origin["occurred_at"].fill_null(batch.revision.occurred_at)))
    if not rows.file_setting.locale.trusts_dot and any(
        template.analysis.operands for template in rows.mapping.templates
    ):
        variables[ROW_TEXT] = Cells(rows.origin[ORIGINAL])
    if SEED in used:
        prefix = f"{batch.salt}:{batch.revision.revision}:{rows.mapping.id}:"
        place, item = (rows.origin[name].cast(pl.String) for name in (PLACE, "item"))
        variables[SEED] = Cells(joined([repeat(prefix, rows.height), place, ":", item], rows.height))
    return with_lookups(batch, replace(rows, variables=variables))
