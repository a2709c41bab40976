"""`rowcall up`: a Prefect server on loopback unless one is configured, and a runner for the workspace's deployments."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
from prefect.runner import Runner
from prefect.settings import get_current_settings

from rowcall.connectors import PRIVATE_FOLDER
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.flows.prefect import connection, names
from rowcall.flows.prefect.deployments import Served, wanted_deployments
from rowcall.flows.prefect.server import local_server

_POLL_SECONDS = 2


class _Runner(Runner):
    """Prefect's runner, but it only notes a SIGTERM. Its own handler can lose one that comes while it starts."""

    is_asked_to_stop = False

    def handle_sigterm(self, *_: Any, **__: Any) -> None:
        if self.is_asked_to_stop:
            sys.exit(0)
        self.is_asked_to_stop = True

    async def stop_when_asked(self) -> None:
        while not (self.is_asked_to_stop and self.started):
            await asyncio.sleep(0.1)
        await self.astop()


def up(root: Path, port: int | None, on_ready: Callable[[dict[str, Any]], object]) -> None:
    """Serve the workspace's deployments until interrupted. `on_ready` gets their names and the server's addresses."""
    deployments, configured = wanted_deployments(root), get_current_settings().api.url
    with suppress(KeyboardInterrupt), _up_lock(root), _stopped_by_signals(), ExitStack() as stack:
        url = configured or stack.enter_context(local_server(root, port))
        stack.enter_context(connection.using(url))
        if not connection.answers():
            message = "The configured Prefect server does not answer. Check PREFECT_API_URL."
            raise RowcallError.of("prefect_unreachable", message)
        name = names.allowed(root.name)
        runner = _Runner(f"rowcall-{name}".replace(".", "-"), query_seconds=_POLL_SECONDS, pause_on_shutdown=False)
        # On a shared server, two workspaces must not take each other's deployments.
        served = Served(root, f"{name}-" if configured else "", runner)
        stack.callback(served.pause)
        asyncio.run(served.update(deployments))
        ui = get_current_settings().ui_url if configured else url.removesuffix("/api")
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, runner.handle_sigterm)
        on_ready({"ui": ui, "api": url, "deployments": served.names})
        asyncio.run(_serve(served, runner))


async def _serve(served: Served, runner: _Runner) -> None:
    helpers = [asyncio.create_task(work) for work in (served.follow_definitions(), runner.stop_when_asked())]
    try:
        await runner.start()
    finally:
        for task in helpers:
            task.cancel()


def _up_lock(root: Path) -> AbstractContextManager[object]:
    """Take the lock that allows one `rowcall up` for a workspace."""
    (root / PRIVATE_FOLDER).mkdir(mode=0o700, exist_ok=True)
    try:
        return filelock.FileLock(root / PRIVATE_FOLDER / "up.lock").acquire(timeout=0)
    except filelock.Timeout:
        raise UsageError.of("already_up", "`rowcall up` is already running for this workspace.") from None


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    """Stop in good order on SIGTERM, or when the terminal closes. It does nothing outside the main thread."""
    handlers: dict[int, Any] = {}
    if threading.current_thread() is threading.main_thread():
        handlers[signal.SIGTERM] = signal.default_int_handler
        # Under nohup it is ignored, and `up` is meant to outlive its terminal.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            handlers[signal.SIGHUP] = _on_hangup
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _on_hangup(*_: object) -> None:
    # The shell and the terminal may each send one, and the runner takes a second SIGTERM as an order to quit at once.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.raise_signal(signal.SIGTERM)
