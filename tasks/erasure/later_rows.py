"""Which rows are about a subject that was erased, told from keyed hashes alone."""

from collections.abc import Sequence

import polars as pl

from rowcall.connectors.readers.block import ORIGINAL, PLACE
from rowcall.contracts.columns.series import placement, repeat
from rowcall.tasks.batch import Batch
from rowcall.tasks.erasure import fingerprints
from rowcall.tasks.mapped.rows import MappedRows
from rowcall.tasks.rows import Rows

_CELL, _WORD = r'[^,;\t|"\[\]{}\r\n]+', r"""[^,;|"'\[\]{}():\s]+"""


class Traces:
    """One chunk's rows through all its mappings. `rejections` are of those that never reached the stages."""

    def __init__(self, batch: Batch, evaluations: Sequence[MappedRows], rejections: Sequence[pl.DataFrame]) -> None:
        self.batch, self.hits = batch, [_is_hit(batch, done) for done in evaluations]
        own = [(done, done.rows.origin[PLACE].filter(hit)) for done, hit in zip(evaluations, self.hits, strict=True)]
        rejected = [*rejections, *(done.rows.origin.filter(done.problems.mask()) for done in evaluations)]
        named = (each[PLACE].filter(mentions(each[ORIGINAL], batch.erased.marks, batch.salt)) for each in rejected)
        none = pl.Series(PLACE, [], pl.Int64)
        self.places = pl.concat([none, *(places for _, places in own), *named]).unique()
        """The rows whose text must not be kept."""
        self.whole = pl.concat([none, *(places for done, places in own if not done.rows.mapping.declared.for_each)])
        """Those that are the subject's, rather than mention it or have it as one element."""

    def goes_along(self, done: MappedRows) -> pl.Series:
        """A rejection would keep the row's text. What else its line makes goes too, unless it is someone else's."""
        places = done.rows.origin[PLACE]
        is_kept_whole = done.problems.mask() & places.is_in(self.places.implode())
        if not (is_on_line := places.is_in(self.whole.implode())).any():
            return is_kept_whole
        if done.subjects is None or done.rows.mapping.declared.parent_key:
            return is_kept_whole | is_on_line
        firsts = done.subjects.identifiers.filter("is_first", is_on_line.gather(done.subjects.identifiers["row"]))
        others = firsts.filter(~fingerprints.of_companion(self.batch.salt).is_in(self.batch.erased.marks.implode()))
        return is_kept_whole | (is_on_line & placement(places.len(), others["row"]).is_null())

    def has(self, rows: pl.DataFrame) -> pl.Series:
        return rows[PLACE].is_in(self.places.implode())

    def unspoken_for(self, parents: Rows) -> Rows:
        """An erased parent's key must not be stored with its position."""
        return parents.where(~self.has(parents.origin)) if parents.mapping.declared.parent_key else parents


def _is_hit(batch: Batch, done: MappedRows) -> pl.Series:
    height, mapping, known = done.rows.height, done.rows.mapping, batch.erased.marks.implode()
    is_hit, is_nobodys = repeat(False, height, pl.Boolean), repeat(True, height, pl.Boolean)
    if done.subjects:
        is_hit = placement(height, _naming_rows(batch, done.subjects.identifiers)).is_not_null()
        is_nobodys = done.subjects.first("hash", height).is_null()
    if done.businesses is not None:
        is_hit |= placement(height, _naming_rows(batch, done.businesses.with_columns(is_first=True))).is_not_null()
    if mapping.writes_entities:
        return is_hit
    name, key = mapping.dataset.id, pl.lit(done.sound_keys)
    marks = [
        fingerprints.of_key(batch.salt, name, key),
        fingerprints.of_subjects_key(batch.salt, name, pl.when(is_nobodys).then(key)),
    ]
    if mapping.dataset.has_row_key:
        columns = {
            former: each.column for each in mapping.dataset.fields for former in mapping.former_names.get(each.name, ())
        }
        columns |= {each.name: each.column for each in mapping.dataset.fields}
        shapes = (each for each in batch.erased.shapes.get(name, ()) if columns.keys() >= set(each))
        marks = [
            fingerprints.of_values(batch.salt, name, done.values, [columns[each] for each in shape]) for shape in shapes
        ]
    for mark in marks:
        is_hit |= pl.select(mark.is_in(known)).to_series().fill_null(False)
    return is_hit


def _naming_rows(batch: Batch, identifiers: pl.DataFrame) -> pl.Series:
    known = batch.erased.marks.implode()
    first = (pl.when("is_first").then(name).forward_fill().alias(f"first {name}") for name in ("uri", "id_type"))
    found = identifiers.with_columns(*first, mark=fingerprints.of_identifier(batch.salt))
    is_rival = fingerprints.of_rival(batch.salt, pl.col("mark"), pl.col("first uri"), pl.col("first id_type"))
    return found.filter(pl.col("mark").is_in(known)).filter(pl.col("is_first") | ~is_rival.is_in(known))["row"].unique()


def mentions(originals: pl.Series, erased: pl.Series, salt: str) -> pl.Series:
    """Whether a row's text is that of an erased one, or has an erased value as a whole cell or word."""
    text = pl.col("text")
    pieces = pl.concat_list(text, text.str.extract_all(_CELL), text.str.extract_all(_WORD))
    each = originals.cast(pl.String).to_frame("text").with_row_index("row").select("row", text=pieces).explode("text")
    rows = each.filter(fingerprints.of_text(salt, text).is_in(erased.implode()))["row"].unique()
    return placement(originals.len(), rows).is_not_null()
