"""Filters out incoming rows that are about an erased subject, recognising them by stored fingerprints alone."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import ORIGINAL, PLACE
from rowcall.contracts.columns.series import placement, repeat
from rowcall.contracts.mappings.former import SUBJECT
from rowcall.contracts.mappings.identifiers import NOT_PLAIN, normalized
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.tasks.batch import Batch
from rowcall.tasks.erasure import fingerprints
from rowcall.tasks.mapped.block import MappedRows
from rowcall.tasks.mdm import Subjects
from rowcall.tasks.validate import key_text

_CELL, _WORD = r'[^,;\t|"\[\]{}\r\n]+', r"""[^,;|"'\[\]{}():\s]+"""


class ErasedPlaces(NamedTuple):
    """The places of a block's lines that concern an erased subject."""

    mentioning: pl.Series
    """The lines whose text must not be kept."""
    wholly_about: pl.Series
    """The lines that are about the subject itself: not just a mention of it, nor one `for_each` element of many."""


def filter_erased(batch: Batch, by_mapping: Sequence[MappedRows]) -> ErasedPlaces:
    """Filters erased subjects' rows out of all mappings, even if only one mapping spots them. Returns their places.

    A row that names one only in an `entity` field stays, with that field blank.
    """
    none = pl.Series(PLACE, [], pl.Int64)
    if batch.erased.fingerprints.is_empty():
        return ErasedPlaces(none, none)
    hits = [(mapped, _is_hit(batch, mapped)) for mapped in by_mapping]
    hit_places = [(mapped.rows.mapping, mapped.rows.origin[PLACE].filter(is_hit)) for mapped, is_hit in hits]
    rejected = [frame for mapped in by_mapping for frame in mapped.result.rejections]
    rejected += (mapped.rows.origin.filter(mapped.problems.mask()) for mapped in by_mapping)
    named = (rows[PLACE].filter(mentions(rows[ORIGINAL], batch.erased.fingerprints, batch.salt)) for rows in rejected)
    as_party = pl.concat([none, *(_blank_erased_parties(batch, mapped) for mapped in by_mapping)])
    # A line that describes a party beside the record that names it is that record's line, not the party's.
    own = (
        places.filter(~places.is_in(as_party.implode())) if mapping.writes_entities else places
        for mapping, places in hit_places
        if not mapping.declared.for_each
    )
    erased = ErasedPlaces(
        pl.concat([as_party, *(places for _, places in hit_places), *named]).unique(),
        pl.concat([none, *own]),
    )
    for mapped, is_hit in hits:
        _filter_rows(mapped, erased, is_hit, _goes_along(batch, mapped, erased) & ~is_hit)
    return erased


def only_respelled(earlier: MappedRows, respelled: frozenset[str]) -> MappedRows:
    """Leaves an earlier version's rows only the first identifiers of those whom today's version still names."""
    subjects = earlier.subjects if SUBJECT in respelled else None
    earlier.subjects = subjects and subjects._replace(identifiers=subjects.identifiers.filter("is_first"))
    parties = (party for party in earlier.parties if party.field.name in respelled)
    earlier.parties = [party.keeping(party.named.identifiers["is_first"]) for party in parties]
    return earlier


def _blank_erased_parties(batch: Batch, mapped: MappedRows) -> pl.Series:
    """Blanks each `entity` field where it names an erased party. Returns the places of those rows."""
    rows = [pl.Series("row", dtype=pl.UInt32)]
    for index, party in enumerate(mapped.parties):
        if not party.field.identified_by:
            earlier = (other for former in mapped.as_formerly for other in former.parties if other.field == party.field)
            rows.append(_naming_any(batch, [spelled.named for spelled in (party, *earlier)]))
            mapped.parties[index] = party.only_in(placement(mapped.rows.height, rows[-1]).is_null())
    return mapped.rows.origin[PLACE].gather(pl.concat(rows))


def _filter_rows(mapped: MappedRows, erased: ErasedPlaces, is_hit: pl.Series, goes_along: pl.Series) -> None:
    """Counts one mapping's erased rows as filtered, and drops their rejections, which would keep their text."""
    result, is_mentioning = mapped.result, pl.col(PLACE).is_in(erased.mentioning.implode())
    result.undecided += (rejections.filter(is_mentioning) for rejections in result.rejections)
    mapped.leave_undecided(goes_along)
    result.erased = mapped.rows.origin.select(PLACE, "item").filter(is_hit)
    result.rejections = [kept for frame in result.rejections if (kept := frame.filter(~is_mentioning)).height]
    result.tally.count_filtered("erased", int(is_hit.sum()) + sum(map(len, result.undecided)))
    if mapped.parents.mapping.declared.parent_key:
        # An erased parent's key must not be stored with its position.
        mapped.parents = mapped.parents.where(mapped.parents.origin.select(~is_mentioning).to_series())
    mapped.is_erased = is_hit | goes_along
    mapped.problems.excuse(mapped.is_erased)
    mapped.enriched = mapped.enriched and mapped.enriched.without(mapped.is_erased)


def _goes_along(batch: Batch, mapped: MappedRows, erased: ErasedPlaces) -> pl.Series:
    """Marks rejected rows that mention the subject, and rows from the subject's own lines that name no one else."""
    places = mapped.rows.origin[PLACE]
    is_rejected = mapped.problems.mask() & places.is_in(erased.mentioning.implode())
    if not (is_on_line := places.is_in(erased.wholly_about.implode())).any():
        return is_rejected
    if mapped.subjects is None or mapped.rows.mapping.declared.parent_key:
        return is_rejected | is_on_line
    firsts = mapped.subjects.identifiers.filter("is_first", is_on_line.gather(mapped.subjects.identifiers["row"]))
    companions = fingerprints.found_among(batch.erased.fingerprints, firsts, fingerprints.of_companion, batch.salt)
    others = firsts.filter(companions.is_null())
    return is_rejected | (is_on_line & placement(places.len(), others["row"]).is_null())


def _is_hit(batch: Batch, mapped: MappedRows) -> pl.Series:
    """Whether each row has an erased identifier or key, or the values of an erased record that had no key."""
    height, mapping, known = mapped.rows.height, mapped.rows.mapping, batch.erased.fingerprints.implode()
    spellings = [mapped, *mapped.as_formerly]
    named = [spelled.subjects for spelled in spellings if spelled.subjects]
    # With `identified_by`, the record's own fields would hold the identifier.
    named += (party.named for spelled in spellings for party in spelled.parties if party.field.identified_by)
    is_hit = placement(height, _naming_any(batch, named)).is_not_null()
    if mapping.writes_entities:
        return is_hit
    is_nobodys = (
        mapped.subjects.first("hash", height).is_null() if mapped.subjects else repeat(True, height, pl.Boolean)
    )
    name, dataset, erased = mapping.dataset.id, mapping.dataset, batch.erased
    keys = [] if dataset.has_row_key else [spelled.sound_keys for spelled in spellings]
    former_keys = (names for names in erased.key_fields.get(name, ()) if names != dataset.natural_key.fields)
    for columns in _columns(mapping, former_keys):
        keys += (key_text(spelled.values.select(columns).get_columns()) for spelled in spellings)
    marks = [fingerprints.of_key(batch.salt, name, pl.lit(key)) for key in keys]
    marks += (fingerprints.of_subjects_key(batch.salt, name, pl.when(is_nobodys).then(pl.lit(key))) for key in keys)
    for columns in _columns(mapping, erased.field_sets.get(name, ())):
        marks += (fingerprints.of_values(batch.salt, name, spelled.values, columns) for spelled in spellings)
    for mark in marks:
        is_hit |= pl.select(mark.is_in(known)).to_series().fill_null(False)
    return is_hit


def _columns(mapping: Mapping, field_sets: Iterable[list[str]]) -> Iterator[list[str]]:
    """Today's columns for each set of fields that the dataset still has. They may have been renamed."""
    fields = mapping.dataset.fields
    columns = {former: field.column for field in fields for former in mapping.former_names.get(field.name, ())}
    columns |= {field.name: field.column for field in fields}
    return ([columns[name] for name in names] for names in field_sets if columns.keys() >= set(names))


def _naming_any(batch: Batch, named: Sequence[Subjects]) -> pl.Series:
    """The rows in which any of these is erased, under the source's `uri` or one that it had at an erasure."""
    uri, lists = batch.source.uri, [subjects.identifiers for subjects in named]
    for former in set(batch.erased.source_uris.get(batch.source.id, ())) - {uri}:
        uris = pl.col("uri").cast(pl.String).replace(uri, former)
        lists += (subjects.identifiers.with_columns(uris) for subjects in named)
    return pl.concat([pl.Series("row", dtype=pl.UInt32), *(_naming_rows(batch, listed) for listed in lists)]).unique()


def _naming_rows(batch: Batch, identifiers: pl.DataFrame) -> pl.Series:
    """The rows that have an erased identifier, unless their first one shows them to be about someone else."""
    known = batch.erased.fingerprints.implode()
    first = (pl.when("is_first").then(name).forward_fill().alias(f"first {name}") for name in ("uri", "id_type"))
    marks = fingerprints.found_among(batch.erased.fingerprints, identifiers, fingerprints.of_identifier, batch.salt)
    is_rival = fingerprints.of_rival(batch.salt, pl.col("mark"), pl.col("first uri"), pl.col("first id_type"))
    erased = identifiers.with_columns(*first, mark=marks).drop_nulls("mark")
    return erased.filter(pl.col("is_first") | ~is_rival.is_in(known))["row"].unique()


def mentions(originals: pl.Series, erased: pl.Series, salt: str) -> pl.Series:
    """For each row, whether its text equals an erased row's text, or has an erased value as a whole cell or word."""
    text = pl.col("text")
    pieces = pl.concat_list(text, text.str.extract_all(_CELL), text.str.extract_all(_WORD))
    each = originals.cast(pl.String).to_frame("text").with_row_index("row").select("row", text=pieces).explode("text")
    unusual = each.filter(text.str.contains(NOT_PLAIN))
    each = pl.concat([each, unusual.with_columns(text=normalized(unusual["text"]))])
    rows = each.filter(fingerprints.of_text(salt, text).is_in(erased.implode()))["row"].unique()
    return placement(originals.len(), rows).is_not_null()
