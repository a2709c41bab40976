"""Filter: a row whose filter template writes anything but white space is skipped."""

from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.series import in_python, is_blank, repeat
from rowcall.tasks.rows import Rows
from rowcall.tasks.stage import stage

_LONGEST_REASON = 200


class Filtered(NamedTuple):
    is_skipped: pl.Series
    failures: pl.Series
    reasons: pl.Series
    """One for each skipped row."""


@stage("filter")
def apply_filter(rows: Rows) -> Filtered:
    mapping, none = rows.mapping, repeat(None, rows.height)
    if mapping.transform is None and not (mapping.writes_entities and mapping.mdm_input):
        return Filtered(none.is_null(), none, repeat("the mapping's template is null", rows.height))
    if mapping.filter is None:
        return Filtered(none.is_not_null(), none, none.clear())
    rendered = mapping.filter.render(rows.height, rows.variables, rows.setting)
    is_skipped = ~is_blank(rendered.values.text) & rendered.failures.is_null()
    own_text = rendered.values.text.filter(is_skipped)
    # Only the template's own text is logged: what it writes from a row may be restricted.
    if own_text.len() and mapping.filter.writes_values:
        skipped = rows.where(is_skipped)
        own_text = mapping.filter.render(skipped.height, skipped.variables, rows.setting, with_data=False).values.text
    return Filtered(is_skipped, rendered.failures, in_python(own_text, _as_reason))


def _as_reason(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_REASON] or "(no reason given)"
