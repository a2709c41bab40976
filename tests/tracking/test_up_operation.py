"""What an operator sees and does under `rowcall up`, in a browser where it concerns a page."""

import fcntl
import os
import pty
import signal
import subprocess
import termios

import httpx
import jsonschema
import pytest

from tests.support.postgres import free_port
from tests.support.prefect_server import Api, eventually
from tests.support.space import COMMAND
from tests.support.up import define, stalled, submit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("up")]


def crons(up, name):
    return [schedule["schedule"]["cron"] for schedule in up.deployments()[name]["schedules"]]


def waiting_runs(up):
    return up.api.runs(state={"type": {"any_": ["SCHEDULED"]}})


def test_deployments_follow_the_definitions(up):
    up.space.source("m", name="late", path="late/*.csv")
    up.space.source("m", name="replay", path="other/*.csv", schedule="0 2 1 1 *")
    eventually(lambda: "ingest-replay" in up.deployments())
    assert (crons(up, "ingest-replay"), crons(up, "late")) == (["0 2 1 1 *"], [])
    assert "sources" not in up.deployments()["replay"]["parameters"]

    up.space.source("m", name="replay", path="other/*.csv", schedule="0 3 1 1 *")
    eventually(lambda: crons(up, "ingest-replay") == ["0 3 1 1 *"])
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}
    run = up.api.post(f"deployments/{up.deployment_id('ingest-replay')}/create_flow_run", state=later)
    assert run["id"] in [waiting["id"] for waiting in waiting_runs(up)]

    (up.space.path / "sources/replay.yaml").unlink()
    eventually(lambda: "ingest-replay" not in up.deployments())
    eventually(lambda: not waiting_runs(up))


def test_every_form_has_one_type_for_a_field_and_takes_its_own_defaults(up):
    for deployment in up.deployments().values():
        for field in deployment["parameter_openapi_schema"]["properties"].values():
            assert isinstance(field.get("type"), str), field
            if "default" in field and field["title"] != "workspace":
                jsonschema.validate(field["default"], field)


def test_a_cancelled_run_says_what_it_committed_and_lists_its_rejections(up, page):
    names = [f"f{number}" for number in range(9)]
    up.space.dataset("wide", {"id": "string"} | {name: {"type": "int", "sensitivity": "restricted"} for name in names})
    up.space.source("wide", name="wide", path="wide/*.csv")
    # The first reason alone would fill the table.
    wrong = [0] * 60 + list(range(1, 9)) + [None]
    rows = (",".join([f"k{row}", *("hush" if n == at else "1" for n in range(9))]) for row, at in enumerate(wrong))
    up.space.write("wide/a.csv", "\n".join([",".join(["id", *names]), *rows, ""]))
    up.deployment_id("wide")
    up.space.write("stall", "")
    run = up.start("wide")
    stalled(up.space)
    up.api.post(f"flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
    assert up.ended(run)["state_name"] == "Cancelled"

    page.goto(f"{up.ui}/runs/flow-run/{run['id']}")
    page.get_by_text("1 file, 69 rows read: 68 rejected, 1 created. What it committed stays.").wait_for()
    assert [line for line in up.api.log(run) if "fault" in line or "Traceback" in line] == []
    events = ["rowcall.batch.completed_with_rejections", "rowcall.interrupted", "rowcall.outputs_behind"]
    eventually(lambda: up.api.events(run) == events)
    assert "68 rejected" in up.receiver.heard[-1]["message"]

    roll_call = up.roll_call(page, run)
    text = roll_call.inner_text()
    assert "a CSV file may be ahead of the analytics file" in text
    assert "4 more rows with other reasons" in text
    assert "These are 50 of 68, the first for each reason. 18 left out." in text
    assert "After fixing a definition: the deployment replay, or rowcall rejects replay" in text
    assert ("`" in text, "hush" in text) == (False, False)
    headings, *listed = (row.split("\t") for row in roll_call.locator("table").last.locator("tr").all_inner_texts())
    last = up.space.rejections(source="wide")[-1]
    assert headings == ["id", "file", "line", "stage", "field", "reason"]
    assert listed[-1][:5] == [last["id"], "wide/a.csv", "69", "validate", "f8"]
    assert (len(listed), {row[4] for row in listed}) == (50, set(names))


def test_the_replay_form_offers_the_stages(up, page):
    page.goto(f"{up.ui}/deployments/deployment/{up.deployment_id('replay')}/run")
    page.get_by_role("button", name="Select stage").click()
    page.get_by_role("option", name="enrich").click()
    assert "None" not in page.locator("form").inner_text()
    page.get_by_role("switch", name="dry_run").click()
    run = up.ended(submit(page))
    assert run["parameters"]["stage"] == "enrich"
    assert run["state"]["message"] == "Dry run, so nothing was written. Nothing was loaded."


def test_retry_counts_afresh_and_a_failure_logs_no_traceback(up, page):
    up.space.write("inbox/2026-04-01.csv", "id,n,p\n11,x,a\n")
    up.space.write("inbox/2026-04-02.csv", "id,n,p\n12,1,a\n")
    up.space.write("inbox/2026-04-03.csv", "id,n,pp\n13,1,a\n")
    run = up.ended(up.start("backfill", source="s", start="2026-04-01", end="2026-04-03"))
    assert run["state"]["message"].startswith("2 files, 2 rows read: 1 rejected, 1 created.")
    assert "Retry in this run's menu" in up.roll_call(page, run).inner_text()

    up.space.write("inbox/2026-04-01.csv", "id,n,p\n11,1,a\n")
    up.space.write("inbox/2026-04-03.csv", "id,n,p\n13,1,a\n")
    page.goto(f"{up.ui}/runs/flow-run/{run['id']}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Retry").click()
    page.get_by_role("alertdialog").or_(page.get_by_role("dialog")).get_by_role("button", name="Retry").click()
    eventually(lambda: up.api.runs(id={"any_": [run["id"]]})[0]["run_count"] == 2, 180)
    state = up.ended(run)["state"]
    assert (state["name"], state["message"]) == ("Completed", "3 files, 3 rows read: 2 created, 1 unchanged.")
    assert [line for line in up.api.log(run) if "Traceback" in line or "`" in line] == []


def is_gone(api):
    try:
        return not api.is_up()
    except httpx.ConnectError:
        return True


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY)
    # A suite under nohup would hand on its deafness to a closed terminal.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.mark.parametrize("is_killed", [False, True], ids=["terminal_closed", "killed"])
def test_the_server_ends_with_up(space, is_killed):
    define(space)
    port, (terminal, screen) = free_port(), pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "up", "--port", str(port), "-C", space.path],
        **dict.fromkeys(("stdin", "stdout", "stderr"), screen),
        start_new_session=True,
        preexec_fn=take_terminal,
    )
    try:
        os.close(screen)
        api = Api(f"http://127.0.0.1:{port}/api")
        with os.fdopen(terminal) as printed:
            assert any(line.startswith("Stop with") for line in printed)
            assert api.is_up()
            if is_killed:
                process.kill()
        assert process.wait(60) == (-9 if is_killed else 0)
        eventually(lambda: is_gone(api))
        assert not (space.path / ".rowcall/prefect-api").exists()
    finally:
        process.kill()
