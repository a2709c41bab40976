"""The datasets that the warehouse knows, and bringing their tables up to the declared ones."""

from contextlib import nullcontext
from datetime import UTC, datetime

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse import meta
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.records import Store, payload_value, store_of
from rowcall.connectors.warehouse.sqltypes import sql_type
from rowcall.connectors.warehouse.tables import DATASETS, POSITIONS
from rowcall.connectors.warehouse.views import public_views
from rowcall.contracts.data.column import Cells, Column
from rowcall.contracts.data.structures import Objects
from rowcall.contracts.data.values import Kind, dump_json, load_json
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.definitions.model import Finding
from rowcall.contracts.digests import digest
from rowcall.contracts.errors import DefinitionError, Problem
from rowcall.contracts.evolution import Evolution, evolve
from rowcall.contracts.types import conversion
from rowcall.contracts.types.printing import as_text

_PUBLISHED = "published definitions"


def serialized(dataset: Dataset) -> str:
    return dump_json(dataset.model_dump(by_alias=True, exclude_defaults=True))


def registered(warehouse: Warehouse) -> dict[str, Dataset]:
    versions = warehouse.frame(sa.select(DATASETS.c.dataset, DATASETS.c.definition).order_by(DATASETS.c.number))
    return {name: Dataset.model_validate(load_json(text)) for name, text in dict(versions.iter_rows()).items()}


def public_digest(definitions: Definitions) -> str:
    """Covers whatever shapes the views that analysts see."""
    feeds = {
        source.id: [definitions.mappings[name].dataset.id for name in source.mappings]
        for source in definitions.sources.values()
    }
    return digest([list(map(serialized, definitions.tables.values())), definitions.settings.identity.restricted, feeds])


def incompatibilities(warehouse: Warehouse, definitions: Definitions) -> list[Problem]:
    known, problems = registered(warehouse), list[Problem]()
    for name, dataset in definitions.datasets.items():
        document, store = definitions.documents[f"datasets/{name}"], store_of(warehouse, dataset)
        if (
            name in known
            and (refusals := evolve(known[name], dataset).refusals)
            and _has_records(store_of(warehouse, known[name]))
        ):
            problems += map(document.problem, refusals)
        elif name not in known and dataset.storage == "table" and warehouse.has_table(store.live):
            message = f"The warehouse already has a table `{name}` that Rowcall did not make. Rename the file."
            problems.append(document.problem(Finding((), "reserved_id", message)))
    return problems


def _has_records(store: Store) -> bool:
    return any(
        store.warehouse.frame(store.select(["record_id"], table).limit(1)).height for table in (store.live, store.past)
    )


def register(warehouse: Warehouse, definitions: Definitions) -> None:
    """Make every compatible change, or none."""
    wanted = public_digest(definitions)
    if meta.read_all(warehouse).get(_PUBLISHED) == wanted:
        return
    if problems := incompatibilities(warehouse, definitions):
        raise DefinitionError(*problems)
    known = registered(warehouse)
    changed = [
        each
        for name, each in definitions.tables.items()
        if name not in known or serialized(known[name]) != serialized(each)
    ]
    with warehouse.transaction():
        changes = [evolve(known[each.id], each) for each in changed if each.id in known]
        for change in changes:
            _rename_columns(warehouse, change)
        lifted = nullcontext()
        if warehouse.serves_analysts:
            from rowcall.connectors.warehouse.postgres_views import views_replaced

            altered = [store_of(warehouse, change.before) for change in changes]
            lifted = views_replaced(warehouse, public_views(warehouse, definitions), altered)  # type: ignore[assignment]
        with lifted:
            for change in changes:
                _alter(warehouse, change)
            for dataset in changed:
                _create_missing(store_of(warehouse, dataset))
                _record(warehouse, dataset)
        meta.write(warehouse, {_PUBLISHED: wanted})
        meta.mark_changed(warehouse, {dataset.id for dataset in changed})


def _create_missing(store: Store) -> None:
    for table in (store.live, store.past):
        if not store.warehouse.has_table(table):
            store.warehouse.create(table)


def _record(warehouse: Warehouse, dataset: Dataset) -> None:
    number = (warehouse.value(sa.select(sa.func.max(DATASETS.c.number).label("last"))) or 0) + 1
    entry = {"dataset": dataset.id, "schema_version": dataset.schema_version, "definition": serialized(dataset)}
    warehouse.execute(DATASETS.insert().values(number=number, registered_at=datetime.now(UTC), **entry))


def _tables(warehouse: Warehouse, dataset: Dataset) -> list[str]:
    store = store_of(warehouse, dataset)
    return [warehouse.name(table.schema, table.name) for table in (store.live, store.past)]


def _rename_columns(warehouse: Warehouse, change: Evolution) -> None:
    """Done before views are lifted, since Postgres carries a rename into the views that use the column."""
    if change.refusals or change.after.storage != "table":
        return
    moves = [(old.column, new.column) for old, new in change.kept if old.column != new.column]
    # By way of spare names, so that two columns can swap.
    steps = [(old, f"_moving_{index}") for index, (old, _) in enumerate(moves)]
    steps += [(f"_moving_{index}", new) for index, (_, new) in enumerate(moves)]
    for table in _tables(warehouse, change.after):
        for old, new in steps:
            warehouse.execute(f"ALTER TABLE {table} RENAME COLUMN {warehouse.name(old)} TO {warehouse.name(new)}")


def _alter(warehouse: Warehouse, change: Evolution) -> None:
    if change.refusals:
        # It has no records, or the change would have been refused; so it starts afresh.
        warehouse.execute(POSITIONS.delete().where(POSITIONS.c.scope == change.before.id))
        for table in _tables(warehouse, change.before) if change.before.storage == "table" else ():
            warehouse.execute(f"DROP TABLE {table}")
    elif change.after.storage == "records":
        _rewrite_payloads(store_of(warehouse, change.after), change)
    else:
        for table in _tables(warehouse, change.after):
            for action in _column_changes(warehouse, change):
                warehouse.execute(f"ALTER TABLE {table} {action}")


def _column_changes(warehouse: Warehouse, change: Evolution) -> list[str]:
    actions = []
    for old, new in change.kept:
        if (kind := warehouse.inline(sql_type(new))) != warehouse.inline(sql_type(old)):
            actions.append(f"ALTER COLUMN {warehouse.name(new.column)} TYPE {kind}")
    for new in change.added:
        column, default = warehouse.name(new.column), as_text(conversion.literal(new.default, new).values).item()
        filling = "" if default is None else f" DEFAULT {warehouse.inline(sa.literal(default))}"
        actions.append(f"ADD COLUMN {column} {warehouse.inline(sql_type(new))}{filling}")
    return actions


def _rewrite_payloads(store: Store, change: Evolution) -> None:
    defaulted = [new for new in change.added if new.default is not None]
    if not defaulted and all(old.name == new.name for old, new in change.kept):
        return
    for table in (store.live, store.past):
        stored = store.warehouse.frame(
            sa.select(table.c.record_id, table.c.payload).where(table.c.contract_id == store.dataset.id)
        )
        before = Cells(stored["payload"], Kind.OBJECT)
        members: dict[str, Column] = {new.name: before.member(old.name) for old, new in change.kept}
        for new in defaulted:
            members[new.name] = payload_value(
                conversion.literal(new.default, new).values.new_from_index(0, stored.height), new
            )
        payloads = pl.DataFrame({"record_id": stored["record_id"], "payload": Objects.of(stored.height, members).text})
        store.update(payloads, "record_id", table)
