"""Merges and splits entities by hand."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.flows.run import Run, change
from rowcall.tasks.entities import lookup, rules


def merge_entities(root: Path, one: str, other: str, reason: str | None) -> dict[str, Any]:
    """Merge two entities, and return the merged one."""

    def merge(run: Run) -> dict[str, Any]:
        rule, members = rules.merge_rule(run.warehouse, one, other)
        rules.apply_rule(run.warehouse, rule, members, reason, run.definitions.settings.identity, run.salt)
        return lookup.show_entity(run.warehouse, one)

    return change(load_definitions(root), merge)


def split_entity(root: Path, entity: str, identifiers: Sequence[str], reason: str | None) -> dict[str, Any]:
    """Move identifiers out of an entity, and return the resulting entities."""

    def split(run: Run) -> dict[str, Any]:
        rule, members = rules.split_rule(run.warehouse, entity, identifiers)
        rules.apply_rule(run.warehouse, rule, members, reason, run.definitions.settings.identity, run.salt)
        return {"entities": lookup.entities_of(run.warehouse, members["primary_id"].drop_nulls())}

    return change(load_definitions(root), split)
