"""The Prefect server that `rowcall up` starts. Run as a module, this is that server's process."""

import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rowcall.connectors import PRIVATE_FOLDER
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.flows.prefect import connection

_LOOPBACK, _USUAL_PORT = "127.0.0.1", 4200
_START_SECONDS, _STOP_SECONDS = 120, 15


def _free_port(wanted: int | None) -> int:
    for port in (_USUAL_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError, OverflowError), socket.create_server((_LOOPBACK, port)) as probe:
            return int(probe.getsockname()[1])
    raise UsageError.of("port_taken", f"Port {wanted} cannot be used. Name another with `--port`.")


@contextmanager
def local_server(root: Path, wanted_port: int | None) -> Iterator[str]:
    """Run a Prefect server on loopback inside a `with` block, and yield its API's address."""
    home, port = root / PRIVATE_FOLDER / "prefect", _free_port(wanted_port)
    home.mkdir(exist_ok=True)
    url = f"http://{_LOOPBACK}:{port}/api"
    command = [sys.executable, "-m", __name__, str(root / connection.SERVER_FILE)]
    command += ["server", "start", "--host", _LOOPBACK, "--port", str(port)]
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
            command,
            cwd=home,
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        _await_answer(process, url, home)
        (root / connection.SERVER_FILE).write_text(url, encoding="utf-8")
        yield url
    finally:
        (root / connection.SERVER_FILE).unlink(missing_ok=True)
        process.terminate()
        try:
            process.communicate(timeout=_STOP_SECONDS)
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


def _end_with_parent(address_file: Path) -> None:
    """Stops this process once its input closes, which it does however `rowcall up` ends."""
    os.read(sys.stdin.fileno(), 1)
    address_file.unlink(missing_ok=True)
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_STOP_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=[Path(sys.argv.pop(1))], daemon=True).start()
    runpy.run_module("prefect", run_name="__main__")
