"""Working folders. They may hold restricted rows, so those of a run that was killed are removed by the next."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import filelock

_PREFIX, _LOCK, _CLAIMED = "rowcall-scratch-", ".lock", ".claimed"


class Scratch(tempfile.TemporaryDirectory[str]):
    def __init__(self) -> None:
        # Once the lock is free, another run may be removing the folder too.
        super().__init__(prefix=_PREFIX, ignore_cleanup_errors=True)
        self.path = Path(self.name)
        self._lock = filelock.FileLock(self.path / _LOCK, thread_local=False)
        self._lock.acquire()
        (self.path / _CLAIMED).touch()

    def cleanup(self) -> None:
        with suppress(OSError):
            _empty(self.path)
        self._lock.release(force=True)
        super().cleanup()


def _empty(folder: Path) -> None:
    """The marks go last, so that a run killed at this leaves the rest to the next."""
    for each in folder.iterdir():
        if each.is_dir() and not each.is_symlink():
            shutil.rmtree(each)
        elif each.name not in (_LOCK, _CLAIMED):
            each.unlink()


def remove_abandoned() -> None:
    """The system frees a folder's lock when its process dies."""
    with Scratch() as own:
        owner = Path(own).stat().st_uid
        for folder in Path(own).parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if folder.lstat().st_uid == owner and not folder.is_symlink() and (folder / _CLAIMED).exists():
                    with filelock.FileLock(folder / _LOCK, timeout=0):
                        _empty(folder)
                        (folder / _CLAIMED).unlink()
                    shutil.rmtree(folder)
