"""`rowcall up`, alerts and Dask, on loopback."""

import json
import os
import shutil
import signal
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from distributed import LocalCluster
from playwright.sync_api import expect, sync_playwright

from tests.postgres import free_port
from tests.prefect_server import Api, eventually
from tests.space import Space, subject

CHROMIUM = shutil.which("chromium")
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]


def define(space, **source):
    space.dataset("t", {"id": "string", "n": "int"})
    space.mapping("m", "t", None, mdm_input_config=subject("p"))
    space.source("m", path="inbox/{date}.csv", **source)


@contextmanager
def served(space):
    port = free_port()
    process, api = space.process("up", "--port", str(port)), Api(f"http://127.0.0.1:{port}/api")
    try:
        eventually(lambda: len(api.post("deployments/filter")) == 4, 120)
        yield api
    finally:
        process.terminate()
        logged = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in logged) == (0, False)


@pytest.fixture
def listener():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_backfill_is_started_from_the_form(space):
    define(space)
    space.write("inbox/2026-03-01.csv", "id,n,p\n1,1,a\n2,2,N/A\n3,x,c\n4,4,d\n")
    with served(space) as api, sync_playwright() as playwright:
        ui = api.url.removesuffix("/api")
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        # Now and then the form submits nothing, so it is filled in again until a run exists.
        for _ in range(4):
            page.goto(f"{ui}/deployments")
            page.get_by_role("link", name="backfill", exact=True).first.click()
            page.get_by_role("button", name="Run", exact=True).click()
            page.get_by_text("Custom run").click()
            page.get_by_role("tab", name="JSON").click()
            dates = {"source": "s", "start": "2026-03-01", "end": "2026-03-02", "workspace": str(space.path)}
            page.get_by_role("tabpanel").get_by_role("textbox").first.fill(json.dumps(dates))
            page.wait_for_timeout(2000)  # The editor hands its text to the form after a pause.
            page.get_by_role("button", name="Submit").click()
            page.wait_for_timeout(2000)
            page.wait_for_timeout(4000)
            if api.runs():
                break
        run, *_ = eventually(lambda: api.runs(state={"name": {"any_": ["CompletedWithRejections"]}}))
        (artifact,) = (each for each in api.of_run("artifacts", run) if each["type"] == "markdown")
        page.goto(f"{ui}/artifacts/artifact/{artifact['id']}")
        expect(page.get_by_text("no usable identifier").first).to_be_visible(timeout=30_000)
        if picture := os.environ.get("ROWCALL_SCREENSHOT"):
            page.screenshot(path=picture)


def test_a_scheduled_run_of_an_overdue_source_fails_and_alerts(space, listener):
    define(space, schedule="* * * * *", expect_every="1d")
    space.write("inbox/2020-03-01.csv", "id,n,p\n1,1,a\n")
    os.utime(space.path / "inbox/2020-03-01.csv", (1e9, 1e9))
    space.settings(notify=f"json://127.0.0.1:{listener.server_port}/hush")
    with served(space) as api:
        run = eventually(lambda: api.runs(state={"name": {"any_": ["Failed"]}}), 180)[0]
    assert run["auto_scheduled"]
    assert (listener.heard[0]["title"].endswith("failed"), listener.heard[0]["message"]) == (
        True,
        run["state"]["message"],
    )
    assert not any(b"/hush" in path.read_bytes() for path in (space.path / ".rowcall/prefect").glob("prefect.db*"))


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
