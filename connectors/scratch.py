"""Working folders. They may hold restricted rows, so those of a run that was killed are removed by the next."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import filelock

_PREFIX, _LOCK, _CLAIMED = "rowcall-scratch-", ".lock", ".claimed"


class Scratch(tempfile.TemporaryDirectory[str]):
    def __init__(self) -> None:
        super().__init__(prefix=_PREFIX)
        self.path = Path(self.name)
        self._lock = filelock.FileLock(self.path / _LOCK, thread_local=False)
        self._lock.acquire()
        (self.path / _CLAIMED).touch()

    def cleanup(self) -> None:
        self._lock.release(force=True)
        super().cleanup()


def remove_abandoned() -> None:
    """The system frees a folder's lock when its process dies."""
    with Scratch() as own:
        owner = Path(own).stat().st_uid
        for folder in Path(own).parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if folder.lstat().st_uid == owner and not folder.is_symlink() and (folder / _CLAIMED).exists():
                    with filelock.FileLock(folder / _LOCK, timeout=0):
                        (folder / _CLAIMED).unlink()
                    shutil.rmtree(folder)
