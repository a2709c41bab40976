"""Lookups: joins each row to other datasets' live records, as the variable `lookup`, and rejects the rows that miss."""

from dataclasses import replace

import polars as pl

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import is_blank, places_in, repeat
from rowcall.contracts.columns.structures import Objects
from rowcall.contracts.definitions.builtin import IDENTIFIERS, is_keyed_by_subject
from rowcall.contracts.liquid.analysis import LOOKUP, Path
from rowcall.contracts.liquid.options import ROW_TEXT
from rowcall.contracts.mappings.lookups import Lookup
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.types import conversion
from rowcall.tasks.batch import Batch
from rowcall.tasks.records.lookup_tables import LookupTable
from rowcall.tasks.rows import Problems, Rows, miss_column
from rowcall.tasks.transform import only_record_types
from rowcall.tasks.validate import key_text

NOT_FOUND, FAILED = "lookup_not_found", "lookup_failed"


def with_lookups(batch: Batch, rows: Rows) -> Rows:
    """Sets `lookup`. A miss gives nil for now, and is noted in the rows' origin, since the filter may skip its row."""
    records: dict[str, Column] = {}
    for lookup in rows.mapping.lookups:
        table, problems = batch.lookups[lookup.dataset.id], Problems(rows.height)
        records[lookup.name] = table.records.take(_join(rows, lookup, table, problems))
        rows = replace(rows, variables=rows.variables | {LOOKUP: Objects.of(rows.height, records)})
        if ROW_TEXT in rows.variables:
            rows = replace(rows, variables=rows.variables | {ROW_TEXT: Cells(rows.texts(rows.mapping.reads))})
        if problems.frames:
            rows = replace(rows, origin=rows.origin.with_columns(problems.firsts().alias(miss_column(lookup))))
    return rows


def _join(rows: Rows, lookup: Lookup, table: LookupTable, problems: Problems) -> pl.Series:
    """Each row's place in the table, or null. The key is converted as it would be if it were loaded into that."""
    name, setting, parts = lookup.dataset.id, rows.setting, []
    is_given = repeat(False, rows.height, pl.Boolean)
    for template, field in zip(lookup.keys, lookup.dataset.key_fields, strict=True):
        rendered = template.render(rows.height, rows.variables, setting)
        problems.add_failures("enrich", FAILED, f"The key of the lookup `{lookup.name}`: " + rendered.failures + ".")
        optional = field.model_copy(update={"required": False})
        texts = rows.texts(template.analysis.everything.reads)
        values, row_errors = conversion.convert(rendered.values, optional, setting.locale, texts)
        for mask, code, message in row_errors:
            reason = f"The lookup `{lookup.name}` finds no record in {name}, whose `{field.name}` " + message + "."
            # A key with two readings may well have a record, so nil would be wrong.
            if (is_unsure := code.startswith("ambiguous")) or lookup.is_required:
                problems.add("enrich", FAILED if is_unsure else NOT_FOUND, reason, mask)
        is_given |= values.is_not_null() if field.default is None else ~is_blank(rendered.values.text)
        parts.append(values)
    keys = key_text(parts).zip_with(is_given, repeat(None, 1))
    places = places_in(table.keys, keys)
    if lookup.is_required:
        message = f"The lookup `{lookup.name}` finds no record in {name} with this row's key. Add it, then replay."
        problems.add("enrich", NOT_FOUND, message, keys.is_not_null() & places.is_null())
    return places


def reject_misses(rows: Rows, problems: Problems) -> None:
    """Rejects the rows whose lookups missed. A tombstone needs only those that say which record it deletes."""
    missed = [lookup for lookup in rows.mapping.lookups if miss_column(lookup) in rows.origin]
    if not missed:
        return
    is_whole = ~only_record_types(rows, Problems(rows.height)).is_tombstone
    always_needed = rows.mapping.lookups.behind(_read_by_tombstones(rows.mapping))
    for lookup in missed:
        code, message = rows.origin[miss_column(lookup)].struct.unnest()
        problems.add("enrich", code, message, code.is_not_null() & (is_whole | (lookup in always_needed)))


def _read_by_tombstones(mapping: Mapping) -> set[Path]:
    key = mapping.dataset.natural_key.fields
    parties = [field.name for field in mapping.dataset.party_fields if set(field.identified_by or ()) & set(key)]
    reads = mapping.reads_for([*key, *parties, *mapping.declared.parent_key])
    if is_keyed_by_subject(mapping.dataset) and mapping.mdm_input:
        reads |= mapping.mdm_input.reads_for(IDENTIFIERS)
    deciding = filter(None, (mapping.filter, mapping.record_type))
    return reads.union(*(template.analysis.everything.reads for template in deciding))
