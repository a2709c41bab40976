"""The runs that change the warehouse without loading a file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.schema.tables import BATCHES, IDENTIFIERS
from rowcall.connectors.warehouse.stores import batch_log, metadata, rejection_log
from rowcall.connectors.warehouse.stores.rejection_log import Selection
from rowcall.connectors.warehouse.stores.revisions import DISMISSED, LOADED
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import UsageError
from rowcall.contracts.outcomes import COMPLETED, DISCARDED
from rowcall.flows.run import writing
from rowcall.tasks.entities import graph, lookup, rules


def rebuild(workspace: str) -> dict[str, Any]:
    with writing(load_definitions(Path(workspace).resolve()), rebuilds_everything=True) as run:
        pass
    return {"status": COMPLETED, "outputs": run.outputs}


def discard(root: Path, ids: Sequence[str], filters: Mapping[str, Any]) -> dict[str, Any]:
    with writing(load_definitions(root)) as run, run.warehouse.transaction():
        count = rejection_log.close(run.warehouse, DISCARDED, *Selection(ids, **filters).conditions(run.warehouse))
        metadata.mark_changed(run.warehouse, set(), has_delta=True)
    return {"discarded": count}


def dismiss(root: Path, batch: str) -> dict[str, Any]:
    with writing(load_definitions(root)) as run, run.warehouse.transaction():
        (report,) = batch_log.read_batches(run.warehouse, BATCHES.c.batch_id == batch_log.full_id(run.warehouse, batch))
        revision = run.revisions.by_number[report["revision"]]
        if report["is_committed"] or revision.state == LOADED:
            raise UsageError.of(
                "batch_not_refused",
                "Only a refused file that is still tried again can be dismissed; this one is loaded.",
            )
        run.revisions.save(replace(revision, state=DISMISSED))
    return {"dismissed": report["batch_id"], "file": report["file"]}


def merge_entities(root: Path, one: str, other: str, reason: str | None) -> dict[str, Any]:
    with writing(load_definitions(root)) as run:
        entities = [lookup.find_entity(run.warehouse, each).entity for each in (one, other)]
        if entities[0] == entities[1]:
            raise UsageError.of("already_merged", "These are one entity already.")
        named = [number for each in (one, other) for number in lookup.find_identifiers(run.warehouse, each)["number"]]
        rules.add_rule(
            run.warehouse,
            rules.merge_rule(run.warehouse, entities, named),
            entities,
            reason,
            run.definitions.settings.identity,
            run.salt,
        )
        return lookup.show_entity(run.warehouse, one)


def split_entity(root: Path, entity: str, identifiers: Sequence[str], reason: str | None) -> dict[str, Any]:
    with writing(load_definitions(root)) as run:
        warehouse, found = run.warehouse, lookup.find_entity(run.warehouse, entity)
        members = warehouse.frame(sa.select(IDENTIFIERS).where(IDENTIFIERS.c.entity == found.entity))
        named = [
            lookup.find_identifiers(warehouse, each).join(members, on="number", how="semi")["number"]
            for each in identifiers
        ]
        if any(each.is_empty() for each in named):
            raise UsageError.of(
                "identifier_not_found", "The entity lacks one of those identifiers. See `rowcall entity show`."
            )
        leaving = [number for each in named for number in each] or list(filter(None, [found.identifier]))
        leads = members.drop_nulls("lead")
        staying = [number for number in leads["number"] if number not in leaving]
        if not (leaving and staying):
            raise UsageError.of(
                "invalid_split", "Name the identifiers to split off, and leave one that comes first in some row."
            )
        rules.add_rule(
            warehouse,
            graph.Rule(graph.SPLIT, leaving, staying),
            [found.entity],
            reason,
            run.definitions.settings.identity,
            run.salt,
        )
        return {"entities": lookup.entities_of(warehouse, leads["number"])}
