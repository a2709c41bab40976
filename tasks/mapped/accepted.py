"""Sorts mapped rows into rejected and accepted, and makes records and descriptions of entities from the latter."""

import polars as pl

from rowcall.connectors.readers.block import ERROR_CODE, LINE, PLACE
from rowcall.contracts.columns.series import placement, repeat, where
from rowcall.contracts.datasets.row_digests import comparable, record_digests, values_digest
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.mappings.identifiers import identifier_digest
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.profile import Profile, field_marks, key_marks
from rowcall.tasks.checks.seen_keys import SeenKeys, keys_in
from rowcall.tasks.entities.identifier_rows import identifier_rows_of
from rowcall.tasks.mapped.blanked import by_field
from rowcall.tasks.mapped.block import NEEDS_A_CALL, MappedRows
from rowcall.tasks.mapped.rejections import rejections_of
from rowcall.tasks.mapped.subject_counts import subject_marks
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
        result.parents = parents_of(batch, mapped.parents, result.records)
    result.tally.seen_keys = _seen_keys(batch, mapped, is_accepted)
    _measure(batch, mapped, is_accepted)
    if mapped.problems.forgiven:
        blanked = mapped.blanked()
        result.tally.blanked = by_field(blanked.filter(is_accepted.gather(blanked["row"])))
    return identifiers


def _measure(batch: Batch, mapped: MappedRows, is_accepted: pl.Series) -> None:
    """Makes the block's profile. Its sums take in the rejected rows too, as a sender's total does."""
    mapping, records = mapped.rows.mapping, mapped.result.records
    marks = field_marks(batch.source, mapping, mapped.values, mapped.transformed.record)
    marks += subject_marks(mapped)
    if records is not None and (of_keys := key_marks(batch.source, mapping)):
        keys = records.select(of_keys if batch.uses_line_cache else of_keys[0])
        keys = keys if is_accepted.all() else keys.gather(placement(is_accepted.len(), is_accepted.arg_true()))
        marks += keys.get_columns()
    mapped.marks = pl.DataFrame([mapped.rows.origin[PLACE], *marks])
    mapped.result.tally.profile = Profile.of(mapped.marks, mapping, is_accepted & ~mapped.transformed.is_tombstone)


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
    mapped.leave_undecided(enriched.is_waiting)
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
        batch.step(mapping.id, pl.col("item")),
        _order=batch.order(pl.col(PLACE)),
        _line=LINE,
        _subject=subjects.first("hash", rows.height) if subjects else pl.lit(None, pl.UInt128),
        _mapping=pl.lit(mapping.id, pl.Categorical),
    )
    if not mapping.writes_entities:
        result.records = mapped.values.hstack(envelope).with_columns(
            mapped.keys,
            record_digests(mapped.values, mapping.dataset),
            _record_type=where(mapped.transformed.names_type, mapped.transformed.record_types),
            _lifecycle=mapped.transformed.lifecycles,
            _parent=mapped.parent_keys,
            **{field.primary_column: named.first("hash", rows.height) for field, named in mapped.parties},
        )
        result.records = _kept(result.records, is_accepted)
    descriptions, identifiers = [], []
    for named in mapped.everyone:
        values = named.fields
        if mapping.writes_entities:
            values = mapped.values.with_columns(pl.col(field.name).fill_null(field) for field in values)
        about = envelope if named is subjects else envelope.with_columns(_subject=named.first("hash", rows.height))
        said = _descriptions(values, about, named.identifiers, mapping.writes_entities)
        descriptions.append(_kept(said, is_accepted & said["_subject"].is_not_null()))
        listed = _kept(named.identifiers, is_accepted.gather(named.identifiers["row"]))
        identifiers.append(identifier_rows_of(listed, said["_line", "_digest"]))
    result.descriptions = _interleaved(descriptions, "_order", "_step")
    return _interleaved(identifiers, "line")


def _interleaved(frames: list[pl.DataFrame], *order: str) -> list[pl.DataFrame]:
    """Joins the frames of a subject and its parties in the rows' order, so that each is first seen in its first row."""
    return [pl.concat(frames, how="diagonal").sort(order, maintain_order=True)] if frames[1:] else frames


def _kept(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    return frame if mask.all() else frame.filter(mask)


def _identifiers_digest(identifiers: pl.DataFrame, height: int) -> pl.Series:
    """A digest of each row's identifiers, so that a row with other identifiers is another description."""
    digests = identifiers.select(identifier_digest(pl.col("hash"))).to_series()
    if identifiers["is_first"].all():
        return digests.gather(placement(height, identifiers["row"]))
    # A row's identifiers stand together. The running total wraps around, which the difference undoes.
    is_last = identifiers["is_first"].shift(-1).fill_null(True)
    totals = digests.cum_sum().filter(is_last)
    return (totals - totals.shift().fill_null(0)).gather(placement(height, identifiers["row"].filter(is_last)))


def _descriptions(
    values: pl.DataFrame, envelope: pl.DataFrame, identifiers: pl.DataFrame, is_record: bool
) -> pl.DataFrame:
    """Each row's description of its subject, with a digest. `is_record` is false for MDM input."""
    rows = envelope.hstack(values.get_columns())
    marks = {"% identifiers": pl.lit(_identifiers_digest(identifiers, envelope.height))}
    marks |= {} if is_record else {"% fields": pl.lit(" ".join(values.columns))}
    compared = comparable(rows, built_in(LEGAL_ENTITY).fields).with_columns(**marks)
    digests = compared.select(values_digest([*values.columns, "_subject", *marks]))
    has_fields = pl.any_horizontal(pl.lit(is_record), *(pl.col(name).is_not_null() for name in values.columns))
    return rows.with_columns(digests, _is_record=pl.when(has_fields).then(is_record))
