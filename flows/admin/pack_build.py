"""`pack build`: write a folder's manifest, check the pack, and archive it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rowcall.connectors.outputs.saving import saving
from rowcall.connectors.workspace_files import pack_archive, pack_journal
from rowcall.connectors.workspace_files.pack_preview import preview_definitions
from rowcall.connectors.workspace_files.pack_reader import folder_source
from rowcall.contracts.errors import DefinitionError, Problem, UsageError
from rowcall.contracts.packs import INVALID, MANIFEST_FILE
from rowcall.contracts.packs.manifest import Pack, webhooks_in

# Errors that only warn here, since a pack may use an interface or dataset that another pack installs.
_FOUND_ELSEWHERE = ("data_contract_not_found", "unknown_dataset")


def build(folder: Path, identity: Mapping[str, str | None], out: Path | None) -> dict[str, Any]:
    if not folder.is_dir() or (out is not None and not out.name.lower().endswith(pack_archive.ARCHIVES)):
        message = f"Name a folder, and an archive that ends in {', '.join(pack_archive.ARCHIVES)}."
        raise UsageError.of("invalid_usage", message)
    pack_journal.recover(folder)
    source = folder_source(folder)
    manifest = pack_archive.built_manifest(folder, source, identity)
    pack = Pack.read(manifest, source)
    _check_no_webhooks(pack)
    warnings = _check_alone(pack)
    unlisted = [name for name in pack_archive.definition_files(folder) if name not in pack.contents]
    warnings += [Problem("not_in_pack", "The manifest does not list this file.", file=name) for name in unlisted]
    with saving(folder / MANIFEST_FILE) as draft:
        draft.write_bytes(manifest)
    if out is not None:
        pack_archive.write_archive(out, {MANIFEST_FILE: manifest, **pack.contents})
    return pack.manifest.model_dump(include={"id", "version", "resources"}) | {
        "digest": pack.digest,
        "manifest": str(folder / MANIFEST_FILE),
        "archive": out and str(out),
        "warnings": [warning.as_dict() for warning in warnings],
    }


def _check_no_webhooks(pack: Pack) -> None:
    message = "A pack cannot hold a webhook, nor its address and secret. Pack a copy of this dataset that has none."
    resources = pack.manifest.resources
    hooked = [resource.source for resource in resources if webhooks_in(pack.contents[resource.source], resource.target)]
    if hooked:
        raise DefinitionError(*(Problem(INVALID, message, "/adapters", name) for name in hooked))


def _check_alone(pack: Pack) -> list[Problem]:
    try:
        files = {resource.target: pack.contents[resource.source] for resource in pack.manifest.resources}
        preview_definitions(None, files)
    except DefinitionError as error:
        if any(problem.code not in _FOUND_ELSEWHERE for problem in error.problems):
            raise
        return list(error.problems)
    return []
