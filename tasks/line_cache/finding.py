"""Which lines of a file need no mapping.

A known line is passed over if, for each thing that it makes, the warehouse holds that thing from a `keeper`: the line
itself, or a later one with the same key, which is passed over too. Mapping it could then only move a position.
"""

from collections.abc import Iterable

import polars as pl

from rowcall.connectors.readers.block import FAULT, LINE, PLACE
from rowcall.connectors.readers.totals import FOOTER_ROWS
from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.contracts.columns.series import counting, placement, places_in, repeat
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.mapping import Mapping
from rowcall.tasks.batch import PLACES, Batch, revision_of
from rowcall.tasks.line_cache.keepers import Standing, with_entities
from rowcall.tasks.line_cache.notes import CHECK, SHAPE, TEXT, Columns, hashed
from rowcall.tasks.line_cache.repeated import Repeated

_SAMPLE_LINES, _WORTHWHILE_SHARE = 1_000, 0.25
_LONGEST_CHAIN = 16


def begins_alike(block: pl.DataFrame, notes: pl.DataFrame, seed: int) -> bool:
    sample = hashed(block.gather_every(block.height // _SAMPLE_LINES + 1), seed)[TEXT]
    return notes[TEXT].is_in(sample.implode()).sum() >= _WORTHWHILE_SHARE * sample.len()


def known_lines(blocks: Iterable[pl.DataFrame], notes: pl.DataFrame, seed: int) -> pl.DataFrame:
    """The lines that there are notes on, each with the place where it `was`."""
    # The last rows are always read, since only they can be notes below the table, or cut off.
    lines = pl.concat(_sound_lines(block, seed) for block in blocks).head(-FOOTER_ROWS)
    # Of equal lines only the last can be a keeper.
    lines, notes = _lasts(lines), _lasts(notes)
    noted = notes.gather(places_in(notes[TEXT], lines[TEXT]))
    known = noted.with_columns(lines[PLACE], lines[LINE], was=PLACE)
    return known.filter(noted[CHECK] == lines[CHECK])


def _sound_lines(block: pl.DataFrame, seed: int) -> pl.DataFrame:
    """A line that its place makes faulty, as one above the header, is not what the same text was last time."""
    lines = hashed(block, seed).with_columns(block[LINE])
    return lines.filter(block[FAULT].is_null()) if FAULT in block else lines


def _lasts(lines: pl.DataFrame) -> pl.DataFrame:
    if lines[TEXT].n_unique() == lines.height:
        return lines
    return lines.sort(PLACE).filter(pl.col(TEXT).is_last_distinct())


def find_repeated(warehouse: Warehouse, batch: Batch, known: pl.DataFrame, standing: Standing, last: int) -> Repeated:
    """`last` is the revision that the notes are on."""
    odd, matching = standing.odd_leads, _Matching(known, last)
    for mapping in batch.mappings:
        matching.add(mapping, standing.rows, odd.filter("is_shared")["_subject"])
    is_passed = matching.passed_over()
    repeated = Repeated(known.filter(is_passed))
    for target, found in matching.kept.items():
        rows = found.filter(is_passed.gather(found["row"]))
        moved = known.select(_order=batch.order(pl.col(PLACE)), _line=LINE).gather(rows["row"])
        repeated.keepers[target] = moved.with_columns(*rows["anchor", "_subject"], was=rows["_order"])
    for scope, rows in standing.rows.items():
        repeated.entries[scope] = _entries(
            Repeats(warehouse, scope), batch, repeated, rows["anchor"], standing.revisions
        )
    leads = pl.concat([odd["_subject"].clear(), *(each["_subject"] for each in repeated.keepers.values())])
    repeated.leads = with_entities(leads.drop_nulls().unique().to_frame(), odd)
    return repeated


def _entries(repeats: Repeats, batch: Batch, repeated: Repeated, anchors: pl.Series, own: list[int]) -> pl.DataFrame:
    """Those of before, less the ones whose rows are gone, with this file's in their place."""
    at = pl.lit(None if batch.source.occurred_at else batch.revision.occurred_at, pl.Datetime("us", "UTC"))
    parts = [rows for (_, scope), rows in repeated.keepers.items() if scope == repeats.scope]
    new = pl.concat(parts).select("anchor", at.alias("occurred_at"), "_order", "_line")
    new = new.unique("anchor") if len(parts) > 1 else new
    old, anchor = repeats.entries(), pl.col("anchor")
    if old.height:
        old = old.filter(~anchor.is_in(new["anchor"].implode()))
        old = old.filter(~revision_of(anchor).is_in(own) | anchor.is_in(anchors.implode()))
    return pl.concat([old, new], how="vertical_relaxed")


def _has_no_blanks(leads: pl.Series, entity_records: pl.DataFrame) -> pl.Series:
    """MDM input only fills blanks; where a subject's records have left it none, they never will."""
    subjects = entity_records.group_by("_subject").agg(pl.col("_is_record").all()).filter("_is_record")
    return leads.is_in(subjects["_subject"].implode()).fill_null(False)


class _Matching:
    """Rows here are indexes of the known lines."""

    def __init__(self, known: pl.DataFrame, last: int) -> None:
        self.known, self.last = known, last
        self.row_at = placement(int(known["was"].to_numpy().max(initial=0)) + 1, known["was"])
        self.needs: list[pl.Series] = []
        """For each row, a row that must be passed over if it is to be; null if it cannot be."""
        self.kept: dict[tuple[str, str], pl.DataFrame] = {}
        """By mapping and scope: the stored things that stand on a known line."""
        self.kinds = [known[SHAPE]]
        """What tells one kind of line from another: its keys, and which mappings filter it."""

    def add(self, mapping: Mapping, stored: dict[str, pl.DataFrame], shared: pl.Series) -> None:
        names, is_usable = Columns.of(mapping), ~pl.col("_subject").is_in(shared.implode()).fill_null(False)
        self.kinds.append(self.known[names.reason].is_null())
        leads = None
        if not mapping.writes_entities:
            found = self._found(stored[mapping.dataset.id].filter(is_usable), names.record)
            leads = found["_subject"].gather(self._need(mapping, mapping.dataset.id, found, self.known[names.record]))
        if names.description in self.known:
            records, digests = stored[LEGAL_ENTITY], self.known[names.description]
            found = self._found(records.filter(is_usable, "is_best", _mapping=mapping.id), names.description)
            found = found.filter(found["_digest"] == digests.gather(found["row"]))
            if leads is not None:
                digests = digests.set(_has_no_blanks(leads, records), None)
            self._need(mapping, LEGAL_ENTITY, found, digests)

    def _found(self, stored: pl.DataFrame, column: str) -> pl.DataFrame:
        """The stored things that stand on a known line, each with its `row`."""
        was = pl.col("_order") - self.last * PLACES
        stored = stored.filter(was.is_between(0, self.row_at.len() - 1))
        stored = stored.with_columns(row=self.row_at.gather(stored.select(was).to_series()))
        return stored.filter(self.known[column].gather(stored["row"]).is_not_null())

    def _need(self, mapping: Mapping, scope: str, found: pl.DataFrame, groups: pl.Series) -> pl.Series:
        """Gives, for each row, the index of its keeper among those found."""
        keeper, rows = placement(groups.len(), found["row"]), counting(groups.len())
        if (outranked := (keeper.is_null() & groups.is_not_null()).arg_true()).len():
            distinct = groups.gather(found["row"]).to_frame("group").with_row_index().drop_nulls().unique("group")
            keeper.scatter(outranked, distinct["index"].gather(places_in(distinct["group"], groups.gather(outranked))))
        needed = found["row"].gather(keeper)
        self.needs.append(rows.zip_with(groups.is_null(), needed.set((needed < rows).fill_null(False), None)))
        self.kept[mapping.id, scope] = found
        return keeper

    def passed_over(self) -> pl.Series:
        """A row that must be mapped takes with it the rows that need it, and so on down the chain."""
        # One line of each kind is mapped, so that the guard on renamed keys sees what the whole file would show it.
        kinds = pl.DataFrame({str(index): each for index, each in enumerate(self.kinds)})
        is_passed = ~kinds.hash_rows().is_first_distinct()
        for _ in range(_LONGEST_CHAIN):
            before = is_passed.sum()
            for needed in self.needs:
                is_passed &= is_passed.gather(needed).fill_null(False)
            if is_passed.sum() == before:
                return is_passed
        return repeat(False, is_passed.len(), pl.Boolean)
