"""Rebuild: write all outputs again from the warehouse."""

from pathlib import Path
from typing import Any

from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.outcomes import COMPLETED
from rowcall.flows.run import finish, open_run


def rebuild(root: Path) -> dict[str, Any]:
    with open_run(load_definitions(root)) as run:
        finish(run, rewrites_everything=True)
    return (
        {"status": COMPLETED, "outputs": run.outputs}
        | ({"regrouping": run.regrouping} if run.regrouping else {})
        | ({"earlier": run.earlier} if run.earlier else {})
    )
