"""Loads a workspace's definitions as a pack's change would leave them, from a temporary copy."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rowcall.connectors.scratch import Scratch
from rowcall.connectors.workspace_files.pack_journal import Changes
from rowcall.contracts import limits
from rowcall.contracts.errors import DefinitionError
from rowcall.contracts.interfaces import INTERFACES_FOLDER, TYPES_FOLDER
from rowcall.contracts.interfaces.loading import markdown_files
from rowcall.contracts.interfaces.portable import schema_file
from rowcall.contracts.packs.paths import current_bytes, kind_of
from rowcall.contracts.packs.setups import content_of
from rowcall.contracts.workspace.loading import SETTINGS_FILE, YAML_FOLDERS, Definitions, read_definitions

_NAMING_A_FILE = ("file", "ref", "$ref", "$dynamicRef")


def preview_definitions(root: Path | None, changes: Changes) -> Definitions:
    """The workspace's definitions with the changes made. With no root, those of the changed files alone."""
    with Scratch() as folder:
        stage = Path(folder).resolve()
        copier = _Copier(root or stage, stage, changes)
        for name in (*changes, *(_definition_files(root) if root else ())):
            copier.copy(name)
        if not os.path.lexists(stage / SETTINGS_FILE):
            (stage / SETTINGS_FILE).touch()
        return replace(read_definitions(stage), root=root or stage)


def _definition_files(root: Path) -> Iterator[str]:
    yield SETTINGS_FILE
    for folder in (INTERFACES_FOLDER, TYPES_FOLDER):
        yield from markdown_files(root, folder)
    for folder in YAML_FOLDERS:
        yield from (f"{folder}/{path.name}" for path in (root / folder).glob("[!.]*.[yY]*[mM][lL]"))


def dataset_files(root: Path) -> dict[str, str]:
    """Each dataset's file, found without loading definitions that may be sound only once a pack is in."""
    names = [name for name in _definition_files(root) if Path(os.path.realpath(root / name)) == root / name]
    types = (name for name in names if kind_of(name) == "type")
    files = {str(content_of(current_bytes(root, name) or b"", name).get("name")): name for name in types}
    return files | {Path(name).stem: name for name in names if kind_of(name) == "dataset"}


@dataclass
class _Copier:
    """Copies a file and the templates and schemas that it names, so that the data beside them is left alone."""

    root: Path
    stage: Path
    changes: Changes
    seen: set[str] = field(default_factory=set)

    def copy(self, name: str) -> None:
        waiting = [name]
        while waiting:
            if (name := waiting.pop()) not in self.seen and name.split("/")[0] not in ("", ".."):
                self.seen.add(name)
                waiting += self._linked(name) or self._copied(name)

    def _linked(self, name: str) -> list[str]:
        """If the path goes through a link, make it in the copy too, for the loader to judge, and return its target."""
        paths = (*reversed(Path(name).parents), Path(name))
        # `Path.is_symlink` would raise where a folder may not be read.
        link = next((path for path in paths if os.path.islink(self.root / path)), None)  # noqa: PTH114
        if link is None:
            return []
        if not (self.stage / link).is_symlink():
            real = Path(os.path.realpath(self.root / link))
            (self.stage / link).parent.mkdir(parents=True, exist_ok=True)
            target = self.stage / real.relative_to(self.root) if real.is_relative_to(self.root) else real
            (self.stage / link).symlink_to(target)
        return [Path(os.path.relpath(os.path.realpath(self.root / name), self.root)).as_posix()]

    def _copied(self, name: str) -> list[str]:
        """Copy one file, and return the files that it names."""
        content = self.changes[name] if name in self.changes else _start_of(self.root / name)
        if content is None:
            return []
        (self.stage / name).parent.mkdir(parents=True, exist_ok=True)
        (self.stage / name).write_bytes(content)
        named = _named_files(self._parsed(name, content)) if b"ref" in content.lower() or b"file" in content else ()
        return [Path(os.path.normpath(Path(name).parent / reference)).as_posix() for reference in named]

    def _parsed(self, name: str, content: bytes) -> Any:
        with suppress(DefinitionError):
            return content_of(content, name) if name.lower().endswith(".md") else schema_file(self.stage / name, name)
        return None


def _start_of(path: Path) -> bytes | None:
    """A file's bytes, up to one more than the loader takes, so that it can refuse it; None if it cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(limits.DEFINITION_BYTES + 1)
    return None


def _named_files(content: Any) -> Iterator[str]:
    parts = content.items() if isinstance(content, dict) else enumerate(content) if isinstance(content, list) else ()
    for key, value in parts:
        if key in _NAMING_A_FILE and isinstance(value, str) and unquote(value).isprintable():
            yield value if key == "file" else unquote(value.partition("#")[0])
        yield from _named_files(value)
