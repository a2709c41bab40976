"""Builds the line cache's entries, which hold the result of mapping each line, and decides when they can be used."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

import polars as pl
import polars_hash

from rowcall.connectors.readers.block import ORIGINAL, PLACE
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts.columns.series import placement
from rowcall.contracts.definitions.builtin import BENEFICIAL_OWNER
from rowcall.contracts.definitions.dataset import UPDATE
from rowcall.contracts.digests import digest
from rowcall.contracts.liquid.message import MESSAGE
from rowcall.contracts.liquid.template import Template
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.tasks.batch import Batch, Ingest
from rowcall.tasks.checks.seen_keys import key_patterns
from rowcall.tasks.mapped.block import MappedRows

TEXT, CHECK, SHAPE = "text", "check", "shape"
"""Column names: the two halves of a line's hash, and a number that is equal for lines with the same JSON keys."""
MOST_CACHED_LINES = 4_000_000
"""Lines are matched in memory, which past this many would take over 2 GiB."""


class Columns(NamedTuple):
    """The names of one mapping's columns in the cache. A column is null for a line that gave no such result."""

    reason: str
    """The column for the reason that the line was filtered."""
    record: str
    """The column for a hash of the key and subject of the line's record."""
    description: str
    """The column for the digest of the line's description of an entity."""

    @classmethod
    def of(cls, mapping: Mapping) -> "Columns":
        return cls(*(f"{name} of {mapping.id}" for name in cls._fields))


def can_use_cache(batch: Batch) -> bool:
    """Whether this is an ingest where a line's result depends only on its text, and is at most one record a dataset."""
    datasets = [mapping.dataset.id for mapping in batch.mappings if not mapping.writes_entities]
    is_one_each = len(set(datasets)) == len(datasets)
    return isinstance(batch.mode, Ingest) and is_one_each and all(map(_goes_by_text, batch.mappings))


def _goes_by_text(mapping: Mapping) -> bool:
    dataset = mapping.dataset
    # A parent may be gone by the next file.
    if dataset.relations or mapping.agents or mapping.declared.for_each or dataset.id == BENEFICIAL_OWNER:
        return False
    return (mapping.writes_entities or not dataset.has_row_key) and not any(map(_sees_batch, mapping.templates))


def _sees_batch(template: Template) -> bool:
    """Whether a template's output can depend on the batch. A computed key of `msg` counts: it may be `source_file`."""
    reads = template.analysis.everything.reads
    return template.reads_batch or not reads.isdisjoint([(MESSAGE,), (MESSAGE, "source_file")])


def context_of(warehouse: Warehouse, batch: Batch, cached_by: str) -> str:
    """Returns a digest of all that affects how a line is mapped, apart from the line's text and the file's layout."""
    mappings, settings = batch.mappings, batch.settings
    return digest(
        [
            cached_by,
            _versions(),
            [repr(option) for option in batch.source if option[0] not in ("path", "storage_options")],
            [settings.timezone, repr(settings.identity)],
            registry.used_by(warehouse, [], batch.datasets),
            [[mapping.id, mapping.checksum, mapping.former_names] for mapping in mappings],
            batch.erased.fingerprints.len(),
        ]
    )


@cache
def _versions() -> list[str]:
    return [version(name) for name in ("rowcall", "polars", "phonenumbers", "tzdata")]


def hashed(block: pl.DataFrame, seed: int) -> pl.DataFrame:
    whole = block.select(polars_hash.col(ORIGINAL).nchash.xxh3_128(seed=seed)).to_series().rechunk()
    halves = {TEXT: whole.cast(pl.UInt64, wrap_numerical=True), CHECK: (whole // 2**64).cast(pl.UInt64)}
    return block.select(pl.col(PLACE).cast(pl.UInt32), **halves)


def cache_entries(batch: Batch, block: pl.DataFrame, by_mapping: list[MappedRows]) -> pl.DataFrame:
    """Builds a cache entry for each line that every mapping either filtered or accepted as an update."""
    entries = hashed(block, batch.hash_seed)
    places = entries[PLACE].cast(pl.Int64).set_sorted()
    shape, is_plain = pl.lit(0, pl.UInt64), []
    for mapping, mapped in zip(batch.mappings, by_mapping, strict=True):
        names = Columns.of(mapping)
        results = {name: _spread(places, at, values) for name, at, values in _results(batch, names, mapped)}
        entries = entries.with_columns(**results)
        landed = names.description if mapping.writes_entities else names.record
        is_plain.append(pl.col(names.reason).is_not_null() | pl.col(landed).is_not_null())
        if (patterns := key_patterns(mapped.rows)) is not None:
            shape = shape * 31 + _spread(places, mapped.rows.origin[PLACE], patterns).fill_null(0)
    return entries.with_columns(shape.alias(SHAPE)).filter(*is_plain)


def _results(batch: Batch, names: Columns, mapped: MappedRows) -> Iterator[tuple[str, pl.Series, pl.Series]]:
    """Yields each cache column of one mapping: its name, the places of the lines that have a value, and the values."""
    yield names.reason, mapped.skipped[PLACE], mapped.skipped["reason"]
    place = (pl.col("_order") - batch.order(pl.lit(0))).alias(PLACE)
    if (records := mapped.result.records) is not None:
        updates = records.select(place, KEY, "_subject", "_lifecycle").filter(_lifecycle=UPDATE)
        yield names.record, updates[PLACE], updates.select(KEY, "_subject").hash_rows()
    if (descriptions := mapped.result.descriptions) is not None:
        yield names.description, descriptions.select(place).to_series(), descriptions["_digest"]


def _spread(places: pl.Series, at: pl.Series, values: pl.Series) -> pl.Series:
    """Aligns `values`, which belong to the places in `at`, with all `places`. The other places get null."""
    return values if at.len() == places.len() else values.gather(placement(places.len(), places.search_sorted(at)))
