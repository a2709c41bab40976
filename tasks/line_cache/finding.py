"""Finds the lines of a file that need no mapping.

A cached line is skipped if each record or description that it makes is already stored from a *winning line*: the
line itself, or a later line with the same key that is also skipped. Mapping it could then only move a position.
"""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import ERROR_CODE, LINE, PLACE
from rowcall.connectors.readers.csv.totals import FOOTER_ROWS
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import line_positions
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.contracts.columns.series import counting, placement, places_in, repeat
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.tasks.batch import PLACES, Batch, revision_of
from rowcall.tasks.entities.fields import RANKING, ranked
from rowcall.tasks.line_cache.entries import CHECK, SHAPE, TEXT, Columns, hashed
from rowcall.tasks.line_cache.repeated import Repeated

_SAMPLE_LINES, _WORTHWHILE_SHARE = 1_000, 0.25
_LONGEST_CHAIN = 16


def begins_alike(block: pl.DataFrame, entries: pl.DataFrame, seed: int) -> bool:
    sample = hashed(block.gather_every(block.height // _SAMPLE_LINES + 1), seed)[TEXT]
    return entries[TEXT].is_in(sample.implode()).sum() >= _WORTHWHILE_SHARE * sample.len()


def known_lines(blocks: Iterable[pl.DataFrame], entries: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Returns the cache entries of the lines that this file repeats. `was` is each line's place in the last file."""
    # The last rows are always read, since only they can be entries below the table, or cut off.
    lines = pl.concat(_sound_lines(block, seed) for block in blocks).head(-FOOTER_ROWS)
    # Of equal lines only the last can be a winning line.
    lines, entries = _lasts(lines), _lasts(entries)
    cached = entries.gather(places_in(entries[TEXT], lines[TEXT]))
    known = cached.with_columns(lines[PLACE], lines[LINE], was=PLACE)
    return known.filter(cached[CHECK] == lines[CHECK])


def _sound_lines(block: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Hashes a block's lines, leaving out any that the reader marked as faulty, such as lines above the header."""
    lines = hashed(block, seed).with_columns(block[LINE])
    return lines.filter(block[ERROR_CODE].is_null()) if ERROR_CODE in block else lines


def _lasts(lines: pl.DataFrame) -> pl.DataFrame:
    if lines[TEXT].n_unique() == lines.height:
        return lines
    return lines.sort(PLACE).filter(pl.col(TEXT).is_last_distinct())


class StoredLines(NamedTuple):
    """The line that each of a source's stored records, and each entity description, was last seen on."""

    revisions: list[int]
    """The numbers of all the source's revisions."""
    odd_ids: pl.DataFrame
    """The primary ids that are shared, or were merged into the entity of an older primary id."""
    rows: dict[str, pl.DataFrame]
    """By dataset: the position and subject of each stored record, or for `legal_entity` of each description."""


def read_stored_lines(warehouse: Warehouse, batch: Batch, revisions: list[int], describes: bool) -> StoredLines:
    """Reads the positions of the source's live records and, if `describes`, of all entity descriptions."""
    odd_ids = line_positions.merged_or_shared_ids(warehouse)
    stores = {dataset.id: store_of(warehouse, dataset) for dataset in batch.datasets}
    rows = {name: line_positions.of_records(store, revisions) for name, store in stores.items()}
    if describes:
        rows[LEGAL_ENTITY] = _entity_records(warehouse, odd_ids)
    return StoredLines(revisions, odd_ids, rows)


def _with_entities(rows: pl.DataFrame, odd_ids: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(entity=rows["_subject"].replace(odd_ids["_subject"], odd_ids["entity"]))


def _entity_records(warehouse: Warehouse, odd_ids: pl.DataFrame) -> pl.DataFrame:
    """Reads all descriptions. `is_best` marks an entity's top one of each kind; advancing that one changes no field."""
    stored = _with_entities(line_positions.of_entity_records(warehouse, ["_subject", *RANKING]), odd_ids)
    if stored["entity"].n_unique() == stored.height:
        return stored.with_columns(is_best=True)
    is_best = (pl.col("entity") * 2 + pl.col("_is_record")).is_first_distinct()
    return ranked(stored, "entity").with_columns(is_best=is_best)


def find_repeated(warehouse: Warehouse, batch: Batch, known: pl.DataFrame, stored: StoredLines, last: int) -> Repeated:
    """Finds which `known` lines can be skipped, and their new positions. `last` is the revision that was cached."""
    odd, matching = stored.odd_ids, _Matching(known, last)
    for mapping in batch.mappings:
        matching.add(mapping, stored.rows, odd.filter("is_shared")["_subject"])
    is_passed = matching.passed_over()
    repeated = Repeated(known.filter(is_passed))
    for target, matches in matching.kept.items():
        rows = matches.filter(is_passed.gather(matches["row"]))
        moved = known.select(_order=batch.order(pl.col(PLACE)), _line=LINE).gather(rows["row"])
        repeated.winning_lines[target] = moved.with_columns(*rows["anchor", "_subject"], was=rows["_order"])
    for scope, rows in stored.rows.items():
        repeated.entries[scope] = _entries(Repeats(warehouse, scope), batch, repeated, rows["anchor"], stored.revisions)
    primary_ids = pl.concat([odd["_subject"].clear(), *(rows["_subject"] for rows in repeated.winning_lines.values())])
    repeated.primary_ids = _with_entities(primary_ids.drop_nulls().unique().to_frame(), odd)
    return repeated


def _entries(
    repeats: Repeats, batch: Batch, repeated: Repeated, anchors: pl.Series, revisions: list[int]
) -> pl.DataFrame:
    """Builds the new contents of `repeats`: the old entries whose rows still exist, updated with this file's moves."""
    at = pl.lit(None if batch.source.occurred_at else batch.revision.occurred_at, pl.Datetime("us", "UTC"))
    parts = [rows for (_, scope), rows in repeated.winning_lines.items() if scope == repeats.scope]
    new = pl.concat(parts).select("anchor", at.alias("occurred_at"), "_order", "_line")
    new = new.unique("anchor") if len(parts) > 1 else new
    old, anchor = repeats.entries(), pl.col("anchor")
    if old.height:
        old = old.filter(~anchor.is_in(new["anchor"].implode()))
        old = old.filter(~revision_of(anchor).is_in(revisions) | anchor.is_in(anchors.implode()))
    return pl.concat([old, new], how="vertical_relaxed")


def _has_no_blanks(primary_ids: pl.Series, entity_records: pl.DataFrame) -> pl.Series:
    """Whether all of each subject's stored descriptions are `legal_entity` rows, so MDM input has no blank to fill."""
    subjects = entity_records.group_by("_subject").agg(pl.col("_is_record").all()).filter("_is_record")
    return primary_ids.is_in(subjects["_subject"].implode()).fill_null(False)


class _Matching:
    """Matches cached lines with what is stored, to find which can be passed over. A row is a cached line's index."""

    def __init__(self, known: pl.DataFrame, last: int) -> None:
        self.known, self.last = known, last
        self.row_at = placement(int(known["was"].to_numpy().max(initial=0)) + 1, known["was"])
        self.needs: list[pl.Series] = []
        """In each series, a row can be skipped only if the row that it points to is. Null means it must be mapped."""
        self.kept: dict[tuple[str, str], pl.DataFrame] = {}
        """By mapping and dataset: the stored records or descriptions whose position is a cached line."""
        self.kinds = [known[SHAPE]]
        """The columns that sort lines into kinds: which JSON keys a line has, and which mappings filter it."""

    def add(self, mapping: Mapping, stored: dict[str, pl.DataFrame], shared: pl.Series) -> None:
        names, is_usable = Columns.of(mapping), ~pl.col("_subject").is_in(shared.implode()).fill_null(False)
        self.kinds.append(self.known[names.reason].is_null())
        primary_ids = None
        if not mapping.writes_entities:
            matches = self._on_known_lines(stored[mapping.dataset.id].filter(is_usable), names.record)
            winners = self._need(mapping, mapping.dataset.id, matches, self.known[names.record])
            primary_ids = matches["_subject"].gather(winners)
        if names.description in self.known:
            records, digests = stored[LEGAL_ENTITY], self.known[names.description]
            matches = self._on_known_lines(records.filter(is_usable, "is_best", _mapping=mapping.id), names.description)
            matches = matches.filter(matches["_digest"] == digests.gather(matches["row"]))
            if primary_ids is not None:
                digests = digests.set(_has_no_blanks(primary_ids, records), None)
            self._need(mapping, LEGAL_ENTITY, matches, digests)

    def _on_known_lines(self, stored: pl.DataFrame, column: str) -> pl.DataFrame:
        """Keeps the `stored` rows whose position is a cached line with a value in `column`. Adds that line's `row`."""
        was = pl.col("_order") - self.last * PLACES
        stored = stored.filter(was.is_between(0, self.row_at.len() - 1))
        stored = stored.with_columns(row=self.row_at.gather(stored.select(was).to_series()))
        return stored.filter(self.known[column].gather(stored["row"]).is_not_null())

    def _need(self, mapping: Mapping, scope: str, matches: pl.DataFrame, groups: pl.Series) -> pl.Series:
        """Notes in `needs` the winning line that each row depends on. Returns that line's index in `matches`."""
        winner, rows = placement(groups.len(), matches["row"]), counting(groups.len())
        if (outranked := (winner.is_null() & groups.is_not_null()).arg_true()).len():
            distinct = groups.gather(matches["row"]).to_frame("group").with_row_index().drop_nulls().unique("group")
            winner.scatter(outranked, distinct["index"].gather(places_in(distinct["group"], groups.gather(outranked))))
        needed = matches["row"].gather(winner)
        self.needs.append(rows.zip_with(groups.is_null(), needed.set((needed < rows).fill_null(False), None)))
        self.kept[mapping.id, scope] = matches
        return winner

    def passed_over(self) -> pl.Series:
        """Marks the rows that need no mapping. If a row must be mapped, so must every row that depends on it."""
        # One line of each kind is mapped, so that the guard on renamed keys sees what the whole file would show it.
        kinds = pl.DataFrame({str(index): kind for index, kind in enumerate(self.kinds)})
        is_passed = ~kinds.hash_rows().is_first_distinct()
        for _ in range(_LONGEST_CHAIN):
            before = is_passed.sum()
            for needed in self.needs:
                is_passed &= is_passed.gather(needed).fill_null(False)
            if is_passed.sum() == before:
                return is_passed
        return repeat(False, is_passed.len(), pl.Boolean)
