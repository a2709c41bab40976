"""Keeps Postgres' `analytics` views up to date: in place where it can, so that views built on them are untouched."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.schema import ddl, postgres_dependents
from rowcall.connectors.warehouse.schema.postgres_dependents import SavedView, Target, catalog_rows, dependent_views
from rowcall.connectors.warehouse.schema.views import View
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.connectors.warehouse.tables import ANALYTICS
from rowcall.contracts.checks.datasets import HISTORY
from rowcall.contracts.datasets.evolution import Evolution
from rowcall.contracts.digests import digest
from rowcall.contracts.errors import UsageError

VIEW_MARK = "Made by Rowcall. "
"""Begins the comment of each view of Rowcall's."""
_RETIRED = "_retired_"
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
    """Clear views out of the way while the block alters the tables, and then bring them up to date."""
    metadata.POSTGRES_SCHEMAS.write(warehouse, warehouse.schemas)
    for change in changes:
        _carry_renames(warehouse, change)
    wanted, shapes = {view.name: view for view in views}, _shapes(warehouse)
    _check_names_are_free(warehouse, wanted.keys() - shapes.keys())
    outdated = {name: _outdated_columns(warehouse, wanted[name], shapes[name]) for name in shapes if name in wanted}
    kept = {name: shapes[name] for name in outdated if not outdated[name] or _has_foreign_dependent(warehouse, name)}
    targets = [target for change in changes for target in _disturbed(warehouse, change)]
    emptied = {view["bare_name"] for view in _select_nulls(warehouse, targets, kept)}
    targets += [Target(warehouse.name(ANALYTICS, name)) for name in shapes.keys() - kept]
    retiring = [(name, column) for name in kept for column in outdated[name] if not column.startswith(_RETIRED)]
    targets += [Target(warehouse.name(ANALYTICS, name), column) for name, column in retiring]
    lifted = postgres_dependents.lift(warehouse, targets)
    for name, column in retiring:
        kept[name] = _retire(warehouse, name, kept[name], column)
    yield
    _bring_up_to_date(warehouse, views, kept, emptied)
    for view in lifted:
        if not view["comment"].startswith(VIEW_MARK):
            postgres_dependents.restore(warehouse, view)
        elif view["bare_name"] in wanted:
            postgres_dependents.restore_grants(warehouse, view)


@contextmanager
def set_aside(warehouse: Warehouse, targets: Sequence[Target]) -> Iterator[None]:
    """Clear views out of the way while the block retypes the targets, and then put them back as they were."""
    emptied = _select_nulls(warehouse, targets, _shapes(warehouse)) if targets else []
    lifted = postgres_dependents.lift(warehouse, targets)
    yield
    for view in emptied:
        warehouse.execute(f"CREATE OR REPLACE VIEW {view['name']}{view['options']} AS {view['query']}")
    for view in lifted:
        postgres_dependents.restore(warehouse, view)


def unusable(key: str, name: str, reason: str) -> UsageError:
    """The error for a schema that Rowcall cannot use. `key` is its key in the setting `schemas`."""
    message = f"The schema `{name}` {reason}, or name another as `{key}` under `schemas` in rowcall.yaml."
    return UsageError.of("schema_unusable", message)


def _shapes(warehouse: Warehouse) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for row in catalog_rows(warehouse, _COLUMNS.format(schema=_schema(warehouse)), "view", "name", "type"):
        shapes.setdefault(row["view"], {})[row["name"]] = row["type"]
    return shapes


def _schema(warehouse: Warehouse) -> str:
    return warehouse.literal(warehouse.name(warehouse.schemas["analytics"]))


def _check_names_are_free(warehouse: Warehouse, names: set[str]) -> None:
    query = f"SELECT relname::text AS name FROM pg_class WHERE relnamespace = {_schema(warehouse)}::regnamespace"
    if taken := sorted(names & {row["name"] for row in catalog_rows(warehouse, query, "name")}):
        reason = f"has a `{taken[0]}` that Rowcall did not make. Rename it"
        raise unusable("analytics", warehouse.schemas["analytics"], reason)


def _outdated_columns(warehouse: Warehouse, view: View, shape: Shape) -> list[str]:
    """A view's columns that are to go or change their type, neither of which Postgres allows in place."""

    def plain(kind: str) -> str:
        return kind.lower().replace(" ", "").replace("varchar", "text")

    types = {column.name: plain(warehouse.inline(column.type)) for column in view.query.selected_columns}
    return [name for name, kind in shape.items() if types.get(name) != plain(kind)]


def _has_foreign_dependent(warehouse: Warehouse, name: str) -> bool:
    """Whether another role's view stands on this one, which then cannot be dropped and made again."""
    return any(view["is_foreign"] for view in dependent_views(warehouse, [Target(warehouse.name(ANALYTICS, name))]))


def _disturbed(warehouse: Warehouse, change: Evolution) -> list[Target]:
    store = store_of(warehouse, change.before)
    tables = [store.live, store.past] if change.before.storage == "table" else []
    columns = [None] if change.refusals else ddl.disturbed_columns(change)
    return [Target(warehouse.table_name(table), column) for table in tables for column in columns]


def _select_nulls(warehouse: Warehouse, targets: Sequence[Target], shapes: dict[str, Shape]) -> list[SavedView]:
    """Have Rowcall's views that use a target select only nulls, so that they and what stands on them can stay."""
    standing = dependent_views(warehouse, targets)
    views = [view for view in standing if view["comment"].startswith(VIEW_MARK) and view["bare_name"] in shapes]
    for view in views:
        nulls = (f"NULL::{kind} AS {warehouse.name(column)}" for column, kind in shapes[view["bare_name"]].items())
        warehouse.execute(f"CREATE OR REPLACE VIEW {view['name']} AS SELECT {', '.join(nulls)}")
    return views


def _retire(warehouse: Warehouse, view: str, shape: Shape, column: str) -> Shape:
    """Rename a view's column that cannot be dropped to `_retired_N`. It is null from then on."""
    spare = next(name for number in count(1) if (name := f"{_RETIRED}{number}") not in shape)
    _rename(warehouse, view, column, spare)
    return {spare if name == column else name: kind for name, kind in shape.items()}


def _rename(warehouse: Warehouse, view: str, old: str, new: str) -> None:
    renaming = f"RENAME COLUMN {warehouse.name(old)} TO {warehouse.name(new)}"
    warehouse.execute(f"ALTER VIEW {warehouse.name(ANALYTICS, view)} {renaming}")


def _carry_renames(warehouse: Warehouse, change: Evolution) -> None:
    """Rename the columns of a dataset's views as its fields were. Postgres would keep the old names there."""
    moves = [] if change.refusals else ddl.column_moves(change)
    for view in (change.before.id, change.before.id + HISTORY) if moves else ():
        there = set(_shapes(warehouse).get(view, ()))
        for old, new in moves:
            if old in there:
                there = there - {old} | {new}
                _rename(warehouse, view, old, new)


def _bring_up_to_date(warehouse: Warehouse, views: Sequence[View], kept: dict[str, Shape], emptied: set[str]) -> None:
    """Create the views and set their comments. An unchanged one is not replaced, which would wait for readers."""
    before, digests = metadata.VIEW_DIGESTS.read(warehouse), {}
    capacity = warehouse.capacity()
    for view in views:
        name, definition = warehouse.name(ANALYTICS, view.name), _definition(warehouse, view, kept.get(view.name, {}))
        digests[view.name] = digest(definition)
        if view.name not in kept or view.name in emptied or before.get(view.name) != digests[view.name]:
            warehouse.execute(f"CREATE OR REPLACE VIEW {name}{definition}")
        warehouse.execute(capacity.escaped(pl.Series([view.comments(warehouse, "VIEW", name, VIEW_MARK)])).item())
    metadata.VIEW_DIGESTS.write(warehouse, digests)


def _definition(warehouse: Warehouse, view: View, standing: Shape) -> str:
    """A view's SQL, from after its name. Existing columns come first, as Postgres adds columns only at the end."""
    selected = view.query.selected_columns.keys()
    columns = (
        warehouse.name(column) if column in selected else f"NULL::{standing[column]} AS {warehouse.name(column)}"
        for column in dict.fromkeys([*standing, *selected])
    )
    # As a barrier, so that an analyst's own function cannot see the rows that the view leaves out.
    barrier = " WITH (security_barrier)" if view.name == "legal_entity_identifications" else ""
    return f"{barrier} AS SELECT {', '.join(columns)} FROM ({warehouse.inline(view.query)}) AS rows"
