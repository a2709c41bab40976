"""Parties: reads whom a record's `entity` fields name. Each is read as MDM input, apart from the row's own subject."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import placement, repeat
from rowcall.contracts.columns.structures import Arrays, Objects, parsed
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.builtin import IDENTIFIERS
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.mappings.identifiers import PARTS
from rowcall.contracts.types.parties import EXAMPLE
from rowcall.tasks import mdm
from rowcall.tasks.batch import Batch
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.stage import stage
from rowcall.tasks.transform import Transformed

_MISSING = "mdm_identifier_missing"
_NO_IDENTIFIER = "has no usable identifier: each is blank, a placeholder such as N/A, or blocked."


class Party(NamedTuple):
    """Whom one `entity` field names in the rows of a block."""

    field: Field
    named: mdm.Subjects

    def only_in(self, rows: pl.Series) -> "Party":
        """The same party, with the field blank outside this mask."""
        return self.keeping(rows.gather(self.named.identifiers["row"]))

    def keeping(self, is_kept: pl.Series) -> "Party":
        return Party(self.field, self.named._replace(identifiers=self.named.identifiers.filter(is_kept)))


@stage("mdm")
def find_parties(
    rows: Rows,
    transformed: Transformed,
    values: pl.DataFrame,
    subjects: mdm.Subjects | None,
    batch: Batch,
    problems: Problems,
) -> list[Party]:
    """Reads each `entity` field. Rejects a row if one is bad, or a required one names nobody."""
    fields = rows.mapping.dataset.party_fields
    parties = [_read_party(rows, transformed, values, field, batch, problems) for field in fields]
    return _kept_apart(parties, subjects)


def with_parties(values: pl.DataFrame, parties: Sequence[Party], rows: Rows) -> pl.DataFrame:
    """Fills each `entity` field with the hash of its first identifier, and its `identified_by` fields with that."""
    for field, named in parties:
        columns = [holder.column for holder in rows.mapping.dataset.identifying(field)]
        parts = dict(zip(columns, PARTS, strict=False)) | {field.column: "hash"}
        values = values.with_columns(named.first(part, rows.height).alias(name) for name, part in parts.items())
    return values


def _read_party(
    rows: Rows, transformed: Transformed, values: pl.DataFrame, field: Field, batch: Batch, problems: Problems
) -> Party:
    dataset, own = rows.mapping.dataset, Problems(rows.height)
    holders = dataset.identifying(field)
    # A tombstone needs only its key.
    applies = ~transformed.is_tombstone | any(holder in dataset.key_fields for holder in holders)
    written, errors = parsed(transformed.record.member(field.name))
    is_no_object = errors.is_not_null() | ~written.is_kind(Kind.OBJECT, Kind.NIL)
    own.add("mdm", "mdm_input_invalid", f"It must be MDM input, such as {EXAMPLE}.", applies & is_no_object)
    if holders:
        written = _with_identifier(written, [values[holder.column] for holder in holders])
    named = mdm.read_input(rows, written, applies & ~is_no_object, batch, own)

    is_unfit = own.mask()
    lacks = applies & ~is_unfit & placement(rows.height, named.identifiers["row"]).is_null()
    if field.required:
        message = f"`{field.name}` {_NO_IDENTIFIER} Supply one."
        problems.add("mdm", _MISSING, message, lacks, holders[-1].name if holders else field.name)
    elif described := [column for column in named.fields if column.name != "legal_entity_type"]:
        # With nobody to give them to, these values would be lost without a word.
        is_lost = lacks & pl.select(pl.any_horizontal(column.is_not_null() for column in described)).to_series()
        problems.forgiving().add("mdm", _MISSING, f"`{field.name}` {_NO_IDENTIFIER}", is_lost, field.name)
    (problems.forgiven if field.if_invalid == "blank" else problems.frames).extend(_under(field, own.frames))
    problems.forgiven.extend(_under(field, own.forgiven))
    return Party(field, named).only_in(~is_unfit) if own.frames else Party(field, named)


def _with_identifier(written: Column, parts: Sequence[pl.Series]) -> Column:
    """The MDM input, with the identifier whose uri, type and value these are in the rows where it lists none."""
    height, listed = written.height, written.member(IDENTIFIERS)
    identifier = Objects.of(height, dict(zip(("uri", "type", "value"), map(Cells, parts), strict=True)))
    members = {key: written.member(key) for key in written.keys()}
    members[IDENTIFIERS] = choose(listed.is_kind(Kind.NIL), Arrays.of(height, [identifier]), listed)
    return Objects.of(height, members)


def _under(field: Field, errors: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Errors in an MDM input, as errors in the field that holds it."""
    path = pl.concat_str(pl.lit(field.name), "field", separator=".", ignore_nulls=True)
    return [frame.with_columns(field=path, message=f"In `{field.name}`: " + pl.col("message")) for frame in errors]


def _kept_apart(parties: list[Party], subjects: mdm.Subjects | None) -> list[Party]:
    """Drops a party's further identifiers that someone else in the row has too, as a parent has a child's phone."""
    if all(party.named.identifiers["is_first"].all() for party in parties):
        return parties
    everyone = [*(party.named for party in parties), *([subjects] if subjects else [])]
    first = pl.when("is_first").then("hash").forward_fill()
    listed = pl.concat(named.identifiers.select("row", "hash", first=first) for named in everyone)
    if not (is_repeated := listed.select("row", "hash").is_duplicated()).any():
        return parties
    common = listed.filter(is_repeated).group_by("row", "hash").agg(pl.col("first").n_unique())
    common = common.filter(pl.col("first") > 1)

    def apart(party: Party) -> Party:
        identifiers = party.named.identifiers
        dropped = identifiers.with_row_index().filter(~pl.col("is_first")).join(common, on=["row", "hash"], how="semi")
        return party.keeping(repeat(True, identifiers.height, pl.Boolean).scatter(dropped["index"], False))

    return list(map(apart, parties))
