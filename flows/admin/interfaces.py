"""The `interface` commands."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rowcall.connectors.outputs.formats import write_records
from rowcall.connectors.warehouse import open_warehouse
from rowcall.connectors.warehouse.engines.base import Access
from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import approvals
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.errors import Problem, UsageError, suggestion
from rowcall.contracts.interfaces.approval import APPROVED, CHANGED, NOT_APPROVED, Approval, Standing
from rowcall.contracts.interfaces.columns import view_columns
from rowcall.contracts.interfaces.registry import Interface
from rowcall.flows.run import writing
from rowcall.tasks.interfaces import reading, views
from rowcall.tasks.interfaces.reading import VIEW, InterfaceRecords

log = logging.getLogger("rowcall")

_FORMATS = ("csv", "parquet", "jsonl")


def _approvals(definitions: Definitions) -> dict[str, Approval]:
    with open_warehouse(definitions.root, definitions.settings, Access.READ) as warehouse:
        return approvals.read_all(warehouse)


def listed(root: Path) -> list[dict[str, Any]]:
    definitions = load_definitions(root)
    approved = _approvals(definitions)
    return [_described(each, approved.get(each.label)) for each in definitions.interfaces.all]


def show(root: Path, reference: str) -> dict[str, Any]:
    definitions = load_definitions(root)
    versions = definitions.interfaces.versions(reference.partition("@")[0])
    interface = definitions.interfaces.find(
        f"{reference}@{versions[-1]}" if versions and "@" not in reference else reference
    )
    described = _described(interface, _approvals(definitions).get(interface.label))
    return described | {"versions": versions, **interface.subject}


def _described(interface: Interface, approval: Approval | None) -> dict[str, Any]:
    implementations = [
        {
            "type": name,
            "digest": each.digest,
            "status": approval.status_of(each) if approval else NOT_APPROVED,
            "file": each.file,
            "fields": each.claim.fields,
            "binding": each.claim.binding,
        }
        for name, each in interface.implementations.items()
    ]
    left_out = [each.problem.as_dict() for each in Standing(approval, interface).left_out()] if approval else []
    return {
        **{key: getattr(interface, key) for key in ("id", "version", "contract_type", "name", "description", "digest")},
        "files": interface.files,
        "status": NOT_APPROVED if approval is None else CHANGED if left_out else APPROVED,
        "approved_at": approval and approval.approved_at,
        "view": approval and approval.label,
        "implementations": implementations,
        "warnings": left_out,
    }


def approve(root: Path, reference: str, datasets: Sequence[str]) -> dict[str, Any]:
    definitions = load_definitions(root)
    interface = definitions.interfaces.find(reference)
    chosen = [interface.implementation(name) for name in sorted(set(datasets) or interface.implementations)]
    if not chosen:
        message = f"No dataset implements {interface.label}, so there is nothing to approve. Add `implements` to one."
        raise UsageError(Problem("implementation_not_found", message, details=interface.details()))
    approval = Approval.of(interface, chosen, view_columns(interface, chosen))
    with writing(definitions) as run, run.warehouse.transaction():
        approved = approvals.read_all(run.warehouse)
        if twin := next(
            (each for each in approved.keys() - {approval.label} if each.lower() == approval.label.lower()), None
        ):
            raise UsageError.of("view_name_taken", f"The view of {twin} differs only in letter case. Revoke it first.")
        before = approved.get(approval.label)
        if before and (before.pins, before.columns) == (approval.pins, approval.columns):
            return _described(interface, before)
        views.reshape(run.warehouse, before, approval)
        approvals.save(run.warehouse, approval)
    return _described(interface, approval)


def revoke(root: Path, reference: str) -> dict[str, Any]:
    """The interface's file may be gone."""
    with writing(load_definitions(root)) as run, run.warehouse.transaction():
        approved = approvals.read_all(run.warehouse)
        named = [each for each in approved.values() if reference in (each.label, each.contract)]
        if len(named) != 1:
            raise UsageError.of("interface_not_approved", f"Name one approval. {suggestion(reference, approved)}")
        views.reshape(run.warehouse, named[0], None)
        approvals.remove(run.warehouse, named[0].label)
    return {"revoked": named[0].label}


def read(root: Path, reference: str, datasets: Sequence[str], out: Path | None) -> InterfaceRecords:
    kind = out.suffix.lower().removeprefix(".") if out else ""
    if out is not None and kind not in _FORMATS:
        raise UsageError.of("invalid_usage", f"The file's name must end in one of .{', .'.join(_FORMATS)}.")
    definitions = load_definitions(root)
    with open_warehouse(root, definitions.settings, Access.READ) as warehouse:
        approved = approvals.read_all(warehouse)
        interface = definitions.interfaces.find(reference, approved)
        for name in datasets:
            interface.implementation(name)
        if interface.label not in approved:
            message = (
                f"{interface.label} is not approved. Review it, then run `rowcall interface approve {interface.label}`."
            )
            raise UsageError(Problem("interface_not_approved", message, details=interface.details()))
        migration.plan(warehouse, definitions)  # Raises for a change that the stored records cannot follow.
        standing = Standing(approved[interface.label], interface)
        found = reading.read(warehouse, interface, standing, datasets, definitions.settings.timezone)
    for problem in (*found.errors, *found.warnings):
        log.warning("%s: %s", problem.code, problem.message)
    if out is not None:
        records, json_columns = (found.nested(), [VIEW]) if kind == "jsonl" else (found.records, [])
        write_records(out, kind, iter([records]), json_columns, escape_formulas=True)
    return found


def try_record(root: Path, reference: str, dataset: str, row: str) -> dict[str, Any]:
    definitions = load_definitions(root)
    return reading.try_record(definitions.interfaces.find(reference), dataset, row, definitions.settings.timezone)
