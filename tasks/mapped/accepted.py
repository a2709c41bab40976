"""Sorts mapped rows into rejected and accepted, and makes records and descriptions of entities from the latter."""

from collections.abc import Sequence
from itertools import permutations

import polars as pl

from rowcall.connectors.readers.block import ERROR_CODE, LINE, PLACE
from rowcall.connectors.warehouse.tables import ENTITY_FIELDS
from rowcall.contracts.columns.series import placement, repeat
from rowcall.contracts.datasets.row_digests import comparable, record_digests, values_digest
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.mappings.identifiers import identifier_digest
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.seen_keys import SeenKeys, keys_in
from rowcall.tasks.entities.identifier_rows import identifier_rows_of
from rowcall.tasks.mapped.block import NEEDS_A_CALL, MappedRows, MappingResult
from rowcall.tasks.mapped.rejections import rejections_of
from rowcall.tasks.mdm import Subjects
from rowcall.tasks.records import nested_rows
from rowcall.tasks.records.parents import are_tombstones, parents_of


def accept(batch: Batch, mapped: MappedRows) -> list[pl.DataFrame]:
    """Completes `mapped.result`, and gives the identifiers of the accepted rows."""
    result, is_waiting = mapped.result, _note_questions(batch, mapped)
    if (is_rejected := mapped.problems.mask()).any():
        result.rejections.append(rejections_of(mapped.rows, mapped.problems, mapped.sound_keys))
    for rejections in result.rejections:
        result.tally.rejected_by_stage.update(dict(rejections["stage"].value_counts().iter_rows()))
    is_accepted = ~(is_rejected | is_waiting | mapped.is_erased)
    identifiers = _make_records(batch, mapped, is_accepted)
    if mapped.rows.mapping.declared.parent_key and result.records is not None:
        result.parents = parents_of(batch, mapped.parents, result.records, result.rejections)
    result.tally.entity_rows = 0 if result.entity_records is None else result.entity_records.height
    result.tally.seen_keys = _seen_keys(batch, mapped, is_accepted)
    return identifiers


def _note_questions(batch: Batch, mapped: MappedRows) -> pl.Series:
    """Adds the unanswered agent inputs to `mapped.result`. Returns a mask of the rows that wait for an answer."""
    if (enriched := mapped.enriched) is None:
        return repeat(False, mapped.rows.height, pl.Boolean)
    from rowcall.tasks.enrich import subject_links

    result, keys = mapped.result, mapped.sound_keys
    # What the stages made of those rows without their answers says nothing.
    mapped.problems.excuse(enriched.is_waiting)
    asked = (questions.drop("row") for questions in enriched.questions if questions.height)
    result.questions = [questions.unique("input", maintain_order=True) for questions in asked]
    result.answer_links = subject_links(batch, enriched, keys, mapped.subjects, mapped.problems.mask())
    result.spared_keys.append(keys.filter(enriched.is_waiting))
    result.tally.count_filtered(NEEDS_A_CALL, int(enriched.is_waiting.sum()))
    return enriched.is_waiting


def _seen_keys(batch: Batch, mapped: MappedRows, is_accepted: pl.Series) -> SeenKeys:
    """Finds which of the key paths that the mapping reads occur in this block, for the check on renamed columns."""
    parents, is_tombstone = mapped.parents, mapped.transformed.is_tombstone
    is_sound = parents.origin[ERROR_CODE].is_null()
    seen = keys_in(mapped.rows, is_accepted & ~is_tombstone)
    seen.add(keys_in(mapped.readable if mapped.readable.height else parents.where(is_sound)))
    if pointer := parents.mapping.declared.for_each:
        seen.has_array = set(nested_rows.items_at(parents, pointer).has_keys.filter(is_sound).drop_nulls().unique())
    if is_tombstone.len() and is_tombstone.all():
        # Tombstones carry only their keys, so they cannot show that another key is gone.
        seen.objects.clear()
    if is_tombstone.all() and are_tombstones(batch, parents):
        seen.bare_rows = parents.height
    return seen


def _make_records(batch: Batch, mapped: MappedRows, is_accepted: pl.Series) -> list[pl.DataFrame]:
    """Puts the accepted rows' records and descriptions of entities in the result, and gives their identifiers."""
    result, rows, mapping, subjects = mapped.result, mapped.rows, mapped.rows.mapping, mapped.subjects
    envelope = rows.origin.select(
        "occurred_at",
        _order=batch.order(pl.col(PLACE)),
        _line=LINE,
        _subject=subjects.first("hash", rows.height) if subjects else pl.lit(None, pl.UInt128),
        _mapping=pl.lit(mapping.id, pl.Enum([other.id for other in batch.mappings])),
    )
    if not mapping.writes_entities:
        result.records = mapped.values.hstack(envelope).with_columns(
            mapped.keys,
            record_digests(mapped.values, mapping.dataset),
            _item=rows.origin["item"],
            _record_type=mapped.transformed.record_types,
            _lifecycle=mapped.transformed.lifecycles,
            _parent=mapped.parent_keys,
        )
        result.records = _kept(result.records, is_accepted)
    if subjects is None:
        return []
    businesses = [] if mapped.businesses is None else [mapped.businesses.with_columns(is_first=True)]
    named = (_kept(frame, is_accepted.gather(frame["row"])) for frame in (subjects.identifiers, *businesses))
    identifiers = [identifier_rows_of(frame, rows.origin[LINE]) for frame in named]
    if mapping.writes_entities:
        values = mapped.values.with_columns(pl.col(field.name).fill_null(field) for field in subjects.fields)
        digests = _identifiers_digest(subjects, rows.height)
        result.entity_records = _kept(_entity_records(values, envelope, digests), is_accepted)
    elif subjects.fields.width:
        has_field = subjects.fields.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        says_something = has_field & envelope["_subject"].is_not_null()
        result.entity_fields = _kept(_entity_records(subjects.fields, envelope, None), is_accepted & says_something)
    return identifiers


def drop_needless_fields(results: Sequence[MappingResult]) -> None:
    """Drops a line's MDM input fields, which only fill blanks, if its `legal_entity` row has a value for them all."""
    for result, other in permutations(results, 2):
        fields, records = result.entity_fields, other.entity_records
        if fields is None or records is None or records.is_empty():
            continue
        is_full = pl.all_horizontal(pl.col(name).is_not_null() for name in fields.columns if name in ENTITY_FIELDS)
        nearest = records["_order"].search_sorted(fields["_order"]).clip(upper_bound=records.height - 1)
        full = records.select("_order", pl.when(is_full).then("_subject")).gather(nearest)
        is_covered = (full["_order"] == fields["_order"]) & (full["_subject"] == fields["_subject"])
        result.entity_fields = fields.filter(~is_covered.fill_null(False))


def _kept(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    return frame if mask.all() else frame.filter(mask)


def _identifiers_digest(subjects: Subjects, height: int) -> pl.Series:
    """A digest of each row's identifiers, so that a changed identifier counts as an update."""
    digests = subjects.identifiers.select("row", digest=identifier_digest(pl.col("hash")))
    sums = digests if subjects.identifiers["is_first"].all() else digests.group_by("row").agg(pl.col("digest").sum())
    return sums["digest"].gather(placement(height, sums["row"]))


def _entity_records(values: pl.DataFrame, envelope: pl.DataFrame, identifiers: pl.Series | None) -> pl.DataFrame:
    """Turns `values` into entity descriptions with digests. `identifiers` is None if the values came from MDM input."""
    mark = pl.lit(" ".join(values.columns) if identifiers is None else identifiers)
    rows, digest = values.hstack(envelope), values_digest([*values.columns, "_subject", mark])
    digests = comparable(rows, built_in(LEGAL_ENTITY).fields).select(digest)
    return rows.with_columns(digests, _is_record=identifiers is not None)
