"""Reads `_contracts/` and `_types/`, and checks each dataset's `implements` against the interfaces."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.document import Document, read_text
from rowcall.contracts.definitions.implements import ImplementsEntry, label_of, steps_of
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.digests import portable_digest
from rowcall.contracts.errors import DefinitionError, Problem, suggestion
from rowcall.contracts.interfaces import INTERFACES_FOLDER, TYPES_FOLDER
from rowcall.contracts.interfaces.dataset_schema import field_schema, portable_type
from rowcall.contracts.interfaces.implements_checks import FIELD_INVALID, ImplementsCheck
from rowcall.contracts.interfaces.interface_file import read_interface
from rowcall.contracts.interfaces.portable import front_matter, has_digest
from rowcall.contracts.interfaces.registry import Implementation, Interface, Registry
from rowcall.contracts.interfaces.type_dataset import SchemaDataset, TypeDocument
from rowcall.contracts.schemas.graph import SchemaError
from rowcall.contracts.schemas.inspection import SchemaInfo

Documents = dict[str, Document]


def markdown_files(root: Path, folder: str) -> list[str]:
    """The .md files at any depth of a folder. A link that leaves the workspace is listed, so that it is refused."""
    if not _is_inside(root, folder):
        return [folder]
    listed = []
    for parent, folders, files in os.walk(root / folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        names = [name for name in files if name.lower().endswith(".md") and name.lower() != "readme.md"]
        paths = {name: Path(parent, name).relative_to(root).as_posix() for name in (*folders, *names)}
        listed += [paths[name] for name in names if not name.startswith(".")]
        listed += [paths[name] for name in folders if not _is_inside(root, paths[name])]
    return sorted(listed)


def _is_inside(root: Path, name: str) -> bool:
    return Path(os.path.realpath(root / name)).is_relative_to(root)


def _front_matter(root: Path, name: str) -> str:
    if not _is_inside(root, name) or not (root / name).is_file():
        message = "This is a link that leads to no file in the workspace. Put the file itself here."
        raise DefinitionError(Problem("invalid_path", message, file=name))
    return front_matter(read_text(root / name, name), name)


def load_types(root: Path, documents: Documents, warnings: list[Problem]) -> dict[str, Dataset | None]:
    """Read the datasets that `_types/` declares, by name. One that has mistakes is None."""
    datasets: dict[str, Dataset | None] = {}
    for file in markdown_files(root, TYPES_FOLDER):
        document = TypeDocument.of(partial(_front_matter, root, file), file)
        name = document.content.get("name") if isinstance(document.content, dict) else None
        if twin := documents.get(f"datasets/{name}"):
            message = f"{twin.name} declares `{name}` too. Keep one of the two, or change `name`."
            document.report(Mistake(("name",), "duplicate_id", message))
        dataset = document.dataset(root)
        if twin or not isinstance(name, str):
            documents[document.name] = document
        else:
            documents[f"datasets/{name}"], datasets[name] = document, dataset
            warnings += document.warnings() if dataset else ()
    return datasets


def load_interfaces(root: Path, datasets: Mapping[str, Dataset], documents: Documents) -> Registry:
    registry, broken = Registry(), set[str]()
    for file in markdown_files(root, INTERFACES_FOLDER):
        document = documents[file] = Document.of(partial(_front_matter, root, file), file)
        if interface := read_interface(root, document):
            document.report(*_register(registry, interface))
        if document.problems and isinstance(document.content, dict):
            broken.add(label_of(str(document.content.get("id")), str(document.content.get("version"))))
    for name in sorted(datasets):
        dataset, document = datasets[name], documents[f"datasets/{name}"]
        for index, entry in enumerate(dataset.implements):
            mistakes = [] if entry.label in broken else list(_check_entry(registry, dataset, index))
            document.report(*(mistake.under("implements", index) for mistake in mistakes))
            if not (mistakes or entry.label in broken):
                _implement(registry.by_label[entry.label], dataset, index, document)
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


def _check_entry(registry: Registry, dataset: Dataset, index: int) -> Mistakes:
    entry = dataset.implements[index]
    details = {"contract": entry.contract, "version": entry.version, "type": dataset.id}
    if (interface := registry.by_label.get(entry.label)) is None:
        key, versions = "contract", registry.versions(entry.contract)
        close = suggestion(entry.contract, {interface.id for interface in registry.all})
        if versions:
            key, close = "version", f"It has {', '.join(versions)}."
        message = f"{INTERFACES_FOLDER}/ lacks {entry.label}; add its file, or install its pack. {close}"
        yield Mistake((key,), "data_contract_not_found", message, details)
    elif interface.contract_type != "record":
        message = f"{entry.label} is an {interface.contract_type} interface; a dataset implements only record ones."
        yield Mistake(("contract",), FIELD_INVALID, message, details)
    elif entry.label in (earlier.label for earlier in dataset.implements[:index]):
        yield Mistake((), FIELD_INVALID, f"{entry.label} is implemented twice; keep one entry.", details)
    else:
        try:
            yield from ImplementsCheck(interface, dataset, entry, _field_schemas(dataset)).mistakes()
        except SchemaError as error:
            yield Mistake(("fields",), FIELD_INVALID, f"A mapped json field's `schema` is unusable. {error}", details)
        yield from _check_columns(interface, dataset, entry)


def _check_columns(interface: Interface, dataset: Dataset, entry: ImplementsEntry) -> Mistakes:
    """Find mapped fields that differ only in letter case, which DuckDB's column names ignore."""
    entries = [*(implementation.entry for implementation in interface.implementations.values()), entry]
    names = {str(steps_of(target)[0]) for other in entries for target in other.fields}
    if len({name.lower() for name in names}) < len(names):
        message = "Two mapped fields of the interface differ only in letter case, and a view cannot hold both. Map one."
        yield Mistake(("fields",), FIELD_INVALID, message, interface.details(dataset.id))


def _field_schemas(dataset: Dataset) -> dict[str, SchemaInfo]:
    """Each field's JSON Schema: from the dataset's schema if it is in `_types/`, or else from the field's type."""
    record = SchemaInfo.of(dataset.json_schema if isinstance(dataset, SchemaDataset) else {})
    return {field.name: record.member(field.name) or SchemaInfo.of(field_schema(field)) for field in dataset.fields}


def _implement(interface: Interface, dataset: Dataset, index: int, document: Document) -> None:
    pinned: dict[str, Any] = {
        "contract_digest": interface.digest,
        "type": document.portable_type if isinstance(document, TypeDocument) else portable_type(dataset),
        "implementation": document.content["implements"][index],
    }
    if has_digest(pinned, document, ("implements", index)):
        implementation = Implementation(dataset, dataset.implements[index], portable_digest(pinned), document.name)
        interface.implementations[dataset.id] = implementation
