"""The line cache's files: what became of each line of a source's last file. They only spare work, and may be lost."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import polars as pl

from rowcall.connectors import PRIVATE_FOLDER
from rowcall.connectors.machine import has_room_for
from rowcall.connectors.workspace_files.replacing import draft_of, sync

_MEMORY_PER_BYTE = 5
"""What a load that uses the cache takes at its peak, for each byte of the cache's files."""


class Draft:
    """The cache's next pages, kept among a batch's working files until it commits."""

    def __init__(self, folder: Path) -> None:
        self.path, self.pages = folder / uuid4().hex, 0

    def add(self, notes: pl.DataFrame) -> None:
        self.path.mkdir(exist_ok=True)
        notes.write_ipc(self.path / f"{self.pages}.arrow")
        self.pages += 1


class LineCache:
    def __init__(self, root: Path) -> None:
        self.folder = root / PRIVATE_FOLDER / "lines"

    def read(self, source: str, context: str) -> pl.DataFrame | None:
        """A source's cached lines; None unless they were stored with the same `context`, and fit in memory."""
        pages = sorted(self._path(source, context).glob("*.arrow"))
        with suppress(OSError, pl.exceptions.PolarsError):
            if pages and has_room_for(_MEMORY_PER_BYTE * sum(page.stat().st_size for page in pages)):
                return pl.concat(map(pl.read_ipc, pages), how="diagonal")
        return None

    def keep(self, source: str, context: str, draft: Draft) -> None:
        path = self._path(source, context)
        shutil.rmtree(path.parent, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.mkdir(mode=0o700, exist_ok=True)
            path.parent.mkdir(parents=True)
            for page in Path(shutil.move(draft.path, draft_of(path))).iterdir():
                sync(page)
            draft_of(path).rename(path)

    def forget(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _path(self, source: str, context: str) -> Path:
        return self.folder.joinpath(*(hashlib.sha256(text.encode()).hexdigest()[:32] for text in (source, context)))
