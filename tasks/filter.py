"""Filter: a row whose filter template writes anything but white space is skipped."""

from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import PLACE
from rowcall.contracts.columns.cells import booleans
from rowcall.contracts.columns.series import in_python, is_blank, patched, repeat
from rowcall.contracts.liquid.analysis import LOOKUP
from rowcall.contracts.liquid.template import Template
from rowcall.contracts.liquid.unknowns import twin
from rowcall.tasks.mapped.block import MappingResult
from rowcall.tasks.mapped.rejections import rejections_of
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.stage import stage

_LONGEST_REASON = 200


class Filtered(NamedTuple):
    is_skipped: pl.Series
    failures: pl.Series
    reasons: pl.Series
    """The filter's reason for each skipped row. Rows that were not skipped have no entry."""


def keep_passing(rows: Rows, result: MappingResult) -> tuple[Rows, pl.DataFrame]:
    """Returns the rows that pass the filter, and each skipped row's place and reason. Rejects rows that it fails on."""
    is_skipped, failures, reasons = apply_filter(rows)
    result.tally.filter_reasons.update(dict(reasons.value_counts().iter_rows()))
    if failures.null_count() < rows.height:
        problems = Problems(rows.height)
        problems.add_failures("filter", "filter_failed", failures + ".")
        result.rejections.append(rejections_of(rows, problems))
    skipped = pl.DataFrame({PLACE: rows.origin[PLACE].filter(is_skipped), "reason": reasons.cast(pl.Categorical)})
    return rows.where(~is_skipped & failures.is_null()), skipped


@stage("filter")
def apply_filter(rows: Rows) -> Filtered:
    mapping, none = rows.mapping, repeat(None, rows.height)
    if mapping.transform is None and not (mapping.writes_entities and mapping.mdm_input):
        return Filtered(none.is_null(), none, repeat("the mapping's template is null", rows.height))
    if mapping.filter is None:
        return Filtered(none.is_not_null(), none, none.clear())
    rendered = mapping.filter.render(rows.height, rows.variables, rows.setting)
    is_skipped = ~is_blank(rendered.values.text) & rendered.failures.is_null()
    if (is_doubtful := is_skipped & rows.misses(mapping.filter.analysis.everything.reads)).any():
        # A row that was skipped only for want of a record goes on, to be rejected for the miss and replayed.
        template, doubtful = mapping.filter, rows.where(is_doubtful)
        is_skipped = patched(is_skipped, is_doubtful, lambda _: _is_skipped_anyway(template, doubtful))
    own_text = rendered.values.text.filter(is_skipped)
    # Only the template's own text is logged: what it writes from a row may be restricted.
    if own_text.len() and mapping.filter.writes_values:
        skipped = rows.where(is_skipped)
        own_text = mapping.filter.render(skipped.height, skipped.variables, rows.setting, with_data=False).values.text
    return Filtered(is_skipped, rendered.failures, in_python(own_text, _as_reason))


def _is_skipped_anyway(template: Template, rows: Rows) -> pl.Series:
    """Whether the filter would skip each row whatever its lookups that missed had found."""
    paths = [(LOOKUP,), *((LOOKUP, lookup.name) for lookup in rows.mapping.lookups)]
    unknown = {twin(*path): booleans(rows.misses([path])) for path in paths}
    return template.is_sure_to_write(rows.height, rows.variables | unknown, rows.setting)


def _as_reason(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_REASON] or "(no reason given)"
