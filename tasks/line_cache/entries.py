"""Builds the line cache's entries, which hold each line's hash and place, and decides when they can be used."""

from functools import cache
from importlib.metadata import version

import polars as pl
import polars_hash

from rowcall.connectors.readers.block import ORIGINAL, PLACE
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import registry
from rowcall.contracts.columns.series import placement
from rowcall.contracts.definitions.dataset import UPDATE
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.digests import digest
from rowcall.contracts.liquid.message import MESSAGE
from rowcall.contracts.liquid.options import OCCURRED_AT
from rowcall.contracts.liquid.template import Template
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.tasks.batch import Batch, Ingest
from rowcall.tasks.checks.seen_keys import key_patterns
from rowcall.tasks.mapped.block import MappedRows

TEXT, CHECK, SHAPE = "text", "check", "shape"
"""Column names: the two halves of a line's hash, and a number that is equal for lines with the same JSON keys."""


def reason_column(mapping: Mapping) -> str:
    """The cache's column for the reason that a mapping filtered a line. It is null if the line was accepted."""
    return f"reason of {mapping.id}"


def can_use_cache(batch: Batch) -> bool:
    """Whether this is an ingest where a line's result depends only on its text, and on what `context_of` lists."""
    is_new_file = isinstance(batch.mode, Ingest) and not batch.new_states
    return is_new_file and all(_goes_by_text(mapping, batch.source) for mapping in batch.mappings)


def _goes_by_text(mapping: Mapping, source: Source) -> bool:
    dataset = mapping.dataset
    # A parent may be gone by the next file.
    if dataset.relations or mapping.agents or mapping.declared.for_each:
        return False
    sees_file = any(_sees_file(template, source) for template in mapping.templates)
    return (mapping.writes_entities or not dataset.has_row_key) and not sees_file


def _sees_file(template: Template, source: Source) -> bool:
    """Whether a template is given anything of its file. A computed key of `msg` counts: it may be `source_file`."""
    hidden = template.hidden_variables - ({OCCURRED_AT} if source.occurred_at else set())
    return bool(hidden) or not template.analysis.everything.reads.isdisjoint([(MESSAGE,), (MESSAGE, "source_file")])


def context_of(warehouse: Warehouse, batch: Batch, cached_by: str) -> str:
    """Returns a digest of all that affects how a line is mapped, apart from the line's text and the file's layout."""
    mappings, settings = batch.mappings, batch.settings
    return digest(
        [
            cached_by,
            _versions(),
            [
                repr(option)
                for option in batch.source
                if option[0] not in ("path", "storage_options", "archive_options")
            ],
            [settings.timezone, repr(settings.identity)],
            registry.used_by(warehouse, [], batch.datasets),
            [[mapping.id, mapping.checksum, mapping.former_names] for mapping in mappings],
            batch.erased.fingerprints.len(),
            *(table.digest for table in batch.lookups.values()),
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
    # A line with no time of its own is filtered as of its file's time.
    shape, is_plain = pl.lit(0, pl.UInt64), [pl.lit(by_mapping[0].parents.origin["occurred_at"].is_not_null())]
    for mapping, mapped in zip(batch.mappings, by_mapping, strict=True):
        entries = entries.with_columns(_spread(places, *mapped.skipped[PLACE, "reason"]).alias(reason_column(mapping)))
        result = mapped.result
        landed = (
            result.descriptions[0]
            if result.records is None
            else result.records["_order", "_lifecycle"].filter(_lifecycle=UPDATE)
        )
        at = landed["_order"] - batch.first_order
        is_plain.append(pl.col(reason_column(mapping)).is_not_null() | _spread(places, at, at).is_not_null())
        entries = entries.with_columns(_spread_marks(entries[reason_column(mapping)], places, mapped.marks))
        if mapped.problems.forgiven:
            # Such a line is mapped again each time, so that each batch warns of it.
            is_plain.append(~pl.col(PLACE).is_in(mapped.blanked()[PLACE].cast(pl.UInt32).implode()))
        if (patterns := key_patterns(mapped.rows)) is not None:
            shape = shape * 31 + _spread(places, mapped.rows.origin[PLACE], patterns).fill_null(0)
    return entries.with_columns(shape.alias(SHAPE)).filter(*is_plain)


def _spread(places: pl.Series, at: pl.Series, values: pl.Series) -> pl.Series:
    """Aligns `values`, which belong to the places in `at`, with all `places`. The other places get null."""
    return values if at.len() == places.len() else values.gather(placement(places.len(), places.search_sorted(at)))


def _spread_marks(reasons: pl.Series, places: pl.Series, marks: pl.DataFrame) -> list[pl.Series]:
    """Aligns a profile's marks with all `places`. `reasons` is null for each line that was not filtered."""
    columns = marks.drop(PLACE).get_columns()
    if marks.height == places.len() or not columns:
        return columns
    # Most often the lines with marks are just those that were not filtered, which saves a search.
    is_unfiltered = reasons.is_null()
    rows = is_unfiltered.arg_true() if is_unfiltered.sum() == marks.height else places.search_sorted(marks[PLACE])
    indexes = placement(places.len(), rows)
    return [
        is_unfiltered.alias(column.name) if column.dtype == pl.Boolean and column.all() else column.gather(indexes)
        for column in columns
    ]
