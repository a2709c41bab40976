"""Reads the records that lookups join to: each dataset once, and only the fields that templates use."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl
import polars_hash

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column, lazy
from rowcall.contracts.columns.printing import as_text
from rowcall.contracts.columns.structures import Objects
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.datasets.evolution import evolve
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.digests import digest
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.reports import BatchWarning
from rowcall.contracts.types import NUMBERS

_KINDS = dict.fromkeys(NUMBERS, Kind.NUMBER) | {"boolean": Kind.BOOL}


@dataclass(frozen=True)
class LookupTable:
    """A dataset's live records, as templates see them."""

    dataset: Dataset
    keys: pl.Series
    records: Objects

    @classmethod
    def of(cls, dataset: Dataset, keys: pl.Series, values: dict[str, pl.Series]) -> "LookupTable":
        """Builds a table from typed `values`, by field name."""
        fields = (field for field in dataset.fields if field.name in values)
        columns = {field.name: _cells(values[field.name], field) for field in fields}
        return cls(dataset, keys.rechunk(), Objects.of(keys.len(), columns))

    @lazy
    def digest(self) -> str:
        """A digest of all that a lookup's result depends on. The order of the records is no part of it."""
        lines = (self.keys + "\0" + self.records.text).to_frame("line")
        hashes = lines.select(polars_hash.col("line").nchash.xxh3_128().bitwise_xor())
        return digest([repr(self.dataset.key_fields), str(hashes.item())])


def _cells(values: pl.Series, field: Field) -> Column:
    text = as_text(values).rechunk()
    return Cells.from_json(text) if field.type == "json" else Cells(text, _KINDS.get(field.type, Kind.STRING))


def fields_read(mappings: Iterable[Mapping]) -> dict[str, tuple[Dataset, set[str]]]:
    """By id: each dataset that these mappings look up, and the names of the fields that their templates read."""
    wanted: dict[str, tuple[Dataset, set[str]]] = {}
    for mapping in mappings:
        for lookup in mapping.lookups:
            # A record with no field at all would be `blank` to a template, like one that was not found.
            fields = lookup.fields_in(mapping.reads) or lookup.dataset.key_fields
            wanted.setdefault(lookup.dataset.id, (lookup.dataset, set()))[1].update(field.name for field in fields)
    return wanted


def read_tables(warehouse: Warehouse, mappings: Iterable[Mapping]) -> dict[str, LookupTable]:
    """The table of each dataset that these mappings look up."""
    wanted = fields_read(mappings)
    registered = registry.registered(warehouse) if wanted else {}
    return {name: _read(warehouse, registered.get(name), *wanted[name]) for name in wanted}


def _read(warehouse: Warehouse, stored: Dataset | None, declared: Dataset, names: set[str]) -> LookupTable:
    """Reads one table. `try` applies no definitions, so there the stored dataset may be an older one, or missing."""
    if stored is None:
        return LookupTable.of(declared, pl.Series(KEY, [], pl.String), {})
    columns = {new.name: old.column for old, new in evolve(stored, declared).kept if new.name in names}
    rows = store_of(warehouse, stored).read([KEY, *columns.values()])
    return LookupTable.of(declared, rows[KEY], {name: rows[column] for name, column in columns.items()})


def empty_table_warnings(tables: dict[str, LookupTable]) -> list[BatchWarning]:
    advice = "Load it; then replay the rows that were rejected, and backfill those that landed without its values."
    return [
        BatchWarning(code="lookup_empty", message=f"{name} has no records to look up. {advice}", count=1)
        for name, table in tables.items()
        if table.keys.is_empty()
    ]
