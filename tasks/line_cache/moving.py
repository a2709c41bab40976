"""Takes the repeated lines' entries from the last file's in the ledger, and moves them to their new places."""

from collections import defaultdict
from typing import Any, NamedTuple

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, versions
from rowcall.connectors.warehouse.stores.ledger_pages import ENTRY, fetched, unpacked
from rowcall.connectors.warehouse.stores.positions import PLACES
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.series import placement
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.tasks.batch import Batch
from rowcall.tasks.line_cache.finding import WAS
from rowcall.tasks.line_cache.repeated import Repeated, RepeatedEntries

OLD_PLACE = (pl.col("_order") % PLACES).cast(pl.UInt32).alias(WAS)


class Stored(NamedTuple):
    """What the warehouse holds that repeated lines need. It is fetched while the file is read."""

    pages: dict[str, list[dict[str, Any]]]
    """By dataset: the cached revision's pages, still packed."""
    live_contents: dict[str, pl.Series]
    descriptions: pl.DataFrame


def fetch_stored(warehouse: Warehouse, batch: Batch, headers: dict[str, pl.DataFrame]) -> Stored:
    """It needs no lock: those pages are the source's own, and `refresh` reads the rest again if it has changed."""
    pages = {name: list(fetched(warehouse, own)) for name, own in headers.items()}
    return Stored(pages, *_live(warehouse, batch, has_entities=bool(pages[LEGAL_ENTITY])))


def _live(warehouse: Warehouse, batch: Batch, has_entities: bool) -> tuple[dict[str, pl.Series], pl.DataFrame]:
    contents = {
        dataset.id: versions.live_contents(store_of(warehouse, dataset)).shrink_dtype() for dataset in batch.datasets
    }
    return contents, entity_records.all_descriptions(warehouse) if has_entities else pl.DataFrame()


def refresh(warehouse: Warehouse, batch: Batch, repeated: Repeated) -> None:
    """Reads again what another source's load can change. The cached revision's entries are this source's own."""
    has_entities = repeated.entries[LEGAL_ENTITY].height > 0
    repeated.live_contents, repeated.descriptions = _live(warehouse, batch, has_entities)


def move_entries(batch: Batch, lines: pl.DataFrame, stored: Stored) -> Repeated:
    """`lines` has each repeated line's `PLACE`, `LINE` and `WAS`."""
    entries = {}
    for name, pages in stored.pages.items():
        groups = defaultdict(list)
        for page in pages:
            groups[page["mapping"], page["record_type"]].append(page)
        entries[name] = RepeatedEntries(batch, [_moved(batch, group, lines) for group in groups.values()])
    return Repeated(entries, stored.live_contents, stored.descriptions)


def _moved(batch: Batch, pages: list[dict[str, Any]], lines: pl.DataFrame) -> pl.DataFrame:
    """The entries of one mapping and record type for the lines that come again, in their new order."""
    varying = [CONTENT, *(["occurred_at"] if batch.source.occurred_at else [])]
    narrow = (unpacked(page, None).select(OLD_PLACE, *varying) for page in pages)
    entries = pl.concat((rows.with_columns(rows[CONTENT].shrink_dtype()) for rows in narrow), how="vertical_relaxed")
    size = max(int(side[WAS].max()) for side in (entries, lines)) + 1  # type: ignore[arg-type]
    indexes = placement(size, entries[WAS])
    if indexes.count() < entries.height:
        # A line has an entry for each of its parties.
        moved = lines.join(entries, on=WAS, maintain_order="left_right").drop(WAS)
    else:
        indexes = indexes.gather(lines[WAS])
        moved = lines.drop(WAS).filter(indexes.is_not_null()).hstack(entries.drop(WAS).gather(indexes.drop_nulls()))
    constants = {"_mapping": pages[0]["mapping"], "_record_type": pages[0]["record_type"]}
    constants |= {} if batch.source.occurred_at else {"occurred_at": batch.revision.occurred_at}
    return moved.with_columns(
        batch.step(pages[0]["mapping"], pl.lit(None)),
        *(pl.lit(value, ENTRY[name]).alias(name) for name, value in constants.items()),
        is_stale=False,
    )
