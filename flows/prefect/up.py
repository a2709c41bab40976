"""`rowcall up`: a Prefect server on loopback unless one is configured, and a runner for the workspace's deployments."""

import asyncio
import inspect
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import filelock
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from pydantic import Field

from rowcall.connectors import PRIVATE_FOLDER
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import DefinitionError, RowcallError, UsageError
from rowcall.contracts.workspace.loading import Definitions
from rowcall.contracts.workspace.schedules import schedule_problems
from rowcall.flows import tracked
from rowcall.flows.prefect import connection

_LOOPBACK, _USUAL_PORT = "127.0.0.1", 4200
_DELIVERY_SCHEDULE = "*/5 * * * *"
_START_SECONDS, _STOP_SECONDS, _POLL_SECONDS = 120, 15, 2


def up(root: Path, port: int | None, on_ready: Callable[[dict[str, Any]], object]) -> None:
    """Serve the workspace's deployments until interrupted. `on_ready` gets their names and the server's addresses."""
    definitions, configured = load_definitions(root), get_current_settings().api.url
    if problems := schedule_problems(definitions):
        raise DefinitionError(*problems)
    # On a shared server, two workspaces must not take each other's deployments.
    deployments = list(_deployments(definitions, f"{root.name}-" if configured else ""))
    with suppress(KeyboardInterrupt), _up_lock(root), _interrupted_by_sigterm(), ExitStack() as stack:
        url = configured or stack.enter_context(_local_server(root, port))
        stack.enter_context(connection.using(url))
        if not connection.answers():
            message = "The configured Prefect server does not answer. Check PREFECT_API_URL."
            raise RowcallError.of("prefect_unreachable", message)
        runner = Runner(f"rowcall-{root.name}".replace(".", "-"), query_seconds=_POLL_SECONDS)
        for deployment in deployments:
            runner.add_deployment(deployment)
        ui = get_current_settings().ui_url if configured else url.removesuffix("/api")
        on_ready({"ui": ui, "api": url, "deployments": [deployment.name for deployment in deployments]})
        asyncio.run(runner.start())


def _deployments(definitions: Definitions, prefix: str) -> Iterator[Any]:
    """A deployment for each source, and for each other flow. That for deliver needs a webhook."""
    sources, workspace = definitions.sources, str(definitions.root)

    def deployment(flow: Any, name: str, choices: dict[str, list[str]], **options: Any) -> Any:
        options["parameters"] = {"workspace": workspace} | options.get("parameters", {})
        flow = _with_choices(flow, {"workspace": [workspace]} | choices)
        return flow.to_deployment(
            prefix + name, entrypoint_type=EntrypointType.MODULE_PATH, tags=["rowcall"], **options
        )

    for name, source in sources.items():
        schedule = Cron(source.schedule, timezone=definitions.settings.timezone) if source.schedule else None
        yield deployment(
            tracked.ingest, name, {}, parameters={"sources": [name]}, schedule=schedule, description=source.description
        )
    dated = [name for name, source in sources.items() if source.has_dated_paths or source.occurred_at]
    preset = {"source": dated[0]} if len(dated) == 1 else {}
    yield deployment(tracked.backfill, "backfill", {"source": dated}, parameters=preset)
    yield deployment(tracked.replay, "replay", {})
    yield deployment(tracked.revert, "revert", {})
    yield deployment(tracked.reload, "reload", {})
    yield deployment(tracked.rebuild, "rebuild", {})
    if any(dataset.webhooks for dataset in definitions.datasets.values()):
        yield deployment(tracked.deliver, "deliver", {}, schedule=Cron(_DELIVERY_SCHEDULE))


def _with_choices(flow: Any, choices: dict[str, list[Any]]) -> Any:
    """A copy of a flow whose parameters are limited to `choices`, both in Prefect's run form and on its server."""
    signature = inspect.signature(flow)
    parameters = [
        parameter.replace(annotation=Annotated[str, Field(json_schema_extra={"enum": choices[name]})])
        if choices.get(name)
        else parameter
        for name, parameter in signature.parameters.items()
    ]
    narrowed = flow.with_options()
    narrowed.__signature__ = signature.replace(parameters=parameters)
    return narrowed


def _up_lock(root: Path) -> AbstractContextManager[object]:
    """Take the lock that allows one `rowcall up` for a workspace."""
    (root / PRIVATE_FOLDER).mkdir(mode=0o700, exist_ok=True)
    try:
        return filelock.FileLock(root / PRIVATE_FOLDER / "up.lock").acquire(timeout=0)
    except filelock.Timeout:
        raise UsageError.of("already_up", "`rowcall up` is already running for this workspace.") from None


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C inside a `with` block. It does nothing outside the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _free_port(wanted: int | None) -> int:
    for port in (_USUAL_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError, OverflowError), socket.create_server((_LOOPBACK, port)) as probe:
            return int(probe.getsockname()[1])
    raise UsageError.of("port_taken", f"Port {wanted} cannot be used. Name another with `--port`.")


@contextmanager
def _local_server(root: Path, wanted_port: int | None) -> Iterator[str]:
    """Run a Prefect server on loopback inside a `with` block, and yield its API's address."""
    home, port = root / PRIVATE_FOLDER / "prefect", _free_port(wanted_port)
    home.mkdir(exist_ok=True)
    url = f"http://{_LOOPBACK}:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", _LOOPBACK, "--port", str(port)]
    settings = {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": url,
        "PREFECT_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default any web page that the user has open could call a server on loopback.
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url.removesuffix("/api"),
    }
    with (home / "server.log").open("wb") as output:
        # A new session keeps Ctrl-C from reaching the server, which the runner still needs to pause the schedules.
        process = subprocess.Popen(
            command, cwd=home, env=os.environ | settings, stdout=output, stderr=output, start_new_session=True
        )
    try:
        _await_answer(process, url, home)
        (root / connection.SERVER_FILE).write_text(url, encoding="utf-8")
        yield url
    finally:
        (root / connection.SERVER_FILE).unlink(missing_ok=True)
        process.terminate()
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def _await_answer(process: subprocess.Popen[bytes], url: str, home: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    with connection.using(url):
        while not connection.answers():
            if process.poll() is not None or time.monotonic() > deadline:
                message = f"The Prefect server did not start. See {home / 'server.log'}."
                raise RowcallError.of("prefect_unreachable", message)
            time.sleep(0.25)
