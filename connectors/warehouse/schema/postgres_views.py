"""Postgres' `analytics` schema. A view is replaced in place where it can be, so that what stands on it is untouched."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines import postgres_schemas
from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.engines.postgres_schemas import VIEW_MARK
from rowcall.connectors.warehouse.schema import ddl, postgres_dependents
from rowcall.connectors.warehouse.schema.postgres_dependents import Lifted, Target, catalog_rows, standing_on
from rowcall.connectors.warehouse.schema.tables import ANALYTICS
from rowcall.connectors.warehouse.schema.views import View
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.contracts.checks.datasets import HISTORY
from rowcall.contracts.digests import digest
from rowcall.contracts.evolution import Evolution

_DIGESTS, _RETIRED = "digests of views", "_retired_"
_COLUMNS = f"""
    SELECT relname::text AS view, attname::text AS name, format_type(atttypid, atttypmod) AS type
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = {{schema}}::regnamespace AND starts_with(obj_description(c.oid, 'pg_class'), '{VIEW_MARK}')
    ORDER BY attnum
"""
Shape = dict[str, str]
"""A view's columns, in order, with their types."""


@contextmanager
def views_replaced(warehouse: Warehouse, views: Sequence[View], changes: Sequence[Evolution]) -> Iterator[None]:
    """Clears the way for the tables to be altered in the block, and then brings the views up to date."""
    postgres_schemas.remember(warehouse)
    for change in changes:
        _carry_renames(warehouse, change)
    wanted, shapes = {view.name: view for view in views}, _shapes(warehouse)
    _check_names_are_free(warehouse, wanted.keys() - shapes.keys())
    outdated = {name: _outdated_columns(warehouse, wanted[name], shapes[name]) for name in shapes if name in wanted}
    kept = {name: shapes[name] for name, columns in outdated.items() if not columns or _bears_foreign(warehouse, name)}
    targets = [target for change in changes for target in _disturbed(warehouse, change)]
    hollowed = {view["bare_name"] for view in _hollow(warehouse, targets, kept)}
    targets += [Target(warehouse.name(ANALYTICS, name)) for name in shapes.keys() - kept]
    retiring = [(name, column) for name in kept for column in outdated[name] if not column.startswith(_RETIRED)]
    targets += [Target(warehouse.name(ANALYTICS, name), column) for name, column in retiring]
    lifted = postgres_dependents.lift(warehouse, targets)
    for name, column in retiring:
        kept[name] = _retire(warehouse, name, kept[name], column)
    yield
    _bring_up_to_date(warehouse, views, kept, hollowed)
    for view in lifted:
        if not view["comment"].startswith(VIEW_MARK):
            postgres_dependents.restore(warehouse, view)
        elif view["bare_name"] in wanted:
            postgres_dependents.restore_grants(warehouse, view)


@contextmanager
def set_aside(warehouse: Warehouse, targets: Sequence[Target]) -> Iterator[None]:
    """Lets the targets change their types in the block, where that changes no column of Rowcall's views."""
    hollowed = _hollow(warehouse, targets, _shapes(warehouse)) if targets else []
    lifted = postgres_dependents.lift(warehouse, targets)
    yield
    for view in hollowed:
        warehouse.execute(f"CREATE OR REPLACE VIEW {view['name']}{view['options']} AS {view['query']}")
    for view in lifted:
        postgres_dependents.restore(warehouse, view)


def _shapes(warehouse: Warehouse) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for row in catalog_rows(warehouse, _COLUMNS.format(schema=_schema(warehouse)), "view", "name", "type"):
        shapes.setdefault(row["view"], {})[row["name"]] = row["type"]
    return shapes


def _schema(warehouse: Warehouse) -> str:
    return warehouse.inline(sa.literal(warehouse.name(warehouse.schemas["analytics"])))


def _check_names_are_free(warehouse: Warehouse, names: set[str]) -> None:
    query = f"SELECT relname::text AS name FROM pg_class WHERE relnamespace = {_schema(warehouse)}::regnamespace"
    if taken := sorted(names & {row["name"] for row in catalog_rows(warehouse, query, "name")}):
        reason = f"has a `{taken[0]}` that Rowcall did not make. Rename it"
        raise postgres_schemas.unusable("analytics", warehouse.schemas["analytics"], reason)


def _outdated_columns(warehouse: Warehouse, view: View, shape: Shape) -> list[str]:
    """Those that are to go or change their type, neither of which Postgres lets a view's column do."""

    def plain(kind: str) -> str:
        return kind.lower().replace(" ", "").replace("varchar", "text")

    types = {column.name: plain(warehouse.inline(column.type)) for column in view.query.selected_columns}
    return [name for name, kind in shape.items() if types.get(name) != plain(kind)]


def _bears_foreign(warehouse: Warehouse, name: str) -> bool:
    """Whether another role's view stands on this one, which then cannot be dropped and made again."""
    return any(view["is_foreign"] for view in standing_on(warehouse, [Target(warehouse.name(ANALYTICS, name))]))


def _disturbed(warehouse: Warehouse, change: Evolution) -> list[Target]:
    store = store_of(warehouse, change.before)
    tables = [store.live, store.past] if change.before.storage == "table" else []
    columns = [None] if change.refusals else ddl.disturbed_columns(change)
    return [Target(warehouse.name(table.schema, table.name), column) for table in tables for column in columns]


def _hollow(warehouse: Warehouse, targets: Sequence[Target], shapes: dict[str, Shape]) -> list[Lifted]:
    """Have Rowcall's views that use a target select only nulls, so that they and what stands on them can stay."""
    standing = standing_on(warehouse, targets)
    views = [view for view in standing if view["comment"].startswith(VIEW_MARK) and view["bare_name"] in shapes]
    for view in views:
        nulls = (f"NULL::{kind} AS {warehouse.name(column)}" for column, kind in shapes[view["bare_name"]].items())
        warehouse.execute(f"CREATE OR REPLACE VIEW {view['name']} AS SELECT {', '.join(nulls)}")
    return views


def _retire(warehouse: Warehouse, view: str, shape: Shape, column: str) -> Shape:
    """Move a column that cannot be dropped out of the way. It is null from then on."""
    spare = next(name for number in count(1) if (name := f"{_RETIRED}{number}") not in shape)
    _rename(warehouse, view, column, spare)
    return {spare if name == column else name: kind for name, kind in shape.items()}


def _rename(warehouse: Warehouse, view: str, old: str, new: str) -> None:
    renaming = f"RENAME COLUMN {warehouse.name(old)} TO {warehouse.name(new)}"
    warehouse.execute(f"ALTER VIEW {warehouse.name(ANALYTICS, view)} {renaming}")


def _carry_renames(warehouse: Warehouse, change: Evolution) -> None:
    """Postgres rewrites the views that stand on a renamed column, and keeps their own columns' names."""
    moves = [] if change.refusals else ddl.column_moves(change)
    for view in (change.before.id, change.before.id + HISTORY) if moves else ():
        there = set(_shapes(warehouse).get(view, ()))
        for old, new in moves:
            if old in there:
                there = there - {old} | {new}
                _rename(warehouse, view, old, new)


def _bring_up_to_date(warehouse: Warehouse, views: Sequence[View], kept: dict[str, Shape], hollowed: set[str]) -> None:
    """A view whose query is the same is left alone, since replacing it waits for its readers. A comment does not."""
    before, digests = json.loads(metadata.read_all(warehouse).get(_DIGESTS, "{}")), {}
    capacity = warehouse.capacity()
    for view in views:
        name, definition = warehouse.name(ANALYTICS, view.name), _definition(warehouse, view, kept.get(view.name, {}))
        digests[view.name] = digest(definition)
        if view.name not in kept or view.name in hollowed or before.get(view.name) != digests[view.name]:
            warehouse.execute(f"CREATE OR REPLACE VIEW {name}{definition}")
        warehouse.execute(capacity.escaped(pl.Series([view.comments(warehouse, "VIEW", name, VIEW_MARK)])).item())
    metadata.write(warehouse, {_DIGESTS: json.dumps(digests)})


def _definition(warehouse: Warehouse, view: View, standing: Shape) -> str:
    """Postgres lets a view gain columns only after those that it has."""
    selected = view.query.selected_columns.keys()
    columns = (
        warehouse.name(column) if column in selected else f"NULL::{standing[column]} AS {warehouse.name(column)}"
        for column in dict.fromkeys([*standing, *selected])
    )
    # As a barrier, so that an analyst's own function cannot see the rows that the view leaves out.
    barrier = " WITH (security_barrier)" if view.name == "legal_entity_identifications" else ""
    return f"{barrier} AS SELECT {', '.join(columns)} FROM ({warehouse.inline(view.query)}) AS rows"
