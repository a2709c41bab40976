"""Copies a whole warehouse into an empty one, of either engine, and checks the copy against what was read."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Query, Warehouse, has_code
from rowcall.connectors.warehouse.capacity import Capacity
from rowcall.connectors.warehouse.schema import ddl, formats, postgres_tables
from rowcall.connectors.warehouse.stores import approvals, changes, long_values, metadata, registry
from rowcall.connectors.warehouse.stores.records import RecordStore, build_indexes, store_of
from rowcall.connectors.warehouse.tables import ANSWER_SUBJECTS, ANSWERS, META, METADATA, OUTBOX
from rowcall.contracts.errors import RowcallError, UsageError, WarehouseError

log = logging.getLogger("rowcall")

PIECE_BYTES = 32 * 2**20
_PAYLOAD = "payload"
_NEGATIVE_ZERO_BITS = -(2**63)
# Their stores build these with the first rows, which a copy does not go through.
_LATE_INDEXES = (OUTBOX.c.number, ANSWERS.c.input, ANSWER_SUBJECTS.c.input)


@dataclass(frozen=True)
class _Part:
    """A table, or one dataset's rows in the shared table."""

    name: str
    table: sa.Table
    query: Query
    members: list[str] = field(default_factory=list)
    """Columns of the query that the table lacks: the fields in a payload, whose text Postgres rewrites."""


@dataclass
class _Checksum:
    """A count of rows, and sums of the hashes of their values, which no order or division of the rows changes."""

    rows: int = 0
    of_rows: int = 0
    of_columns: Counter[str] = field(default_factory=Counter)

    def add(self, rows: pl.DataFrame, part: _Part) -> None:
        compared = rows.with_columns(pl.col(_PAYLOAD).is_null()) if part.members else rows
        # By their bits, since 0.0 and -0.0 have one hash.
        hashes = compared.with_columns(_bits(pl.col(pl.Float64))).select(pl.all().hash())
        self.rows += rows.height
        self.of_rows += int(hashes.hash_rows().cast(pl.Int128).sum())
        self.of_columns.update(hashes.cast(pl.Int128).sum().row(0, named=True))


def _bits(doubles: pl.Expr) -> pl.Expr:
    return doubles.reinterpret(dtype=pl.Int64)


def identity(warehouse: Warehouse) -> tuple[str, list[Any]] | None:
    """What tells a warehouse from every other but its backups. None for a database that has no warehouse."""
    if formats.stored_format(warehouse) is None:
        return None
    return metadata.ID.read(warehouse), metadata.COPIES.read(warehouse)


def is_empty(warehouse: Warehouse) -> bool:
    """Whether there is no warehouse, or one that has never had a definition or a row."""
    if (stored := formats.stored_format(warehouse)) is None:
        # Postgres' schemas are checked as they are claimed. A DuckDB file is never shared.
        tables = sa.select(sa.func.count().label("tables")).select_from(sa.table("tables", schema="information_schema"))
        return warehouse.serves_analysts or not warehouse.value(tables)
    first_rows = (sa.select(table).limit(1) for table in METADATA.tables.values() if table is not META)
    return stored == formats.current_format() and not any(warehouse.frame(query).height for query in first_rows)


def copy(source: Warehouse, target: Warehouse, copy_id: str) -> dict[str, int]:
    """Fill an empty target, in the caller's transaction, and count each table's rows. `migration` makes the views."""
    datasets = registry.registered(source).values()
    source_stores, stores = ([store_of(side, dataset) for dataset in datasets] for side in (source, target))
    formats.bring_up_to_date(target)
    _create_tables(target, stores)
    target.execute(META.delete())
    long_values.make_room(source, target)
    target.keeps_rows_at_hand, target.facts = False, None
    counts = {}
    for original, part in zip(_parts(source_stores), _parts(stores), strict=True):
        expected = _transfer(source, original, target, part)
        _verify(target, part, expected)
        counts[part.name] = expected.rows
    _adopt_metadata(target, copy_id)
    if target.serves_analysts:
        _prepare_for_queries(target, stores)
    return counts


def _parts(stores: list[RecordStore]) -> Iterator[_Part]:
    for store in stores:
        yield _records(store, store.live, store.dataset.id)
        yield _records(store, store.past, f"{store.past.schema}.{store.dataset.id}_past")
    for name, table in METADATA.tables.items():
        yield _Part(name, table, sa.select(table))


def _records(store: RecordStore, table: sa.Table, name: str) -> _Part:
    in_payload = store.dataset.fields if store.dataset.storage == "records" else []
    members = [store.column(table, member.column).label(member.column + ".") for member in in_payload]
    return _Part(name, table, sa.select(table, *members).where(*store.own(table)), [label.name for label in members])


def _create_tables(target: Warehouse, stores: list[RecordStore]) -> None:
    for table in {table.fullname: table for store in stores for table in (store.live, store.past)}.values():
        if target.has_table(table):
            message = (
                f"The target already has a table `{table.name}` that Rowcall did not make. Rename it, or name another"
                " schema as `live` under `schemas` in rowcall.yaml."
            )
            raise UsageError.of("target_not_empty", message)
        target.execute(ddl.creation(target, table))
        if target.serves_analysts:
            postgres_tables.prepare(target, table)
            postgres_tables.require_values(target, table, now_optional=())


def _transfer(source: Warehouse, original: _Part, target: Warehouse, part: _Part) -> _Checksum:
    checksum, capacity = _Checksum(), target.capacity()
    with closing(source.pieces(original.query, PIECE_BYTES)) as pieces:
        for rows in pieces:
            if target.serves_analysts:
                _check_postgres_holds(rows, part, capacity)
            checksum.add(rows, part)
            try:
                target.append(part.table, rows.drop(part.members))
            except WarehouseError as error:
                if not has_code(error, "warehouse_failed"):
                    raise
                message = f"The target did not take the rows of `{part.name}`, so nothing was copied. {error}"
                raise WarehouseError.of("warehouse_failed", message) from error
            log.debug("Copying %s: %s rows", part.name, f"{checksum.rows:,}")
    return checksum


def _check_postgres_holds(rows: pl.DataFrame, part: _Part, capacity: Capacity) -> None:
    """Refuse the values that Postgres would fail on, or store as others."""
    for values in rows:
        if values.dtype == pl.String and values.str.contains("\0", literal=True).any():
            cause = "a NUL character, which Postgres cannot hold. Erase or prune what holds it, or stay on DuckDB"
        elif values.dtype == pl.String and capacity.lacks(values).any():
            cause = f"a character that the target's encoding ({capacity.encoding}) lacks. Copy to a UTF8 database"
        elif values.dtype == pl.Float64 and values.name in part.members and _has_negative_zero(values):
            cause = "-0.0, which Postgres' `jsonb` would make 0. Give the dataset `storage: table`, and reload it"
        else:
            continue
        message = f"Nothing was copied: `{values.name.rstrip('.')}` in `{part.name}` has {cause}."
        raise RowcallError.of("unstorable_value", message)


def _has_negative_zero(doubles: pl.Series) -> bool:
    return bool(pl.select((_bits(pl.lit(doubles)) == _NEGATIVE_ZERO_BITS).any()).item())


def _verify(target: Warehouse, part: _Part, expected: _Checksum) -> None:
    found = _Checksum()
    with closing(target.pieces(part.query, PIECE_BYTES)) as pieces:
        for rows in pieces:
            found.add(rows, part)
            log.debug("Checking %s: %s of %s rows", part.name, f"{found.rows:,}", f"{expected.rows:,}")
    if found == expected:
        return
    changed = [
        f"`{name.rstrip('.')}`" for name, total in expected.of_columns.items() if found.of_columns[name] != total
    ]
    difference = f"other values in {', '.join(changed) or 'its rows'}"
    if found.rows != expected.rows:
        difference = f"{found.rows:,} rows, not {expected.rows:,}"
    message = (
        f"Nothing was copied: read back from the target, `{part.name}` has {difference}. See whether something in"
        " the target, such as a trigger, changes rows. If nothing does, this is a fault in Rowcall."
    )
    raise RowcallError.of("copy_differs", message)


def _adopt_metadata(target: Warehouse, copy_id: str) -> None:
    """Record the copy, and drop what the source noted of its own schemas and views."""
    refreshed = map(metadata.REFRESHED_INTERFACE.of, metadata.REFRESHED_INTERFACE.read_each(target))
    for entry in (metadata.POSTGRES_SCHEMAS, metadata.VIEW_DIGESTS, *refreshed):
        entry.remove(target)
    metadata.COPIES.write(target, [*metadata.COPIES.read(target), [copy_id, changes.Cursor.now(target).number]])


def _prepare_for_queries(target: Warehouse, stores: list[RecordStore]) -> None:
    log.debug("Building the keys and indexes")
    build_indexes(target, [store.dataset for store in stores])
    for column in _LATE_INDEXES:
        target.index(column.table, [column])
    for name in {target.table_name(part.table) for part in _parts(stores)}:
        target.execute(f"ANALYZE {name}")
    approvals.create_views(target)
