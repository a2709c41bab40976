"""What lookups find in a trial: a mapping test's own records, or else the warehouse's, less their restricted values."""

from functools import cached_property
from typing import Any

from rowcall.connectors.warehouse import open_warehouse
from rowcall.connectors.warehouse.base import Access
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.errors import UsageError
from rowcall.contracts.liquid.analysis import LOOKUP, Path
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.mappings.renderers import Renderer
from rowcall.contracts.parsing import Locale
from rowcall.contracts.types import conversion
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.records.lookup_tables import LookupTable, fields_read, read_tables
from rowcall.tasks.validate import key_text

HIDDEN = "(restricted)"
Records = dict[str, list[dict[str, Any]]]


class TrialLookups:
    """One mapping's lookups in a trial. `given` has records by dataset, to use in place of the stored ones."""

    def __init__(self, definitions: Definitions, mapping: Mapping, given: Records | None = None) -> None:
        self.definitions, self.mapping, self.given = definitions, mapping, given or {}
        self.stored = sorted({lookup.dataset.id for lookup in mapping.lookups} - self.given.keys())
        """The datasets that are read from the warehouse."""

    @cached_property
    def tables(self) -> dict[str, LookupTable]:
        wanted, settings = fields_read([self.mapping]), self.definitions.settings
        tables = {name: _given(*wanted[name], records, settings.timezone) for name, records in self.given.items()}
        if not self.stored:
            return tables
        with open_warehouse(self.definitions.root, settings, Access.READ) as warehouse:
            return read_tables(warehouse, [self.mapping]) | tables

    def shown(self, renderer: Renderer | None, document: Any) -> Any:
        """What a template wrote, without the members that stored restricted values fed."""
        if renderer is None or document is None or not self._is_hidden(renderer.reads()):
            return document
        if not isinstance(document, dict):
            return HIDDEN
        return {key: HIDDEN if self._is_hidden(renderer.reads_for(key)) else value for key, value in document.items()}

    def shown_records(self, found: dict[str, Any]) -> dict[str, Any]:
        """The record that each lookup found for a row, without its restricted values."""
        return {
            name: record
            and {key: HIDDEN if self._is_hidden({(LOOKUP, name, key)}) else value for key, value in record.items()}
            for name, record in found.items()
        }

    def _is_hidden(self, reads: set[Path]) -> bool:
        return any(lookup.dataset.id in self.stored for lookup, _ in self.mapping.lookups.restricted_in(reads))


def _given(dataset: Dataset, names: set[str], records: list[dict[str, Any]], timezone: str) -> LookupTable:
    """The table of a test's records. They need only their key, and are converted as a load would convert them."""
    values = {}
    for field in dataset.fields:
        needed = field.model_copy(update={"required": field in dataset.key_fields})
        written = Cells.of([record.get(field.name) for record in records])
        values[field.name], row_errors = conversion.convert(written, needed, Locale(timezone))
        if row_errors:
            rows, _, message = row_errors[0]
            reason = message if isinstance(message, str) else message.filter(rows)[0]
            raise UsageError.of("invalid_value", f"In the `records` of {dataset.id}, `{field.name}` {reason}.")
    keys = key_text([values[field.name] for field in dataset.key_fields])
    if keys.is_duplicated().any():
        raise UsageError.of("invalid_value", f"Two `records` of {dataset.id} have the same key; remove one.")
    return LookupTable.of(dataset, keys, {name: values[name] for name in names})
