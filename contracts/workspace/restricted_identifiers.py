"""Finds the identifier types whose values would reveal a restricted field."""

from collections.abc import Iterator

from rowcall.contracts.checks.identifiers import identifier_values, knows_all_kinds
from rowcall.contracts.definitions.settings import comparable_type
from rowcall.contracts.mappings.mapping import paths_read
from rowcall.contracts.workspace.loading import Definitions


def types_from_restricted_fields(definitions: Definitions) -> Iterator[tuple[str, str, str]]:
    """Yield (identifier type, dataset, field) for each identifier made from a restricted value.

    That is a column which only restricted fields use, or a restricted field that is looked up.
    """
    for source in definitions.sources.values():
        mappings = [definitions.mappings[name] for name in source.mappings]
        fields = [(mapping, field) for mapping in mappings for field in mapping.dataset.fields]
        feeds = [(mapping.dataset.id, field, mapping.paths_feeding(field.name)) for mapping, field in fields]
        # An `entity` field shows only an id.
        shown = {path for _, field, paths in feeds if not (field.is_restricted or field.is_party) for path in paths}
        for mapping in mappings:
            for types, value in identifier_values(mapping, source):
                origins = [(dataset, field) for dataset, field, paths in feeds if paths_read(value) & (paths - shown)]
                origins += [(lookup.dataset.id, field) for lookup, field in mapping.lookups.restricted_in(value.reads)]
                yield from (
                    (comparable_type(kind), dataset, field.name) for dataset, field in origins for kind in types
                )


def has_types_from_rows(definitions: Definitions) -> bool:
    """Whether some identifier's type depends on the row, so the definitions cannot tell if it is restricted."""
    sources = definitions.sources.values()
    return not all(
        knows_all_kinds(definitions.mappings[name], source) for source in sources for name in source.mappings
    )
