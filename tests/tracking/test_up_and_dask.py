"""`rowcall up`, alerts and Dask, on loopback."""

import os
import signal
import threading

import pytest
from distributed import LocalCluster

from tests.support.prefect_server import eventually
from tests.support.space import Space
from tests.support.up import define, submit

pytestmark = pytest.mark.slow

ON_ONE_WORKER = pytest.mark.xdist_group("up")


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
def test_a_backfill_is_started_from_the_form(up, page):
    page.goto(f"{up.ui}/deployments")
    page.get_by_role("link", name="backfill", exact=True).first.click()
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_text("Custom run").click()
    pick_date(page, "start", "1st")
    pick_date(page, "end", "2nd")
    run = up.ended(submit(page))
    assert (run["name"], run["state_name"]) == ("backfill s 2026-03-01 2026-03-02", "CompletedWithRejections")
    assert "no usable identifier" in up.roll_call(page, run).inner_text()
    if picture := os.environ.get("ROWCALL_SCREENSHOT"):
        page.screenshot(path=picture)


@ON_ONE_WORKER
def test_a_command_in_the_workspace_shows_up_there(up):
    assert up.space.process("rebuild").communicate()[0].startswith("Wrote")
    (run,) = up.api.runs(name={"any_": ["rebuild"]})
    assert (run["state_name"], run["state"]["message"]) == ("Completed", "Wrote t.csv, analytics.duckdb.")


@ON_ONE_WORKER
def test_a_scheduled_run_of_an_overdue_source_fails_and_alerts(up):
    run = up.finished("late")
    assert (run["auto_scheduled"], run["state_name"]) == (True, "Failed")
    assert "Nothing has arrived for “late”" in run["state"]["message"]
    alert = next(alert for alert in up.receiver.heard if "late" in alert["message"])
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
