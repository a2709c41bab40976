"""The stored form of the ledger: pages of entries, each an Arrow file of differences, which compress to little."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import polars_hash
import sqlalchemy as sa
from pyarrow import ipc

from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.sqltypes import schema_of
from rowcall.connectors.warehouse.stores.positions import PLACES, TIME
from rowcall.connectors.warehouse.tables import CONTENT, LEDGER, LEDGER_PARTS

ENTRY = pl.Schema(
    {
        CONTENT: pl.Int64(),
        "occurred_at": TIME,
        "_order": pl.Int64(),
        "_line": pl.Int64(),
        "_step": pl.Int64(),
        "_mapping": pl.Categorical(),
        "_record_type": pl.Categorical(),
    }
)
"""What one row said, and where it stands. `_record_type` is null unless the row named it, and `_line` for a removal."""

STORED_ENTRY = pl.Schema(ENTRY | {"page": pl.Int64(), "is_partial": pl.Boolean()})
HEADERS = sa.select(LEDGER)
HEADER = schema_of(HEADERS.selected_columns)
MOST_ENTRIES = 2**20
_MOST_PAGES_FETCHED = 256
_PART_BYTES = 1_900
"""Just small enough for Postgres to keep in its row, without compressing it again."""


def key_hash(column: str, seed: int) -> pl.Expr:
    """What stands for a key in the ledger, which holds no value."""
    return polars_hash.col(column).nchash.xxh3_64(seed=seed).reinterpret(signed=True).alias(CONTENT)


def as_entries(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows' columns that an entry has, with blanks for those that they lack."""
    blanks = (
        pl.lit(0 if name == "_step" else None, dtype).alias(name) for name, dtype in ENTRY.items() if name not in rows
    )
    return rows.with_columns(blanks).select(ENTRY.names()).cast(ENTRY)


def packed(entries: pl.DataFrame) -> bytes:
    """One page's bytes. Its entries must be in the order of `_order`."""
    order = pl.col("_order")
    rising = (order, pl.col("_line").fill_null(0) - order % PLACES, pl.col("occurred_at").dt.epoch("us"))
    differences = entries.select(CONTENT, "_step", *(column.diff().fill_null(column.first()) for column in rising))
    columns = [column.shrink_dtype() for column in differences]
    pl.DataFrame(columns).rechunk().write_ipc(content := io.BytesIO(), compression="zstd")
    return content.getvalue()


def _columns(page: dict[str, Any], names: list[str]) -> pl.DataFrame:
    """Some columns of a fetched page. Arrow opens a small one several times as fast as Polars does."""
    stored = ipc.open_file(page["entries"]).schema.names
    options = ipc.IpcReadOptions(included_fields=list(map(stored.index, names)))
    return pl.DataFrame(ipc.open_file(page["entries"], options=options).read_all())


def contents(page: dict[str, Any]) -> pl.Series:
    """The content id of each of a fetched page's entries."""
    return _columns(page, [CONTENT]).to_series().cast(pl.Int64)


def unpacked(page: dict[str, Any], wanted: pl.Series | None) -> pl.DataFrame:
    """A fetched page's entries, or only those whose content is `wanted`."""
    content_ids = contents(page)
    is_wanted = None if wanted is None else content_ids.is_in(wanted.implode())
    if is_wanted is not None and not is_wanted.any():
        return STORED_ENTRY.to_frame()
    rising = ["_order", "_line", "occurred_at"]
    rows = _columns(page, ["_step", *rising]).cast(pl.Int64)
    rows = rows.with_columns(content_ids, pl.col(rising).cum_sum())
    rows = rows if is_wanted is None or is_wanted.all() else rows.filter(is_wanted)
    line = pl.col("_line") + pl.col("_order") % PLACES
    shared = {"_mapping": page["mapping"], "_record_type": page["record_type"]}
    shared |= {name: page[name] for name in ("page", "is_partial")}
    return rows.with_columns(
        pl.col("occurred_at").cast(TIME),
        pl.when(line > 0).then(line).alias("_line"),
        *(pl.lit(value, STORED_ENTRY[name]).alias(name) for name, value in shared.items()),
    ).select(STORED_ENTRY.names())


def fetched(warehouse: Warehouse, headers: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """Yields the pages of one dataset in the order of `headers`, fetching a few at a time, as they are asked for."""
    weight = pl.col("entry_count").clip(lower_bound=MOST_ENTRIES // _MOST_PAGES_FETCHED)
    for group in headers.with_columns(group=(weight.cum_sum() - 1) // MOST_ENTRIES).partition_by("group"):
        query = sa.select(LEDGER_PARTS).where(LEDGER_PARTS.c.dataset == group["dataset"][0])
        parts = warehouse.frame(query.where(LEDGER_PARTS.c.page.in_(group["page"].to_list()))).sort("page", "part")
        contents = {page: b"".join(some) for page, some in parts.group_by("page").agg("entries").iter_rows()}
        for header in group.iter_rows(named=True):
            yield header | {"entries": contents[header["page"]]}


def store(
    warehouse: Warehouse, headers: pl.DataFrame, contents: Sequence[bytes], dataset: str, **shared: object
) -> None:
    """Stores pages, given their headers and their bytes."""
    parts = [
        (page, start // _PART_BYTES, content[start : start + _PART_BYTES])
        for page, content in zip(headers["page"], contents, strict=True)
        for start in range(0, len(content), _PART_BYTES)
    ]
    rows = pl.DataFrame(parts, {"page": pl.Int64, "part": pl.Int32, "entries": pl.Binary}, orient="row")
    warehouse.append(LEDGER_PARTS, rows, dataset=dataset)
    warehouse.append(LEDGER, headers, dataset=dataset, **shared)


def delete(warehouse: Warehouse, dataset: str, is_chosen: Condition) -> None:
    """Deletes the dataset's pages whose headers meet a condition."""
    chosen = sa.select(LEDGER.c.page).where(LEDGER.c.dataset == dataset, is_chosen)
    warehouse.execute(LEDGER_PARTS.delete().where(LEDGER_PARTS.c.dataset == dataset, LEDGER_PARTS.c.page.in_(chosen)))
    warehouse.execute(LEDGER.delete().where(LEDGER.c.dataset == dataset, is_chosen))
