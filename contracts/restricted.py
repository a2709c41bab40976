"""The identifier types that stay out of the outputs."""

from collections.abc import Iterator

from rowcall.contracts.definitions.identifier_gotchas import identifier_values
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.definitions.settings import comparable_type
from rowcall.contracts.liquid.analysis import Flow, Path, row_path
from rowcall.contracts.liquid.message import folded
from rowcall.contracts.mapping import Mapping
from rowcall.contracts.renderers import Identity


def restricted_types(definitions: Definitions) -> set[str]:
    """Those declared so, and those made from a column that feeds a restricted field and no other."""
    found = definitions.settings.identity.restricted_types
    for source in definitions.sources.values():
        mappings = [definitions.mappings[name] for name in source.mappings]
        secret, shown = ({path for each in mappings for path in _feeding(each, side)} for side in (True, False))
        for mapping in mappings:
            for types, value in identifier_values(mapping, source):
                found |= set(map(comparable_type, types)) if _places(value) & (secret - shown) else set()
    return found


def _feeding(mapping: Mapping, is_restricted: bool) -> Iterator[Path]:
    for field in (each for each in mapping.dataset.fields if each.is_restricted == is_restricted):
        if isinstance(mapping.transform, Identity):
            yield from {(folded(field.name),), (folded(field.column),)}
        elif mapping.transform:
            for member in mapping.transform.outline.members(field.name):
                yield from _places(member.flow)


def _places(flow: Flow) -> set[Path]:
    return {tuple(map(folded, row_path(path))) for path in flow.reads}
