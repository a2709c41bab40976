"""Takes one block of a file's rows through the stages that judge each row by itself. Nothing here writes."""

from dataclasses import replace
from functools import partial

import polars as pl

from rowcall.connectors.readers.block import ERROR_CODE, Blocks, Layout, Reading
from rowcall.connectors.readers.endings import rejecting_the_last_row
from rowcall.contracts.definitions.builtin import DOCUMENT, is_keyed_by_subject
from rowcall.tasks import read
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.capacity import reject_unstorable
from rowcall.tasks.checks.exclusions import Exclusions, reject_excluded
from rowcall.tasks.entities.described import Descriptions
from rowcall.tasks.entities.identifier_rows import distinct
from rowcall.tasks.erasure.later_rows import ErasedPlaces, filter_erased, only_respelled
from rowcall.tasks.filter import keep_passing
from rowcall.tasks.line_cache.entries import cache_entries
from rowcall.tasks.lookups import reject_misses
from rowcall.tasks.mapped.accepted import accept
from rowcall.tasks.mapped.block import MappedBlock, MappedRows, MappingResult
from rowcall.tasks.mdm import find_subjects
from rowcall.tasks.parties import find_parties, with_parties
from rowcall.tasks.records import built_in
from rowcall.tasks.records.parents import parent_keys
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.stage import muted
from rowcall.tasks.transform import transform
from rowcall.tasks.validate import natural_keys, validate


def blocks_to_map(batch: Batch, reading: Reading, exclusions: Exclusions) -> Blocks:
    """An open file's blocks, once its header is found to have the columns that are read."""
    if reading.layout.columns:
        batch.expected_columns.check_header(reading.layout.columns)
    # A row of JSON shows by itself whether it is whole.
    is_cut_off = exclusions.last_row and reading.layout.format == "csv"
    return rejecting_the_last_row(reading.blocks) if is_cut_off else reading.blocks


def map_block(batch: Batch, layout: Layout, exclusions: Exclusions, block: pl.DataFrame) -> MappedBlock:
    """Reads the block once, and takes its rows through each of the batch's mappings."""
    chunk = read.read(batch, block, layout)
    by_mapping = [map_rows(batch, rows, exclusions) for rows in read.rows_by_mapping(batch, chunk, layout)]
    filter_erased(batch, by_mapping + (_only_mapped(batch.witness, layout, block) if batch.witness else []))
    identifiers = [frame for mapped in by_mapping for frame in accept(batch, mapped)]
    results = [mapped.result for mapped in by_mapping]
    descriptions = Descriptions.of([frame for result in results for frame in result.descriptions])
    is_cached = batch.uses_line_cache and not batch.clock.was_read
    return MappedBlock(
        block.height,
        chunk.row.keys(),
        ends_unreadably=chunk.origin[ERROR_CODE].tail(1).count() > 0,
        results=[replace(result, descriptions=[]) for result in results],
        descriptions=descriptions,
        identifiers=distinct(identifiers) if identifiers else None,
        cache_entries=cache_entries(batch, block, by_mapping) if is_cached else None,
    )


def map_rows(batch: Batch, parents: Rows, exclusions: Exclusions) -> MappedRows:
    """One mapping's stages: filter, enrich, transform, validate and MDM. Each adds to the rows' problems."""
    mapping, result = parents.mapping, MappingResult(parents.mapping.id)
    readable = read.keep_readable(batch, parents, result)
    rows, skipped = keep_passing(readable, result)
    problems, enriched = read.problems_of(rows), None
    reject_misses(rows, problems)
    if mapping.agents and rows.height:
        # Imported late, since most workspaces have no agent.
        from rowcall.tasks.enrich import enrich

        enriched = enrich(batch, rows, problems)
        rows = enriched.rows

    def through(rows: Rows, problems: Problems) -> MappedRows:
        transformed = transform(rows, problems)
        values = validate(rows, transformed, problems)
        mapped = MappedRows(result, parents, readable, skipped, rows, problems, transformed, values, enriched)
        _identify(batch, mapped)
        return mapped

    mapped = through(rows, problems)
    for former in batch.former.get(mapping.id, ()):
        earlier = muted(partial(through, replace(rows, mapping=former.mapping), Problems(rows.height)))
        mapped.as_formerly.append(only_respelled(earlier, former.respelled))
    reject_unstorable(batch.capacity, mapped)
    reject_excluded(batch, mapped, exclusions)
    return mapped


def _identify(batch: Batch, mapped: MappedRows) -> None:
    """Finds each row's subject, parties and keys."""
    rows, transformed, values, problems = mapped.rows, mapped.transformed, mapped.values, mapped.problems
    mapping = rows.mapping
    if mapping.dataset.id == DOCUMENT:
        mapped.values = built_in.with_content(values, transformed, problems)
    if mapping.has_subject:
        mapped.subjects = find_subjects(rows, transformed, batch, problems)
    if mapped.subjects and is_keyed_by_subject(mapping.dataset):
        mapped.values = built_in.with_owner(values, mapped.subjects)
    if mapping.dataset.party_fields:
        mapped.parties = find_parties(rows, transformed, mapped.values, mapped.subjects, batch, problems)
        mapped.values = with_parties(mapped.values, mapped.parties, rows)
    if not mapping.writes_entities:
        mapped.keys = natural_keys(batch, rows, mapped.values, problems)
        mapped.parent_keys = parent_keys(rows, mapped.values, problems)


def erased_places(batch: Batch, layout: Layout, block: pl.DataFrame) -> ErasedPlaces:
    """Which of a block's rows are about the subjects in `batch.erased`."""
    return filter_erased(batch, _only_mapped(batch, layout, block))


def _only_mapped(batch: Batch, layout: Layout, block: pl.DataFrame) -> list[MappedRows]:
    """Each mapping's rows, just to see whom they are about."""
    by_mapping = read.rows_by_mapping(batch, read.read(batch, block, layout), layout)
    return [map_rows(batch, rows, Exclusions()) for rows in by_mapping]
