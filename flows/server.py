"""Whether runs are tracked by a Prefect server. With none in sight, Prefect is not even imported."""

import logging
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

log = logging.getLogger("rowcall")

_ANSWER_SECONDS = 5


def silence_telemetry() -> None:
    """Prefect reads these when it is imported."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    for name in ("PREFECT_SERVER_ANALYTICS_ENABLED", "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"):
        os.environ.setdefault(name, "false")


def is_tracked() -> bool:
    if not _may_be_configured():
        return False
    silence_telemetry()
    from prefect import get_client
    from prefect.settings import get_current_settings

    if not get_current_settings().api.url:
        return False
    with get_client(httpx_settings={"timeout": _ANSWER_SECONDS}, sync_client=True) as client:
        if (error := client.api_healthcheck()) is not None:
            log.warning("The Prefect server does not answer (%s), so this run is not tracked", type(error).__name__)
    return error is None


def _may_be_configured() -> bool:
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
