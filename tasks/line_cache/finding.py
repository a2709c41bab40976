"""Finds the lines of a file that need no mapping, and takes their entries from the last file's in the ledger."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import ERROR_CODE, LINE, PLACE
from rowcall.connectors.readers.csv.totals import FOOTER_ROWS
from rowcall.connectors.threads import mapped_meanwhile
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, versions
from rowcall.connectors.warehouse.stores.ledger import ROWS, ledger_of
from rowcall.connectors.warehouse.stores.ledger_pages import ENTRY, fetched, unpacked
from rowcall.connectors.warehouse.stores.positions import PLACES
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.series import placement, places_in
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.tasks.batch import Batch
from rowcall.tasks.line_cache.entries import CHECK, SHAPE, TEXT, hashed, reason_column
from rowcall.tasks.line_cache.repeated import Repeated

_SAMPLE_LINES, _WORTHWHILE_SHARE = 1_000, 0.25
_PLACE = pl.col("_order") % PLACES


def begins_alike(block: pl.DataFrame, entries: pl.DataFrame, seed: int) -> bool:
    sample = hashed(block.gather_every(block.height // _SAMPLE_LINES + 1), seed)[TEXT]
    return entries[TEXT].is_in(sample.implode()).sum() >= _WORTHWHILE_SHARE * sample.len()


def known_lines(blocks: Iterable[pl.DataFrame], entries: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Returns the cache entries of the lines that this file repeats. `was` is each line's place in the last file."""
    # The last rows are always read, since only they can be entries below the table, or cut off.
    lines = pl.concat(mapped_meanwhile(partial(_sound_lines, seed=seed), blocks)).head(-FOOTER_ROWS)
    entries = entries if entries[TEXT].n_unique() == entries.height else entries.unique(TEXT)
    cached = entries.gather(places_in(entries[TEXT], lines[TEXT]))
    known = cached.with_columns(lines[PLACE], lines[LINE], was=PLACE)
    return known.filter(cached[CHECK] == lines[CHECK])


def _sound_lines(block: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Hashes a block's lines, leaving out any that the reader marked as faulty, such as lines above the header."""
    lines = hashed(block, seed).with_columns(block[LINE])
    return lines.filter(block[ERROR_CODE].is_null()) if ERROR_CODE in block else lines


class Stored(NamedTuple):
    """What the warehouse holds that repeated lines need. It is fetched while the file is read."""

    pages: dict[str, list[pl.DataFrame]]
    """By dataset: the ledger's entries for the cached revision."""
    live_contents: dict[str, pl.Series]
    descriptions: pl.DataFrame


def cached_pages(warehouse: Warehouse, batch: Batch, revision: int) -> dict[str, pl.DataFrame] | None:
    """By dataset, the headers of the cached revision's pages. None if its entries are not all there any more."""
    datasets = (*batch.datasets, built_in(LEGAL_ENTITY))
    headers = {dataset.id: ledger_of(warehouse, dataset).headers.filter(revision=revision) for dataset in datasets}
    return None if any(own["is_partial"].any() for own in headers.values()) else headers


def fetch_stored(warehouse: Warehouse, batch: Batch, headers: dict[str, pl.DataFrame]) -> Stored:
    """It needs no lock: those pages are the source's own, and `refresh` reads the rest again if it has changed."""
    pages = {
        name: [unpacked(page, None) for page in fetched(warehouse, own.filter(kind=ROWS))]
        for name, own in headers.items()
    }
    return Stored(pages, *_live(warehouse, batch, has_entities=any(map(len, pages[LEGAL_ENTITY]))))


def _live(warehouse: Warehouse, batch: Batch, has_entities: bool) -> tuple[dict[str, pl.Series], pl.DataFrame]:
    contents = {dataset.id: versions.live_contents(store_of(warehouse, dataset)) for dataset in batch.datasets}
    return contents, entity_records.all_descriptions(warehouse) if has_entities else pl.DataFrame()


def refresh(warehouse: Warehouse, batch: Batch, repeated: Repeated) -> None:
    """Reads again what another source's load can change. The cached revision's entries are this source's own."""
    has_entities = repeated.entries_of(LEGAL_ENTITY).height > 0
    repeated.live_contents, repeated.descriptions = _live(warehouse, batch, has_entities)


def find_repeated(warehouse: Warehouse, batch: Batch, known: pl.DataFrame, stored: Stored) -> Repeated:
    """Finds which `known` lines can be skipped, and gives them their entries."""
    # One line of each kind is mapped, so that the guard on renamed keys sees what the whole file would show it.
    kinds = known.select(SHAPE, *(pl.col(reason_column(mapping)).is_null() for mapping in batch.mappings))
    known = known.filter(~kinds.hash_rows().is_first_distinct())
    if (shared := entity_records.of_shared_identifiers(warehouse)).len():
        # Those lines are rejected now.
        for entries in stored.pages[LEGAL_ENTITY]:
            places = entries.filter(pl.col(CONTENT).is_in(shared.implode())).select(_PLACE.cast(pl.UInt32)).to_series()
            known = known.filter(~pl.col("was").is_in(places.implode()))
    moved = {name: [_moved(batch, entries, known) for entries in some] for name, some in stored.pages.items()}
    entries_by_dataset = {name: pl.concat([ENTRY.to_frame(), *some]) for name, some in moved.items()}
    return Repeated(known, entries_by_dataset, stored.live_contents, stored.descriptions)


def _moved(batch: Batch, entries: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """One page's entries for the lines that come again, at their new positions."""
    places = entries.select(_PLACE).to_series()
    if (places.diff() == 0).any():
        pairs = known.select(PLACE, LINE, "was").join(entries.with_columns(was=places.cast(pl.UInt32)), on="was")
    else:
        size = max(places[-1], int(known["was"].to_numpy().max(initial=0))) + 1
        indexes = placement(size, places).gather(known["was"])
        pairs = (
            known.select(PLACE, LINE)
            .filter(indexes.is_not_null())
            .hstack(entries.select(ENTRY.names()).gather(indexes.drop_nulls()))
        )
    time = pl.col("occurred_at") if batch.source.occurred_at else pl.lit(batch.revision.occurred_at)
    return (
        pairs.with_columns(occurred_at=time, _order=batch.order(pl.col(PLACE)), _line=LINE)
        .select(ENTRY.names())
        .cast(ENTRY)
    )
