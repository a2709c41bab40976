"""Which rows are about a subject that was erased, told from keyed hashes alone."""

from collections.abc import Sequence

import polars as pl

from rowcall.connectors.readers.block import ORIGINAL, PLACE
from rowcall.contracts.data.series import placement, repeat
from rowcall.tasks import fingerprints
from rowcall.tasks.batch import Batch
from rowcall.tasks.evaluate import Evaluation
from rowcall.tasks.rows import Rows
from rowcall.tasks.upsert import record_digest

_CELL, _WORD = r'[^,;\t|"\[\]{}\r\n]+', r"""[^,;|"'\[\]{}():\s]+"""


class Traces:
    """One chunk's rows through all its mappings. `rejections` are of those that never reached the stages."""

    def __init__(self, batch: Batch, evaluations: Sequence[Evaluation], rejections: Sequence[pl.DataFrame]) -> None:
        hits = [(done, _is_hit(batch, done)) for done in evaluations]
        rejected = [*rejections, *(done.rows.origin.filter(done.problems.mask()) for done in evaluations)]
        none = pl.Series(PLACE, [], pl.Int64)
        named = (each[PLACE].filter(mentions(each[ORIGINAL], batch.erased, batch.salt)) for each in rejected)
        self.places = pl.concat([none, *(_places(done, hit) for done, hit in hits), *named]).unique()
        """The rows whose text must not be kept."""
        wholes = (
            _places(done, hit)
            for done, hit in hits
            if not done.rows.mapping.declared.for_each and not done.rows.mapping.writes_entities
        )
        self._whole = pl.concat([none, *wholes]).implode()
        self.masks = [hit | self._goes_along(done) for done, hit in hits]
        """For each evaluation, the rows to filter."""

    def _goes_along(self, done: Evaluation) -> pl.Series:
        """A rejection would keep the row's text; an erased record's children and description go with it."""
        places, mapping = done.rows.origin[PLACE], done.rows.mapping
        is_kept_whole = done.problems.mask() & places.is_in(self.places.implode())
        return is_kept_whole | (
            places.is_in(self._whole) & bool(mapping.writes_entities or mapping.declared.parent_key)
        )

    def others(self, rejections: pl.DataFrame) -> pl.DataFrame:
        return rejections.filter(~pl.col(PLACE).is_in(self.places.implode()))

    def unspoken_for(self, parents: Rows) -> Rows:
        """An erased parent's key must not be stored with its position."""
        return (
            parents.where(~parents.origin[PLACE].is_in(self.places.implode()))
            if parents.mapping.declared.parent_key
            else parents
        )


def _places(done: Evaluation, mask: pl.Series) -> pl.Series:
    return done.rows.origin[PLACE].filter(mask)


def _is_hit(batch: Batch, done: Evaluation) -> pl.Series:
    height, dataset, known = done.rows.height, done.rows.mapping.dataset, batch.erased.implode()
    is_hit, names_someone = repeat(False, height, pl.Boolean), repeat(False, height, pl.Boolean)
    if done.subjects:
        is_hit = placement(height, _naming_rows(batch, done.subjects.identifiers)).is_not_null()
        names_someone = done.subjects.first("hash", height).is_not_null()
    if done.businesses is not None:
        is_hit |= placement(height, _naming_rows(batch, done.businesses.with_columns(is_first=True))).is_not_null()
    if done.rows.mapping.writes_entities:
        return is_hit
    # A row key names a line, which another revision fills with something else; so such a record is known by its values.
    keys = (
        done.values.select(record_digest(dataset)).to_series().cast(pl.String)
        if dataset.has_row_key
        else done.sound_keys
    )
    is_key = fingerprints.of_key(batch.salt, dataset.id, pl.col("key")).is_in(known)
    frame = pl.DataFrame({"key": keys, "is_nobodys": ~names_someone})
    is_hit |= frame.select(is_key).to_series().fill_null(False)
    was_subjects = fingerprints.of_subjects_key(batch.salt, dataset.id, pl.when("is_nobodys").then("key")).is_in(known)
    return is_hit | frame.select(was_subjects).to_series().fill_null(False)


def _naming_rows(batch: Batch, identifiers: pl.DataFrame) -> pl.Series:
    known = batch.erased.implode()
    first = (pl.when("is_first").then(name).forward_fill().alias(f"first {name}") for name in ("uri", "id_type"))
    found = identifiers.with_columns(*first, mark=fingerprints.of_identifier(batch.salt)).filter(
        pl.col("mark").is_in(known)
    )
    is_rival = fingerprints.of_rival(batch.salt, pl.col("mark"), pl.col("first uri"), pl.col("first id_type")).is_in(
        known
    )
    return found.filter(pl.col("is_first") | ~is_rival)["row"].unique()


def mentions(originals: pl.Series, erased: pl.Series, salt: str) -> pl.Series:
    """Whether a row's text is that of an erased one, or has an erased value as a whole cell or word."""
    text = pl.col("text")
    pieces = pl.concat_list(text, text.str.extract_all(_CELL), text.str.extract_all(_WORD))
    each = originals.cast(pl.String).to_frame("text").with_row_index("row").select("row", text=pieces).explode("text")
    rows = each.filter(fingerprints.of_text(salt, text).is_in(erased.implode()))["row"].unique()
    return placement(originals.len(), rows).is_not_null()
