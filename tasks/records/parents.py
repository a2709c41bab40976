"""Finds the parents whose children a block's rows list, for a mapping with `for_each` and `parent_key`."""

import polars as pl

from rowcall.connectors.readers.block import ERROR_CODE, LINE, PLACE
from rowcall.contracts.columns.series import repeat, where
from rowcall.contracts.liquid.analysis import ITEM
from rowcall.contracts.liquid.message import MESSAGE
from rowcall.contracts.liquid.template import Template
from rowcall.tasks import read
from rowcall.tasks.batch import Batch, Replay
from rowcall.tasks.filter import apply_filter
from rowcall.tasks.records import nested_rows
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.transform import key_is_sound, transform
from rowcall.tasks.validate import key_text, validate, within_limit


def parent_keys(rows: Rows, values: pl.DataFrame, problems: Problems) -> pl.Series:
    mapping = rows.mapping
    parts = [values[field.column] for field in map(mapping.dataset.field, mapping.declared.parent_key) if field]
    return within_limit(key_text(parts), "The parent's key", problems) if parts else repeat(None, rows.height)


def parents_of(batch: Batch, rows: Rows, records: pl.DataFrame) -> pl.DataFrame:
    """Returns the key and the position of each row that lists a parent's children."""
    parents = records.select("_parent", "occurred_at", "_order", "_line").unique(
        ["_parent", "_order"], maintain_order=True
    )
    has_children = batch.order(pl.col(PLACE)).is_in(parents["_order"].implode())
    is_childless = pl.col(ERROR_CODE).is_null() & ~has_children & _is_asked_for(batch, rows)
    if (childless := rows.where(rows.origin.select(is_childless).to_series())).height:
        parents = pl.concat([parents, _childless(batch, childless)])
    return parents.drop_nulls().with_columns(
        batch.step(rows.mapping.id, pl.lit(None)), _mapping=pl.lit(rows.mapping.id)
    )


def _is_asked_for(batch: Batch, rows: Rows) -> pl.Expr:
    """Which rows the batch covers: a replay's rejected rows, the rows within a backfill's dates, or else all rows."""
    if isinstance(batch.mode, Replay):
        return pl.col(PLACE).is_in(batch.mode.rejections.filter(mapping=rows.mapping.id)[PLACE].implode())
    return pl.col("occurred_at").is_between(*batch.window, closed="left") if batch.window else pl.lit(True)


def _childless(batch: Batch, parents: Rows) -> pl.DataFrame:
    """Finds the keys and positions of parents with no accepted child, by running the template with a nil `item`."""
    rows = read.with_context(nested_rows.without_items(parents), batch)
    rows = rows.where(~_is_skipped_whole(parents, rows))
    problems = Problems(rows.height)
    transformed = transform(rows, problems)
    keys = parent_keys(rows, validate(rows, transformed, problems), problems)
    sound_keys = where(key_is_sound(rows, transformed, rows.mapping.declared.parent_key), keys)
    return rows.origin.select(
        _parent=sound_keys, occurred_at="occurred_at", _order=batch.order(pl.col(PLACE)), _line=LINE
    )


def are_tombstones(batch: Batch, parents: Rows) -> bool:
    """Whether `record_type` makes every readable row a deletion without reading the row's `for_each` elements."""
    template = parents.mapping.record_type
    if template is None or ITEM in _roots(parents, template):
        return False
    rows = read.with_context(nested_rows.without_items(parents.where(parents.origin[ERROR_CODE].is_null())), batch)
    return not rows.height or transform(rows, Problems(rows.height)).is_tombstone.all()


def _roots(rows: Rows, template: Template) -> set[str]:
    """Which of `msg` and `item` a template reads, itself or through its lookups' keys."""
    return {path[0] for path in rows.mapping.lookups.in_row(template.analysis.everything.reads)}


def _is_skipped_whole(parents: Rows, itemless: Rows) -> pl.Series:
    """Whether the filter skips each parent row itself, not just its items. Such a row removes no stored children."""
    template = parents.mapping.filter
    roots = _roots(parents, template) if template else set()
    if roots == {ITEM}:
        return repeat(False, parents.height, pl.Boolean)
    is_skipped, failures, _ = apply_filter(itemless)
    is_skipped |= itemless.misses(template.analysis.everything.reads if template else ())
    if roots == {ITEM, MESSAGE}:
        # A test of the missing item alone could skip it, which must not spare the children of an emptied array.
        return is_skipped & parents.origin[PLACE].is_in(read.expanded(parents).origin[PLACE].implode())
    return is_skipped | failures.is_not_null()
