"""Transform: the mapping's template makes each row a record, and its `record_type` says what to do with it."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import repeat, translated
from rowcall.contracts.columns.structures import Objects, opened
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.dataset import CREATE, DELETE, UPDATE, lifecycle_of
from rowcall.contracts.mappings.renderers import Renderer
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.stage import muted, stage

LIFECYCLE = pl.Enum([CREATE, UPDATE, DELETE])


class Transformed(NamedTuple):
    record: Column
    failures: pl.Series
    record_types: pl.Series
    lifecycles: pl.Series
    names_type: pl.Series
    """Whether the mapping's `record_type` wrote anything for the row."""

    @property
    def is_tombstone(self) -> pl.Series:
        return self.lifecycles.eq_missing(DELETE)


def rendered_object(renderer: Renderer | None, rows: Rows) -> tuple[Column, pl.Series]:
    if renderer is None:
        return Objects(rows.height, []), repeat(None, rows.height)
    rendered = renderer.render(rows.height, rows.variables, rows.setting)
    column, failures = opened(rendered.values), rendered.failures
    if not isinstance(column, Objects):
        message = repeat("the template must write one JSON object", rows.height)
        failures = failures.zip_with(failures.is_not_null() | column.is_kind(Kind.OBJECT), message)
    return column, failures


@stage("transform")
def transform(rows: Rows, problems: Problems) -> Transformed:
    record, failures = rendered_object(rows.mapping.transform, rows)
    record_types, names_type = _record_types(rows, problems)
    classes = {name: lifecycle_of(name) for name in rows.mapping.dataset.record_types}
    transformed = Transformed(record, failures, record_types, translated(record_types, classes, LIFECYCLE), names_type)
    if failures.null_count() < rows.height:
        matters = ~transformed.is_tombstone | ~key_is_sound(rows, transformed)
        problems.add("transform", "transform_failed", failures + ".", failures.is_not_null() & matters)
    return transformed


def only_record_types(rows: Rows, problems: Problems) -> Transformed:
    """Like `transform`, for a stage before it that must know the tombstones. It renders no record."""
    return muted(lambda: transform(replace(rows, mapping=replace(rows.mapping, transform=None)), problems))


def key_is_sound(rows: Rows, transformed: Transformed, names: list[str] | None = None) -> pl.Series:
    """For each row, whether its key (or the fields in `names`) rendered correctly, even if another field failed."""
    renderer, dataset = rows.mapping.transform, rows.mapping.dataset
    names = dataset.natural_key.fields if names is None else names
    is_safe = renderer is not None and not any(renderer.outline.lineage_of(name).can_fail for name in names)
    is_rendered = transformed.failures.is_null() | (transformed.record.is_kind(Kind.OBJECT) & is_safe)
    return is_rendered & ~rows.misses(rows.mapping.reads_for(names))


def _record_types(rows: Rows, problems: Problems) -> tuple[pl.Series, pl.Series]:
    dataset, template = rows.mapping.dataset, rows.mapping.record_type
    kinds = pl.Enum(list(dict.fromkeys(dataset.record_types)))
    usual = dataset.record_type(UPDATE) or dataset.record_type(CREATE)
    if template is None:
        return pl.Series([usual], dtype=kinds).new_from_index(0, rows.height), repeat(False, rows.height, pl.Boolean)
    rendered = template.render(rows.height, rows.variables, rows.setting)
    by_class = {kind: name for kind in (CREATE, UPDATE, DELETE) if (name := dataset.record_type(kind))}
    spellings = {"": usual} | by_class | {name.lower(): name for name in dataset.record_types}
    written = rendered.values.text.fill_null("").str.strip_chars().str.to_lowercase()
    record_types = translated(written, spellings, kinds)
    problems.add_failures("transform", "transform_failed", rendered.failures + ".")
    message = f"`record_type` must write one of {', '.join(dataset.record_types)}, or nothing."
    problems.add("validate", "unknown_record_type", message, record_types.is_null())
    return record_types, written != ""
