"""What accepted rows give: records, claims on identifiers, and descriptions of entities."""

from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.readers.block import LINE, PLACE
from rowcall.contracts.data.series import placement
from rowcall.tasks.batch import Batch
from rowcall.tasks.entities.claims import claims_of
from rowcall.tasks.evaluate import Evaluation
from rowcall.tasks.mdm import Subjects
from rowcall.tasks.upsert import record_digest, values_digest


@dataclass
class Accepted:
    records: pl.DataFrame | None = None
    entity_records: list[pl.DataFrame] = field(default_factory=list)
    claims: list[pl.DataFrame] = field(default_factory=list)


def accept(batch: Batch, done: Evaluation, is_accepted: pl.Series) -> Accepted:
    given = Accepted()
    rows, mapping, subjects = done.rows, done.rows.mapping, done.subjects
    envelope = rows.origin.select(
        "occurred_at",
        _order=batch.order(pl.col(PLACE)),
        _line=LINE,
        _subject=subjects.first("hash", rows.height) if subjects else pl.lit(None, pl.UInt128),
        _mapping=pl.lit(mapping.id, pl.Enum([each.id for each in batch.mappings])),
    )
    if not mapping.writes_entities:
        given.records = done.values.hstack(envelope).with_columns(
            done.keys,
            record_digest(mapping.dataset),
            _item=rows.origin["item"],
            _record_type=done.transformed.record_types,
            _lifecycle=done.transformed.lifecycles,
            _parent=done.parent_keys,
        )
        given.records = _kept(given.records, is_accepted)
    if subjects is None:
        return given
    businesses = [] if done.businesses is None else [done.businesses.with_columns(is_first=True)]
    for found in (subjects.identifiers, *businesses):
        given.claims.append(claims_of(_kept(found, is_accepted.gather(found["row"])), rows.origin[LINE]))
    if mapping.writes_entities:
        values = done.values.with_columns(pl.col(each.name).fill_null(each) for each in subjects.fields)
        given.entity_records.append(
            _kept(_entity_records(values, envelope, _identifiers_digest(subjects, rows.height)), is_accepted)
        )
    elif subjects.fields.width:
        says_something = (
            subjects.fields.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            & envelope["_subject"].is_not_null()
        )
        given.entity_records.append(
            _kept(_entity_records(subjects.fields, envelope, None), is_accepted & says_something)
        )
    return given


def _kept(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    return frame if mask.all() else frame.filter(mask)


def _identifiers_digest(subjects: Subjects, height: int) -> pl.Series:
    """So that a changed identifier counts as an update."""
    each = subjects.identifiers.select("row", digest=(pl.col("hash") % 2**40).cast(pl.Int64))
    sums = each if subjects.identifiers["is_first"].all() else each.group_by("row").agg(pl.col("digest").sum())
    return sums["digest"].gather(placement(height, sums["row"]))


def _entity_records(values: pl.DataFrame, envelope: pl.DataFrame, identifiers: pl.Series | None) -> pl.DataFrame:
    """Without `identifiers`, these are fields from MDM input, which only fill blanks."""
    marks = [pl.lit(" ".join(values.columns))] if identifiers is None else [pl.lit(identifiers)]
    return values.hstack(envelope).with_columns(
        values_digest([*values.columns, "_subject", *marks]), _is_record=identifiers is not None
    )
