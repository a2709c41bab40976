"""Finds the mistakes in `identity.prefer`."""

from collections.abc import Collection

from rowcall.contracts.checks.datasets import unknown_field
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.definitions.settings import ANY_FIELD, Identity
from rowcall.contracts.errors import suggestion

_AT = ("identity", "prefer")


def check_preference(identity: Identity, sources: Collection[str]) -> Mistakes:
    names = [ANY_FIELD, *(field.name for field in built_in(LEGAL_ENTITY).fields)]
    for name, listed in identity.prefer.items():
        if name not in names:
            yield unknown_field((*_AT, name), name, names)
        for index, source in enumerate(listed):
            if source not in sources:
                message = f"There is no source `{source}`. {suggestion(source, sources)}"
                yield Mistake((*_AT, name, index), "unknown_source", message)
            elif source in listed[:index]:
                yield Mistake((*_AT, name, index), "invalid_value", f"`{source}` is listed twice. Remove one.")


def preference_warnings(identity: Identity, silent: Collection[str]) -> Mistakes:
    """Finds where one of the `silent` sources, none of whose mappings names an entity, is ranked."""
    for name, listed in identity.prefer.items():
        for index, source in enumerate(listed):
            if source in silent:
                message = f"No mapping of `{source}` says anything of entities, so its rank has no effect."
                yield Mistake((*_AT, name, index), "preference_unused", message)
