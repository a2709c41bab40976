"""Tracked runs, on a real Prefect server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.postgres import free_port
from tests.prefect_server import Server, eventually
from tests.space import subject

pytestmark = pytest.mark.xdist_group("prefect")
PROGRESS_LINES = ("s: file", "inbox/", "Writing the outputs")
STAGES = {"read", "filter", "transform", "validate", "mdm", "resolve", "upsert", "commit", "outputs"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("prefect")) as running:
        yield running


@pytest.fixture
def loaded(space):
    space.dataset("t", {"id": "string", "n": {"type": "int", "sensitivity": "restricted"}})
    space.mapping("m", "t", None, mdm_input_config=subject("p"))
    space.source("m", path="inbox/{date}.csv")
    space.write("inbox/2026-03-01.csv", "id,n,p\n1,1,hush1\n2,2,N/A\n3,hush2,hush3\n")
    return space


def test_a_load_is_a_flow_run_with_its_stages(loaded, server):
    process = loaded.process("ingest", "--json", env=server.environment)
    printed, logged = process.communicate()
    (batch,) = json.loads(printed)["batches"]
    run = server.runs()[0]
    assert (process.returncode, run["state_name"], run["id"]) == (3, "CompletedWithRejections", batch["run_id"])
    assert [line for line in logged.splitlines() if not line.startswith(PROGRESS_LINES)] == []
    eventually(
        lambda: (
            {task["name"].split()[0] for task in server.of_run("task_runs", run) if task["state_name"] == "Completed"}
            == STAGES
        )
    )
    (artifact,) = server.of_run("artifacts", run)
    assert all(
        part in artifact["data"] for part in ("no usable identifier", "2026-03-01.csv:3", "rowcall rejects replay")
    )
    assert [path.name for path in server.home.rglob("*") if path.is_file() and b"hush" in path.read_bytes()] == []


def test_a_refused_file_and_wrong_definitions_fail_the_run(loaded, server):
    loaded.write("inbox/2026-03-01.csv", "id,n,pp\n1,1,hush\n")
    for expected_code, cause in ((1, "no column `p`"), (2, "Unknown key")):
        process = loaded.process("ingest", "--json", env=server.environment)
        printed, logged = process.communicate()
        run = server.runs()[0]
        assert (process.returncode, run["state_name"]) == (expected_code, "Failed")
        assert (cause in printed, cause in run["state"]["message"], "Traceback" in logged) == (True, True, False)
        loaded.source("m", colour="red")


def test_the_flows_can_be_called_from_a_users_flow(loaded, server):
    program = f"""
from prefect import flow
from rowcall.flows.tracked import ingest

@flow
def nightly():
    return ingest(workspace={str(loaded.path)!r})["batches"][0]["mappings"]["m"]["created"]

print(nightly())
"""
    assert (
        subprocess.run([sys.executable, "-c", program], env=server.environment, capture_output=True, text=True).stdout
        == "1\n"
    )


def test_a_server_that_does_not_answer_does_not_stop_the_load(loaded):
    process = loaded.process("ingest", env=os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"})
    assert ("not tracked" in process.communicate()[1], process.returncode) == (True, 3)


def test_prefect_yaml_deploys_to_a_process_worker(loaded, server):
    server.post("work_pools/", name="rowcall", type="process")
    environment = server.environment | {"ROWCALL_WORKSPACE": str(loaded.path)}

    def prefect(*arguments):
        command = [sys.executable, "-m", "prefect", "--no-prompt", *arguments]
        subprocess.run(command, env=environment, cwd=loaded.path, check=True, capture_output=True, timeout=120)

    prefect("deploy", "--all", "--prefect-file", Path(__file__).parents[1] / "prefect.yaml")
    deployments = {each["name"]: each["id"] for each in server.post("deployments/filter")}
    assert sorted(deployments) == ["backfill", "ingest", "rebuild", "replay"]
    server.post(
        f"deployments/{deployments['backfill']}/create_flow_run",
        parameters={"source": "s", "start": "2026-03-01", "end": "2026-03-02"},
    )
    prefect("worker", "start", "--pool", "rowcall", "--run-once")
    assert [(run["name"], run["state_name"]) for run in server.runs()[:1]] == [
        ("backfill s 2026-03-01 2026-03-02", "CompletedWithRejections")
    ]
