"""The runs as Prefect flows, to deploy or to call from a flow of your own."""

from rowcall.flows.server import silence_telemetry

silence_telemetry()

import logging
from collections.abc import Callable
from datetime import date
from typing import Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from rowcall.contracts.errors import Problem, RowcallError
from rowcall.contracts.outcomes import FAILED, WITH_REJECTIONS
from rowcall.flows import ingest as loading
from rowcall.flows import maintain, summary
from rowcall.flows import replay as replaying
from rowcall.tasks.stage import unexpected


class RunFailedError(RowcallError):
    """A file was refused or is overdue, or a mapping landed nothing. `report` says which."""

    report: Any


@flow(name="rowcall-ingest", flow_run_name=lambda: _name("ingest", "sources"), persist_result=False)
def ingest(
    workspace: str = ".",
    sources: list[str] | None = None,
    file: str | None = None,
    dataset: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    again: bool = False,
) -> State[Any]:
    """Load the files that are new or changed.

    Args:
        workspace: The folder that holds rowcall.yaml.
        sources: The sources to load; all, if none is given.
        file: Load only this file, through the one source or the dataset given.
        dataset: With a file: load it through this dataset's identity mapping.
        dry_run: Count what would happen, and write nothing.
        force: Lift max_rejected and max_deleted for this run.
        again: Also load the files that have not changed, with today's definitions.
    """
    is_scheduled = "auto-scheduled" in flow_run.tags
    return _tracked(
        lambda: loading.ingest(workspace, sources or (), file, dataset, dry_run, force, again, is_scheduled)
    )


@flow(name="rowcall-backfill", flow_run_name=lambda: _name("backfill", "source", "start", "end"), persist_result=False)
def backfill(
    source: str, start: date, end: date, dry_run: bool = False, force: bool = False, workspace: str = "."
) -> State[Any]:
    """Load a range of dates again with today's definitions. Newer data is never overwritten.

    Args:
        source: The source to load again.
        start: The first date.
        end: The last date, included.
        dry_run: Count what would happen, and write nothing.
        force: Lift max_rejected and max_deleted for this run.
        workspace: The folder that holds rowcall.yaml.
    """
    return _tracked(lambda: loading.backfill(workspace, source, start, end, dry_run, force))


@flow(name="rowcall-replay", flow_run_name=lambda: _name("replay", "source", "mapping", "code"), persist_result=False)
def replay(
    workspace: str = ".",
    ids: list[str] | None = None,
    source: str | None = None,
    mapping: str | None = None,
    batch: str | None = None,
    stage: str | None = None,
    code: str | None = None,
    dry_run: bool = False,
) -> State[Any]:
    """Run open rejections through today's definitions.

    Args:
        workspace: The folder that holds rowcall.yaml.
        ids: Only these rejections, such as R12.
        source: Only this source's.
        mapping: Only this mapping's.
        batch: Only this batch's.
        stage: Only those rejected at this stage.
        code: Only those with this code.
        dry_run: Count what would happen, and write nothing.
    """
    filters = {"source": source, "mapping": mapping, "batch": batch, "stage": stage, "code": code}
    return _tracked(lambda: replaying.replay(workspace, ids or (), dry_run, **filters))


@flow(name="rowcall-rebuild", flow_run_name="rebuild", persist_result=False)
def rebuild(workspace: str = ".") -> State[Any]:
    """Write all outputs again.

    Args:
        workspace: The folder that holds rowcall.yaml.
    """
    return _tracked(lambda: maintain.rebuild(workspace))


def _name(verb: str, *parameters: str) -> str:
    given = (flow_run.parameters.get(name) for name in parameters)
    words = [str(each) for value in given if value for each in (value if isinstance(value, list) else [value])]
    return " ".join([verb, *words, *["(dry run)"] * bool(flow_run.parameters.get("dry_run"))])


class _ToRunLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.run_log, self.run_id = get_run_logger(), flow_run.id

    def emit(self, record: logging.LogRecord) -> None:
        if flow_run.id == self.run_id:
            self.run_log.log(max(record.levelno, logging.INFO), record.getMessage())


def _tracked(work: Callable[[], Any]) -> State[Any]:
    """Errors become the run's state rather than a logged traceback, whose causes might quote a cell."""
    log, handler = logging.getLogger("rowcall"), _ToRunLog()
    log.addHandler(handler)
    try:
        report = work()
    except Exception as error:
        known = error if isinstance(error, RowcallError) else unexpected(error)
        return Failed(message=str(known), data=type(known)(*known.problems))
    finally:
        log.removeHandler(handler)
    if "batches" not in report:
        return Completed(data=report)
    create_markdown_artifact(summary.markdown(report), key="rowcall-roll-call", description="Where the rows went")
    if report["status"] == FAILED:
        failure = RunFailedError(Problem("run_failed", summary.headline(report)))
        failure.report = report
        return Failed(message=str(failure), data=failure)
    name = "CompletedWithRejections" if report["status"] == WITH_REJECTIONS else "Completed"
    return Completed(name=name, message=summary.headline(report), data=report)


def launch(name: str, **parameters: Any) -> Any:
    """Run one of these flows, and answer as the untracked run would."""
    state = globals()[name](**parameters, return_state=True)
    try:
        return state.result()
    except RunFailedError as failure:
        return failure.report
