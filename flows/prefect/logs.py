"""What a flow run's log shows in Prefect: Rowcall's lines and progress, and no traceback of an expected failure."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.runtime import flow_run

from rowcall.contracts.errors import RowcallError
from rowcall.contracts.messages import as_plain
from rowcall.flows.run import PROGRESS
from rowcall.tasks.stage import StageError


class _FlowRunHandler(logging.Handler):
    """A log handler that copies records to the flow run that created the handler, and updates its progress bar."""

    def __init__(self) -> None:
        super().__init__()
        self.run_log, self.run_id = get_run_logger(), flow_run.id
        self.artifact: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if flow_run.id != self.run_id:
            return
        self.run_log.log(max(record.levelno, logging.INFO), as_plain(record.getMessage()))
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


def hide_expected_tracebacks() -> None:
    """Keeps Prefect from logging Rowcall's errors as surprises. For a deployed run it does so after the flow ends."""
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """False for a traceback that repeats a failed state's message, and for a stage's line that only says it is done.

    A user's own flow keeps all of its log.
    """
    error = record.exc_info[1] if record.exc_info else None
    is_after_flow = isinstance(error, RowcallError) and record.funcName == "run_flow"
    is_stage = hasattr(record, "task_name") and str(getattr(record, "flow_name", "")).startswith("rowcall-")
    is_routine = is_stage and record.msg == "Finished in state Completed()"
    return not (is_after_flow or is_routine or isinstance(error, StageError))
