"""A real Prefect server on loopback."""

import os
import ssl
import subprocess
import sys
import time
from contextlib import suppress

import httpx

from tests.support.postgres import free_port

# The server is plain HTTP, and loading the certificates for each probe would take longer than its answer.
_DIRECT = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def until(probe, seconds=90):
    """The probe's first answer that is not empty."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if answer := probe():
            return answer
        time.sleep(0.25)
    raise TimeoutError("the probe never answered")


def eventually(probe, seconds=90):
    """As `until`, for a server that may not be up yet."""

    def patiently():
        with suppress(httpx.TransportError):
            return probe()

    return until(patiently, seconds)


class Api:
    def __init__(self, url):
        self.url = url

    def post(self, path, **body):
        def answer():
            # On SQLite, the server says 503 while its database is busy. Prefect's own client asks again too.
            response = httpx.post(f"{self.url}/{path}", json=body, **_DIRECT, timeout=60)
            return response.status_code != 503 and response

        return until(answer).raise_for_status().json()

    def is_up(self):
        return httpx.get(f"{self.url}/health", **_DIRECT).is_success

    def runs(self, **flow_runs):
        return self.post("flow_runs/filter", sort="START_TIME_DESC", flow_runs=flow_runs)

    def of_run(self, kind, run):
        return self.post(f"{kind}/filter", flow_runs={"id": {"any_": [run["id"]]}})

    def ended(self, run):
        types = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}
        return eventually(lambda: self.runs(id={"any_": [run["id"]]}, state=types), 180)[0]

    def log(self, run):
        return [line["message"] for line in self.post("logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})]

    def events(self, run):
        """The names of Rowcall's events in a run."""
        about = {"event": {"prefix": ["rowcall."]}, "any_resource": {"id": [f"prefect.flow-run.{run['id']}"]}}
        return sorted(event["event"] for event in self.post("events/filter", filter=about)["events"])

    def markdown(self, run):
        return next(artifact for artifact in self.of_run("artifacts", run) if artifact["type"] == "markdown")


class Server(Api):
    def __init__(self, home, **settings):
        self.home, self.port = home, free_port()
        super().__init__(f"http://127.0.0.1:{self.port}/api")
        self.environment = os.environ | {"PREFECT_HOME": str(home), "PREFECT_API_URL": self.url} | settings

    def __enter__(self):
        command = [
            sys.executable,
            "-m",
            "prefect",
            "server",
            "start",
            "--host",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--no-ui",
        ]
        self.process = subprocess.Popen(
            command, env=self.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        eventually(self.is_up)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
