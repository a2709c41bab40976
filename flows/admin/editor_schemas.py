"""The `schemas` command: updates the JSON Schemas that editors use for a workspace's YAML files."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rowcall.connectors.outputs.saving import saving
from rowcall.contracts.workspace.editor_schemas import KINDS, schema_files
from rowcall.contracts.workspace.loading import require_workspace


def write_schemas(root: Path, only_checks: bool) -> dict[str, Any]:
    """Write the missing and outdated schemas. It reads no definitions, so it works while they are broken."""
    require_workspace(root)
    schemas = []
    for kind in KINDS:
        file = kind.schema_file
        path, text = root / file, schema_files()[file]
        status = _status(path, text)
        if status != "current" and not only_checks:
            with saving(path) as draft:
                draft.write_text(text, encoding="utf-8")
            status = "written"
        schemas.append({"file": file, "status": status, "describes": kind.files, "first_line": kind.first_line})
    return {"schemas": schemas}


def _status(path: Path, text: str) -> str:
    with suppress(OSError):
        return "current" if path.read_text("utf-8", "replace") == text else "stale"
    return "missing"
