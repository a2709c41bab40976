"""What analysts see, as queries. The analytics file and Postgres' `analytics` schema are both made from these."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Query, Warehouse
from rowcall.connectors.warehouse.schema.frozen import frozen_columns
from rowcall.connectors.warehouse.schema.sqltypes import TIMESTAMP
from rowcall.connectors.warehouse.schema.tables import (
    BATCHES,
    DEFINITIONS,
    ENTITIES,
    ENTITY_FIELDS,
    IDENTIFIERS,
    OUTCOMES,
    READ_CONTRACTS,
    REDIRECTS,
    REJECTIONS,
    SCHEMA,
)
from rowcall.connectors.warehouse.stores import publications
from rowcall.connectors.warehouse.stores.deltas import Cursor, Delta
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.restrictions import public_identifiers
from rowcall.contracts.checks.datasets import HISTORY
from rowcall.contracts.definitions.dataset import RESERVED_COLUMNS, Dataset
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.outcomes import OPEN
from rowcall.contracts.read_contracts import ReadContract
from rowcall.contracts.restricted import rows_name_types

_VERSION_COLUMNS = ("_record_type", "_schema_version", "_line")
_ENVELOPE_COMMENTS = {
    "record_id": "Identifies this version of the record.",
    KEY: "The parts of the natural key, joined with |.",
    "occurred_at": "When the row that wrote this version occurred.",
    "batch_id": "The batch that wrote this version; see rowcall.batches.",
    "legal_entity_id": "The person or business that the record is about; see legal_entities.",
}


@dataclass(frozen=True)
class View:
    name: str
    query: Query
    comment: str
    schema: str | None = None
    column_comments: dict[str, str] = field(default_factory=dict)
    derivation: Query | None = None
    """The same rows from the views before it, so that a copy need not store them twice."""
    delta: Callable[[Cursor], Delta] | None = None

    def comments(self, warehouse: Warehouse, kind: str, name: str, prefix: str = "") -> str:
        columns = [each for each in self.query.selected_columns.keys() if each in self.column_comments]
        comments = {f"{kind} {name}": prefix + self.comment}
        comments |= {f"COLUMN {name}.{warehouse.name(each)}": self.column_comments[each] for each in columns}
        return "; ".join(f"COMMENT ON {on} IS {warehouse.inline(sa.literal(text))}" for on, text in comments.items())


def public_columns(store: RecordStore) -> list[str]:
    dataset = store.dataset
    envelope = [name for name in RESERVED_COLUMNS if name != KEY or not dataset.has_restricted_key]
    return list(
        dict.fromkeys(
            [*(each.column for each in dataset.fields if not each.is_restricted), *envelope, *store.stamps.values()]
        )
    )


def public_views(warehouse: Warehouse, definitions: Definitions) -> list[View]:
    views = [view for dataset in definitions.tables.values() for view in _dataset_views(warehouse, dataset)]
    for name, versions in publications.published(warehouse).items():
        standing = (each for each in versions if not each.is_withdrawn)
        views += [_contract_view(store_of(warehouse, definitions.tables[name]), each) for each in standing]
    return [*views, *_entity_views(warehouse, definitions), *_log_views(definitions)]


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
        each.column: each.description or f"{each.name} ({each.type})" for each in dataset.fields
    }
    kept: list[Any] = [sa.column(name) for name in names]
    still_valid = sa.select(*kept).select_from(sa.table(dataset.id + HISTORY)).where(sa.column("_valid_to").is_(None))

    def delta(since: Cursor) -> Delta:
        has_ended = since.is_before(store.past.c["_ended_by"])
        added = sa.union_all(past.where(has_ended), live.where(since.is_before(store.live.c.batch_id)))
        return Delta(
            added, store.select(["record_id"], store.past).where(has_ended), lambda copy: copy.c["_valid_to"].is_(None)
        )

    return [
        View(dataset.id + HISTORY, sa.union_all(past, live), f"Every version of: {title}", None, comments, delta=delta),
        View(dataset.id, store.select(names), title, None, comments, still_valid),
    ]


def _contract_view(store: RecordStore, contract: ReadContract) -> View:
    dataset = store.dataset
    query = store.select([]).add_columns(*frozen_columns(contract, dataset, partial(store.column, store.live)))
    derivation = sa.select(*frozen_columns(contract, dataset, sa.column)).select_from(sa.table(dataset.id))
    state = "active" if contract.is_active else "stale; a newer one is active"
    comments = {each.column: each.description for each in contract.fields if each.description}
    title = f"Version {contract.version} of the read contract of {dataset.id}: {state}."
    return View(contract.view, query, title, None, comments, derivation)


def _entity_views(warehouse: Warehouse, definitions: Definitions) -> list[View]:
    hidden = {name.lower() for name in definitions.settings.identity.restricted}
    fields = [ENTITIES.c[name] for name in ENTITY_FIELDS if name not in hidden]
    entities, identifiers = sa.select(ENTITIES.c.legal_entity_id, *fields), public_identifiers(warehouse, definitions)

    def described(since: Cursor) -> Delta:
        added = entities.where(since.is_before(ENTITIES.c.batch_id))
        return Delta(added, added.with_only_columns(ENTITIES.c.legal_entity_id))

    def named(since: Cursor) -> Delta:
        return Delta(identifiers.where(IDENTIFIERS.c.number > since.identifier))

    return [
        View("legal_entities", entities, "People and businesses.", delta=described),
        View(
            "legal_entity_redirects",
            sa.select(REDIRECTS.c.merged_id, REDIRECTS.c.legal_entity_id),
            "Ids that were merged away.",
        ),
        View(
            "legal_entity_identifications",
            identifiers,
            "The identifiers of each entity, restricted ones aside.",
            # Where rows name the types, a new record can show an old identifier to be restricted.
            delta=None if rows_name_types(definitions) else named,
        ),
    ]


def rejection_id() -> sa.Label[str]:
    return (sa.literal("R") + sa.cast(REJECTIONS.c.number, sa.Text)).label("id")


def _without(table: sa.Table, *names: str) -> list[sa.Column[Any]]:
    return [column for column in table.c if column.name not in names]


def _log_views(definitions: Definitions) -> list[View]:
    rejections = sa.select(
        rejection_id(), *_without(REJECTIONS, "number", "place", "natural_key", "original", "shape", "occurred_at")
    )
    return [
        View("batches", sa.select(*_without(BATCHES, "layout")), "Each file's load.", SCHEMA),
        View(
            "outcomes",
            sa.select(*_without(OUTCOMES, "steady_keys")),
            "The roll call of each batch and mapping.",
            SCHEMA,
        ),
        View(
            "definitions", sa.select(*_without(DEFINITIONS, "definition")), "Each version of each definition.", SCHEMA
        ),
        View(
            "read_contracts",
            sa.select(*_without(READ_CONTRACTS, "fields", "key", "successors")),
            "Each published version; superseded_at says that it is stale.",
            SCHEMA,
        ),
        View("rejections", rejections, "Rows that did not land, without their values.", SCHEMA),
        View("freshness", _freshness(definitions), "Each dataset's last load, status and open rejections.", SCHEMA),
    ]


def _freshness(definitions: Definitions) -> Query:
    rows = []
    for name in dict.fromkeys(
        [*definitions.tables, *(mapping.dataset.id for mapping in definitions.mappings.values())]
    ) or [None]:
        loads = BATCHES.c.batch_id.in_(sa.select(OUTCOMES.c.batch_id).where(OUTCOMES.c.dataset == name))
        sources = [each.id for each in definitions.sources.values() if name in definitions.written_by(each)]
        status = (
            sa.select(BATCHES.c.status)
            .where(loads | BATCHES.c.source.in_(sources or [""]))
            .order_by(BATCHES.c.number.desc())
        )
        is_open = (REJECTIONS.c.dataset == name) & (REJECTIONS.c.status == OPEN)
        row = sa.select(
            sa.cast(sa.literal(name, sa.Text), sa.Text).label("dataset"),
            sa.select(sa.func.max(BATCHES.c.finished_at)).where(loads).scalar_subquery().label("last_loaded_at"),
            status.limit(1).scalar_subquery().label("status"),
            sa.cast(sa.select(sa.func.count()).where(is_open).scalar_subquery(), sa.BigInteger).label(
                "open_rejections"
            ),
        )
        rows.append(row.where(sa.true() if name else sa.false()))
    return sa.union_all(*rows)
