"""Stores a dataset's records: a table of live versions, and one of past ones, which keeps withdrawn ones too."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy import BigInteger, Integer, Text

from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.sqltypes import JSON, JSONB, TIMESTAMP, UUID, sql_type
from rowcall.connectors.warehouse.stores import changes, long_values, restated
from rowcall.connectors.warehouse.tables import CHANGE, CONTENT, CONTENTS, INDEXES, SCHEMA
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.printing import as_text
from rowcall.contracts.columns.structures import Objects
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field

KEY, SHARED_TABLE = "natural_key", "records"
VERSION_ID = ["record_id", "batch_id"]
"""The columns that tell versions apart. Format 1 gave a version that came back its old `record_id`."""

_MOST_KEY_COLUMNS = 32
_NEVER_NULL = ("record_id", KEY, "occurred_at", "batch_id")
_ENVELOPE: dict[str, Any] = {
    "record_id": UUID,
    KEY: Text,
    "occurred_at": TIMESTAMP,
    "batch_id": UUID,
    "legal_entity_id": UUID,
    "_record_type": Text,
    "_schema_version": Integer,
    "_mapping": Text,
    "_line": BigInteger,
    # The revision in the high 32 bits and the row's place in the low; with `occurred_at`, the position.
    "_order": BigInteger,
    "_digest": BigInteger,
    "_subject": BigInteger,
    "_parent": Text,
    "_step": BigInteger,
    CONTENT: BigInteger,
    CHANGE: BigInteger,
}
# A version was live from `batch_id` to `_ended_by`, which never change. `_valid_to` is null for the deletion of a key
# that was not there: that is no version, but a late row may make it one.
_ENDING: dict[str, Any] = {"_valid_to": TIMESTAMP, "_ended_by": UUID, "_withdrawn_by": UUID}
_SHARED: dict[str, Any] = {"contract_id": Text, "record_type": Text, "payload": JSON, "created_at": TIMESTAMP}


def store_of(warehouse: Warehouse, dataset: Dataset) -> "RecordStore":
    return (SharedRecordStore if dataset.storage == "records" else RecordStore)(warehouse, dataset)


def build_indexes(warehouse: Warehouse, datasets: Iterable[Dataset]) -> None:
    """Builds the missing indexes of these datasets and of Rowcall's own tables. It is far faster after their rows."""
    for column, where in INDEXES:
        warehouse.index(column.table, [column], where)
    for dataset in datasets:
        store_of(warehouse, dataset).ensure_indexes()


class RecordStore:
    """One dataset's records, in typed tables of its own."""

    def __init__(self, warehouse: Warehouse, dataset: Dataset) -> None:
        self.warehouse, self.dataset = warehouse, dataset
        parties = {field.primary_column: field.column for field in dataset.party_fields}
        self.entity_columns = {"_subject": "legal_entity_id", **parties}
        """Each column that holds a primary id, and the column that shows its entity."""
        self.fields = {field.column: field for field in dataset.stored_fields}
        name, columns = self._layout()
        required = {*_NEVER_NULL, *self._required()}
        typed = (sa.Column(column, kind, nullable=column not in required) for column, kind in columns.items())
        self.live = sa.Table(name, sa.MetaData(), *typed, info={"keys": self._keys()})
        past_columns = (sa.Column(column, kind) for column, kind in (columns | _ENDING).items())
        self.past = sa.Table(f"{name}_past", sa.MetaData(), *past_columns, schema=SCHEMA)
        self.is_version = self.past.c["_valid_to"].is_not(None)
        self.is_in_history = self.is_version & self.past.c["_withdrawn_by"].is_(None)

    def _layout(self) -> tuple[str, dict[str, Any]]:
        return self.dataset.id, {name: sql_type(field) for name, field in self.fields.items()} | _ENVELOPE

    def _required(self) -> list[str]:
        return [
            field.column for field in self.dataset.fields if field.is_never_null or field in self.dataset.key_fields
        ]

    def _keys(self) -> list[list[str]]:
        fields = [field.column for field in self.dataset.key_fields]
        return [*([fields] if 0 < len(fields) <= _MOST_KEY_COLUMNS else []), [KEY], ["record_id"]]

    def own(self, table: sa.Table) -> list[Condition]:
        """The conditions that pick this dataset's rows from a table."""
        return []

    def column(self, table: sa.Table, name: str) -> sa.ColumnElement[Any]:
        return table.c[name]

    def select(self, names: Sequence[str], table: sa.Table | None = None) -> sa.Select[Any]:
        table = self.live if table is None else table
        columns = (self.column(table, name).label(name) for name in names)
        return sa.select(*columns).select_from(table).where(*self.own(table))

    def read(self, names: Sequence[str], limit: int | None = None) -> pl.DataFrame:
        """These columns of the live records."""
        return self.warehouse.frame(self.select(names).limit(limit))

    def scan(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Like `read`, in pieces. Nothing else may use the warehouse until the last is taken."""
        return self.warehouse.frames(self.select(names))

    def matching(self, names: Sequence[str], values: pl.Series, table: sa.Table | None = None) -> pl.DataFrame:
        """Records whose column of the series' name holds one of its values."""
        table = self.live if table is None else table
        return self.warehouse.matching(self.select(names, table), self.column(table, values.name), values)

    def in_both(self, names: Sequence[str], values: pl.Series) -> pl.DataFrame:
        """Like `matching`, for live and past versions."""
        return pl.concat(self.matching(names, values, table) for table in (self.live, self.past))

    def append(self, rows: pl.DataFrame, table: sa.Table, **constants: object) -> None:
        if rows.height:
            rows, stored_constants = self._as_stored(rows)
            long_values.count(self.warehouse, rows)
            self.warehouse.append(table, rows, **stored_constants, **constants, _change=self.note_change())

    def note_change(self, is_whole: bool = False) -> int:
        return changes.note(self.warehouse, self.dataset.id, is_whole)

    def _as_stored(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, object]]:
        """The rows in the table's own columns, and the columns that hold one value in all of them."""
        return rows, {"_schema_version": self.dataset.schema_version}

    def with_stored_names(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.rename({"_record_type": self.column(self.live, "_record_type").name})

    def write(self, versions: pl.DataFrame, endings: pl.DataFrame, batch_id: str) -> None:
        """Make versions live, and move others to the past.

        `endings` has the keys of those others, with their `_valid_to`, `_ended_by` and `_withdrawn_by`.
        """
        replacing = versions[KEY] if endings.height and self.warehouse.serves_analysts else versions[KEY].clear()
        is_in_place = endings[KEY].is_in(replacing.implode())
        self._retire(endings.filter(~is_in_place))
        if (endings := endings.filter(is_in_place)).is_empty():
            self.append(versions, self.live, batch_id=batch_id)
            return
        # In place, since a user's foreign key would refuse a deletion, or cascade it.
        with self.warehouse.staged(endings, [self.past.c[name] for name in endings.columns]) as ended:
            self._copy_to_past(sa.select(self.live).where(*self.own(self.live)).subquery(), ended)
        is_update = pl.col(KEY).is_in(endings[KEY].implode())
        updates, constants = self._as_stored(versions.filter(is_update))
        long_values.count(self.warehouse, updates)
        fixed = {name: pl.lit(value) for name, value in (constants | {"batch_id": batch_id}).items()}
        self._update_stored(updates.with_columns(**fixed), [KEY], self.live)
        self.append(versions.filter(~is_update), self.live, batch_id=batch_id)

    def keep_contents(self, records: pl.DataFrame) -> None:
        """Stores the contents of documents, once for each digest. Other records have none."""
        if "_content" in records:
            contents = records.select(digest="content_digest", content="_content").drop_nulls().unique("digest")
            stored = self.warehouse.matching(sa.select(CONTENTS.c.digest), CONTENTS.c.digest, contents["digest"])
            long_values.count(self.warehouse, new := contents.join(stored, on="digest", how="anti"))
            self.warehouse.append(CONTENTS, new)

    def update(self, rows: pl.DataFrame, on: Sequence[str], table: sa.Table | None = None) -> None:
        self._update_stored(rows, on, self.live if table is None else table)

    def _update_stored(self, rows: pl.DataFrame, on: Sequence[str], table: sa.Table) -> None:
        """`rows` has the table's own columns, which a field may share a name with."""
        if rows.height:
            self.warehouse.update(table, rows.with_columns(_change=self.note_change()), on, *self.own(table))

    def follow(self, moves: pl.DataFrame) -> None:
        """Gives each `primary_id` its new `legal_entity_id`, in every version and column that names it."""
        for primary_column, entity_column in self.entity_columns.items():
            ids = moves.select(
                pl.col("primary_id").alias(primary_column), pl.col("legal_entity_id").alias(entity_column)
            )
            if entity_column in self.fields:
                named = self.matching(["record_id", *ids.columns], ids[primary_column])
                changed = named.join(ids, on=ids.columns, how="anti", nulls_equal=True)
                restated.add(self.warehouse, self.dataset.id, changed["record_id"])
            for table in (self.live, self.past):
                self.update(ids, [primary_column], table)

    def _retire(self, endings: pl.DataFrame) -> None:
        if endings.is_empty():
            return
        with self.warehouse.staged(endings, [self.past.c[name] for name in endings.columns]) as ended:
            is_ended = [self.live.c[KEY] == ended.c[KEY], *self.own(self.live)]
            self._copy_to_past(self.live.delete().where(*is_ended).returning(*self.live.c).cte(), ended)

    def _copy_to_past(self, versions: sa.FromClause, ended: sa.FromClause) -> None:
        stamp = sa.cast(self.note_change(), BigInteger)
        columns = (stamp if column.name == CHANGE else column for column in versions.c)
        moved = sa.select(*columns, *(ended.c[name] for name in _ENDING)).where(versions.c[KEY] == ended.c[KEY])
        self.warehouse.execute(self.past.insert().from_select([*self.live.c.keys(), *_ENDING], moved))

    def ensure_indexes(self) -> None:
        """Build the live table's keys and indexes, if they are missing."""
        self.warehouse.index(self.live, [self.live.c["_parent"]], self.live.c["_parent"].is_not(None))
        self.warehouse.index(self.past, [self.past.c[KEY]])
        for field in self.dataset.fields:
            if field.queryable:
                self.warehouse.index(*self._index_on(field))

    def drop_index(self, field: Field) -> None:
        self.warehouse.drop_index(*self._index_on(field))

    def _index_on(self, field: Field) -> tuple[sa.Table, list[Any], Condition | None, bool]:
        where = sa.and_(*self.own(self.live)) if self.own(self.live) else None
        return self.live, [self._indexable(field)], where, field.type in ("string", "email")

    def _indexable(self, field: Field) -> sa.ColumnElement[Any]:
        return self.live.c[field.column]


class SharedRecordStore(RecordStore):
    """The `records` table, which holds any number of datasets as JSON."""

    def _layout(self) -> tuple[str, dict[str, Any]]:
        shared = _SHARED | {"payload": JSONB if self.warehouse.serves_analysts else JSON}
        return SHARED_TABLE, shared | {name: kind for name, kind in _ENVELOPE.items() if name != "_record_type"}

    def _required(self) -> list[str]:
        return list(_SHARED)

    def _keys(self) -> list[list[str]]:
        return [["record_id"], ["contract_id", KEY]]

    def own(self, table: sa.Table) -> list[Condition]:
        return [table.c.contract_id == self.dataset.id]

    def _as_stored(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, object]]:
        fields = [field for name, field in self.fields.items() if name in rows]
        members = {field.name: payload_value(rows[field.column], field) for field in fields}
        payload = Objects.of(rows.height, members).text
        envelope = self.with_stored_names(rows.drop(field.column for field in fields))
        stored, constants = super()._as_stored(envelope.with_columns(payload=payload))
        return stored, constants | {"contract_id": self.dataset.id, "created_at": datetime.now(UTC)}

    def update(self, rows: pl.DataFrame, on: Sequence[str], table: sa.Table | None = None) -> None:
        """Where `rows` has fields, it rewrites their members of the payloads."""
        table = self.live if table is None else table
        if rows.is_empty() or self.fields.keys().isdisjoint(rows.columns):
            self._update_stored(rows, on, table)
            return
        query = self.select(list(dict.fromkeys([*VERSION_ID, *on])), table).add_columns(
            table.c.payload.label("% payload")
        )
        rows = self.warehouse.matching(query, self.column(table, on[0]), rows[on[0]]).join(rows, on=on)
        before = Cells(rows["% payload"], Kind.OBJECT)
        members = {
            field.name: payload_value(rows[name] if name in rows else before.member(field.name).text, field)
            for name, field in self.fields.items()
        }
        envelope = rows.drop("% payload", *self.fields, strict=False)
        self._update_stored(envelope.with_columns(payload=Objects.of(rows.height, members).text), VERSION_ID, table)

    def column(self, table: sa.Table, name: str) -> sa.ColumnElement[Any]:
        if (field := self.fields.get(name)) is None:
            return table.c["record_type" if name == "_record_type" else name]
        return sa.cast(_member(table, field), sql_type(field))

    def _indexable(self, field: Field) -> sa.ColumnElement[Any]:
        return _member(self.live, field)


def _member(table: sa.Table, field: Field) -> sa.ColumnElement[Any]:
    return table.c.payload.op("->>", return_type=Text)(sa.literal(field.name)).self_group()


def payload_kind(field: Field) -> Kind:
    """Decimals and JSON are kept as strings, since DuckDB would read their numbers back through floats."""
    if field.type in ("int", "long", "double"):
        return Kind.NUMBER
    return Kind.BOOL if field.type == "boolean" else Kind.STRING


def payload_value(values: pl.Series, field: Field) -> Cells:
    return Cells(as_text(values), payload_kind(field))


def document_content(warehouse: Warehouse, digest: str) -> bytes | None:
    content: bytes | None = warehouse.value(sa.select(CONTENTS.c.content).where(CONTENTS.c.digest == digest))
    return content
