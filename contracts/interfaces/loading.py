"""Reading `_contracts/` and `_types/`, and checking each dataset's `implements` against the registry."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.document import Document, read_text
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.digests import portable_digest
from rowcall.contracts.errors import DefinitionError, Problem, suggestion
from rowcall.contracts.interfaces import INTERFACES_FOLDER, TYPES_FOLDER
from rowcall.contracts.interfaces.claim import Claim
from rowcall.contracts.interfaces.claim_checks import FIELD_INVALID, ClaimCheck
from rowcall.contracts.interfaces.dataset_schema import field_schema, portable_type
from rowcall.contracts.interfaces.interface import read_interface
from rowcall.contracts.interfaces.names import label_of, steps_of
from rowcall.contracts.interfaces.portable import front_matter, has_digest
from rowcall.contracts.interfaces.registry import Implementation, Interface, Registry
from rowcall.contracts.interfaces.types import SchemaDataset, TypeDocument
from rowcall.contracts.schemas.graph import SchemaError
from rowcall.contracts.schemas.shape import Shape

Documents = dict[str, Document]
Read = TypeVar("Read", bound=Document)


def markdown_files(root: Path, folder: str) -> list[str]:
    """At any depth. A link that leaves the workspace is listed, so that it is refused rather than passed over."""
    if not _is_inside(root, folder):
        return [folder]
    found = []
    for parent, folders, files in os.walk(root / folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        names = [name for name in files if name.lower().endswith(".md") and name.lower() != "readme.md"]
        paths = {name: Path(parent, name).relative_to(root).as_posix() for name in (*folders, *names)}
        found += [paths[name] for name in names if not name.startswith(".")]
        found += [paths[name] for name in folders if not _is_inside(root, paths[name])]
    return sorted(found)


def _is_inside(root: Path, name: str) -> bool:
    return Path(os.path.realpath(root / name)).is_relative_to(root)


def _front_matter(root: Path, name: str) -> str:
    if not _is_inside(root, name) or not (root / name).is_file():
        message = "This is a link that leads to no file in the workspace. Put the file itself here."
        raise DefinitionError(Problem("invalid_path", message, file=name))
    return front_matter(read_text(root / name, name), name)


def _documents(root: Path, folder: str, kind: type[Read]) -> Iterator[Read]:
    return (kind.of(partial(_front_matter, root, name), name) for name in markdown_files(root, folder))


def load_types(root: Path, documents: Documents, warnings: list[Problem]) -> dict[str, Dataset | None]:
    """By name; None for one that has problems."""
    datasets: dict[str, Dataset | None] = {}
    for document in _documents(root, TYPES_FOLDER, TypeDocument):
        name = document.content.get("name") if isinstance(document.content, dict) else None
        if twin := documents.get(f"datasets/{name}"):
            message = f"{twin.name} declares `{name}` too. Keep one of the two, or change `name`."
            document.report(Mistake(("name",), "duplicate_id", message))
        dataset = document.dataset(root)
        if twin or not isinstance(name, str):
            documents[document.name] = document
        else:
            documents[f"datasets/{name}"], datasets[name] = document, dataset
            warnings += document.cautions() if dataset else ()
    return datasets


def load_interfaces(root: Path, datasets: Mapping[str, Dataset], documents: Documents) -> Registry:
    registry, broken = Registry(), set[str]()
    for document in _documents(root, INTERFACES_FOLDER, Document):
        documents[document.name] = document
        if interface := read_interface(root, document):
            document.report(*_register(registry, interface))
        if document.problems and isinstance(document.content, dict):
            broken.add(label_of(str(document.content.get("id")), str(document.content.get("version"))))
    for name in sorted(datasets):
        dataset, document = datasets[name], documents[f"datasets/{name}"]
        for index, claim in enumerate(dataset.implements):
            findings = [] if claim.label in broken else list(_check_claim(registry, dataset, index))
            document.report(*(each.under("implements", index) for each in findings))
            if not (findings or claim.label in broken):
                _implement(registry.by_label[claim.label], dataset, index, document)
    return registry


def _register(registry: Registry, interface: Interface) -> Mistakes:
    first = registry.by_label.setdefault(interface.label, interface)
    if first.digest != interface.digest:
        message = (
            f"A data contract conflict: {first.files[0]} defines {interface.label} with other content. Remove one, or"
            " give this one a new `version`."
        )
        details = interface.details(digests=[first.digest, interface.digest])
        yield Mistake(("version",), "data_contract_conflict", message, details)
    elif first is not interface:
        first.files += interface.files


def _check_claim(registry: Registry, dataset: Dataset, index: int) -> Mistakes:
    claim = dataset.implements[index]
    details = {"contract": claim.contract, "version": claim.version, "type": dataset.id}
    if (interface := registry.by_label.get(claim.label)) is None:
        key, versions = "contract", registry.versions(claim.contract)
        close = suggestion(claim.contract, {each.id for each in registry.all})
        if versions:
            key, close = "version", f"It has {', '.join(versions)}."
        message = f"{INTERFACES_FOLDER}/ lacks {claim.label}; add its file, or install its pack. {close}"
        yield Mistake((key,), "data_contract_not_found", message, details)
    elif interface.contract_type != "record":
        message = f"{claim.label} is an {interface.contract_type} interface; a dataset implements only record ones."
        yield Mistake(("contract",), FIELD_INVALID, message, details)
    elif claim.label in (each.label for each in dataset.implements[:index]):
        yield Mistake((), FIELD_INVALID, f"{claim.label} is implemented twice; keep one entry.", details)
    else:
        try:
            yield from ClaimCheck(interface, dataset, claim, _shapes(dataset, claim)).findings()
        except SchemaError as error:
            yield Mistake(("fields",), FIELD_INVALID, f"A mapped json field's `schema` is unusable. {error}", details)
        yield from _check_columns(interface, dataset, claim)


def _check_columns(interface: Interface, dataset: Dataset, claim: Claim) -> Mistakes:
    """DuckDB's names ignore letter case."""
    claims = [*(each.claim for each in interface.implementations.values()), claim]
    names = {str(steps_of(target)[0]) for each in claims for target in each.fields}
    if len({name.lower() for name in names}) < len(names):
        message = "Two mapped fields of the interface differ only in letter case, and a view cannot hold both. Map one."
        yield Mistake(("fields",), FIELD_INVALID, message, interface.details(dataset.id))


def _shapes(dataset: Dataset, claim: Claim) -> dict[str, Shape]:
    shapes = {each.name: Shape.of(field_schema(each)) for each in dataset.fields}
    for field in dataset.fields:
        if isinstance(dataset, SchemaDataset):
            shapes[field.name] = Shape.of(dataset.json_schema).member(field.name) or shapes[field.name]
    return shapes


def _implement(interface: Interface, dataset: Dataset, index: int, document: Document) -> None:
    pinned: dict[str, Any] = {
        "contract_digest": interface.digest,
        "type": document.portable_type if isinstance(document, TypeDocument) else portable_type(dataset),
        "implementation": document.content["implements"][index],
    }
    if has_digest(pinned, document, ("implements", index)):
        implementation = Implementation(dataset, dataset.implements[index], portable_digest(pinned), document.name)
        interface.implementations[dataset.id] = implementation
