"""The report as a Prefect deployment."""

import subprocess
import sys

import pytest

from tests.support.prefect_server import Server

CALLS = """
from rowcall.flows.prefect.deployments import wanted_deployments
from pathlib import Path
(report,) = (deployment.flow for deployment in wanted_deployments(Path.cwd()) if deployment.name == "report")
report(source="s", since="", out="vendor.html")
report(out="rowcall.yaml", return_state=True)
"""


@pytest.mark.slow
def test_the_flow_writes_the_page_and_shows_what_needs_attention(space, tmp_path):
    space.table({"id": "int"})
    space.load("id\n1\nSECRET\n")
    settings = (space.path / "rowcall.yaml").read_text()
    with Server(tmp_path / "prefect") as server:
        subprocess.run([sys.executable, "-c", CALLS], cwd=space.path, env=server.environment, check=True)
        refused, written = server.runs()
        (artifact,) = server.of_run("artifacts", written)
    assert (written["name"], written["state_name"]) == ("report s", "NeedsAttention")
    assert written["state"]["message"] == f"1 thing needs attention. Wrote {space.path / 'vendor.html'}"
    assert "| s | 1 rejection waits to be corrected" in artifact["data"]
    assert "is not a whole number" in (space.path / "vendor.html").read_text()
    assert (refused["state_name"], (space.path / "rowcall.yaml").read_text()) == ("Failed", settings)
