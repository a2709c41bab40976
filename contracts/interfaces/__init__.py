"""Interfaces: the schemas in `_contracts/`, the datasets that implement them, and the types in `_types/`."""

INTERFACES_FOLDER, TYPES_FOLDER = "_contracts", "_types"
