"""Which paths a pack may name."""

import os
import stat
from pathlib import Path, PurePosixPath

from rowcall.contracts import limits
from rowcall.contracts.errors import Problem, UsageError
from rowcall.contracts.interfaces import INTERFACES_FOLDER, TYPES_FOLDER
from rowcall.contracts.packs import CONFLICT, LOCK_FILE, MOST_BYTES

_YAML, _SCHEMAS = (".yaml", ".yml"), (".json", ".yaml", ".yml")
FOLDERS = (INTERFACES_FOLDER, TYPES_FOLDER, "datasets", "mappings", "templates", "schemas", "_schemas")
"""The folders that a pack may write to. Sources and settings are excluded: they read the environment and network."""
PORTABLE_KINDS = {"dataset": "type", "mapping": "schema", "template": "schema"}
"""The closest mdbase kind for each of Rowcall's own, so that other tools can read the manifest and the lock."""
PLACES = {
    "contract": f"a .md file in {INTERFACES_FOLDER}/",
    "type": f"a .md file in {TYPES_FOLDER}/, or datasets/ID.yaml",
    "schema": f"a .json or .yaml file in one of {', '.join(FOLDERS)}",
    "dataset": "datasets/ID.yaml",
    "mapping": "mappings/ID.yaml",
    "template": "a .liquid file in mappings/ or templates/",
}
_LONGEST_NAME, _LONGEST_PATH = 200, 1_000


def is_safe(name: str) -> bool:
    parts = name.split("/")
    return (
        name.isprintable()
        and len(name.encode()) <= _LONGEST_PATH
        and not set(name) & set("\\:")
        and all(part not in ("", ".", "..") and len(part.encode()) <= _LONGEST_NAME for part in parts)
    )


def kind_of(target: str) -> str | None:
    """The kind of resource that a path in a workspace holds, or None if a pack may not write there."""
    path = PurePosixPath(target)
    if not is_safe(target) or len(path.parts) < 2 or path.parts[0] not in FOLDERS or "/." in target:
        return None
    folder, suffix = path.parts[0], path.suffix.lower()
    if folder in ("datasets", "mappings") and len(path.parts) == 2 and suffix in _YAML:
        return folder.removesuffix("s")
    if suffix == ".md":
        return {INTERFACES_FOLDER: "contract", TYPES_FOLDER: "type"}.get(folder)
    return "template" if suffix == ".liquid" else "schema" if suffix in _SCHEMAS else None


def current_bytes(root: Path, name: str) -> bytes | None:
    """The content of a workspace's file, or None if it is absent. A link is refused, so no pack writes through one."""
    try:
        return _plain_bytes(root / name, MOST_BYTES if name == LOCK_FILE else limits.DEFINITION_BYTES)
    except (OSError, ValueError) as error:
        message = f"{getattr(error, 'strerror', error)}. Move what is here, or choose another target."
        raise UsageError(Problem(CONFLICT, message, file=name)) from None


def _plain_bytes(path: Path, most: int) -> bytes | None:
    if Path(os.path.realpath(path)) != path or path.is_symlink():
        raise ValueError("This is a link, or is reached through one")
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode) or status.st_size > most:
        raise ValueError(f"This is not a plain file of at most {most:,} bytes")
    return path.read_bytes()
