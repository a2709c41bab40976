"""Temporary folders. They may hold restricted rows, so those of a run that was killed are removed by the next."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import filelock

from rowcall.connectors.disks import disk_full, full_disk_reason
from rowcall.contracts.errors import RowcallError

PREFIX, _LOCK, _CLAIMED = "rowcall-scratch-", ".lock", ".claimed"
_PROBE_BYTES = 2**20


class Scratch(tempfile.TemporaryDirectory[str]):
    """A private temporary folder. Used in a `with` block, it also says when its disk is the one that is full."""

    def __init__(self) -> None:
        try:
            # Once the lock is free, another run may be removing the folder too.
            super().__init__(prefix=PREFIX, ignore_cleanup_errors=True)
            self.path = Path(self.name)
            self._lock = filelock.FileLock(self.path / _LOCK, thread_local=False)
            self._lock.acquire()
            (self.path / _CLAIMED).touch()
        except OSError as error:
            raise _temporary_disk_full() if full_disk_reason(error) else error from None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Few libraries say which file they were writing, so this disk is tried before the clean-up frees it.
        is_at_fault = full_disk_reason(error) and not self._has_room()
        self.cleanup()
        if is_at_fault:
            raise _temporary_disk_full() from error

    def _has_room(self) -> bool:
        try:
            (self.path / ".probe").write_bytes(os.urandom(_PROBE_BYTES))
        except OSError:
            return False
        return True

    def cleanup(self) -> None:
        with suppress(OSError):
            _empty(self.path)
        self._lock.release(force=True)
        super().cleanup()


def _temporary_disk_full() -> RowcallError:
    remedy = "Free some space there, or set TMPDIR to a folder on a larger disk, and run again."
    return disk_full(f"the temporary folder, {tempfile.gettempdir()},", remedy)


def _empty(folder: Path) -> None:
    """Delete all but a folder's lock and mark, so that a run killed meanwhile leaves the rest to the next."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name not in (_LOCK, _CLAIMED):
            path.unlink()


def remove_abandoned() -> None:
    """Delete this user's scratch folders whose process has died, which shows in their locks being free."""
    with Scratch() as scratch:
        owner = Path(scratch).stat().st_uid
        for folder in Path(scratch).parent.glob(f"{PREFIX}*"):
            with suppress(OSError):
                if folder.lstat().st_uid == owner and not folder.is_symlink() and (folder / _CLAIMED).exists():
                    with filelock.FileLock(folder / _LOCK, timeout=0):
                        _empty(folder)
                        (folder / _CLAIMED).unlink()
                    shutil.rmtree(folder)
