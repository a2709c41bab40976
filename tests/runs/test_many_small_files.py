"""A run of many small files maps the later ones in a second process, with the same results."""

import logging
import os
import subprocess
import sys

import pytest

from rowcall.connectors.second_process import SecondProcess
from tests.support.prefect_server import until
from tests.support.space import subject


@pytest.fixture
def mapped_beside(space, caplog, monkeypatch):
    """Gives the names of the files that the second process has mapped."""
    monkeypatch.setattr("rowcall.flows.workers.usable_threads", lambda: 2)
    caplog.set_level(logging.DEBUG, "rowcall")
    space.dataset("t", {"id": "string", "n": "int"})
    space.mapping("m", "t", None, mdm_input_config=subject("p"))
    space.source("m")
    return lambda: sorted(record.args[0][6:] for record in caplog.records if "second process" in record.msg)


@pytest.fixture
def from_the_first_file(monkeypatch):
    monkeypatch.setattr("rowcall.flows.workers._STARTS_AT_FILE", 1)
    monkeypatch.setattr("rowcall.flows.workers._TAKES_OVER_AT_FILE", 1)


def after_each_call(monkeypatch, meddle):
    call = SecondProcess.call
    monkeypatch.setattr(SecondProcess, "call", lambda process, work: (call(process, work), meddle(process))[0])


def test_the_later_files_load_and_are_refused_as_the_first_are(space, mapped_beside, monkeypatch):
    # The second process must not take this for the standard library's.
    space.write("pickle.py", "raise SystemExit")
    monkeypatch.chdir(space.path)
    monkeypatch.setattr(sys, "path", [space.path, *sys.path])
    for name in "abcdefghijklm":
        space.write(f"inbox/{name}.csv", f"id,n,p\n{name},1,p1\nbad {name},x,p2\n")
    space.write("inbox/l.csv", "id,n,q\n1,1,1\n")
    batches = space.ingest()["batches"]
    assert {"k.csv", "m.csv"} <= set(mapped_beside()) <= {"i.csv", "j.csv", "k.csv", "m.csv"}
    assert [error["code"] for error in batches[11]["errors"]] == ["missing_column"]
    assert space.rows("select string_agg(id, '' order by id), count(distinct legal_entity_id) from t") == [
        ("abcdefghijkm", 1)
    ]
    assert space.rejected() == [(3, "invalid_int")] * 12


@pytest.mark.usefixtures("from_the_first_file")
def test_the_run_goes_on_if_the_second_process_is_lost(space, mapped_beside, monkeypatch):
    after_each_call(monkeypatch, lambda second: second._process and second._process.kill())
    for name in "abcd":
        space.write(f"inbox/{name}.csv", f"id,n,p\n{name},1,p1\n")
    assert space.ingest()["status"] == "completed"
    assert len(mapped_beside()) <= 2
    assert space.column("select id from t order by id") == list("abcd")


@pytest.mark.usefixtures("from_the_first_file")
def test_a_file_that_changes_while_it_is_mapped_there_is_refused(space, mapped_beside, monkeypatch):
    after_each_call(monkeypatch, lambda _: space.write("inbox/f.csv", "id,n,p\na,1,p1\nb,2,p2\n"))
    assert "file_changed" in space.refusal("id,n,p\na,1,p1\n")
    assert mapped_beside() == ["f.csv"]


def test_the_second_process_ends_with_a_run_that_is_killed(tmp_path):
    program = """if True:
        import functools, os, sys
        from rowcall.connectors.second_process import SecondProcess
        second = SecondProcess("os")
        print(second.call(functools.partial(os.open, sys.argv[1], os.O_WRONLY)), flush=True)
        input()
    """
    # A named pipe comes to its end when the process that holds it does.
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as held:
        command = [sys.executable, "-c", program, pipe]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
            assert int(run.stdout.readline()) > 2
            assert held.read() is None
            run.kill()
        until(lambda: held.read() == b"", seconds=30)
