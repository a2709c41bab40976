"""The runs that change the warehouse without loading a file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rowcall.connectors.warehouse.schema.tables import BATCHES
from rowcall.connectors.warehouse.stores import batch_log, metadata, rejection_log
from rowcall.connectors.warehouse.stores.rejection_log import Selection
from rowcall.connectors.warehouse.stores.revisions import DISMISSED, LOADED
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import UsageError
from rowcall.contracts.outcomes import COMPLETED, DISCARDED
from rowcall.flows.run import Run, change, writing
from rowcall.tasks.entities import lookup, rules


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
    """Makes two entities one, and shows it."""

    def merge(run: Run) -> dict[str, Any]:
        rule, members = rules.merge_rule(run.warehouse, one, other)
        rules.apply_rule(run.warehouse, rule, members, reason, run.definitions.settings.identity, run.salt)
        return lookup.show_entity(run.warehouse, one)

    return change(load_definitions(root), merge)


def split_entity(root: Path, entity: str, identifiers: Sequence[str], reason: str | None) -> dict[str, Any]:
    """Takes identifiers out of an entity, and shows the entities that result."""

    def split(run: Run) -> dict[str, Any]:
        rule, members = rules.split_rule(run.warehouse, entity, identifiers)
        rules.apply_rule(run.warehouse, rule, members, reason, run.definitions.settings.identity, run.salt)
        return {"entities": lookup.entities_of(run.warehouse, members["primary_id"].drop_nulls())}

    return change(load_definitions(root), split)
