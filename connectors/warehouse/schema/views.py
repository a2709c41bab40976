"""What analysts see, as queries. The analytics file and Postgres' `analytics` schema are both made from these."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse import tables
from rowcall.connectors.warehouse.base import Condition, Query, Warehouse
from rowcall.connectors.warehouse.schema.freshness import freshness
from rowcall.connectors.warehouse.schema.frozen import frozen_columns
from rowcall.connectors.warehouse.sqltypes import TIMESTAMP
from rowcall.connectors.warehouse.stores import changes, publications
from rowcall.connectors.warehouse.stores.changes import Cursor, Delta
from rowcall.connectors.warehouse.stores.records import KEY, VERSION_ID, RecordStore, store_of
from rowcall.connectors.warehouse.stores.restrictions import public_identifiers
from rowcall.connectors.warehouse.stores.served import served_store
from rowcall.connectors.warehouse.tables import BATCHES, ENTITIES, IDENTIFIERS, OUTCOMES, REJECTIONS, SCHEMA
from rowcall.contracts.checks.datasets import HISTORY
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.dataset import RESERVED_COLUMNS, Dataset
from rowcall.contracts.definitions.entities import LEGAL_ENTITIES
from rowcall.contracts.outcomes import OPEN
from rowcall.contracts.workspace.loading import Definitions
from rowcall.contracts.workspace.restricted_identifiers import has_types_from_rows

_VERSION_COLUMNS = ("_record_type", "_schema_version", "_line")
_ENVELOPE_COMMENTS = {
    "record_id": "Identifies this version of the record.",
    KEY: "The parts of the natural key, joined with |.",
    "occurred_at": "When the row that wrote this version occurred.",
    "batch_id": "The batch that wrote this version; see rowcall.batches.",
    "legal_entity_id": "The person or business that the record is about; see legal_entities.",
}


@dataclasses.dataclass(frozen=True)
class View:
    """A query that analysts see under a name, with its comments."""

    name: str
    query: Query
    comment: str
    schema: str | None = None
    column_comments: dict[str, str] = dataclasses.field(default_factory=dict)
    derivation: Query | None = None
    """The same rows from the views before it, so that a copy need not store them twice."""
    delta: Delta | None = None
    """How to patch a copy. Without it, the copy is filled afresh."""

    def comments(self, warehouse: Warehouse, kind: str, name: str, prefix: str = "") -> str:
        columns = [column for column in self.query.selected_columns.keys() if column in self.column_comments]
        comments = {f"{kind} {name}": prefix + self.comment}
        comments |= {f"COLUMN {name}.{warehouse.name(column)}": self.column_comments[column] for column in columns}
        return "; ".join(f"COMMENT ON {on} IS {warehouse.literal(text)}" for on, text in comments.items())


def public_columns(store: RecordStore) -> list[str]:
    """The columns of a dataset that analysts see: none that is restricted, and none that is Rowcall's own."""
    dataset = store.dataset
    envelope = [name for name in RESERVED_COLUMNS if name != KEY or not dataset.has_restricted_key]
    fields = [field.column for field in dataset.fields if not field.is_restricted]
    return [*fields, *envelope]


def public_views(warehouse: Warehouse, definitions: Definitions) -> list[View]:
    views = [view for dataset in definitions.tables.values() for view in _dataset_views(warehouse, dataset)]
    views += _entity_views(warehouse, definitions)
    for name, versions in publications.published(warehouse).items():
        served = (contract for contract in versions if not contract.is_withdrawn)
        views += [_contract_view(served_store(warehouse, definitions.served[name]), contract) for contract in served]
    return [*views, *_log_views(definitions)]


def _dataset_views(warehouse: Warehouse, dataset: Dataset) -> list[View]:
    store = store_of(warehouse, dataset)
    names, title = public_columns(store), ". ".join(filter(None, [dataset.title or dataset.id, dataset.description]))
    live, past = (
        store.select([*names, *_VERSION_COLUMNS], table).add_columns(
            table.c.occurred_at.label("_valid_from"), ended.label("_valid_to")
        )
        for table, ended in ((store.live, sa.cast(sa.null(), TIMESTAMP)), (store.past, store.past.c["_valid_to"]))
    )
    comments = _ENVELOPE_COMMENTS | {
        field.column: field.description or f"{field.name} ({field.type})" for field in dataset.fields
    }
    kept: list[Any] = [sa.column(name) for name in names]
    still_valid = sa.select(*kept).select_from(sa.table(dataset.id + HISTORY)).where(sa.column("_valid_to").is_(None))

    past = past.where(store.is_in_history)

    def changed(since: Cursor) -> tuple[Query, Query]:
        tables = (store.past, store.live)
        gone = (store.select(VERSION_ID, table).where(since.is_before(table)) for table in tables)
        added = (rows.where(since.is_before(table)) for rows, table in zip((past, live), tables, strict=True))
        return sa.union_all(*gone), sa.union_all(*added)

    delta = Delta(dataset.id, changed)
    return [
        View(dataset.id + HISTORY, sa.union_all(past, live), f"Every version of: {title}", None, comments, delta=delta),
        View(dataset.id, store.select(names), title, None, comments, still_valid),
    ]


def _contract_view(store: RecordStore, contract: ReadContract) -> View:
    dataset = store.dataset
    query = store.select([]).add_columns(*frozen_columns(contract, dataset, partial(store.column, store.live)))
    derivation = sa.select(*frozen_columns(contract, dataset, sa.column)).select_from(sa.table(dataset.id))
    state = "active" if contract.is_active else "stale; a newer one is active"
    comments = {field.column: field.description for field in contract.fields if field.description}
    title = f"Version {contract.version} of the read contract of {dataset.id}: {state}."
    return View(contract.view, query, title, None, comments, derivation)


def _entity_views(warehouse: Warehouse, definitions: Definitions) -> list[View]:
    fields = [ENTITIES.c[field.column] for field in definitions.entities.fields if not field.is_restricted]
    entities, identifiers = sa.select(*fields), public_identifiers(warehouse, definitions)

    redirects = sa.select(tables.REDIRECTS.c.merged_id, tables.REDIRECTS.c.legal_entity_id)

    def described(since: Cursor) -> tuple[Query, Query]:
        added = entities.where(since.is_before(ENTITIES))
        merged_away = redirects.with_only_columns(tables.REDIRECTS.c.merged_id)
        return sa.union_all(added.with_only_columns(ENTITIES.c.legal_entity_id), merged_away), added

    def renamed(since: Cursor) -> tuple[Query, Query]:
        values = sa.select(IDENTIFIERS.c.id_number).where(since.is_before(IDENTIFIERS)).correlate(None)
        return values, public_identifiers(warehouse, definitions, IDENTIFIERS.c.id_number.in_(values))

    # Where rows name the types, a new record can show an old identifier to be restricted.
    identifiers_delta = None if has_types_from_rows(definitions) else Delta(changes.IDENTIFIERS, renamed)
    about_identifiers = "The identifiers of each entity, restricted ones aside."
    return [
        View(LEGAL_ENTITIES, entities, "People and businesses.", delta=Delta(changes.ENTITIES, described)),
        View("legal_entity_redirects", redirects, "Ids that were merged away."),
        View("legal_entity_identifications", identifiers, about_identifiers, delta=identifiers_delta),
    ]


def rejection_id() -> sa.Label[str]:
    return (sa.literal("R") + sa.cast(REJECTIONS.c.first_number, sa.Text)).label("id")


def last_seen_at() -> sa.Label[Any]:
    return REJECTIONS.c.quarantined_at.label("last_seen_at")


def is_last_line(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Picks the line that stands for each rejection, of those that meet the conditions: its last open one, or last."""
    number = REJECTIONS.c.number
    last = sa.func.coalesce(sa.func.max(sa.case((REJECTIONS.c.status == OPEN, number))), sa.func.max(number))
    return number.in_(sa.select(last).where(*conditions).group_by(REJECTIONS.c.first_number).correlate(None))


def _without(table: sa.Table, *names: str) -> sa.Select[Any]:
    return sa.select(*(column for column in table.c if column.name not in names))


def _rejection_views() -> list[View]:
    hidden = ("number", "first_number", "place", "natural_key", "original", "shape", "occurred_at", "superseded_by")
    lines = sa.select(rejection_id(), *_without(REJECTIONS, *hidden, tables.CHANGE).selected_columns)

    def last_lines(*conditions: Condition) -> Query:
        return lines.add_columns(last_seen_at()).where(is_last_line(*conditions))

    def view(name: str, rows: Callable[..., Query], comment: str) -> View:
        def changed(since: Cursor) -> tuple[Query, Query]:
            numbers = sa.select(REJECTIONS.c.first_number).where(since.is_before(REJECTIONS)).correlate(None)
            return numbers.with_only_columns(rejection_id()), rows(REJECTIONS.c.first_number.in_(numbers))

        return View(name, rows(), comment, SCHEMA, delta=Delta(changes.REJECTIONS, changed))

    return [
        view("rejections", last_lines, "Rows that did not land, without their values."),
        view("rejection_lines", lines.where, "Each line that was rejected, with the id of its rejection."),
    ]


def _log_views(definitions: Definitions) -> list[View]:
    contracts = _without(tables.READ_CONTRACTS, "fields", "key", "successors")
    blanks, records = (sa.cast(tables.PROFILES.c[name], sa.Double) for name in ("blanks", "records"))
    share = sa.cast(blanks / sa.func.nullif(records, 0, type_=sa.Double), sa.Double).label("blank_share")
    return [
        View("batches", _without(BATCHES, "layout"), "Each file's load.", SCHEMA),
        View("outcomes", _without(OUTCOMES, "steady_keys"), "The roll call of each batch and mapping.", SCHEMA),
        View("batch_profiles", sa.select(tables.PROFILES, share), "Each batch's blanks, by mapping and field.", SCHEMA),
        View("batch_checks", sa.select(tables.CHECKS), "What the checks on each batch's file found.", SCHEMA),
        View("definitions", _without(tables.DEFINITIONS, "definition"), "Each version of each definition.", SCHEMA),
        View("read_contracts", contracts, "Each published version; superseded_at says that it is stale.", SCHEMA),
        *_rejection_views(),
        View("freshness", freshness(definitions), "Each dataset's last load, status and open rejections.", SCHEMA),
    ]
