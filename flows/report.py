"""Status and report: what needs attention now, and a page that also shows how the loads have gone. Both only read."""

import re
from datetime import datetime
from pathlib import Path

from rowcall.connectors.outputs.saving import saving
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.parsing.zones import zone_named
from rowcall.contracts.reports import Attention, Status, WrittenReport
from rowcall.contracts.workspace.loading import Definitions
from rowcall.flows.run import duration_option, reading
from rowcall.tasks.report.attention import needing_attention
from rowcall.tasks.report.files import FileLog


def status(root: Path, source: str | None) -> Status:
    definitions = load_definitions(root)
    now = datetime.now(zone_named(definitions.settings.timezone))
    with reading(root) as warehouse:
        return _status(needing_attention(_file_log(warehouse, definitions, source, now), definitions, now))


def report(root: Path, source: str | None, since: str | None, out: Path | None) -> WrittenReport:
    from rowcall.tasks.report.page import page

    definitions, age = load_definitions(root), None if since is None else duration_option("--since", since)
    now = datetime.now(zone_named(definitions.settings.timezone))
    with reading(root) as warehouse:
        log = _file_log(warehouse, definitions, source, now)
        attention = needing_attention(log, definitions, now)
        html = page(log, definitions, attention, now, None if age is None else (now - age).date())
    path = out or root / ("report.html" if source is None else f"report-{re.sub(r'[^-_a-zA-Z0-9]', '-', source)}.html")
    with saving(path) as draft:
        size = draft.write_bytes(html.encode(errors="replace"))
    return WrittenReport(**_status(attention), file=str(path), bytes=size)


def _file_log(warehouse: Warehouse, definitions: Definitions, source: str | None, now: datetime) -> FileLog:
    log = FileLog(warehouse, source, definitions.settings.timezone, now.date())
    # A source that was deleted may still have files to dismiss, and rejections to discard.
    if source is not None and log.revisions.is_empty():
        definitions.source(source)
    return log


def _status(attention: list[Attention]) -> Status:
    return Status(status="needs_attention" if attention else "ok", attention=attention)
