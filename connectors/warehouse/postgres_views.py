"""Postgres' `analytics` schema. A view is replaced in place where it can be, so that what stands on it is untouched."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from rowcall.connectors.warehouse import ddl, postgres_dependents
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.records import store_of
from rowcall.connectors.warehouse.views import ANALYTICS, View
from rowcall.contracts.definitions.dataset_checks import HISTORY
from rowcall.contracts.evolution import Evolution

_MARK = "Made by Rowcall. "
_COLUMNS = f"""
    SELECT relname::text AS view, attname::text AS name, format_type(atttypid, atttypmod) AS type
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = '{ANALYTICS}'::regnamespace AND starts_with(obj_description(c.oid, 'pg_class'), '{_MARK}')
    ORDER BY attnum
"""
Shapes = dict[str, dict[str, str]]
"""Each view's columns, in order, with their types."""


@contextmanager
def views_replaced(warehouse: Warehouse, views: Sequence[View], changes: Sequence[Evolution]) -> Iterator[None]:
    """Clears the way for the tables to be altered in the block, and then brings the views up to date."""
    warehouse.execute(sa.schema.CreateSchema(ANALYTICS, if_not_exists=True))
    for change in changes:
        _carry_renames(warehouse, change)
    wanted, shapes = {view.name: view for view in views}, _shapes(warehouse)
    kept = {
        name: shape for name, shape in shapes.items() if name in wanted and _extends(warehouse, wanted[name], shape)
    }
    stores = [store_of(warehouse, change.before) for change in changes if ddl.disturbs_views(change)]
    for name, shape in kept.items() if stores else ():
        nulls = ", ".join(f"NULL::{kind} AS {warehouse.name(column)}" for column, kind in shape.items())
        warehouse.execute(f"CREATE OR REPLACE VIEW {warehouse.name(ANALYTICS, name)} AS SELECT {nulls}")
    in_the_way = [warehouse.name(table.schema, table.name) for store in stores for table in (store.live, store.past)]
    in_the_way += [warehouse.name(ANALYTICS, name) for name in shapes.keys() - kept]
    lifted = postgres_dependents.lift(warehouse, in_the_way)
    yield
    for view in views:
        _create(warehouse, view, list(kept.get(view.name, ())))
    for each in lifted:
        if not (each["comment"] or "").startswith(_MARK):
            postgres_dependents.restore(warehouse, each)
        elif each["bare_name"] in wanted:
            postgres_dependents.restore_grants(warehouse, each)


def _shapes(warehouse: Warehouse) -> Shapes:
    shapes: Shapes = {}
    for row in postgres_dependents.catalog_rows(warehouse, _COLUMNS, "view", "name", "type"):
        shapes.setdefault(row["view"], {})[row["name"]] = row["type"]
    return shapes


def _extends(warehouse: Warehouse, view: View, shape: dict[str, str]) -> bool:
    def plain(kind: str) -> str:
        return kind.lower().replace(" ", "").replace("varchar", "text")

    types = {each.name: plain(warehouse.inline(each.type)) for each in view.query.selected_columns}
    return all(types.get(name) == plain(kind) for name, kind in shape.items())


def _carry_renames(warehouse: Warehouse, change: Evolution) -> None:
    """Postgres rewrites the views that stand on a renamed column, and keeps their own columns' names."""
    moves = [] if change.refusals else ddl.column_moves(change)
    for view in (change.before.id, change.before.id + HISTORY) if moves else ():
        there = set(_shapes(warehouse).get(view, ()))
        for old, new in moves:
            if old in there:
                there = there - {old} | {new}
                renaming = f"RENAME COLUMN {warehouse.name(old)} TO {warehouse.name(new)}"
                warehouse.execute(f"ALTER VIEW {warehouse.name(ANALYTICS, view)} {renaming}")


def _create(warehouse: Warehouse, view: View, standing: list[str]) -> None:
    """Postgres lets a view gain columns only after those that it has."""
    name, query = warehouse.name(ANALYTICS, view.name), warehouse.inline(view.query)
    columns = ", ".join(map(warehouse.name, dict.fromkeys([*standing, *view.query.selected_columns.keys()])))
    # As a barrier, so that an analyst's own function cannot see the rows that the view leaves out.
    barrier = " WITH (security_barrier)" if view.name == "legal_entity_identifications" else ""
    creation = "CREATE OR REPLACE" if standing else "CREATE"
    warehouse.execute(f"{creation} VIEW {name}{barrier} AS SELECT {columns} FROM ({query}) AS rows")
    warehouse.execute(view.comments(warehouse, "VIEW", name, _MARK))
