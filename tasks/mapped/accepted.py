"""What accepted rows give: records, claims on identifiers, and descriptions of entities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import permutations

import polars as pl

from rowcall.connectors.readers.block import LINE, PLACE
from rowcall.connectors.warehouse.schema.tables import ENTITY_FIELDS
from rowcall.contracts.columns.series import placement
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.identifiers import identifier_digest
from rowcall.contracts.row_digests import comparable, record_digests, values_digest
from rowcall.tasks.batch import Batch
from rowcall.tasks.entities.claims import claims_of
from rowcall.tasks.mapped.rows import MappedRows
from rowcall.tasks.mdm import Subjects


@dataclass
class Accepted:
    records: pl.DataFrame | None = None
    entity_records: pl.DataFrame | None = None
    entity_fields: pl.DataFrame | None = None
    """Like entity records, but from MDM input."""
    claims: list[pl.DataFrame] = field(default_factory=list)

    @property
    def descriptions(self) -> pl.DataFrame | None:
        return self.entity_fields if self.entity_records is None else self.entity_records


def accept(batch: Batch, done: MappedRows, is_accepted: pl.Series) -> Accepted:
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
            record_digests(done.values, mapping.dataset),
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
        given.entity_records = _kept(
            _entity_records(values, envelope, _identifiers_digest(subjects, rows.height)), is_accepted
        )
    elif subjects.fields.width:
        says_something = (
            subjects.fields.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            & envelope["_subject"].is_not_null()
        )
        given.entity_fields = _kept(_entity_records(subjects.fields, envelope, None), is_accepted & says_something)
    return given


def drop_needless_fields(accepted: Sequence[Accepted]) -> None:
    """MDM input only fills blanks, so it adds nothing where the same line's record of its subject has none."""
    for own, other in permutations(accepted, 2):
        fields, records = own.entity_fields, other.entity_records
        if fields is None or records is None or records.is_empty():
            continue
        is_full = pl.all_horizontal(pl.col(name).is_not_null() for name in fields.columns if name in ENTITY_FIELDS)
        nearest = records["_order"].search_sorted(fields["_order"]).clip(upper_bound=records.height - 1)
        full = records.select("_order", pl.when(is_full).then("_subject")).gather(nearest)
        is_covered = (full["_order"] == fields["_order"]) & (full["_subject"] == fields["_subject"])
        own.entity_fields = fields.filter(~is_covered.fill_null(False))


def _kept(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    return frame if mask.all() else frame.filter(mask)


def _identifiers_digest(subjects: Subjects, height: int) -> pl.Series:
    """So that a changed identifier counts as an update."""
    each = subjects.identifiers.select("row", digest=identifier_digest(pl.col("hash")))
    sums = each if subjects.identifiers["is_first"].all() else each.group_by("row").agg(pl.col("digest").sum())
    return sums["digest"].gather(placement(height, sums["row"]))


def _entity_records(values: pl.DataFrame, envelope: pl.DataFrame, identifiers: pl.Series | None) -> pl.DataFrame:
    """Without `identifiers`, these are fields from MDM input, which only fill blanks."""
    marks = [pl.lit(" ".join(values.columns))] if identifiers is None else [pl.lit(identifiers)]
    rows = values.hstack(envelope)
    digests = comparable(rows, built_in(LEGAL_ENTITY).fields).select(
        values_digest([*values.columns, "_subject", *marks])
    )
    return rows.with_columns(digests, _is_record=identifiers is not None)
