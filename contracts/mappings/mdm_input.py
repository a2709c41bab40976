"""The keys that MDM input may have."""

from rowcall.contracts.definitions.builtin import IDENTIFIERS, LEGAL_ENTITY, built_in

_ALIASES = {"first_name": "given_name", "last_name": "family_name", "date_of_birth": "birth_date"}


def keys_for(field: str) -> list[str]:
    """The keys that give one of an entity's fields. The first that has a value counts."""
    return [field, _ALIASES[field]] if field in _ALIASES else [field]


def known_keys() -> list[str]:
    return [IDENTIFIERS, *(key for field in built_in(LEGAL_ENTITY).fields for key in keys_for(field.name))]
