"""The commands that show a rejection, discard rejections, and dismiss a refused file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rowcall.connectors.warehouse.stores import batch_log, rejection_log
from rowcall.connectors.warehouse.stores.rejection_log import Selection
from rowcall.connectors.warehouse.stores.revisions import DISMISSED, NEW
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.builtin import output_keys
from rowcall.contracts.errors import DefinitionError, UsageError
from rowcall.flows.admin import trial
from rowcall.flows.run import Run, change, reading
from rowcall.tasks.validate import UNDECLARED_KEY


def discard(root: Path, ids: Sequence[str], filters: Mapping[str, str | None]) -> dict[str, Any]:
    """Close open rejections without loading them."""

    def work(run: Run) -> dict[str, Any]:
        return {"discarded": rejection_log.discard(run.warehouse, Selection(ids, **filters))}

    return change(load_definitions(root), work)


def dismiss(root: Path, batch_id: str) -> dict[str, Any]:
    """Stop trying the file that this batch refused, until its content changes."""

    def work(run: Run) -> dict[str, Any]:
        report = batch_log.batch_report(run.warehouse, batch_id)
        revision = run.revisions.by_number.get(report["revision"])
        if report["is_committed"] or revision is None or revision.state not in (NEW, DISMISSED):
            message = "Only a refused file that is still tried again can be dismissed."
            if revision and not revision.is_set_aside:
                message += (
                    f" This one is loaded. To take it back, run `rowcall batches revert {report['batch_id'][:8]}`."
                )
            raise UsageError.of("batch_not_refused", message)
        run.revisions.save(replace(revision, state=DISMISSED))
        return {"dismissed": report["batch_id"], "file": report["file"]}

    return change(load_definitions(root), work)


def with_keys_named(root: Path, rejection: dict[str, Any]) -> dict[str, Any]:
    """The rejection, with an `undeclared_key` error that names no key replaced by one error for each such key.

    The keys are found by mapping the row again. They are not stored, as a key may be data and errors reach the outputs.
    """
    errors = []
    for error in rejection["errors"]:
        keys = _keys(root, rejection) if (error["code"], error["field"]) == (UNDECLARED_KEY, None) else []
        errors += [error | {"field": key} for key in keys] or [error]
    return rejection | {"errors": errors}


def _keys(root: Path, rejection: dict[str, Any]) -> list[str]:
    """The keys that the mapping writes for this row but its dataset lacks. Empty if the mapping cannot be loaded."""
    try:
        definitions = load_definitions(root)
    except DefinitionError:
        return []
    if (mapping := definitions.mappings.get(rejection["mapping"])) is None:
        return []
    with reading(root) as warehouse:
        layout = batch_log.layout_of(warehouse, rejection["original_partition"])
    source = definitions.sources.get(rejection["source"])
    results = trial.try_original(definitions, mapping, source, layout, rejection["original"])
    records = (result["transformed"] for result in results if result["item"] == rejection["item"])
    known = {*output_keys(mapping.dataset), *(error["field"] for error in rejection["errors"])}
    return [key for record in records if isinstance(record, dict) for key in record if key not in known]
