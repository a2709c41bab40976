"""Reads an interface file, which gives the schemas of a record, an event or an action an id and an exact version."""

from pathlib import Path
from typing import Any, Literal

from rowcall.contracts.definitions.document import Document
from rowcall.contracts.definitions.implements import Id, Version
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.digests import portable_digest
from rowcall.contracts.interfaces.portable import NonEmpty, Portable, SchemaSource, with_code
from rowcall.contracts.interfaces.registry import Interface

_KEYS_BY_KIND = {
    "record": ("record_schema", "binding_schema"),
    "event": ("data_schema", "source_schema"),
    "action": ("input_schema", "output_schema", "error_schema", "provider_schema", "behavior"),
}
"""The keys of each kind of interface. The first is required."""


class Behavior(Portable):
    idempotency: Literal["none", "optional", "required"] | None = None
    cancellation: Literal["none", "cooperative"] | None = None


class InterfaceFile(Portable):
    takes_extensions = True

    kind: Literal["mdbase.contract"]
    contract_type: Literal["record", "event", "action"]
    id: Id
    version: Version
    name: NonEmpty | None = None
    description: str | None = None
    record_schema: SchemaSource | None = None
    binding_schema: SchemaSource | None = None
    data_schema: SchemaSource | None = None
    source_schema: SchemaSource | None = None
    input_schema: SchemaSource | None = None
    output_schema: SchemaSource | None = None
    error_schema: SchemaSource | None = None
    provider_schema: SchemaSource | None = None
    behavior: Behavior | None = None


def read_interface(root: Path, document: Document) -> Interface | None:
    declared = document.parse(InterfaceFile)
    if declared:
        document.report(*_check_subject(declared))
        subject = _subject(root, document, declared)
    if declared is None or document.problems:
        details = {"contract": declared.id, "version": declared.version} if declared else None
        document.problems = with_code(document.problems, "invalid_data_contract", details)
        return None
    identity = declared.model_dump(include={"kind", "contract_type", "id", "version"})
    stated = declared.model_dump(include={"id", "version", "contract_type", "name", "description"})
    return Interface(**stated, subject=subject, digest=portable_digest(identity | subject), files=[document.name])


def _check_subject(declared: InterfaceFile) -> Mistakes:
    allowed = _KEYS_BY_KIND[declared.contract_type]
    if getattr(declared, allowed[0]) is None:
        message = f"`contract_type: {declared.contract_type}` needs `{allowed[0]}`; add it."
        yield Mistake((allowed[0],), "missing_key", message)
    for kind, keys in _KEYS_BY_KIND.items():
        for key in keys:
            if key in declared.model_fields_set and key not in allowed:
                yield Mistake((key,), "invalid_option", f"`{key}` goes with `contract_type: {kind}`; remove it.")


def _subject(root: Path, document: Document, declared: InterfaceFile) -> dict[str, Any]:
    """The interface's schemas, resolved, and an action's behavior."""
    subject = {}
    for key in _KEYS_BY_KIND[declared.contract_type]:
        if isinstance(value := getattr(declared, key), SchemaSource):
            subject[key] = value.resolved(root, document, (key,))
        elif value is not None:
            subject[key] = value.model_dump(exclude_none=True)
    return subject
