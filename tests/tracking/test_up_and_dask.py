"""`rowcall up`, alerts and Dask, on loopback."""

import os
import shutil
import signal
import threading
from typing import NamedTuple

import pytest
from distributed import LocalCluster
from playwright.sync_api import sync_playwright

from tests.support.postgres import free_port
from tests.support.prefect_server import Api, eventually
from tests.support.receiver import Receiver, receiving
from tests.support.space import Space, subject

pytestmark = pytest.mark.slow

ON_ONE_WORKER = pytest.mark.xdist_group("up")
CHROMIUM = shutil.which("chromium")
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]


def define(space, **source):
    space.dataset("t", {"id": "string", "n": "int"})
    space.mapping("m", "t", None, mdm_input_config=subject("p"))
    space.source("m", path="inbox/{date}.csv", **source)


class Up(NamedTuple):
    space: Space
    api: Api
    receiver: Receiver

    def deployment_id(self, name):
        (found,) = (each["id"] for each in self.api.post("deployments/filter") if each["name"] == name)
        return found

    def start(self, deployment, **parameters):
        self.api.post(f"deployments/{self.deployment_id(deployment)}/create_flow_run", parameters=parameters)

    def finished(self, deployment):
        ended, ids = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}, [self.deployment_id(deployment)]
        return eventually(lambda: self.api.runs(deployment_id={"any_": ids}, state=ended), 180)[-1]


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    """One `rowcall up` for all these tests, so that its schedule comes due while the others run."""
    space, port = Space(tmp_path_factory.mktemp("up")), free_port()
    define(space)
    space.write("inbox/2026-03-01.csv", "id,n,p\n1,1,a\n2,2,N/A\n3,x,c\n4,4,d\n")
    space.dataset("stock", {"id": "string", "shop": "string"})
    space.source("stock", name="counts", path="counts/*.csv")
    space.write("counts/1.csv", "id,shop\nA,north\nA,south\n")
    space.write("counts/2.csv", "id,shop\nB,north\n")
    space.ingest("counts")
    space.source("m", name="late", path="late/*.csv", schedule="* * * * *", expect_every="1d")
    with receiving() as receiver:
        space.settings(notify=f"json://127.0.0.1:{receiver.server_port}/hush", notify_on="failed")
        process, api = space.process("up", "--port", str(port)), Api(f"http://127.0.0.1:{port}/api")
        try:
            assert process.stdout.readline().startswith("Serving")
            yield Up(space, api, receiver)
        finally:
            process.terminate()
            logged = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in logged) == (0, False)


def pick_date(page, parameter, day):
    button, calendar = page.get_by_role("button", name=parameter, exact=True), page.get_by_role("dialog")
    button.click()
    calendar.get_by_role("combobox", name="year").select_option("2026")
    calendar.get_by_role("combobox", name="month").select_option("2")
    calendar.get_by_role("button", name=f"March {day}, 2026").click()
    page.keyboard.press("Escape")
    calendar.wait_for(state="detached")
    assert button.inner_text() == f"March {day}, 2026"


@ON_ONE_WORKER
@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_backfill_is_started_from_the_form(up):
    ui = up.api.url.removesuffix("/api")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.set_default_timeout(90_000)
        page.goto(f"{ui}/deployments")
        page.get_by_role("link", name="backfill", exact=True).first.click()
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_text("Custom run").click()
        pick_date(page, "start", "1st")
        pick_date(page, "end", "2nd")
        with page.expect_response("**/create_flow_run") as submitted:
            page.get_by_role("button", name="Submit").click()
        assert submitted.value.ok, submitted.value.text()
        run = up.finished("backfill")
        assert (run["name"], run["state_name"]) == ("backfill s 2026-03-01 2026-03-02", "CompletedWithRejections")
        (artifact,) = (each for each in up.api.of_run("artifacts", run) if each["type"] == "markdown")
        page.goto(f"{ui}/artifacts/artifact/{artifact['id']}")
        page.get_by_text("no usable identifier").first.wait_for()
        if picture := os.environ.get("ROWCALL_SCREENSHOT"):
            page.screenshot(path=picture)


@ON_ONE_WORKER
def test_a_command_in_the_workspace_shows_up_there(up):
    assert up.space.process("rebuild").communicate()[0].startswith("Wrote")
    assert [run["state_name"] for run in up.api.runs(name={"any_": ["rebuild"]})] == ["Completed"]


@ON_ONE_WORKER
def test_a_scheduled_run_of_an_overdue_source_fails_and_alerts(up):
    run = up.finished("late")
    assert (run["auto_scheduled"], run["state_name"]) == (True, "Failed")
    assert "Nothing has arrived for `late`" in run["state"]["message"]
    alert = up.receiver.heard[0]
    assert (alert["title"].endswith("failed"), alert["message"]) == (True, run["state"]["message"])
    assert not any(b"/hush" in path.read_bytes() for path in (up.space.path / ".rowcall/prefect").glob("prefect.db*"))


@ON_ONE_WORKER
def test_a_file_is_reverted_and_a_dataset_reloaded_by_their_deployments(up):
    up.finished("late")  # Its first run must not meet the changed key.
    wrong = up.space.batches(source="counts")[-1]["batch_id"][:8]
    up.start("revert", ids=[wrong])
    reverted = up.finished("revert")
    assert (reverted["name"], reverted["state_name"]) == (f"revert {wrong}", "Completed")
    assert up.space.rows("select id, shop from stock") == [("A", "south")]
    up.space.dataset("stock", {"id": "string", "shop": "string"}, key=("id", "shop"))
    up.start("reload", datasets=["stock"])
    reloaded = up.finished("reload")
    assert (reloaded["name"], reloaded["state_name"]) == ("reload stock", "Completed")
    assert up.space.rows("select id, shop from stock order by shop") == [("A", "north"), ("A", "south")]


def test_a_backfill_on_dask_equals_a_local_one_though_a_worker_dies(tmp_path):
    def backfill(name, **settings):
        space = Space(tmp_path / name)
        define(space)
        space.settings(**settings)
        for day in range(1, 31):
            rows = (f"{key},{'x' if key == day else key * day},p{key % 7}\n" for key in range(day, day + 50))
            space.write(f"inbox/2026-03-{day:02}.csv", "id,n,p\n" + "".join(rows))
        assert space.command("backfill", "s", "--from", "2026-03-01", "--to", "2026-03-30")[0] == 3
        family = "min(id) over (partition by legal_entity_id)"
        return space.rows(f"select id, n, {family} from t order by id"), space.rejected("file", "line", "code")

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options) as cluster:
        victim = next(iter(cluster.workers.values())).process.process

        def kill_midway():
            eventually(lambda: cluster.scheduler.n_tasks > 10)
            os.kill(victim.pid, signal.SIGKILL)

        killer = threading.Thread(target=kill_midway)
        killer.start()
        remote = backfill("remote", dask=cluster.scheduler_address)
        killer.join()
        assert eventually(lambda: not victim.is_alive())
    assert remote == backfill("local")
