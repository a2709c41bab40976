"""The stages that judge a row by itself: enrich, transform, validate and MDM."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from rowcall.connectors.readers.block import DOUBT
from rowcall.contracts.columns.series import repeat, where
from rowcall.contracts.definitions.builtin import BENEFICIAL_OWNER, DOCUMENT
from rowcall.contracts.mapping import Mapping
from rowcall.contracts.parsing import moments
from rowcall.tasks import read
from rowcall.tasks.batch import Batch
from rowcall.tasks.mdm import Subjects, find_subjects
from rowcall.tasks.records import built_in
from rowcall.tasks.records.parents import parent_keys
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.transform import Transformed, key_is_sound, transform
from rowcall.tasks.validate import natural_keys, validate

if TYPE_CHECKING:
    from rowcall.tasks.enrich import Enriched


@dataclass
class MappedRows:
    """Rows that passed the filter, and what the stages made of them."""

    rows: Rows
    problems: Problems
    transformed: Transformed
    values: pl.DataFrame
    keys: pl.Series
    parent_keys: pl.Series | None = None
    subjects: Subjects | None = None
    businesses: pl.DataFrame | None = None
    enriched: "Enriched | None" = None

    @property
    def sound_keys(self) -> pl.Series:
        return where(key_is_sound(self.rows, self.transformed), self.keys)


def evaluate(batch: Batch, rows: Rows) -> MappedRows:
    mapping, problems = rows.mapping, Problems(rows.height)
    problems.add_failures("read", "totals_row", rows.origin[DOUBT])
    _reject_unread_times(rows.origin[read.TIME_FAULT], problems)
    enriched = None
    if mapping.agents and rows.height:
        from rowcall.tasks.enrich import enrich

        rows = (enriched := enrich(batch, rows, problems)).rows
    transformed = transform(rows, problems)
    values = validate(rows, transformed, problems)
    done = MappedRows(rows, problems, transformed, values, repeat(None, rows.height), enriched=enriched)
    if mapping.dataset.id == DOCUMENT:
        done.values = built_in.with_content(done.values, transformed, problems)
    if mapping.has_subject:
        done.subjects = find_subjects(rows, transformed, batch, problems)
    if mapping.dataset.id == BENEFICIAL_OWNER and done.subjects:
        done.values, done.businesses = built_in.with_business(done.values, done.subjects, batch, problems)
    if not mapping.writes_entities:
        done.keys = natural_keys(rows, done.values, _row_scope(batch, mapping), problems)
        done.parent_keys = parent_keys(rows, done.values, problems)
    return done


def _reject_unread_times(faults: pl.Series, problems: Problems) -> None:
    is_too_fine = faults.str.contains(moments.ADVICE[moments.FINE_SECONDS], literal=True)
    problems.add_failures("read", "too_precise", where(is_too_fine, faults))
    problems.add_failures("read", "invalid_occurred_at", where(~is_too_fine, faults))


def _row_scope(batch: Batch, mapping: Mapping) -> str:
    """What a row key holds besides the line. Each further mapping into the dataset makes a record of its own."""
    first = next((each.id for each in batch.mappings if each.dataset.id == mapping.dataset.id), mapping.id)
    return batch.revision.file + ("" if mapping.id == first else f"#{mapping.id}")
