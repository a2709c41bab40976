"""Holds a batch's rows between stages, in memory while they fit and on disk past that."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import polars as pl

MEMORY_BYTES = 320 * 2**20
_INDEX, _BUCKET = "% index", "% bucket"


class Thinning(NamedTuple):
    """Drops the rows that others make needless, judging by a few columns."""

    columns: Sequence[str]
    keep: Callable[[pl.DataFrame], pl.DataFrame]


class Spool:
    """Gives its rows back in parts of bounded size. Rows with equal keys share a part, in the order added."""

    def __init__(self, folder: Path, key: str, thinning: Thinning | None = None, share: float = 1) -> None:
        """`share` is how much of the usual memory it may hold."""
        self.folder, self.key, self.thinning, self.share = folder / uuid4().hex, key, thinning, share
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

    def parts(self) -> Iterator[pl.DataFrame]:
        if self.files:
            yield from regrouped(self._sorted_pieces(), MEMORY_BYTES // 4)
        elif self.held:
            yield pl.concat(self.held, how="diagonal")

    def pieces(self) -> Iterator[pl.DataFrame]:
        """All the rows in the order added, in pieces of bounded size."""
        return regrouped(map(_read, self.files), MEMORY_BYTES // 4) if self.files else self.parts()

    def column(self, name: str, dtype: type[pl.DataType]) -> pl.Series:
        frames = [*(_read(file, [name]) for file in self.files), *self.held]
        return pl.concat([pl.Series(name, [], dtype), *(frame[name] for frame in frames)])

    def _written(self, frame: pl.DataFrame) -> Path:
        self.folder.mkdir(exist_ok=True)
        frame.write_parquet(path := self.folder / str(next(self._names)), compression="uncompressed", statistics=False)
        return path

    def _sorted_pieces(self) -> Iterator[pl.DataFrame]:
        """Rows whose key no other has stay in their order. Only the rest are sorted into buckets, by way of disk."""
        places, start = self._places(), 0
        buckets: dict[int, list[Path]] = {}
        for file in self.files:
            rows = _read(file)
            own, start = places.slice(start, rows.height), start + rows.height
            yield rows.filter(own == 0)
            shared = rows.with_columns(own.alias(_BUCKET)).filter(own > 0)
            for (bucket,), part in shared.partition_by(_BUCKET, as_dict=True, include_key=False).items():
                buckets.setdefault(int(bucket), []).append(self._written(part))
        for files in buckets.values():
            yield pl.concat(map(_read, files), how="diagonal")
            for file in files:
                file.unlink()

    def _places(self) -> pl.Series:
        """For each row: 0 if its key is its own, or else a bucket's number; null if it is thinned out."""
        names = self.thinning.columns if self.thinning else ()
        wanted = (
            _read(file, [*{self.key, *names}]).select(*names, pl.col(self.key).hash().alias(_BUCKET))
            for file in self.files
        )
        rows = pl.concat(wanted).with_row_index(_INDEX)
        rows = self.thinning.keep(rows) if self.thinning else rows
        hashes = rows[_BUCKET].sort()
        is_shared = rows[_BUCKET].is_in(hashes.filter(hashes == hashes.shift()).unique().implode())
        buckets = int(int(is_shared.sum()) * self.size / self.rows // (MEMORY_BYTES // 4)) + 1
        numbers = (rows[_BUCKET] % buckets + 1).cast(pl.UInt32) * is_shared
        return numbers.clear(self.rows).scatter(rows[_INDEX], numbers)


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
