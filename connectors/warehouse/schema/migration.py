"""From the registered definitions to the declared ones: the plan, and carrying it out."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema import ddl
from rowcall.connectors.warehouse.schema.views import public_views
from rowcall.connectors.warehouse.stores import metadata, publications, registry, restrictions
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import RecordStore, store_of
from rowcall.connectors.warehouse.stores.registry import ADAPTER, DATASET, Entry
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.digests import digest
from rowcall.contracts.errors import DefinitionError, Problem
from rowcall.contracts.evolution import Evolution, evolve
from rowcall.contracts.parsing import Spelling
from rowcall.contracts.read_contracts import ReadContract
from rowcall.contracts.types import conversion

_FORMER_NAMES = "former names"


@dataclass
class Step:
    entry: Entry
    is_new: bool
    change: Evolution | None = None
    renames: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    created: list[sa.Table] = field(default_factory=list)
    """The tables that `statements` make."""

    def described(self) -> dict[str, Any]:
        details = list(self.change.described()) if self.change else []
        if self.change and self.change.refusals:
            details = ["It has no records, so its tables are made anew"]
        elif self.change and ddl.changes_payloads(self.change):
            details.append("Its stored payloads are rewritten")
        names = {name: getattr(self.entry, name) for name in ("kind", "id", "digest")}
        return names | {
            "action": "add" if self.is_new else "change",
            "details": details,
            "ddl": self.renames + self.statements,
        }


@dataclass
class Plan:
    steps: list[Step]
    contracts: dict[str, list[ReadContract]]
    """As they will be afterwards."""
    timezone: str
    undeclared: list[str]
    """Registered datasets with no file."""

    def warnings(self, definitions: Definitions) -> Iterator[Problem]:
        yield from map(undeclared, self.undeclared)
        for contract in (each for versions in self.contracts.values() for each in versions if each.is_active):
            if contract.has_drifted(definitions.tables[contract.dataset]):
                message = (
                    f"Version {contract.version} of the read contract of `{contract.dataset}` keeps its older shape."
                    f" `rowcall publish {contract.dataset}` makes the next."
                )
                yield Problem("read_contract_drifted", message)


def undeclared(name: str) -> Problem:
    return Problem("dataset_undeclared", f"`{name}` is no longer declared. Its records stay in the warehouse.")


def standing_warnings(warehouse: Warehouse, definitions: Definitions) -> Iterator[Problem]:
    """For once the definitions are applied."""
    return _without_steps(warehouse, definitions, registry.registered(warehouse)).warnings(definitions)


def _without_steps(warehouse: Warehouse, definitions: Definitions, known: dict[str, Dataset]) -> Plan:
    without_file = sorted(known.keys() - definitions.tables.keys())
    return Plan([], publications.published(warehouse), definitions.settings.timezone, without_file)


def plan(warehouse: Warehouse, definitions: Definitions) -> Plan:
    """Writes nothing, and raises DefinitionError for the changes that cannot be made."""
    known, newest = registry.registered(warehouse), registry.newest(warehouse)
    planned = _without_steps(warehouse, definitions, known)
    problems = list(_still_read(planned))
    for entry in registry.declared(definitions):
        last = newest.get((entry.kind, entry.id))
        if last and last["digest"] == entry.digest:
            continue
        planned.steps.append(step := Step(entry, is_new=last is None))
        if entry.kind == DATASET:
            findings = list(_plan_dataset(store_of(warehouse, definitions.tables[entry.id]), known, step, planned))
            problems += [definitions.problem(entry.id, each) for each in findings]
    if problems:
        raise DefinitionError(*problems)
    return planned


def _still_read(planned: Plan) -> Iterator[Problem]:
    for name in planned.undeclared:
        if any(each.is_active for each in planned.contracts.get(name, ())):
            message = f"`{name}` has an active read contract. Put its file back, or run `rowcall unpublish {name}`."
            yield Problem("dataset_in_use", message, file=f"datasets/{name}.yaml")


def _plan_dataset(store: RecordStore, known: dict[str, Dataset], step: Step, planned: Plan) -> Mistakes:
    warehouse, dataset = store.warehouse, store.dataset
    before, contracts = known.get(dataset.id), planned.contracts.get(dataset.id, [])
    if before is not None:
        step.change = change = evolve(before, dataset, planned.timezone)
        if change.refusals and (contracts or _has_records(store_of(warehouse, before))):
            yield from change.refusals
            return
        if not change.refusals:
            yield from _served_removals(change, contracts)
            yield from _broken_rules(store_of(warehouse, before), change)
            planned.contracts |= {dataset.id: [each.following(change) for each in contracts]} if contracts else {}
            step.renames, step.statements = ddl.renames(warehouse, change), ddl.alterations(warehouse, change)
            return
        step.statements = ddl.removal(warehouse, before)
    is_there = warehouse.has_table(store.live) and not (step.statements and dataset.storage == "table")
    if is_there and dataset.storage == "table":
        message = f"The warehouse already has a table `{dataset.id}` that Rowcall did not make. Rename the file."
        yield Mistake((), "reserved_id", message)
    elif is_there and not warehouse.has_table(store.past):
        message = (
            "The warehouse already has a table `records` that Rowcall did not make. Use `storage: table`, or name"
            " another schema as `live` under `schemas` in rowcall.yaml."
        )
        yield Mistake(("storage",), "reserved_id", message)
    creation = ddl.creation(store)
    if not (is_there or any(creation[0] in each.statements for each in planned.steps)):
        step.statements += creation
        step.created = [store.live, store.past]


def _served_removals(change: Evolution, contracts: list[ReadContract]) -> Mistakes:
    for contract in (each for each in contracts if each.is_active):
        for gone in (each for each in change.removed if each.name in contract.successors.values()):
            message = (
                f"Version {contract.version} of the read contract serves `{gone.name}`. Put the field back, run"
                f" `rowcall publish {contract.dataset}`, which leaves deprecated fields out, and then remove it."
            )
            yield Mistake(("fields",), "field_in_use", message)


def _broken_rules(store: RecordStore, change: Evolution) -> Mistakes:
    for old, new in change.doubted:
        stored = (
            each
            for table in (store.live, store.past)
            for each in store.warehouse.frames(store.select([old.column], table))
        )
        rules = new.model_copy(update={"required": False})
        broken = sum(
            misfit.rows.sum()
            for rows in stored
            for misfit in conversion.convert(Cells(rows.to_series()), rules, Spelling()).row_errors
        )
        if broken:
            message = f"`{new.name}` has a tighter rule, which {broken:,} of its stored values break. Loosen it again."
            yield Mistake(("fields", change.after.fields.index(new)), "incompatible_change", message)


def _has_records(store: RecordStore) -> bool:
    return any(
        store.warehouse.frame(store.select(["record_id"], table).limit(1)).height for table in (store.live, store.past)
    )


def apply(warehouse: Warehouse, definitions: Definitions, anew: bool = False) -> list[Step]:
    """Make every change, or none. `anew` is for after a read contract has changed."""
    feeds = {source.id: source.mappings for source in definitions.sources.values()}
    entries = [each[:4] for each in registry.declared(definitions)]
    wanted = digest([list(map(list, entries)), definitions.settings.identity.restricted, feeds])
    if not anew and metadata.read_all(warehouse).get(metadata.APPLIED) == wanted:
        return []
    planned = plan(warehouse, definitions)
    warehouse.altering(partial(_apply_plan, warehouse, definitions, planned, wanted))
    return planned.steps


def _apply_plan(warehouse: Warehouse, definitions: Definitions, planned: Plan, wanted: str) -> None:
    changes = [step.change for step in planned.steps if step.change]
    restrictions.remember(warehouse, definitions)
    _remember_names(warehouse, changes)
    for contract in (each for change in changes for each in planned.contracts.get(change.after.id, ())):
        publications.save(warehouse, contract)
    # Before views are lifted, since Postgres carries a rename into the views that use the column.
    for statement in (each for step in planned.steps for each in step.renames):
        warehouse.execute(statement)
    with _views_lifted(warehouse, definitions, changes):
        for step in (step for step in planned.steps if step.entry.kind == DATASET):
            _carry_out(store_of(warehouse, definitions.tables[step.entry.id]), step)
    registry.add(warehouse, [step.entry for step in planned.steps])
    metadata.write(warehouse, {metadata.APPLIED: wanted})
    metadata.mark_changed(
        warehouse, {step.entry.dataset for step in planned.steps if step.entry.kind in (DATASET, ADAPTER)}
    )


def former_names(warehouse: Warehouse) -> dict[str, dict[str, list[str]]]:
    """By dataset and field. Old files have them, long after `renamed_from` has gone."""
    return dict(json.loads(metadata.read_all(warehouse).get(_FORMER_NAMES, "{}")))


def _remember_names(warehouse: Warehouse, changes: list[Evolution]) -> None:
    known = former_names(warehouse)
    for change in changes:
        before = known.get(change.after.id, {})
        names = {
            new.name: {*before.get(old.name, []), old.name, old.column} - {new.name, new.column}
            for old, new in change.kept
        }
        known[change.after.id] = {name: sorted(former) for name, former in names.items() if former}
    metadata.write(warehouse, {_FORMER_NAMES: json.dumps(known)})


def _views_lifted(
    warehouse: Warehouse, definitions: Definitions, changes: list[Evolution]
) -> AbstractContextManager[None]:
    if not warehouse.serves_analysts:
        return nullcontext()
    from rowcall.connectors.warehouse.schema.postgres_views import views_replaced

    return views_replaced(warehouse, public_views(warehouse, definitions), changes)


def _carry_out(store: RecordStore, step: Step) -> None:
    warehouse = store.warehouse
    if step.change:
        # The next batch builds such a field's index again, perhaps of another kind.
        for old, new in step.change.kept:
            if old.queryable and (old.name, old.column, old.type, True) != (
                new.name,
                new.column,
                new.type,
                new.queryable,
            ):
                store_of(warehouse, step.change.before).drop_index(old)
    for statement in step.statements:
        warehouse.execute(statement)
    for table in step.created:
        warehouse.prepare(table)
    kept = step.change.kept if step.change else []
    warehouse.require_values(store.live, [new.column for old, new in kept if old.required and not new.required])
    if step.change and step.change.refusals:
        Positions(warehouse, step.entry.id).clear()
        Positions.of_parents(warehouse, step.entry.id).clear()
    elif step.change and ddl.changes_payloads(step.change):
        ddl.rewrite_payloads(store, step.change)
