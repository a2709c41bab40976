"""Tracked runs, on a real Prefect server."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from rowcall import Workspace
from tests.support.postgres import free_port
from tests.support.prefect_server import Server, eventually
from tests.support.receiver import receiving
from tests.support.space import subject
from tests.support.up import able_to_stall, define, stalled

pytestmark = pytest.mark.xdist_group("prefect")
PROGRESS_LINES = ("Blocks mapped", "s: file", "inbox/", "Writing the outputs")
STAGES = {"map", "read", "filter", "transform", "validate", "mdm", "resolve", "upsert", "commit", "outputs"}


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


@pytest.mark.slow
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
    events = {"event": {"prefix": ["rowcall."]}, "related": {"id": [f"prefect.flow-run.{run['id']}"]}}
    (event,) = eventually(lambda: server.post("events/filter", filter=events)["events"])
    assert (event["event"], event["payload"]["mappings"]) == (
        "rowcall.batch.completed_with_rejections",
        batch["mappings"],
    )
    assert [path.name for path in server.home.rglob("*") if path.is_file() and b"hush" in path.read_bytes()] == []


@pytest.mark.slow
def test_a_load_with_a_warning_has_a_state_of_its_own(space, server):
    space.table({"id": "string"})
    space.write("inbox/f.csv", "id,\n1,under no name\n")
    process = space.process("ingest", env=server.environment)
    process.communicate()
    assert (process.returncode, server.runs()[0]["state_name"]) == (0, "CompletedWithWarnings")


@pytest.mark.slow
def test_a_refused_file_and_wrong_definitions_fail_the_run(loaded, server):
    loaded.write("inbox/2026-03-01.csv", "id,n,pp\n1,1,hush\n")
    for expected_code, cause in ((1, "no column `p`"), (2, "Unknown key")):
        process = loaded.process("ingest", "--json", env=server.environment)
        printed, logged = process.communicate()
        run = server.runs()[0]
        assert (process.returncode, run["state_name"]) == (expected_code, "Failed")
        assert (cause in printed, "Traceback" in logged) == (True, False)
        assert cause.replace("`p`", "“p”") in run["state"]["message"]
        loaded.source("m", colour="red")
    eventually(lambda: server.events(run) == ["rowcall.unknown_key"])


@pytest.mark.slow
def test_a_users_flow_calls_the_flows_and_a_block_gets_the_alert(loaded, server):
    loaded.settings(notify="custom-webhook/team")
    with receiving() as listener:
        program = f"""
from prefect import flow
from prefect.blocks.notifications import CustomWebhookNotificationBlock as Hook
from rowcall.flows.tracked import ingest

Hook(name="team", url="http://127.0.0.1:{listener.server_port}", json_data=dict(text="{{{{body}}}}")).save("team")

@flow
def nightly():
    return ingest(workspace={str(loaded.path)!r})["batches"][0]["mappings"]["m"]["created"]

print(nightly())
"""
        done = subprocess.run([sys.executable, "-c", program], env=server.environment, capture_output=True, text=True)
    assert done.stdout == "1\n", done.stderr
    assert [alert["text"].splitlines()[0] for alert in listener.heard] == [
        "1 file, 3 rows read: 2 rejected, 1 created."
    ]


@pytest.mark.slow
def test_a_server_that_does_not_answer_does_not_stop_the_load(loaded):
    process = loaded.process("ingest", env=os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"})
    assert ("not tracked" in process.communicate()[1], process.returncode) == (True, 3)


def prefect_command(server, workspace, *arguments, **settings):
    command = [sys.executable, "-m", "prefect", "--no-prompt", *arguments]
    environment = able_to_stall(server.environment) | {"ROWCALL_WORKSPACE": str(workspace.path)} | settings
    return subprocess.Popen(
        command, env=environment, cwd=workspace.path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def deploy(server, workspace, *options):
    if not server.post("work_pools/filter"):
        server.post("work_pools/", name="rowcall", type="process")
    assert prefect_command(server, workspace, "deploy", "--all", *options).wait(120) == 0
    return {each["name"]: each["id"] for each in server.post("deployments/filter")}


@pytest.mark.slow
def test_the_repositorys_prefect_yaml_deploys_to_a_process_worker(loaded, server):
    deployments = deploy(server, loaded, "--prefect-file", Path(__file__).parents[2] / "prefect.yaml")
    assert deployments.keys() >= {"backfill", "ingest", "rebuild", "reload", "replay", "revert"}
    dates = {"source": "s", "start": "2026-03-01", "end": "2026-03-02"}
    started = server.post(f"deployments/{deployments['backfill']}/create_flow_run", parameters=dates)
    assert prefect_command(server, loaded, "worker", "start", "--pool", "rowcall", "--run-once").wait(120) == 0
    (run,) = server.runs(id={"any_": [started["id"]]})
    assert (run["name"], run["state_name"]) == ("backfill s 2026-03-01 2026-03-02", "CompletedWithRejections")


@pytest.mark.slow
def test_a_run_deployed_from_inits_prefect_yaml_outlasts_a_locked_warehouse(tmp_path, server):
    workspace = Workspace.init(tmp_path)
    workspace.rebuild()
    started = server.post(f"deployments/{deploy(server, workspace)['shop']}/create_flow_run")
    own = {"flow_run_id": {"any_": [started["id"]]}}
    with duckdb.connect(tmp_path / ".rowcall/warehouse.duckdb"):
        worker = prefect_command(server, workspace, "worker", "start", "--pool", "rowcall", "--run-once")
        eventually(lambda: any("Trying again" in log["message"] for log in server.post("logs/filter", logs=own)))
    assert worker.wait(120) == 0
    assert [run["state_name"] for run in server.runs(id={"any_": [started["id"]]})] == ["Completed"]
    assert workspace.sql("from orders").height > 0


@pytest.mark.slow
def test_a_worker_on_postgres_reports_and_alerts_after_a_cancel_a_kill_and_a_mistake(on_postgres, server):
    def start(name, **parameters):
        return server.post(f"deployments/{deployments[name]}/create_flow_run", parameters=parameters)

    def stall_on(day, rows):
        on_postgres.write(f"inbox/2026-03-{day}.csv", f"id,n,p\n{rows}")
        on_postgres.write("stall", "")
        return start("ingest"), stalled(on_postgres)

    define(on_postgres)
    deployments = deploy(server, on_postgres, "--prefect-file", Path(__file__).parents[2] / "prefect.yaml")
    with receiving() as alerts:
        on_postgres.settings(notify=alerts.url.replace("http://", "json://"))
        worker = prefect_command(
            server, on_postgres, "worker", "start", "--pool", "rowcall", PREFECT_WORKER_QUERY_SECONDS="1"
        )
        try:
            cancelled, _ = stall_on("01", "1,1,a\n2,x,b\n")
            server.post(f"flow_runs/{cancelled['id']}/set_state", state={"type": "CANCELLING"})
            assert server.ended(cancelled)["state_name"] == "Cancelled"
            killed, process_id = stall_on("02", "3,3,a\n4,x,b\n5,x,c\n")
            os.kill(process_id, signal.SIGKILL)
            assert server.ended(killed)["state_name"] == "Crashed"
            following = server.ended(start("ingest"))
            reversed_dates = server.ended(start("backfill", source="s", start="2026-03-02", end="2026-03-01"))
        finally:
            worker.terminate()
            worker.wait(60)
    earlier = "An earlier run was cut short before it could report this. 1 file, 3 rows read: 2 rejected, 1 created."
    assert (following["state_name"], following["state"]["message"]) == ("CompletedWithRejections", earlier)
    assert [alert["message"].splitlines()[0].partition(" What it")[0] for alert in alerts.heard] == [
        "1 file, 2 rows read: 1 rejected, 1 created. The run was stopped before its end.",
        earlier,
        "The first date must not be after the last.",
    ]
    assert "| R1 | inbox/2026-03-01.csv | 3 | validate | n |" in server.markdown(cancelled)["data"]
    assert "| R3 | inbox/2026-03-02.csv | 4 | validate | n |" in server.markdown(following)["data"]
    eventually(lambda: server.events(following) == ["rowcall.batch.completed_with_rejections"])
    eventually(lambda: server.events(reversed_dates) == ["rowcall.invalid_dates"])
    assert [line for run in (cancelled, reversed_dates) for line in server.log(run) if "Traceback" in line] == []
    assert on_postgres.column("select id from t order by id") == ["1", "3"]
