"""Finds the Prefect server that tracks runs. With none configured, Prefect is not even imported."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from rowcall.connectors import PRIVATE_FOLDER
from rowcall.contracts.errors import RowcallError

log = logging.getLogger("rowcall")

SERVER_FILE = f"{PRIVATE_FOLDER}/prefect-api"
"""Holds the address of the server that `rowcall up` started, while it runs."""
_ANSWER_SECONDS = 5


def silence_telemetry() -> None:
    """Switch off Prefect's telemetry. Call it before Prefect is imported, which is when these variables are read."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    for name in ("PREFECT_SERVER_ANALYTICS_ENABLED", "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"):
        os.environ.setdefault(name, "false")


@contextmanager
def tracking(root: Path) -> Iterator[bool]:
    """Point Prefect at the configured server, or this workspace's `rowcall up`, and yield whether it answers."""
    local_url = url = None
    with suppress(OSError):
        local_url = (root / SERVER_FILE).read_text(encoding="utf-8")
    if local_url or _may_be_configured():
        silence_telemetry()
        from prefect.settings import get_current_settings

        url = get_current_settings().api.url or local_url
    if url:
        with using(url):
            if answers():
                yield True
                return
        log.warning("The Prefect server does not answer, so this run is not tracked")
    yield False


def using(url: str) -> AbstractContextManager[object]:
    """Make `url` Prefect's server inside a `with` block."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    return temporary_settings({PREFECT_API_URL: url})


def answers() -> bool:
    """Whether the server is up. Raises if it refuses the credential, since later runs would fail the same way."""
    from prefect import get_client
    from prefect.exceptions import PrefectHTTPStatusError

    with get_client(httpx_settings={"timeout": _ANSWER_SECONDS}, sync_client=True) as client:
        failure = client.api_healthcheck()
        if failure is None:
            try:
                # The health check of a self-hosted server needs no credential.
                client.read_flows(limit=1)
            except Exception as error:
                failure = error
    if isinstance(failure, PrefectHTTPStatusError) and (status := failure.response.status_code) in (401, 403):
        advice = "Check PREFECT_API_AUTH_STRING, or for Prefect Cloud PREFECT_API_KEY."
        raise RowcallError.of("prefect_refused", f"The Prefect server refuses the credential (HTTP {status}). {advice}")
    return failure is None


def _may_be_configured() -> bool:
    """Whether any source of Prefect's settings may name a server. This avoids the slow import of Prefect."""
    if os.environ.get("PREFECT_API_URL") or "prefect" in sys.modules:
        return True
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml"))
    for path in (profiles, Path(".env"), Path("prefect.toml"), Path("pyproject.toml")):
        with suppress(OSError):
            pattern = rb"url" if path.name == "prefect.toml" else rb"PREFECT_API_URL|\[tool\.prefect"
            if re.search(pattern, path.read_bytes(), re.IGNORECASE):
                return True
    return False
