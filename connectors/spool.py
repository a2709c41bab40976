"""Holds a batch's rows between stages, in memory while they fit and on disk past that."""

from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import polars as pl

MEMORY_BYTES = 512 * 2**20
_BUCKETS = 64


class Spool:
    """Gives its rows back in parts of bounded size. Rows with equal keys share a part, in the order added."""

    def __init__(self, folder: Path, key: str) -> None:
        self.folder, self.key = folder / uuid4().hex, key
        self.held: list[pl.DataFrame] = []
        self.held_bytes = 0
        self.spilled: dict[int, list[Path]] = {}

    def add(self, frame: pl.DataFrame) -> None:
        if frame.height:
            self.held.append(frame)
            self.held_bytes += int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(pl.String())
        if self.held_bytes > MEMORY_BYTES // (4 if self.spilled else 1):
            self._spill()

    def _spill(self) -> None:
        self.folder.mkdir(exist_ok=True)
        rows = pl.concat(self.held, how="diagonal").with_columns((pl.col(self.key).hash() % _BUCKETS).alias("% bucket"))
        self.held, self.held_bytes = [], 0
        for (bucket,), part in rows.partition_by("% bucket", as_dict=True, include_key=False).items():
            files = self.spilled.setdefault(int(bucket), [])
            files.append(self.folder / f"{bucket}-{len(files)}.arrow")
            part.write_ipc(files[-1], compat_level=pl.CompatLevel.oldest())

    def parts(self) -> Iterator[pl.DataFrame]:
        if not self.spilled:
            if self.held:
                yield pl.concat(self.held, how="diagonal")
            return
        if self.held:
            self._spill()
        waiting: list[Path] = []
        for files in self.spilled.values():
            waiting += files
            if sum(file.stat().st_size for file in waiting) > MEMORY_BYTES // 2:
                yield _read(waiting)
                waiting = []
        if waiting:
            yield _read(waiting)


def _read(files: list[Path]) -> pl.DataFrame:
    return pl.concat([pl.read_ipc(file.read_bytes()) for file in files], how="diagonal")
