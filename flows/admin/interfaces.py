"""The `interface` commands: list, show, approve, revoke, read and try."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rowcall.connectors.outputs.formats import write_records
from rowcall.connectors.warehouse import open_warehouse
from rowcall.connectors.warehouse.base import Access
from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import approvals
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import Problem, UsageError, suggestion
from rowcall.contracts.interfaces.approval import APPROVED, CHANGED, NOT_APPROVED, Approval, ApprovalState
from rowcall.contracts.interfaces.columns import view_columns
from rowcall.contracts.interfaces.registry import Interface
from rowcall.contracts.workspace.loading import Definitions
from rowcall.flows.run import Run, change
from rowcall.tasks.interfaces import reading
from rowcall.tasks.interfaces.reading import VIEW, InterfaceRecords

log = logging.getLogger("rowcall")

_FORMATS = ("csv", "parquet", "jsonl")


def _approvals(definitions: Definitions) -> dict[str, Approval]:
    with open_warehouse(definitions.root, definitions.settings, Access.READ) as warehouse:
        return approvals.read_all(warehouse)


def listed(root: Path) -> list[dict[str, Any]]:
    definitions = load_definitions(root)
    approved = _approvals(definitions)
    return [_described(interface, approved.get(interface.label)) for interface in definitions.interfaces.all]


def show(root: Path, reference: str) -> dict[str, Any]:
    """One interface with its schemas and implementations. With no `@version` in the reference, the newest."""
    definitions = load_definitions(root)
    versions = definitions.interfaces.versions(reference.partition("@")[0])
    if versions and "@" not in reference:
        reference = f"{reference}@{versions[-1]}"
    interface = definitions.interfaces.find(reference)
    described = _described(interface, _approvals(definitions).get(interface.label))
    return described | {"versions": versions, **interface.subject}


def _described(interface: Interface, approval: Approval | None) -> dict[str, Any]:
    implementations = [
        {
            "type": name,
            "digest": implementation.digest,
            "status": approval.status_of(implementation) if approval else NOT_APPROVED,
            "file": implementation.file,
            "fields": implementation.entry.fields,
            "binding": implementation.entry.binding,
        }
        for name, implementation in interface.implementations.items()
    ]
    notices = ApprovalState(approval, interface).left_out() if approval else ()
    left_out = [notice.problem.as_dict() for notice in notices]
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
    """Approves an interface for the named datasets, or for all that implement it, which gives it a view."""
    definitions = load_definitions(root)
    interface = definitions.interfaces.find(reference)
    chosen = [interface.implementation(name) for name in sorted(set(datasets) or interface.implementations)]
    if not chosen:
        message = f"No dataset implements {interface.label}, so there is nothing to approve. Add `implements` to one."
        raise UsageError(Problem("implementation_not_found", message, details=interface.details()))
    approval = Approval.of(interface, chosen, view_columns(interface, chosen))

    def save(run: Run) -> Approval:
        approved = approvals.read_all(run.warehouse)
        for label in approved.keys() - {approval.label}:
            if label.lower() == approval.label.lower():
                message = f"The view of {label} differs only in letter case. Revoke it first."
                raise UsageError.of("view_name_taken", message)
        before = approved.get(approval.label)
        if before and (before.pins, before.columns) == (approval.pins, approval.columns):
            return before
        approvals.save(run.warehouse, approval)
        return approval

    return _described(interface, change(definitions, save))


def revoke(root: Path, reference: str) -> dict[str, Any]:
    """Removes an approval and its view. This works even if the interface's file is gone."""

    def remove(run: Run) -> dict[str, Any]:
        approved = approvals.read_all(run.warehouse)
        named = [approval for approval in approved.values() if reference in (approval.label, approval.contract)]
        if len(named) != 1:
            raise UsageError.of("interface_not_approved", f"Name one approval. {suggestion(reference, approved)}")
        approvals.remove(run.warehouse, named[0])
        return {"revoked": named[0].label}

    return change(load_definitions(root), remove)


def read(root: Path, reference: str, datasets: Sequence[str], out: Path | None) -> InterfaceRecords:
    """Reads the records through an approved interface, and also writes them to the file `out` if it is given."""
    kind = out.suffix.lower().removeprefix(".") if out else ""
    if out is not None and kind not in _FORMATS:
        raise UsageError.of("invalid_usage", f"The file's name must end in one of .{', .'.join(_FORMATS)}.")
    definitions = load_definitions(root)
    with open_warehouse(root, definitions.settings, Access.READ) as warehouse:
        approved = approvals.read_all(warehouse)
        interface = definitions.interfaces.find(reference, approved)
        for name in datasets:
            interface.implementation(name)  # Raises if the dataset does not implement it.
        if interface.label not in approved:
            advice = f"Review it, then run `rowcall interface approve {interface.label}`."
            message = f"{interface.label} is not approved. {advice}"
            raise UsageError(Problem("interface_not_approved", message, details=interface.details()))
        migration.plan(warehouse, definitions)  # Raises for a change that the stored records cannot follow.
        approval_state = ApprovalState(approved[interface.label], interface)
        result = reading.read(warehouse, interface, approval_state, datasets, definitions.settings.timezone)
    for problem in (*result.errors, *result.warnings):
        log.warning("%s: %s", problem.code, problem.message)
    if out is not None:
        records, json_columns = (result.nested(), [VIEW]) if kind == "jsonl" else (result.records, [])
        write_records(out, kind, iter([records]), json_columns, escape_formulas=True)
    return result


def try_record(root: Path, reference: str, dataset: str, row: str) -> dict[str, Any]:
    definitions = load_definitions(root)
    return reading.try_record(definitions.interfaces.find(reference), dataset, row, definitions.settings.timezone)
