"""Holds a batch's rows between stages, in memory while they fit and on disk past that."""

from collections.abc import Callable, Iterator
from pathlib import Path
from uuid import uuid4

import polars as pl

MEMORY_BYTES = 320 * 2**20
_BUCKETS = 64
_BUCKET = "% bucket"


class Spool:
    """Gives its rows back in parts of bounded size. Rows with equal keys share a part, in the order added."""

    def __init__(self, folder: Path, key: str, thin: Callable[[pl.DataFrame], pl.DataFrame] | None = None) -> None:
        """`thin` may drop rows that others make needless, which can spare the trip to disk."""
        self.folder, self.key, self.thin = folder / uuid4().hex, key, thin
        self.held: list[pl.DataFrame] = []
        self.spilled: dict[int, list[Path]] = {}

    def add(self, frame: pl.DataFrame) -> None:
        if frame.height:
            self.held.append(frame)
        allowed = MEMORY_BYTES // (4 if self.spilled else 1)
        if self.thin and not self.spilled and self._held_bytes() > allowed // 2:
            self.held, allowed = [self.thin(self._together())], allowed // 3
        if self._held_bytes() > allowed:
            self._spill()

    def _held_bytes(self) -> float:
        # Polars leaves the 16 bytes that point at each string out of its estimate.
        return sum(frame.estimated_size() + 16 * frame.height * frame.dtypes.count(pl.String()) for frame in self.held)

    def _together(self) -> pl.DataFrame:
        return pl.concat(self.held, how="diagonal")

    def _spill(self) -> None:
        self.folder.mkdir(exist_ok=True)
        for _ in range(len(self.held)):
            rows = self.held.pop(0).with_columns((pl.col(self.key).hash() % _BUCKETS).alias(_BUCKET))
            for (bucket,), part in rows.partition_by(_BUCKET, as_dict=True, include_key=False).items():
                files = self.spilled.setdefault(int(bucket), [])
                files.append(self.folder / f"{bucket}-{len(files)}.arrow")
                part.write_ipc(files[-1], compat_level=pl.CompatLevel.oldest())

    def parts(self) -> Iterator[pl.DataFrame]:
        if not self.spilled:
            if self.held:
                yield self._together()
            return
        self._spill()
        waiting: list[Path] = []
        for files in self.spilled.values():
            waiting += files
            if sum(file.stat().st_size for file in waiting) > MEMORY_BYTES // 4:
                yield _read(waiting)
                waiting = []
        if waiting:
            yield _read(waiting)


def _read(files: list[Path]) -> pl.DataFrame:
    return pl.concat([pl.read_ipc(file.read_bytes()) for file in files], how="diagonal", rechunk=True)
