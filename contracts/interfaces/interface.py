"""An interface file: a record's, an event's or an action's schemas under an id and an exact version."""

from pathlib import Path
from typing import Any, Literal

from rowcall.contracts.definitions.document import Document
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.digests import portable_digest
from rowcall.contracts.interfaces.names import Id, Version
from rowcall.contracts.interfaces.portable import Filled, Portable, Wrapper, recoded
from rowcall.contracts.interfaces.registry import Interface

_SUBJECTS = {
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
    name: Filled | None = None
    description: str | None = None
    record_schema: Wrapper | None = None
    binding_schema: Wrapper | None = None
    data_schema: Wrapper | None = None
    source_schema: Wrapper | None = None
    input_schema: Wrapper | None = None
    output_schema: Wrapper | None = None
    error_schema: Wrapper | None = None
    provider_schema: Wrapper | None = None
    behavior: Behavior | None = None


def read_interface(root: Path, document: Document) -> Interface | None:
    declared = document.parse(InterfaceFile)
    if declared:
        document.report(*_check_subject(declared))
        subject = _subject(root, document, declared)
    if declared is None or document.problems:
        details = {"contract": declared.id, "version": declared.version} if declared else None
        document.problems = recoded(document.problems, "invalid_data_contract", details)
        return None
    identity = declared.model_dump(include={"kind", "contract_type", "id", "version"})
    return Interface(
        declared.id,
        declared.version,
        declared.contract_type,
        declared.name,
        declared.description,
        subject,
        portable_digest(identity | subject),
        [document.name],
    )


def _check_subject(declared: InterfaceFile) -> Mistakes:
    own = _SUBJECTS[declared.contract_type]
    if getattr(declared, own[0]) is None:
        yield Mistake((own[0],), "missing_key", f"`contract_type: {declared.contract_type}` needs `{own[0]}`; add it.")
    for kind, keys in _SUBJECTS.items():
        for key in keys:
            if key in declared.model_fields_set and key not in own:
                yield Mistake((key,), "invalid_option", f"`{key}` goes with `contract_type: {kind}`; remove it.")


def _subject(root: Path, document: Document, declared: InterfaceFile) -> dict[str, Any]:
    given = {key: getattr(declared, key) for key in _SUBJECTS[declared.contract_type]}
    return {
        key: value.resolved(root, document, (key,))
        if isinstance(value, Wrapper)
        else value.model_dump(exclude_none=True)
        for key, value in given.items()
        if value is not None
    }
