"""Records as a file in one of the formats that `read` and `interface read` offer, written piece by piece."""

from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from rowcall.connectors.outputs.csv_file import write_csv
from rowcall.connectors.outputs.saving import saving
from rowcall.contracts.columns.printing import as_cells
from rowcall.contracts.columns.structures import Objects

FORMATS = ("csv", "parquet", "json", "jsonl")


def write_records(
    path: Path, kind: str, frames: Iterator[pl.DataFrame], json_columns: Collection[str], escape_formulas: bool
) -> None:
    first = next(frames)
    frames = chain([first], frames)
    with saving(path) as draft:
        if kind == "csv":
            write_csv(draft, first.columns, frames, escape_formulas)
        elif kind == "parquet":
            _write_parquet(draft, first, frames)
        else:
            pieces = (as_objects(frame, json_columns) for frame in frames if frame.height)
            _write_json(draft, pieces, is_array=kind == "json")


def _write_parquet(path: Path, like: pl.DataFrame, frames: Iterator[pl.DataFrame]) -> None:
    from pyarrow.parquet import ParquetWriter

    oldest = pl.CompatLevel.oldest()
    with ParquetWriter(path, like.to_arrow(compat_level=oldest).schema) as writer:
        for frame in (frame for frame in frames if frame.height):
            writer.write_table(frame.to_arrow(compat_level=oldest))


def as_objects(frame: pl.DataFrame, json_columns: Collection[str]) -> pl.Series:
    members = {column.name: as_cells(column, column.name in json_columns) for column in frame}
    return Objects.of(frame.height, members).text


def _write_json(path: Path, pieces: Iterator[pl.Series], is_array: bool) -> None:
    opening, separator, closing = ("[", ",\n", "]\n") if is_array else ("", "\n", "\n")
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(opening)
        for index, objects in enumerate(pieces):
            file.write((separator if index else "") + objects.str.join(separator).item())
        file.write(closing if file.tell() else "")
