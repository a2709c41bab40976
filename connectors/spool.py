"""Holds a batch's rows between stages, in memory while they fit and on disk past that."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from uuid import uuid4

import numpy as np
import polars as pl

MEMORY_BYTES = 320 * 2**20
_HASHES_AT_ONCE = 2**24
_BUCKET = "% bucket"


class Spool:
    """Gives its rows back in parts of bounded size. Rows with equal keys share a part, in the order added."""

    def __init__(self, folder: Path, key: str, share: float = 1) -> None:
        """`share` is how much of the usual memory it may hold."""
        self.folder, self.key, self.share = folder / uuid4().hex, key, share
        self.held: list[pl.DataFrame] = []
        self.files: list[Path] = []
        self.rows, self.size = 0, 0.0
        self._names = count()

    def add(self, frame: pl.DataFrame) -> None:
        if frame.height:
            self.held.append(frame)
            self.rows, self.size = self.rows + frame.height, self.size + size_of(frame)
        if self.size > MEMORY_BYTES * self.share:
            while self.held:
                self.files.append(self._written(self.held.pop(0)))

    def clear(self) -> None:
        self.held, self.files, self.rows, self.size = [], [], 0, 0.0

    def parts(self, keeps_small: bool = False) -> Iterator[pl.DataFrame]:
        """Rows that all fit in memory are one part, unless the work on them needs so much that it `keeps_small`."""
        if self.files or (keeps_small and self.size > MEMORY_BYTES // 4):
            yield from regrouped(self._sorted_pieces(), MEMORY_BYTES // (4 if self.files else 8))
        elif self.held:
            yield pl.concat(self.held, how="diagonal")

    def pieces(self) -> Iterator[pl.DataFrame]:
        """All the rows in the order added, in pieces of bounded size."""
        return regrouped(map(_read, self.files), MEMORY_BYTES // 4) if self.files else self.parts()

    def column(self, name: str, dtype: type[pl.DataType]) -> pl.Series:
        return pl.concat([pl.Series(name, [], dtype), *(frame[name] for frame in self._frames([name]))])

    def _frames(self, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        return chain((_read(file, columns) for file in self.files), self.held)

    def _written(self, frame: pl.DataFrame) -> Path:
        self.folder.mkdir(exist_ok=True)
        frame.write_parquet(path := self.folder / str(next(self._names)), compression="uncompressed", statistics=False)
        return path

    def _sorted_pieces(self) -> Iterator[pl.DataFrame]:
        """Rows whose key no other has stay in their order. Only the rest are sorted into buckets, by way of disk."""
        shared, shared_count = self._shared_hashes()
        bucket_count = int(shared_count * self.size / self.rows // (MEMORY_BYTES // 4)) + 1
        buckets: dict[int, list[Path]] = {}
        for rows in self._frames():
            hashes = rows[self.key].hash().alias(_BUCKET)
            is_shared = shared.search_sorted(hashes) < shared.search_sorted(hashes, side="right")
            yield rows.filter(~is_shared)
            shared_rows = rows.with_columns(hashes % bucket_count).filter(is_shared)
            for (bucket,), part in shared_rows.partition_by(_BUCKET, as_dict=True, include_key=False).items():
                buckets.setdefault(int(bucket), []).append(self._written(part))
        for files in buckets.values():
            yield pl.concat(map(_read, files), how="diagonal")
            for file in files:
                file.unlink()

    def _shared_hashes(self) -> tuple[pl.Series, int]:
        """The sorted hashes of the keys that several rows have, and the number of those rows."""
        passes, found = self.rows // _HASHES_AT_ONCE + 1, []
        for number in range(passes):
            each = (rows[self.key].hash() for rows in self._frames([self.key]))
            hashes = np.concatenate([some.filter(some % passes == number).to_numpy() for some in each])
            hashes.sort()
            found.append(pl.Series(hashes[1:][hashes[1:] == hashes[:-1]]))
        repeats = pl.concat(found).sort()
        shared = repeats.unique(maintain_order=True)
        return shared, repeats.len() + shared.len()


def size_of(frame: pl.DataFrame) -> float:
    # Polars leaves the 16 bytes that point at each string out of its estimate.
    return frame.estimated_size() + 16 * frame.height * frame.dtypes.count(pl.String())


def _read(file: Path, columns: list[str] | None = None) -> pl.DataFrame:
    return pl.read_parquet(file, columns=columns, glob=False)


def regrouped(pieces: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """Small frames joined, until each has about that many bytes."""
    waiting, total = list[pl.DataFrame](), 0.0
    for piece in (each for each in pieces if each.height):
        waiting.append(piece)
        if (total := total + size_of(piece)) > size:
            part, waiting, total = pl.concat(waiting, how="diagonal", rechunk=True), [], 0
            yield part
    if waiting:
        yield pl.concat(waiting, how="diagonal", rechunk=True)
