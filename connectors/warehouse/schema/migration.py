"""Plans and applies the changes that bring the warehouse in line with the definition files."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.schema import ddl, postgres_tables, postgres_views, remaking
from rowcall.connectors.warehouse.schema.views import public_views
from rowcall.connectors.warehouse.stores import batch_log, metadata, publications, registry, restrictions
from rowcall.connectors.warehouse.stores.changes import ENTITIES, EVERYTHING, note
from rowcall.connectors.warehouse.stores.records import RecordStore, store_of
from rowcall.connectors.warehouse.stores.registry import ADAPTER, DATASET, Entry
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.datasets.evolution import Evolution, evolve, reload_advice
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.digests import digest
from rowcall.contracts.errors import DefinitionError, Problem
from rowcall.contracts.parsing import Locale
from rowcall.contracts.types import conversion
from rowcall.contracts.workspace.loading import Definitions

log = logging.getLogger("rowcall")


@dataclass
class Step:
    """One definition that is new or has changed, with the SQL that it needs."""

    entry: Entry
    is_new: bool
    change: Evolution | None = None
    renames: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    created: list[sa.Table] = field(default_factory=list)
    """The tables that `statements` make."""
    grants: list[str] = field(default_factory=list)
    """The statements that give a table that is made anew its former grants."""

    def described(self) -> dict[str, Any]:
        details = list(self.change.described()) if self.change else []
        if self.change and self.change.refusals:
            details = ["It has no records, so its tables are made anew"]
        elif self.change and ddl.changes_payloads(self.change):
            details.append("Its stored payloads are rewritten")
        names = {name: getattr(self.entry, name) for name in ("kind", "id", "digest")}
        action = "add" if self.is_new else "change"
        return names | {"action": action, "details": details, "ddl": self.renames + self.statements + self.grants}


@dataclass
class Plan:
    steps: list[Step]
    contracts: dict[str, list[ReadContract]]
    """As they will be afterwards."""
    timezone: str
    undeclared: list[str]
    """Registered datasets with no file."""
    unfilled: list[Problem]
    """A warning for each mapping that its source's earlier files have not been through."""
    reloaded: Sequence[str] = ()
    """The datasets that are about to be filled afresh, whose tables may be made anew."""

    def warnings(self, definitions: Definitions) -> Iterator[Problem]:
        yield from map(undeclared, self.undeclared)
        yield from self.unfilled
        for contract in (version for versions in self.contracts.values() for version in versions if version.is_active):
            if contract.has_drifted(definitions.served[contract.dataset]):
                message = (
                    f"Version {contract.version} of the read contract of `{contract.dataset}` keeps its older shape."
                    f" `rowcall publish {contract.dataset}` makes the next."
                )
                yield Problem("read_contract_drifted", message)


def undeclared(name: str) -> Problem:
    return Problem("dataset_undeclared", f"`{name}` is no longer declared. Its records stay in the warehouse.")


def standing_warnings(warehouse: Warehouse, definitions: Definitions) -> Iterator[Problem]:
    """The warnings that remain once the definitions are applied."""
    return _without_steps(warehouse, definitions, registry.registered(warehouse)).warnings(definitions)


def _without_steps(warehouse: Warehouse, definitions: Definitions, known: dict[str, Dataset]) -> Plan:
    without_file = sorted(known.keys() - definitions.tables.keys())
    return Plan(
        [],
        publications.published(warehouse),
        definitions.settings.timezone,
        without_file,
        list(_unfilled(warehouse, definitions)),
    )


def _unfilled(warehouse: Warehouse, definitions: Definitions) -> Iterator[Problem]:
    used = batch_log.mappings_used(warehouse)
    for source in (source for source in definitions.sources.values() if source.id in used):
        for mapping in (definitions.mappings[name] for name in source.mappings if name not in used[source.id]):
            command = f"ingest {source.id} --again" if mapping.writes_entities else f"reload {mapping.dataset.id}"
            message = (
                f"The files that `{source.id}` has loaded did not go through `{mapping.id}`. To fill"
                f" {mapping.dataset.id} from them, run `rowcall {command}`."
            )
            yield Problem("mapping_unfilled", message)


def plan(warehouse: Warehouse, definitions: Definitions, reloaded: Sequence[str] = ()) -> Plan:
    """Work out what `apply` would do, writing nothing. Raises DefinitionError for changes that cannot be made."""
    known, newest = registry.registered(warehouse), registry.newest(warehouse)
    planned = replace(_without_steps(warehouse, definitions, known), reloaded=reloaded)
    problems = []
    for name in planned.undeclared:
        if any(version.is_active for version in planned.contracts.get(name, ())):
            message = f"`{name}` has an active read contract. Put its file back, or run `rowcall unpublish {name}`."
            problems.append(Problem("dataset_in_use", message, file=f"datasets/{name}.yaml"))
    for entry in registry.declared(definitions):
        last = newest.get((entry.kind, entry.id))
        if last and last["digest"] == entry.digest:
            continue
        planned.steps.append(step := Step(entry, is_new=last is None))
        if entry.kind == DATASET:
            mistakes = list(_plan_dataset(store_of(warehouse, definitions.tables[entry.id]), known, step, planned))
            problems += [definitions.problem(entry.id, mistake) for mistake in mistakes]
    if problems:
        raise DefinitionError(*problems)
    return planned


def _plan_dataset(store: RecordStore, known: dict[str, Dataset], step: Step, planned: Plan) -> Mistakes:
    warehouse, dataset = store.warehouse, store.dataset
    before, contracts = known.get(dataset.id), planned.contracts.get(dataset.id, [])
    if before is not None:
        step.change = change = evolve(before, dataset, planned.timezone)
        change.refusals += [] if change.refusals else _broken_rules(store_of(warehouse, before), change)
        if dataset.id in planned.reloaded and remaking.is_needed(change):
            yield from remaking.obstacles(warehouse, change, contracts)
        elif change.refusals and (contracts or _has_records(store_of(warehouse, before))):
            yield from change.refusals
            return
        if not change.refusals:
            yield from _served_removals(change, contracts)
            planned.contracts |= {dataset.id: [version.following(change) for version in contracts]} if contracts else {}
            step.renames, step.statements = ddl.renames(warehouse, change), ddl.alterations(warehouse, change)
            return
        yield from remaking.attachments(warehouse, change)
        step.statements, step.grants = ddl.removal(warehouse, before), remaking.grants(warehouse, change)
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
    creation = [ddl.creation(warehouse, table) for table in (store.live, store.past)]
    if not (is_there or any(creation[0] in earlier.statements for earlier in planned.steps)):
        step.statements += creation
        step.created = [store.live, store.past]


def _served_removals(change: Evolution, contracts: list[ReadContract]) -> Mistakes:
    for contract in (version for version in contracts if version.is_active):
        for gone in (old for old in change.removed if old.name in contract.successors.values()):
            message = (
                f"Version {contract.version} of the read contract serves `{gone.name}`. Put the field back, run"
                f" `rowcall publish {contract.dataset}`, which leaves deprecated fields out, and then remove it."
            )
            yield Mistake(("fields",), "field_in_use", message)


def _broken_rules(store: RecordStore, change: Evolution) -> Mistakes:
    for old, new in change.with_changed_rules:
        queries = (store.select([old.column], table) for table in (store.live, store.past))
        stored = (rows for query in queries for rows in store.warehouse.frames(query))
        rules = new.model_copy(update={"required": False})
        broken = sum(
            error.rows.sum()
            for rows in stored
            for error in conversion.convert(Cells(rows.to_series()), rules, Locale()).row_errors
        )
        if broken:
            message = (
                f"`{new.name}` has a tighter rule, which {broken:,} of its stored values break. Loosen it again, or"
                f" {reload_advice(change.after)}."
            )
            yield Mistake(("fields", change.after.fields.index(new)), "incompatible_change", message)


def _has_records(store: RecordStore) -> bool:
    queries = (store.select(["record_id"]), store.select(["record_id"], store.past).where(store.is_version))
    return any(store.warehouse.frame(query.limit(1)).height for query in queries)


def apply(
    warehouse: Warehouse, definitions: Definitions, anew: bool = False, reloaded: Sequence[str] = ()
) -> list[Step]:
    """Make every change, or none. `anew` does so even if no file has changed, as after publishing a read contract."""
    wanted = digest_of(definitions)
    if not anew and metadata.APPLIED_DIGEST.find(warehouse) == wanted:
        return []
    planned = plan(warehouse, definitions, reloaded)
    warehouse.altering(partial(_apply_plan, warehouse, definitions, planned, wanted))
    for problem in () if reloaded else planned.unfilled:
        log.warning("%s", problem)
    return planned.steps


def digest_of(definitions: Definitions) -> str:
    """A digest of all in the definitions that `apply` acts on."""
    feeds = {source.id: source.mappings for source in definitions.sources.values()}
    entries = [[entry.kind, entry.id, entry.dataset, entry.digest] for entry in registry.declared(definitions)]
    return digest([entries, definitions.settings.identity.restricted, feeds])


def _apply_plan(warehouse: Warehouse, definitions: Definitions, planned: Plan, wanted: str) -> None:
    changes = [step.change for step in planned.steps if step.change]
    restrictions.remember(warehouse, definitions)
    _remember_names(warehouse, changes)
    for contract in (version for change in changes for version in planned.contracts.get(change.after.id, ())):
        publications.save(warehouse, contract)
    # Before views are lifted, since Postgres carries a rename into the views that use the column.
    for statement in chain.from_iterable(step.renames for step in planned.steps):
        warehouse.execute(statement)
    with ExitStack() as stack:
        if warehouse.serves_analysts:
            stack.enter_context(postgres_views.views_replaced(warehouse, public_views(warehouse, definitions), changes))
        for step in planned.steps:
            if step.entry.kind == DATASET:
                _carry_out(store_of(warehouse, definitions.tables[step.entry.id]), step)
    registry.add(warehouse, [step.entry for step in planned.steps])
    metadata.APPLIED_DIGEST.write(warehouse, wanted)
    scopes = {step.entry.dataset for step in planned.steps if step.entry.kind in (DATASET, ADAPTER)}
    # The entities always, since the registry does not show which of their fields are restricted.
    for scope in {EVERYTHING, ENTITIES, *scopes}:
        note(warehouse, scope, is_whole=True)


def awaits_reload(warehouse: Warehouse, definitions: Definitions) -> list[str]:
    """The datasets with changes that only a reload can make. If there are any, the views are made again with it."""
    known, zone = registry.registered(warehouse), definitions.settings.timezone
    changes = (evolve(known[name], dataset, zone) for name, dataset in definitions.tables.items() if name in known)
    names = [change.after.id for change in changes if remaking.is_needed(change)]
    if names:
        metadata.APPLIED_DIGEST.remove(warehouse)
    return names


def former_names(warehouse: Warehouse) -> dict[str, dict[str, list[str]]]:
    """The earlier names of renamed fields, by dataset and field. Old files have them after `renamed_from` is gone."""
    return dict(metadata.FORMER_NAMES.read(warehouse))


def _remember_names(warehouse: Warehouse, changes: list[Evolution]) -> None:
    known = former_names(warehouse)
    for change in changes:
        before = known.get(change.after.id, {})
        names = {
            new.name: {*before.get(old.name, []), old.name, old.column} - {new.name, new.column}
            for old, new in change.kept
        }
        known[change.after.id] = {name: sorted(former) for name, former in names.items() if former}
    metadata.FORMER_NAMES.write(warehouse, known)


def _carry_out(store: RecordStore, step: Step) -> None:
    warehouse, kept = store.warehouse, step.change.kept if step.change else []
    for old, new in kept:
        is_same = new.queryable and (old.name, old.column, old.type) == (new.name, new.column, new.type)
        if step.change and old.queryable and not is_same:
            # The next batch builds the field's index again, perhaps of another kind.
            store_of(warehouse, step.change.before).drop_index(old)
    for statement in step.statements:
        warehouse.execute(statement)
    if warehouse.serves_analysts:
        for table in step.created:
            postgres_tables.prepare(warehouse, table)
        for statement in step.grants:
            warehouse.execute(statement)
        now_optional = [new.column for old, new in kept if old.is_never_null and not new.required]
        postgres_tables.require_values(warehouse, store.live, now_optional)
    if step.change and step.change.refusals:
        remaking.clear(warehouse, step.change)
    elif step.change and ddl.changes_payloads(step.change):
        ddl.rewrite_payloads(store, step.change)
