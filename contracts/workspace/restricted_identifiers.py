"""Finds the identifier types whose values would reveal a restricted field."""

from collections.abc import Iterator

from rowcall.contracts.checks.identifiers import identifier_values, known_kinds
from rowcall.contracts.definitions.builtin import BENEFICIAL_OWNER
from rowcall.contracts.definitions.settings import comparable_type
from rowcall.contracts.mappings.mapping import paths_read
from rowcall.contracts.workspace.loading import Definitions


def types_from_restricted_fields(definitions: Definitions) -> Iterator[tuple[str, str, str]]:
    """Yield (identifier type, dataset, field) for each identifier made from a column only restricted fields use."""
    for source in definitions.sources.values():
        mappings = [definitions.mappings[name] for name in source.mappings]
        fields = [(mapping, field) for mapping in mappings for field in mapping.dataset.fields]
        feeds = [(mapping.dataset.id, field, mapping.paths_feeding(field.name)) for mapping, field in fields]
        shown = {path for _, field, paths in feeds if not field.is_restricted for path in paths}
        for types, value in (pair for mapping in mappings for pair in identifier_values(mapping, source)):
            for dataset, field, paths in feeds:
                if paths_read(value) & (paths - shown):
                    yield from ((comparable_type(id_type), dataset, field.name) for id_type in types)


def has_types_from_rows(definitions: Definitions) -> bool:
    """Whether some identifier's type depends on the row, so the definitions cannot tell if it is restricted."""
    sources = definitions.sources.values()
    kinds = (known_kinds(definitions.mappings[name], source) for source in sources for name in source.mappings)
    return BENEFICIAL_OWNER in definitions.tables or None in kinds
