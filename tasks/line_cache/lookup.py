"""Opens the line cache before a file is mapped, and saves it for the next file."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import PLACE
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, entity_records, metadata
from rowcall.connectors.warehouse.stores.ledger import ROWS, ledger_of
from rowcall.connectors.workspace_files.line_cache import LineCache
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.tasks.batch import Batch
from rowcall.tasks.line_cache.entries import context_of
from rowcall.tasks.line_cache.finding import CachedLines
from rowcall.tasks.line_cache.moving import OLD_PLACE
from rowcall.tasks.mapped.file import MappedFile

# Each stored entity is looked at, which a small file in a large warehouse would not repay.
_MOST_ENTITIES_PER_LINE = 8


class LastFile(NamedTuple):
    lines: CachedLines
    headers: dict[str, pl.DataFrame]
    """By dataset: the headers of the ledger's pages for its rows."""


def open_line_cache(root: Path, warehouse: Warehouse, batch: Batch) -> LastFile | None:
    """What is known of the source's last file. None if that does not hold for this batch, or is not worth using."""
    if not batch.uses_line_cache or (last := batch_log.last_ingest(warehouse, batch.source.id)) is None:
        return None
    entries = LineCache(root).read(batch.source.id, context_of(warehouse, batch, last.batch_id))
    if entries is None or metadata.LAST_PRIMARY_ID.read(warehouse) > _MOST_ENTITIES_PER_LINE * entries.height:
        return None
    ledgers = {dataset.id: ledger_of(warehouse, dataset) for dataset in (*batch.datasets, built_in(LEGAL_ENTITY))}
    headers = {name: ledger.headers.filter(revision=last.revision) for name, ledger in ledgers.items()}
    if any(own["is_partial"].any() for own in headers.values()):
        return None
    headers = {name: own.filter(kind=ROWS) for name, own in headers.items()}
    if (shared := entity_records.of_shared_identifiers(warehouse)).len():
        # Their lines are rejected now.
        places = ledgers[LEGAL_ENTITY].read(headers[LEGAL_ENTITY], shared).select(OLD_PLACE).to_series()
        entries = entries.filter(~pl.col(PLACE).is_in(places.implode()))
    return LastFile(CachedLines(batch, last.layout, entries), headers)


def save_line_cache(root: Path, warehouse: Warehouse, mapped: MappedFile) -> None:
    batch = mapped.batch
    if batch.uses_line_cache and not mapped.has_creates:
        LineCache(root).keep(batch.source.id, context_of(warehouse, batch, batch.id), mapped.cache_entries)
