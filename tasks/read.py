"""Read: from a block of text to each mapping's rows, with their time."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl

from rowcall.connectors.readers.block import DOUBT, FAULT, FAULT_MESSAGE, LINE, ORIGINAL, PLACE, Layout, fault
from rowcall.connectors.readers.parse import Chunk, parse
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, nil
from rowcall.contracts.columns.series import joined, repeat
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.liquid.analysis import ITEM, ITEM_NUMBER
from rowcall.contracts.liquid.message import MESSAGE, Message, Naming
from rowcall.contracts.liquid.setting import OCCURRED_AT, SEED, Setting
from rowcall.contracts.mapping import Mapping
from rowcall.contracts.types import conversion
from rowcall.contracts.types.printing import as_text
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.columns import ExpectedColumns
from rowcall.tasks.records import nested_rows
from rowcall.tasks.rows import Rows
from rowcall.tasks.stage import stage

TIME_FAULT = "time_fault"


@stage("read")
def read(batch: Batch, block: pl.DataFrame, layout: Layout, expected: ExpectedColumns) -> Chunk:
    chunk = parse(block, layout, batch.source, expected.is_read)
    origin = chunk.origin.select(LINE, PLACE, ORIGINAL, FAULT, FAULT_MESSAGE, DOUBT).cast(
        {LINE: pl.Int64, PLACE: pl.Int64}
    )
    origin = origin.with_columns(
        item=pl.lit(None, pl.Int32), **_times(batch, chunk.row, batch.setting(layout.doubtful_dot))
    )
    return Chunk(origin, chunk.row)


def _times(batch: Batch, row: Column, setting: Setting) -> dict[str, pl.Expr]:
    name = batch.source.occurred_at
    if name is None:
        return {"occurred_at": pl.lit(batch.revision.occurred_at), TIME_FAULT: pl.lit(None, pl.String)}
    naming = Naming(tuple((first, *others) for first, others in batch.source.aliases.items()))
    column = Message(row, naming).member(name)
    times, row_errors = conversion.convert(column, Field(name=name, type="timestamp", required=True), setting.spelling)
    is_ahead = pl.lit(times) > batch.started_at + timedelta(days=1)
    reason: Any = pl.when(is_ahead).then(
        pl.lit("is more than a day ahead; correct it, or replay the row when its day comes")
    )
    for rows, code, message in row_errors:
        reason = reason.when(pl.lit(rows)).then(pl.lit("is blank; fill it in" if code == "required" else message))
    return {
        "occurred_at": pl.when(~is_ahead).then(pl.lit(times)),
        TIME_FAULT: f"`{name}`, the row's time, " + reason + ".",
    }


def rows_for(batch: Batch, chunk: Chunk, mapping: Mapping, setting: Setting) -> Rows:
    return Rows(
        mapping, setting, chunk.origin, {MESSAGE: Message(chunk.row, mapping.naming(batch.source), batch.injected())}
    )


def expanded(parents: Rows) -> Rows:
    """With `for_each`, a row for each element. A parent that cannot be read stays as one row, to be rejected."""
    pointer = parents.mapping.declared.for_each
    if pointer is None:
        return parents
    arrays, is_not_array, _ = nested_rows.items_at(parents, pointer)
    origin = parents.origin.with_columns(fault(pl.lit(is_not_array), "not_an_array", nested_rows.advice(pointer)))
    starts, lengths, flat = arrays.elements()
    is_faulty = pl.col(FAULT).is_not_null()
    counts = origin.select(FAULT, start=starts, length=lengths).with_row_index("row")
    each = counts.select(
        "row", "start", FAULT, item=pl.int_ranges(pl.when(is_faulty).then(1).otherwise("length"), dtype=pl.Int32)
    )
    each = each.explode("item").drop_nulls("item").with_columns(item=pl.when(~is_faulty).then("item"))
    rows = replace(parents, origin=origin).take(each["row"])
    items = flat.take((each["start"] + each["item"]).cast(pl.UInt32))
    bound = {ITEM: items, ITEM_NUMBER: Cells((each["item"] + 1).cast(pl.String), Kind.NUMBER)}
    return replace(rows, origin=rows.origin.with_columns(each["item"]), variables=rows.variables | bound)


def without_items(parents: Rows) -> Rows:
    return replace(parents, variables=parents.variables | dict.fromkeys((ITEM, ITEM_NUMBER), nil(parents.height)))


def with_context(rows: Rows, batch: Batch) -> Rows:
    """Add what `age`, `uuid` and `random` need, if the mapping uses them."""
    used = {name for template in rows.mapping.templates for name in template.analysis.everything.filters}
    variables = dict(rows.variables)
    if "age" in used:
        variables[OCCURRED_AT] = Cells(as_text(rows.origin["occurred_at"].fill_null(batch.revision.occurred_at)))
    if used & {"uuid", "random"}:
        prefix = f"{batch.salt}:{batch.revision.revision}:{rows.mapping.id}:"
        place, item = (rows.origin[name].cast(pl.String) for name in (PLACE, "item"))
        variables[SEED] = Cells(joined([repeat(prefix, rows.height), place, ":", item], rows.height))
    return replace(rows, variables=variables)
