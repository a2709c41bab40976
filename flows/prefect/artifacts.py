"""What a flow run leaves in Prefect: its artifact and its events."""

from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import FlowFilter, FlowFilterName
from prefect.events import emit_event
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectHTTPStatusError
from prefect.logging.handlers import APILogHandler
from prefect.runtime import deployment, flow_run

from rowcall.contracts.reports import RejectionSample, RunReport
from rowcall.flows import summary
from rowcall.flows.options import Options, RebuildOptions
from rowcall.flows.prefect.roll_call import markdown

_FLUSH_SECONDS = 5


class RunPage:
    """The page of the current flow run. Showing a report again updates the artifact, and repeats no event."""

    def __init__(self, root: Path, options: Options) -> None:
        self.root, self.options = root, options
        self._artifact: UUID | None = None
        self._rejections: RejectionSample | None = None
        self._emitted: set[tuple[str, str]] = set()

    def show(self, report: RunReport, rejections: RejectionSample | None = None) -> None:
        if isinstance(self.options, RebuildOptions) and not (report.get("earlier") or report.get("errors")):
            return
        self._rejections = rejections or self._rejections
        steps = [(step, self._in_the_ui(step)) for step in summary.next_steps(report, self.options.command_line())]
        text = markdown(report, summary.message(report | {"earlier": []}, self.options), self._rejections, steps)
        if self._artifact is None:
            created: Any = create_markdown_artifact(text, key="rowcall-roll-call", description="Where the rows went")
            self._artifact = created
        else:
            with get_client(sync_client=True) as client:
                client.update_artifact(self._artifact, ArtifactUpdate(data=text))
        self._emit_events(report)
        _flush()

    def _in_the_ui(self, step: summary.Step) -> str | None:
        """How to take a step without a terminal, if this workspace has a deployment for it."""
        if step.command == self.options.command_line() and deployment.id:
            return "**Retry** in this run's menu"
        if step.flow is None:
            return None
        flows = FlowFilter(name=FlowFilterName(any_=[f"rowcall-{step.flow}"]))
        # A worker's credential may not allow this, and the command is advice enough.
        with suppress(PrefectHTTPStatusError), get_client(sync_client=True) as client:
            for candidate in client.read_deployments(flow_filter=flows):
                if candidate.parameters.get("workspace", ".") in (str(self.root), flow_run.parameters["workspace"]):
                    return f"the deployment `{candidate.name}`" + ", with `restore` on" * (step.flow == "revert")
        return None

    def _emit_events(self, report: RunReport) -> None:
        """An event for each batch, and for each error of the run as a whole."""
        for batch in () if report.get("dry_run") else [*report.get("earlier", []), *report["batches"]]:
            source = batch["source"]
            resource = {"prefect.resource.id": f"rowcall.source.{source}", "prefect.resource.name": source}
            payload = {"batch_id": batch["batch_id"], "file": batch["file"], "mappings": batch["mappings"]}
            self._emit(f"rowcall.batch.{batch['status']}", resource, payload)
        for error in report.get("errors", []):
            self._emit(f"rowcall.{error['code']}", {"prefect.resource.id": f"prefect.flow-run.{flow_run.id}"}, error)

    def _emit(self, event: str, resource: dict[str, str], payload: dict[str, Any]) -> None:
        if (key := (event, repr(payload))) not in self._emitted:
            emit_event(event, resource, payload=payload)
            self._emitted.add(key)


def _flush() -> None:
    """Sends the events and log lines that Prefect has queued, as a run that is being stopped may die at any moment."""
    waiting = Thread(target=EventsWorker.instance().wait_until_empty, daemon=True)
    waiting.start()
    waiting.join(_FLUSH_SECONDS)
    APILogHandler().flush()
