"""What a flow run shows in Prefect: its log, its progress, its artifact and its events."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.events import emit_event
from prefect.runtime import flow_run

from rowcall.contracts.reports import RunReport
from rowcall.flows import summary
from rowcall.flows.run import PROGRESS


class _FlowRunHandler(logging.Handler):
    """A log handler that copies records to the flow run that created the handler, and updates its progress bar."""

    def __init__(self) -> None:
        super().__init__()
        self.run_log, self.run_id = get_run_logger(), flow_run.id
        self.artifact: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if flow_run.id != self.run_id:
            return
        self.run_log.log(max(record.levelno, logging.INFO), record.getMessage())
        if share := getattr(record, PROGRESS, 0):
            self.artifact = self.artifact or create_progress_artifact(0, description="Files")
            self.show_progress(share)

    def show_progress(self, share: float) -> None:
        if self.artifact:
            update_progress_artifact(self.artifact, share * 100)


@contextmanager
def forwarding_log() -> Iterator[None]:
    """Show Rowcall's log and progress in the current flow run, inside a `with` block."""
    log, handler = logging.getLogger("rowcall"), _FlowRunHandler()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    try:
        yield
        handler.show_progress(1)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def publish(report: RunReport, command: str) -> None:
    """Create a run's Markdown artifact, and emit an event for each batch and for each error of the run as a whole."""
    markdown = summary.markdown(report, command)
    create_markdown_artifact(markdown, key="rowcall-roll-call", description="Where the rows went")
    for batch in () if report.get("dry_run") else report["batches"]:
        source = batch["source"]
        resource = {"prefect.resource.id": f"rowcall.source.{source}", "prefect.resource.name": source}
        payload = {"batch_id": batch["batch_id"], "file": batch["file"], "mappings": batch["mappings"]}
        emit_event(f"rowcall.batch.{batch['status']}", resource, payload=payload)
    for error in report.get("errors", []):
        resource = {"prefect.resource.id": f"prefect.flow-run.{flow_run.id}"}
        emit_event(f"rowcall.{error['code']}", resource, payload=error)
