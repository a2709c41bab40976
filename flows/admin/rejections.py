"""Giving up on what did not load: discarding rejected rows, and dismissing a refused file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rowcall.connectors.warehouse.stores import inspection, rejection_log
from rowcall.connectors.warehouse.stores.rejection_log import Selection
from rowcall.connectors.warehouse.stores.revisions import DISMISSED, LOADED
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import UsageError
from rowcall.flows.run import Run, change


def discard(root: Path, ids: Sequence[str], filters: Mapping[str, str | None]) -> dict[str, Any]:
    """Close open rejections without loading them."""

    def work(run: Run) -> dict[str, Any]:
        return {"discarded": rejection_log.discard(run.warehouse, Selection(ids, **filters))}

    return change(load_definitions(root), work)


def dismiss(root: Path, batch_id: str) -> dict[str, Any]:
    """Stop trying the file that this batch refused, until its content changes."""

    def work(run: Run) -> dict[str, Any]:
        report = inspection.batch_report(run.warehouse, batch_id)
        revision = run.revisions.by_number[report["revision"]]
        if report["is_committed"] or revision.state == LOADED:
            message = "Only a refused file that is still tried again can be dismissed; this one is loaded."
            raise UsageError.of("batch_not_refused", message)
        run.revisions.save(replace(revision, state=DISMISSED))
        return {"dismissed": report["batch_id"], "file": report["file"]}

    return change(load_definitions(root), work)
