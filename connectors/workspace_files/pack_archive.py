"""Makes a pack of a folder: its manifest with the files' digests, and an archive of both."""

import gzip
import io
import tarfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rowcall.connectors.outputs.saving import saving
from rowcall.connectors.workspace_files.pack_reader import ReadPackFile
from rowcall.contracts.definitions.document import Document, read_text
from rowcall.contracts.digests import bytes_digest
from rowcall.contracts.errors import DefinitionError, Problem
from rowcall.contracts.interfaces.portable import with_code
from rowcall.contracts.packs import INVALID, MANIFEST_FILE
from rowcall.contracts.packs.manifest import MANAGED
from rowcall.contracts.packs.paths import FOLDERS, PORTABLE_KINDS, is_safe, kind_of
from rowcall.contracts.packs.yaml_text import with_value

ARCHIVES = (".zip", ".tar.gz", ".tgz")
_NO_DIGEST = bytes_digest(b"")


def definition_files(folder: Path) -> list[str]:
    names = (path.relative_to(folder).as_posix() for top in FOLDERS for path in sorted((folder / top).rglob("*.*")))
    return [name for name in names if kind_of(name) and not name.lower().endswith("/readme.md")]


def built_manifest(folder: Path, source: ReadPackFile, identity: Mapping[str, str | None]) -> bytes:
    """The folder's manifest, or a new one, with what it lacks filled in and every digest as it is today."""
    path = folder / MANIFEST_FILE
    text = read_text(path, MANIFEST_FILE) if path.exists() else "kind: mdbase.type-pack\n"
    document = Document.of(lambda: text, MANIFEST_FILE)
    if document.problems or not isinstance(document.content, dict):
        unusable = Problem(INVALID, "The manifest must be a map of keys to values.", file=MANIFEST_FILE)
        raise DefinitionError(*with_code(document.problems, INVALID) or [unusable])
    for key, value in identity.items():
        if value is not None:
            text = with_value(text, MANIFEST_FILE, key, value)
        elif key not in document.content:
            raise DefinitionError(Problem(INVALID, f"The pack has no {key} yet; give `--{key}`.", file=MANIFEST_FILE))
    listed = document.content.get("resources") or [{"source": name} for name in definition_files(folder)]
    if not listed:
        raise DefinitionError.of(INVALID, f"There is nothing to pack. Put definitions in {', '.join(FOLDERS)}.")
    if isinstance(listed, list):
        text = with_value(text, MANIFEST_FILE, "resources", [_filled(resource, source) for resource in listed])
    return text.encode()


def _filled(resource: Any, source: ReadPackFile) -> Any:
    """A manifest's resource with its defaults and its digest. A faulty one is left for the manifest's checks."""
    if not isinstance(resource, dict) or not isinstance(name := resource.get("source"), str) or not is_safe(name):
        return resource
    kind, digest = kind_of(str(resource.get("target", name))) or "schema", _NO_DIGEST
    with suppress(ValueError):
        digest = bytes_digest(source(name))
    usual = {"kind": PORTABLE_KINDS.get(kind, kind), "mode": MANAGED, "source": name, "target": name}
    return usual | resource | {"digest": digest}


def write_archive(path: Path, files: Mapping[str, bytes]) -> None:
    """Write a zip or tar.gz with no times or owners in it, so that one pack always gives the same bytes."""
    with saving(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in files.items():
                    entry = zipfile.ZipInfo(name)
                    entry.external_attr = 0o644 << 16
                    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
            return
        with gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed, tarfile.TarFile(fileobj=packed, mode="w") as tar:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
