"""Replaces a file atomically, keeping its permissions."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_OWNER_ONLY = 0o600


def draft_of(path: Path) -> Path:
    """The folder in which a path's next content is prepared. Its name is fixed, so a killed run leaves no litter."""
    return path.with_name(f".{path.name}.draft")


def discard_draft(path: Path) -> None:
    draft = draft_of(path)
    if draft.is_dir() and not draft.is_symlink():
        shutil.rmtree(draft)
    else:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path, make_private: bool = False) -> Iterator[Path]:
    """Give a draft to write, which then takes the path's place. Readers see the old file or the new one, whole.

    The new file keeps the old one's permissions, unless `make_private` closes it to all but its owner.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    discard_draft(path)
    try:
        # In a closed folder, since DuckDB and others create their files with the default permissions.
        draft_of(path).mkdir(mode=0o700)
        draft = draft_of(path) / "draft"
        yield draft
        sync(draft)
        if sys.platform == "linux" and (make_private or path.exists()):
            # The draft has inherited the folder's default access list, which may name readers that the file lacks.
            with suppress(OSError):
                os.removexattr(draft, "system.posix_acl_access")
        if make_private:
            draft.chmod(_OWNER_ONLY)
        elif path.exists():
            _copy_permissions(path, draft)
        draft.replace(path)
    finally:
        discard_draft(path)


def _copy_permissions(old: Path, new: Path) -> None:
    """Copy the mode, access list, group and owner, as far as this user and this file system allow."""
    before = old.stat()
    if os.name == "posix":
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(PermissionError):
                os.chown(new, owner, group)
    with suppress(PermissionError):
        shutil.copystat(old, new)
        new.touch()
    if new.stat().st_gid != before.st_gid:
        # What the old group was allowed must not pass to another.
        new.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)
