"""A run with `settle` waits for files that may still be being written."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from rowcall.flows import settling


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
