"""A run with `settle` waits for files that may still be being written."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rowcall.flows import settling


@pytest.mark.slow
def test_a_run_waits_for_a_file_that_is_still_written_and_holds_up_no_other_run(space, caplog):
    space.table({"id": "string"}, path="inbox/*.csv", settle="3s", expect_every="1d")
    space.write("inbox/f.csv", "id\na\n")
    caplog.set_level(logging.INFO, "rowcall")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(space.ingest, settle=True)
        while "for inbox/f.csv to settle" not in caplog.text and not waiting.done():
            time.sleep(0.01)
        space.write("inbox/f.csv", "id\na\nb\n")
        assert space.discard() == {"discarded": 0}
    assert (waiting.result()["status"], space.column("select id from t order by 1")) == ("completed", ["a", "b"])


def test_a_file_that_never_settles_fails_the_run(space, monkeypatch):
    monkeypatch.setattr(settling, "PATIENCE", timedelta(hours=-1))
    space.table({"id": "string"}, path="inbox/*.csv", settle="1h", expect_every="1d")
    space.write("inbox/f.csv", "id\na\n")
    report = space.ingest(settle=True)
    assert (report["batches"], [error["code"] for error in report["errors"]]) == ([], ["file_unsettled"])


def test_a_file_that_comes_during_the_run_is_reported_as_waiting(space, monkeypatch):
    space.table({"id": "string"}, path="inbox/*.csv", settle="1h", expect_every="1d")
    monkeypatch.setattr("rowcall.flows.run.remove_abandoned", lambda: space.write("inbox/f.csv", "id\na\n"))
    message = "inbox/f.csv waits for the next run, since it changed after this one began."
    waiting = {"source": "s", "file": "inbox/f.csv", "code": "file_unsettled", "message": message}
    assert space.ingest(settle=True) == {"status": "completed", "batches": [], "waiting": [waiting]}


def test_a_source_whose_files_wait_is_neither_idle_nor_overdue(space):
    space.table({"id": "string"}, path="inbox/{date}.csv", trailer={"match": "^TRL"}, settle="1h", expect_every="1d")
    for day in range(1, 23):
        space.write(f"inbox/2026-03-{day:02}.csv", "id\na\n")
    for command in (["ingest"], ["backfill", "s", "--from", "2026-03-01", "--to", "2026-03-31"]):
        code, printed, logged = space.command(*command)
        lines = printed.splitlines()
        assert (code, "nothing" in (printed + logged).lower()) == (0, False)
        assert lines[0] == "inbox/2026-03-01.csv waits for the next run, since it has no trailer yet."
        assert lines[20] == "And 2 more waiting files."
