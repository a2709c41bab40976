"""A dataset's live records as a CSV file, in the order of their keys."""

from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.outputs.csv_file import write_header, write_rows
from rowcall.connectors.spool import regrouped
from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.schema.views import public_columns
from rowcall.connectors.warehouse.sqltypes import by_code_point
from rowcall.connectors.warehouse.stores.changes import Cursor
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.contracts.definitions.adapters import CsvFile
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.entities import LEGAL_ENTITIES

ROWS_PER_PAGE = 2**16
_CONTRACT_ID = "_contract_id"
_COPIED_BYTES = 2**22

Page = Sequence[int]
"""A run of a file's rows: how many, and their bytes."""


class EarlierCsv(NamedTuple):
    """The CSV file as last written: its path, its pages, and the cursor at that time."""

    path: Path
    pages: list[Page]
    cursor: Cursor


def restricted_columns(dataset: Dataset, adapter: CsvFile) -> list[str]:
    """The stored columns with restricted values that the file holds."""
    restricted = {field.column for field in dataset.fields if field.is_restricted}
    restricted |= {KEY} if dataset.has_restricted_key else set()
    return sorted(restricted & {dataset.stored_column(name) for _, name in adapter.headings or ()})


class CsvProjection:
    """Writes one CSV adapter's file. If little has changed, most of it is copied from the earlier file."""

    def __init__(self, store: RecordStore, adapter: CsvFile, analytics: Warehouse | None) -> None:
        """Build the query. It reads the analytics file, if one is given and has all the columns."""
        dataset, self.adapter = store.dataset, adapter
        usual = ["record_id"] if "record_id" in dataset.envelope_columns else []
        usual += [field.column for field in dataset.fields if not field.is_restricted]
        self.headings = adapter.headings or [(name, name) for name in usual]
        names = [str(dataset.stored_column(given)) for _, given in self.headings]
        key = [field.column for field in dataset.key_fields] or ["_order"]
        self.source = store.warehouse
        rows: sa.FromClause = store.select(sorted({*names, *key} - {_CONTRACT_ID})).subquery()
        self.store, self.first_key = store, key[0]
        if analytics and set(rows.c.keys()).issubset(public_columns(store)):
            self.source = analytics
            rows = sa.table(dataset.id, *(sa.column(column.name, column.type) for column in rows.c))
        columns = (sa.cast(sa.literal(dataset.id), sa.Text) if name == _CONTRACT_ID else rows.c[name] for name in names)
        labelled = (column.label(f"column {index}") for index, column in enumerate(columns))
        self.query = sa.select(*labelled).select_from(rows)
        self.order = by_code_point(rows.c[name] for name in key)
        self.keeps_places = not dataset.has_row_key and dataset.id != LEGAL_ENTITIES
        """Whether a record's new version goes where its old one stood, and one that goes leaves a past version."""
        self._queries = ExitStack()

    def write(self, path: Path, earlier: EarlierCsv | None) -> list[Page]:
        """Write the file, and return its pages. Earlier pages wholly before or after all the changes are copied."""
        head, frames, tail = self._changes(earlier) if earlier and self.keeps_places else ([], self._sorted(), [])
        # A query that is left open when a write fails would hold on to the warehouse's connection.
        with self._queries, path.open("wb") as file:
            write_header(file, [heading for heading, _ in self.headings], self.adapter.escape_formulas)
            if earlier and head:
                _copy(earlier.path, file.tell(), _bytes(head), file)
            pages = [self._page(file, rows) for frame in frames for rows in frame.iter_slices(ROWS_PER_PAGE)]
            if earlier and tail:
                _copy(earlier.path, earlier.path.stat().st_size - _bytes(tail), _bytes(tail), file)
        return [*head, *pages, *tail]

    def _page(self, file: BinaryIO, rows: pl.DataFrame) -> Page:
        start = file.tell()
        write_rows(file, rows, self.adapter.escape_formulas)
        return rows.height, file.tell() - start

    def _sorted(self, *conditions: Condition, limit: int | None = None) -> Iterator[pl.DataFrame]:
        def frames() -> Generator[pl.DataFrame, None, None]:
            yield from self.source.frames(self.query.where(*conditions).order_by(*self.order).limit(limit))

        return self._queries.enter_context(closing(frames()))

    def _changes(self, earlier: EarlierCsv) -> tuple[list[Page], Iterator[pl.DataFrame], list[Page]]:
        """Split the file into the first pages to copy, the rows to write afresh, and the last pages to copy."""
        store, key = self.store, self.order[0]
        tables = (store.live, store.past)
        versions = (store.select([self.first_key], table).where(earlier.cursor.is_before(table)) for table in tables)
        changed = store.warehouse.frame(sa.union_all(*versions)).to_series().drop_nulls()
        if changed.is_empty():
            return earlier.pages, iter(()), []
        low, high = (sa.cast(sa.literal(bound, key.type), key.type) for bound in (changed.min(), changed.max()))
        is_before, is_after = self.order[0] < low, self.order[0] > high
        totals: Any = self.query.with_only_columns(
            sa.func.count().filter(is_before).label("before"), sa.func.count().filter(is_after).label("after")
        )
        before, after = self.source.frame(totals).row(0)
        head, tail = _within(earlier.pages, before), _within(earlier.pages[::-1], after)[::-1]
        if not (head or tail):
            return [], self._sorted(), []
        backwards: list[Any] = [column.desc() for column in self.order]
        last_before = self.source.frame(self.query.where(is_before).order_by(*backwards).limit(before - _rows(head)))
        first_after = self._sorted(is_after, limit=after - _rows(tail))
        frames = chain([last_before.reverse()], self._sorted(~is_before, ~is_after), first_after)
        return head, regrouped(frames, _COPIED_BYTES), tail


def _rows(pages: list[Page]) -> int:
    return sum(rows for rows, _ in pages)


def _bytes(pages: list[Page]) -> int:
    return sum(size for _, size in pages)


def _within(pages: list[Page], rows: int) -> list[Page]:
    """As many of the first pages as fit in this number of rows."""
    return pages[: bisect_right(list(accumulate(count for count, _ in pages)), rows)]


def _copy(path: Path, start: int, size: int, target: BinaryIO) -> None:
    with path.open("rb") as source:
        source.seek(start)
        for copied in range(0, size, _COPIED_BYTES):
            target.write(source.read(min(_COPIED_BYTES, size - copied)))
