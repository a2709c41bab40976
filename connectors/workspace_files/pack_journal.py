"""Changing several definition files as one.

The journal holds every file's old bytes. It is written before the first change and retired after the last, and
whoever finds one with nobody holding the lock puts the old bytes back.
"""

import base64
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from rowcall.connectors.workspace_files.replacing import discard_draft, replacing
from rowcall.contracts.digests import bytes_digest
from rowcall.contracts.errors import Problem, RowcallError
from rowcall.contracts.packs import APPLY_FAILED, LOCK_FILE, STALE
from rowcall.contracts.packs.paths import current_bytes, kind_of

FOLDER = ".rowcall/packs"
_JOURNAL, _RETIRED = f"{FOLDER}/journal.json", f"{FOLDER}/retired.json"
Changes = Mapping[str, bytes | None]
"""Each file's new content; None deletes it."""
Result = TypeVar("Result")


class _Entry(NamedTuple):
    name: str
    old: str | None
    """In Base64."""
    new: str | None
    """A digest."""


def _is_pending(root: Path) -> bool:
    # `Path.exists` would raise for an analyst who may not look inside the private folder.
    return os.path.lexists(root / _JOURNAL)


def _needs_lock(root: Path) -> bool:
    return os.access(root / FOLDER, os.W_OK) or _is_pending(root)


def recover(root: Path) -> None:
    """Undo a pack's change that was interrupted, if there is one. Taking the lock does that."""
    if _is_pending(root):
        with locked(root):
            pass


def between_changes(root: Path, read: Callable[[Path], Result]) -> Result:
    """Read the definitions as they are before a pack's change, or after it.

    A workspace that never had a pack has no lock. If its first arrives during the reading, that is done again.
    """
    if not _needs_lock(root):
        try:
            result = read(root)
            if not _needs_lock(root):
                return result
        except RowcallError:
            if not _needs_lock(root):
                raise
    with locked(root):
        return read(root)


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Hold the lock on the definition files, having undone any change that its last holder left unfinished."""
    import filelock

    with ExitStack() as stack:
        with _reporting_os_errors("Cannot lock the workspace, or undo an unfinished pack change"):
            (root / FOLDER).parent.mkdir(mode=0o700, exist_ok=True)
            (root / FOLDER).mkdir(exist_ok=True)
            stack.enter_context(filelock.FileLock(root / FOLDER / "lock"))
            _roll_back(root)
            _clean_up(root)
        yield


def commit(root: Path, changes: Changes, seen: Changes, verify: Callable[[], object]) -> bool:
    """Write all the changes or, if that or `verify` fails, none. The caller holds the lock.

    `seen` has the files as they must still be. Returns False if the journal is left for the next holder to remove.
    """
    for name in seen:
        if current_bytes(root, name) != seen[name]:
            raise RowcallError(Problem(STALE, "This changed while the pack was checked. Assess it again.", file=name))
    entries = [
        _Entry(name, _encoded(seen[name]), None if content is None else bytes_digest(content))
        for name, content in changes.items()
    ]
    missing = {parent for name in changes for parent in Path(name).parents if not (root / parent).exists()}
    with _reporting_os_errors("The pack's change was not made"):
        try:
            _put(root, _JOURNAL, json.dumps({"files": entries, "folders": sorted(map(str, missing))}).encode())
            for name, content in changes.items():
                _put(root, name, content)
            verify()
            (root / _JOURNAL).replace(root / _RETIRED)
        except BaseException:
            _roll_back(root)
            raise
    return _clean_up(root)


def _encoded(content: bytes | None) -> str | None:
    return None if content is None else base64.b64encode(content).decode()


def _put(root: Path, name: str, content: bytes | None) -> None:
    path = root / name
    if content is None:
        path.unlink(missing_ok=True)
    else:
        with replacing(path) as draft:
            draft.write_bytes(content)
            if path.exists():
                shutil.copymode(path, draft)
    _sync(root, name)


def _sync(root: Path, name: str) -> None:
    """Flush the folders above a file. Only then does a rename, or a new folder, outlast a power cut."""
    for folder in (root / parent for parent in Path(name).parents if os.name == "posix" and (root / parent).is_dir()):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _clean_up(root: Path) -> bool:
    with suppress(OSError):
        if (root / _RETIRED).exists():
            _sync(root, _RETIRED)
            (root / _RETIRED).unlink()
        return True
    return False


def _roll_back(root: Path) -> None:
    if not (root / _JOURNAL).exists():
        return
    old, folders = _old_state(root)
    for name, content in old.items():
        discard_draft(root / name)
        if current_bytes(root, name) != content:
            _put(root, name, content)
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (root / folder).rmdir()
    _put(root, _JOURNAL, None)


def _old_state(root: Path) -> tuple[Changes, list[str]]:
    """From the journal, each file's old content and the folders to remove. Refuses if a file was edited since."""
    try:
        journal = json.loads((root / _JOURNAL).read_bytes())
        entries = [_Entry(*row) for row in journal["files"]]
        old = {entry.name: None if entry.old is None else base64.b64decode(entry.old) for entry in entries}
        if not all(name == LOCK_FILE or kind_of(name) for name in old):
            raise ValueError
        folders = [parent for name in old for parent in map(str, Path(name).parents) if parent in journal["folders"]]
    except (ValueError, LookupError, TypeError, AttributeError):
        message = "The journal of an unfinished pack change is damaged. Restore the definitions, then delete it."
        raise RowcallError(Problem(APPLY_FAILED, message, file=_JOURNAL)) from None
    for name, _, new in entries:
        if (on_disk := current_bytes(root, name)) not in (None, old[name]) and bytes_digest(on_disk or b"") != new:
            message = (
                "This was edited after a pack change was cut short. Move it away, so that the change can be undone."
            )
            raise RowcallError(Problem(APPLY_FAILED, message, file=name))
    return old, folders


@contextmanager
def _reporting_os_errors(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RowcallError.of(APPLY_FAILED, f"{what}: {error.strerror}. Mend that, and try again.") from error
