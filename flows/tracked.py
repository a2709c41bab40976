"""The runs as Prefect flows, to deploy or to call from a flow of your own."""

from rowcall.flows.prefect.connection import silence_telemetry

silence_telemetry()

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import date
from operator import call
from pathlib import Path
from typing import Any

from prefect import Flow, flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.runtime import deployment, flow_run
from prefect.states import Completed, Failed

import rowcall.flows.backfill
import rowcall.flows.deliver
import rowcall.flows.ingest
import rowcall.flows.rebuild
import rowcall.flows.reload
import rowcall.flows.replay
import rowcall.flows.report
import rowcall.flows.revert
from rowcall.contracts.errors import Problem, RowcallError, UsageError
from rowcall.contracts.messages import as_plain
from rowcall.contracts.outcomes import FAILED, WITH_REJECTIONS
from rowcall.contracts.reports import RunReport
from rowcall.flows import summary
from rowcall.flows.announce import Announcer
from rowcall.flows.follow_up import run_announced
from rowcall.flows.options import (
    BackfillOptions,
    DeliverOptions,
    IngestOptions,
    Options,
    RebuildOptions,
    ReloadOptions,
    ReplayOptions,
    RevertOptions,
)
from rowcall.flows.prefect import attention
from rowcall.flows.prefect.artifacts import RunPage
from rowcall.flows.prefect.forms import ANY_STAGE, OptionalText, OptionalTexts, Stage
from rowcall.flows.prefect.logs import forwarding_log, hide_expected_tracebacks
from rowcall.tasks.stage import unexpected

RETRY_SECONDS = (5, 30, 120)
_TRANSIENT_ERRORS = ("warehouse_unreachable", "warehouse_locked", "dask_unreachable")

hide_expected_tracebacks()


class RunFailedError(RowcallError):
    """A file was refused or is overdue, or a mapping landed nothing. `report` says which."""

    report: Any


@flow(name="rowcall-ingest", flow_run_name=lambda: _name("ingest", "sources"), persist_result=False)
def ingest(
    workspace: str = ".",
    sources: OptionalTexts = (),
    file: OptionalText = "",
    dataset: OptionalText = "",
    dry_run: bool = False,
    force: bool = False,
    again: bool = False,
    settle: bool = False,
) -> State[Any]:
    """Load the files that are new or changed.

    Args:
        workspace: The folder that holds rowcall.yaml.
        sources: The sources to load; all, if none is given.
        file: Load only this file, through the one source or the dataset given.
        dataset: With a file: load it through this dataset's identity mapping.
        dry_run: Count what would happen, and write nothing.
        force: Lift max_rejected, max_deleted and the sources' checks for this run.
        again: Also load the files that have not changed, with today's definitions.
        settle: Wait for files that are younger than their source's settle, as a scheduled run always does.
    """
    settle = settle or "auto-scheduled" in flow_run.tags
    options = IngestOptions(sources or (), file or None, dataset or None, dry_run, force, again, settle)
    return _track(lambda root: rowcall.flows.ingest.ingest(root, options), workspace, options)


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
        force: Lift max_rejected, max_deleted and the source's checks for this run.
        workspace: The folder that holds rowcall.yaml.
    """
    options = BackfillOptions(source, start, end, dry_run, force)
    return _track(lambda root: rowcall.flows.backfill.backfill(root, options), workspace, options)


@flow(name="rowcall-replay", flow_run_name=lambda: _name("replay", "source", "mapping", "code"), persist_result=False)
def replay(
    workspace: str = ".",
    ids: OptionalTexts = (),
    source: OptionalText = "",
    mapping: OptionalText = "",
    batch: OptionalText = "",
    stage: Stage = ANY_STAGE,
    code: OptionalText = "",
    dry_run: bool = False,
) -> State[Any]:
    """Run open rejections through today's definitions.

    Args:
        workspace: The folder that holds rowcall.yaml.
        ids: Only these rejections, such as R12. A run's roll call lists them.
        source: Only this source's.
        mapping: Only this mapping's.
        batch: Only this batch's.
        stage: Only those rejected at this stage.
        code: Only those with this code.
        dry_run: Count what would happen, and write nothing.
    """
    stage = None if stage == ANY_STAGE else stage
    options = ReplayOptions(ids or (), dry_run, *(text or None for text in (source, mapping, batch, stage, code)))
    return _track(lambda root: rowcall.flows.replay.replay(root, options), workspace, options)


@flow(
    name="rowcall-revert",
    flow_run_name=lambda: _name("restore" if flow_run.parameters.get("restore") else "revert", "ids"),
    persist_result=False,
)
def revert(ids: list[str], restore: bool = False, dry_run: bool = False, workspace: str = ".") -> State[Any]:
    """Take loaded files back, as if they had never come. All that was loaded since stays.

    Args:
        ids: The batches that loaded them, each by its id or the start of it.
        restore: Undo their revert instead.
        dry_run: Count what would happen, and write nothing.
        workspace: The folder that holds rowcall.yaml.
    """
    options = RevertOptions(ids, restore, dry_run)
    return _track(lambda root: rowcall.flows.revert.revert(root, options), workspace, options)


@flow(name="rowcall-reload", flow_run_name=lambda: _name("reload", "datasets"), persist_result=False)
def reload(datasets: list[str], dry_run: bool = False, force: bool = False, workspace: str = ".") -> State[Any]:
    """Make datasets afresh from their files with today's definitions, as after a change of the key.

    Args:
        datasets: The datasets to make afresh.
        dry_run: Count what would happen, and write nothing.
        force: Lift max_rejected and the sources' checks for this run.
        workspace: The folder that holds rowcall.yaml.
    """
    options = ReloadOptions(datasets, dry_run, force)
    return _track(lambda root: rowcall.flows.reload.reload(root, options), workspace, options)


@flow(name="rowcall-rebuild", flow_run_name="rebuild", persist_result=False)
def rebuild(workspace: str = ".") -> State[Any]:
    """Write all outputs again.

    Args:
        workspace: The folder that holds rowcall.yaml.
    """
    return _track(rowcall.flows.rebuild.rebuild, workspace, RebuildOptions())


@flow(name="rowcall-deliver", flow_run_name="deliver", persist_result=False)
def deliver(workspace: str = ".", wait: OptionalText = "", now: bool = False) -> State[Any]:
    """Send the changes that wait for webhooks.

    Args:
        workspace: The folder that holds rowcall.yaml.
        wait: Stay this long for retries, such as 10m.
        now: Also send the changes whose next attempt is not due yet.
    """
    options = DeliverOptions(wait or None, now)
    return _track(lambda root: rowcall.flows.deliver.deliver(root, options), workspace, options)


@flow(name="rowcall-report", flow_run_name=lambda: _name("report", "source"), persist_result=False)
def report(
    workspace: str = ".", source: OptionalText = "", since: OptionalText = "", out: OptionalText = ""
) -> State[Any]:
    """Say what needs attention, and write one HTML page on how the loads have gone.

    Args:
        workspace: The folder that holds rowcall.yaml.
        source: Only this source, with nothing of the others.
        since: How far back to go, such as 30d or 8w. By default, a year.
        out: The .html file to write, from the workspace's folder. By default, report.html.
    """
    root = Path(workspace).resolve()
    try:
        # A slip in a form must not overwrite a definition or a source's file.
        if out and not out.endswith(".html"):
            raise UsageError.of("invalid_usage", "The name in `out` must end with .html.")
        written = rowcall.flows.report.report(root, source or None, since or None, root / out if out else None)
    except Exception as error:
        known = error if isinstance(error, RowcallError) else unexpected(error)
        return Failed(message=as_plain(str(known)), data=type(known)(*known.problems))
    name = "NeedsAttention" if written["attention"] else "Completed"
    return Completed(name=name, message=attention.publish(written), data=written)


def run_as_flow(root: Path, options: Options) -> Any:
    """Run the flow that takes these options, and return its report even if the run's status is `failed`."""
    flows: dict[type, Flow[..., Any]] = {
        IngestOptions: ingest,
        BackfillOptions: backfill,
        ReplayOptions: replay,
        RevertOptions: revert,
        ReloadOptions: reload,
        RebuildOptions: rebuild,
        DeliverOptions: deliver,
    }
    state = flows[type(options)](workspace=str(root), **asdict(options), return_state=True)
    try:
        return state.result()
    except RunFailedError as failure:
        return failure.report


def _name(verb: str, *parameters: str) -> str:
    """The name of the current flow run: the verb, and the values of those of the parameters that are set."""
    words = [verb]
    for value in filter(None, map(flow_run.parameters.get, parameters)):
        words += value if isinstance(value, list | tuple) else [str(value)]
    return " ".join(words) + (" (dry run)" if flow_run.parameters.get("dry_run") else "")


def _track(run: Callable[[Path], Any], workspace: str, options: Options) -> State[Any]:
    """Do a run inside its flow, with its log, artifact and events, and return the flow run's final state.

    An error becomes the state rather than a logged traceback, whose causes might quote a cell.
    """
    root = Path(workspace).resolve()
    announcer = Announcer(root, options, RunPage(root, options))
    try:
        with forwarding_log():
            report = run_announced(lambda: run(root), announcer, _retrying if deployment.id else call)
    except Exception as error:
        known = error if isinstance(error, RowcallError) else unexpected(error)
        message = summary.headline(announcer.report) if announcer.report else str(known)
        return Failed(message=as_plain(message), data=type(known)(*known.problems))
    message = as_plain(summary.message(report, options))
    if report["status"] == FAILED:
        failure = RunFailedError(Problem("run_failed", message))
        failure.report = report
        return Failed(message=message, data=failure)
    return Completed(name=_state_name(report), message=message, data=report)


def _state_name(report: RunReport) -> str:
    if report["status"] == WITH_REJECTIONS:
        return "CompletedWithRejections"
    batches = [*report.get("earlier", []), *report.get("batches", [])]
    if any(batch["warnings"] for batch in batches):
        return "CompletedWithWarnings"
    return "CompletedWithFilesWaiting" if report.get("waiting") else "Completed"


def _retrying(work: Callable[[], Any]) -> Any:
    """Do a deployed run's work, again after a transient error. That is safe, as a run resumes where it stopped."""
    for seconds in RETRY_SECONDS:
        try:
            return work()
        except RowcallError as error:
            if error.problems[0].code not in _TRANSIENT_ERRORS:
                raise
            get_run_logger().warning("%s Trying again in %d seconds.", as_plain(str(error)), seconds)
            time.sleep(seconds)
    return work()
