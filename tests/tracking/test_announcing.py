"""Every committed batch is reported and alerted on once, by its own run or else by the next. No Prefect is needed."""

import logging
import os
import signal
import threading
import time

import pytest

import rowcall.flows.load
import rowcall.flows.revert
from tests import format_1
from tests.runs.test_crashes import interrupted
from tests.support.receiver import hooked, receiving

FIELDS = {"id": "string", "n": "int"}
LOADED = "1 file, 2 rows read: 1 rejected, 1 created."
# DuckDB looks for a signal between the steps of a query. This one has 200, and takes a minute.
MANY_STEPS = " union all ".join(f"select sum(hash(range + {n})) from range(200000000)" for n in range(200))
LONG_QUERIES = {"duckdb": f"create temp table sums as {MANY_STEPS}", "postgres": "select pg_sleep(30)"}


@pytest.fixture
def alerts():
    with receiving() as receiver:
        yield receiver


def prepare(space, alerts, **settings):
    space.settings(notify=alerts.url.replace("http://", "json://"), **settings)
    space.table(FIELDS, dataset={"adapters": [{"type": "csv"}]})
    space.write("inbox/a.csv", "id,n\n1,1\n2,x\n")
    return space


def heard(alerts):
    """Each alert's result, and its first line."""
    return [(alert["title"].partition(": ")[2], alert["message"].splitlines()[0]) for alert in alerts.heard]


def test_the_next_run_reports_for_one_that_was_killed(either, alerts):
    prepare(either, alerts, notify_on="failed")
    assert interrupted(either, "rowcall.tasks.outputs:CsvProjection.write", 1, "kill").wait() == -signal.SIGKILL
    assert "earlier" not in either.ingest(dry_run=True)
    either.apply()
    assert heard(alerts) == []

    code, printed, _ = either.command("ingest")
    told = f"An earlier run was cut short before it could report this. {LOADED}"
    assert (code, printed.splitlines()[0]) == (3, told)
    assert "`n` must be a whole number" in printed
    assert heard(alerts) == [("an earlier run was cut short", told)]
    assert either.ingest() == {"status": "completed", "batches": []}
    assert len(alerts.heard) == 1


@pytest.mark.slow
def test_rejections_that_the_next_run_mends_do_not_mark_it(space, alerts):
    prepare(space, alerts)
    interrupted(space, "rowcall.flows.load:load_batch", 1, "kill").wait()
    space.table({"id": "string", "n": "string"}, dataset={"schema_version": 2})
    report = space.replay()
    assert (report["status"], [batch["kind"] for batch in report["batches"]]) == ("completed", ["replay"])
    assert [batch["file"] for batch in report["earlier"]] == ["inbox/a.csv"]


class Terminated(BaseException):
    pass


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_inside_a_query_is_no_fault_and_says_what_was_committed(either, alerts, monkeypatch, caplog, number):
    def terminate(*_):
        raise Terminated

    def slowly(warehouse, *_):
        threading.Timer(0.3, os.kill, [os.getpid(), number]).start()
        warehouse.execute(LONG_QUERIES["postgres" if either.warehouse else "duckdb"])

    prepare(either, alerts)
    # A suite that runs in the background starts with SIGINT ignored.
    before = signal.signal(number, signal.default_int_handler if number == signal.SIGINT else terminate)
    monkeypatch.setattr("rowcall.tasks.outputs.write_analytics", slowly)
    started = time.monotonic()
    try:
        with pytest.raises((KeyboardInterrupt, Terminated)):
            either.ingest()
    finally:
        monkeypatch.undo()
        signal.signal(number, before)
    assert time.monotonic() - started < 25
    ((result, line),) = heard(alerts)
    assert (result, line.startswith(f"{LOADED} The run was stopped before its end.")) == ("failed", True)
    assert "a CSV file may be ahead of the analytics file" in line
    assert caplog.messages[-1].startswith(LOADED)
    assert either.ingest() == {"status": "completed", "batches": []}
    assert either.rows("select id from t") == [("1",)]


def fail_on_second_call(monkeypatch, module, name):
    original, calls = getattr(module, name), []

    def failing(*arguments):
        calls.append(original(*arguments))
        return calls[0] if len(calls) == 1 else 1 / 0

    monkeypatch.setattr(module, name, failing)


def test_a_crash_reports_the_files_before_it_and_none_that_was_rolled_back(space, alerts, monkeypatch):
    prepare(space, alerts).write("inbox/b.csv", "id,n\n3,3\n")
    fail_on_second_call(monkeypatch, rowcall.flows.load, "commit")
    code, _, logged = space.command("ingest")
    assert (code, f"warning: {LOADED} What it committed stays." in logged) == (1, True)
    assert heard(alerts)[0][1].startswith(f"{LOADED} Rowcall met a fault of its own (ZeroDivisionError")

    monkeypatch.undo()
    assert "earlier" not in space.ingest()
    fail_on_second_call(monkeypatch, rowcall.flows.revert, "commit")
    assert space.command("batches", "revert", *(batch["batch_id"] for batch in space.batches()))[0] == 1
    assert heard(alerts)[-1][1].startswith("Rowcall met a fault of its own")


def test_a_run_that_is_still_sending_is_not_taken_for_dead(space, alerts):
    prepare(space, alerts)
    meanwhile = []
    with receiving() as receiver:
        hooked(space, receiver, FIELDS)
        receiver.answer = lambda _: meanwhile.append(space.ingest()) or 422
        space.ingest()
    assert [report.get("earlier") for report in meanwhile] == [None]
    (load, first), (delivery, second) = heard(alerts)
    assert (load, delivery) == ("completed with rejections",) * 2
    assert (first, second) == (LOADED, "Webhook t/webhook: 0 delivered, 1 rejected, 0 waiting.")


def test_what_the_first_release_loaded_is_not_reported_again(space):
    assert "earlier" not in format_1.unpack(space).ingest()


def test_the_message_counts_each_row_once_and_the_reasons_left_out(space, alerts):
    names = [f"f{number}" for number in range(7)]
    prepare(space, alerts).dataset("t", {"id": "string"} | dict.fromkeys(names, "int"))
    space.dataset("u", {"id": "string"})
    space.mapping("ids", "u", {"id": "{{ msg.id }}"})
    space.source("t", "ids")
    rows = [",".join([str(row), *("x" if n == row else "1" for n in range(7))]) for row in range(8)]
    space.write("inbox/a.csv", "\n".join([",".join(["id", *names]), *rows, ""]))
    assert "2 more rows with other reasons." in space.command("ingest")[1]
    lines = alerts.heard[0]["message"].splitlines()
    assert lines[0] == "1 file, 8 rows read. t: 7 rejected, 1 created. ids: 8 created."
    assert (len(lines), lines[-1], "`" in "".join(lines)) == (7, "2 more rows with other reasons.", False)


def test_progress_counts_the_lines_that_repeat(space, noted_lines, caplog):
    space.table(FIELDS)
    lines = "id,n\n" + "".join(f"{number},1\n" for number in range(40))
    space.load(lines, "a.csv")
    caplog.set_level(logging.DEBUG, "rowcall")
    space.load(lines + "40,1\n", "b.csv")
    assert any("lines repeat the last file" in line for line in caplog.messages)
    assert [line for line in caplog.messages if line.endswith("rows read")][-1] == "inbox/b.csv: 41 rows read"
