"""The deployments that `rowcall up` serves, kept in step with the workspace's definitions."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterTags
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import DefinitionError, RowcallError
from rowcall.contracts.interfaces import TYPES_FOLDER
from rowcall.contracts.workspace.loading import SETTINGS_FILE, YAML_FOLDERS, Definitions
from rowcall.contracts.workspace.schedules import schedule_problems
from rowcall.flows import tracked
from rowcall.flows.prefect import names
from rowcall.flows.prefect.forms import with_choices
from rowcall.tasks.stage import unexpected

log = logging.getLogger("rowcall")

_TAG = "rowcall"
_DELIVERY_SCHEDULE = "*/5 * * * *"
_WATCH_SECONDS = 2
_RETRY_SECONDS = 8


@dataclass(frozen=True)
class Deployment:
    """All that the definitions decide of a deployment, so that two which are equal need no update."""

    name: str
    flow: Any
    parameters: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, list[str]] = field(default_factory=dict)
    cron: str | None = None
    timezone: str | None = None
    description: str | None = None


def wanted_deployments(root: Path) -> list[Deployment]:
    """Reads the definitions, and raises if they or their schedules are wrong."""
    definitions = load_definitions(root)
    if problems := schedule_problems(definitions):
        raise DefinitionError(*problems)
    return list(_deployments(definitions))


def _deployments(definitions: Definitions) -> Iterator[Deployment]:
    """A deployment for each source, and for each other flow. That for deliver needs a webhook."""
    sources, zone = definitions.sources, definitions.settings.timezone
    for source, name in names.source_deployments(sources).items():
        schedule, description = sources[source].schedule, sources[source].description
        yield Deployment(name, tracked.ingest, {"sources": [source]}, {}, schedule, zone, description)
    dated = [name for name, source in sources.items() if source.has_dated_paths or source.occurred_at]
    yield Deployment("backfill", tracked.backfill, {"source": dated[0]} if len(dated) == 1 else {}, {"source": dated})
    yield Deployment("replay", tracked.replay)
    yield Deployment("revert", tracked.revert)
    yield Deployment("reload", tracked.reload)
    yield Deployment("rebuild", tracked.rebuild)
    yield Deployment("report", tracked.report)
    if any(dataset.webhooks for dataset in definitions.served.values()):
        yield Deployment("deliver", tracked.deliver, cron=_DELIVERY_SCHEDULE)


@dataclass
class Served:
    """The deployments that a runner serves. `prefix` begins each name."""

    root: Path
    prefix: str
    runner: Runner
    _served: dict[UUID, Deployment] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [self.prefix + deployment.name for deployment in self._served.values()]

    async def update(self, wanted: list[Deployment]) -> None:
        """Leaves alone each one that has not changed, so that a pause made in the UI lasts."""
        unchanged = {deployment.name: key for key, deployment in self._served.items() if deployment in wanted}
        served = {}
        for deployment in wanted:
            key = unchanged.get(deployment.name) or await self.runner.aadd_deployment(await self._built(deployment))
            served[key] = deployment
        self._served = served
        await self._delete_others()

    async def _built(self, deployment: Deployment) -> Any:
        workspace = str(self.root)
        return await with_choices(deployment.flow, {"workspace": [workspace]} | deployment.choices).ato_deployment(
            self.prefix + deployment.name,
            entrypoint_type=EntrypointType.MODULE_PATH,
            tags=[_TAG],
            parameters={"workspace": workspace} | deployment.parameters,
            schedules=[Cron(deployment.cron, timezone=deployment.timezone)] if deployment.cron else [],
            description=deployment.description,
        )

    async def _delete_others(self) -> None:
        """Deletes what an `up` of this workspace served and the definitions lack. Its waiting runs go with it."""
        async with get_client() as client:
            tagged, offset, gone = DeploymentFilter(tags=DeploymentFilterTags(all_=[_TAG])), 0, []
            while page := await client.read_deployments(deployment_filter=tagged, offset=offset):
                offset += len(page)
                gone += [stored.id for stored in page if stored.id not in self._served and self._is_own(stored)]
            for key in gone:
                with suppress(ObjectNotFound):
                    await client.delete_deployment(key)

    def _is_own(self, stored: Any) -> bool:
        """Only `up` makes a form whose one choice of workspace is this folder, unless the server is its alone."""
        workspaces = (stored.parameter_openapi_schema or {}).get("properties", {}).get("workspace", {}).get("enum")
        return not stored.work_pool_name and bool(workspaces) and (not self.prefix or workspaces == [str(self.root)])

    async def follow_definitions(self) -> None:
        """Updates the deployments after each edit, until it is cancelled."""
        seen, warned = None, None
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            before = list(self._served.values())
            try:
                if (edits := _edits(self.root)) != seen:
                    await self.update(await asyncio.to_thread(wanted_deployments, self.root))
                seen, warned = edits, None
            except Exception as error:
                if (reason := _reason(error)) != warned:
                    log.warning("The deployments stay as they are for now. %s", warned := reason)
                seen = None
                await asyncio.sleep(_RETRY_SECONDS)
            if before != list(self._served.values()):
                log.info("The definitions have changed. Serving %s.", ", ".join(self.names))

    def pause(self) -> None:
        """Stops the schedules, so that no runs pile up as late. The runner would try the deleted deployments too."""
        with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
            for key in self._served:
                with suppress(ObjectNotFound):
                    client.pause_deployment(key)


def _edits(root: Path) -> dict[Path, tuple[int, int]]:
    """The time and size of each file that bears on a deployment. It is far cheaper than reading the definitions."""
    edits, folders = {}, (*YAML_FOLDERS, TYPES_FOLDER)
    for path in (root / SETTINGS_FILE, *(path for folder in folders for path in (root / folder).glob("*"))):
        with suppress(FileNotFoundError):
            status = path.stat()
            edits[path] = status.st_mtime_ns, status.st_size
    return edits


def _reason(error: Exception) -> str:
    if isinstance(error, httpx.HTTPError):
        return "The Prefect server did not take them."
    return str(error if isinstance(error, RowcallError) else unexpected(error))
