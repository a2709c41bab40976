"""On Postgres, loads of different sources go side by side, and leave what they would have left in turn."""

import logging
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import psycopg
import pytest

from rowcall import WarehouseError
from rowcall.flows import ingest, load
from rowcall.flows.file import FileMapper
from tests.support import agents
from tests.support.model_server import model_server, shouted
from tests.support.postgres import query
from tests.support.receiver import receiving
from tests.support.remote_servers import web_server
from tests.support.space import Space, nonzero, subject

pytestmark = pytest.mark.slow


def declare(space, sources="ab", **options):
    """Sources that all write the dataset `t`, about subjects known by `p` and `q`."""
    space.dataset("t", {"id": "string", "v": "int"}, adapters=[{"type": "csv"}])
    space.mapping("m", "t", None, mdm_input_config=subject("p", "q"))
    for name in sources:
        space.source("m", name=name, path=f"inbox/{name}/{{date}}.csv", **options)
    return space


def drop(space, source, day, *lines):
    space.write(f"inbox/{source}/2026-03-{day:02}.csv", "\n".join(["id,v,p,q", *lines, ""]))


def state(space):
    """Records, history and entities, with each entity named by its identifiers. And the CSV file, less its ids."""
    names = "(select legal_entity_id, list_sort(list(id_number)) as ids from legal_entity_identifications group by 1)"
    return (
        space.rows(f"select id, v, ids from t left join {names} using (legal_entity_id) order by all"),
        space.rows("select natural_key, v, _valid_from, _valid_to, _record_type from t_history order by all"),
        space.rows(f"select ids from {names} order by all"),
        sorted(space.rejected("file", "line", "code")),
        [line.split(",")[1:3] for line in (space.path / "out/t.csv").read_text().splitlines()],
    )


def hurried(space, work):
    """Does work that gives up rather than wait."""
    space.settings(wait_for_run=0)
    try:
        return work()
    finally:
        space.settings()


def is_kept_waiting(space, work):
    try:
        hurried(space, work)
    except WarehouseError as error:
        return error.problems[0].code == "warehouse_locked"
    return False


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def held(work, reached, released):
    """Runs work on a thread, and gives its future once that has `reached` its pause. The block's end releases it."""
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(work)
        try:
            until(lambda: reached.is_set() or run.done())
            assert not run.done(), run.result()
            yield run
        finally:
            released.set()
    run.result()


@pytest.fixture
def mapping(monkeypatch):
    """`with mapping(space, source)` holds a load of that source once it has mapped a file, and before it resolves."""
    pauses, original = {}, FileMapper._map_blocks

    def map_and_wait(mapper, batch, *arguments):
        mapped = original(mapper, batch, *arguments)
        if pause := pauses.pop((batch.source.id, batch.label), None):
            pause[0].set()
            pause[1].wait(120)
        return mapped

    @contextmanager
    def hold(space, source, file="2026-03-01.csv"):
        pauses[source, file] = events = Event(), Event()
        with held(lambda: space.ingest(source), *events) as run:
            # A small file is mapped ahead, while the run may still have the lock.
            until(lambda: not is_kept_waiting(space, space.deliver))
            yield run

    monkeypatch.setattr(FileMapper, "_map_blocks", map_and_wait)
    return hold


def test_another_source_loads_while_one_is_mapped(on_postgres, mapping):
    space = declare(on_postgres)
    drop(space, "a", 1, "1,1,P1,", "2,2,P2,")
    drop(space, "b", 2, "2,20,P2,M", "3,30,P3,")
    with mapping(space, "a"):
        hurried(space, lambda: space.ingest("b"))
        assert space.rows("select id, v from t order by id") == [("2", 20), ("3", 30)]
    records, history, entities, _, csv = state(space)
    assert records == [("1", 1, ["P1"]), ("2", 20, ["M", "P2"]), ("3", 30, ["P3"])]
    assert ([version[1] for version in history], len(entities), len(csv)) == ([1, 2, 20, 30], 3, 4)


def test_a_slow_server_holds_up_no_other_source(on_postgres):
    space, reached, released = declare(on_postgres, "b"), Event(), Event()

    def answer(request):
        reached.set()
        released.wait(120)
        return "id,v,p,q\n1,1,P1,\n"

    drop(space, "b", 1, "2,2,P2,")
    with web_server(answer) as url:
        space.source("m", name="a", path=f"{url}/a.csv", settle=0)
        with held(lambda: space.ingest("a"), reached, released):
            assert hurried(space, lambda: space.ingest("b"))["status"] == "completed"
    assert space.column("select id from t order by id") == ["1", "2"]


def test_a_slow_model_holds_up_no_other_source_and_one_answer_stands(on_postgres, monkeypatch):
    space, reached, released = on_postgres, Event(), Event()
    monkeypatch.setenv("MODEL_KEY", "key")

    def answer(given):
        if reached.is_set():
            return shouted(given)
        reached.set()
        released.wait(120)
        return shouted({"text": "late"})

    with model_server() as model:
        model.answer = answer
        agents.define(space, model, source={"path": "inbox/s.csv"})
        space.source("m", name="b", path="inbox/b.csv")
        space.write("inbox/s.csv", "id,text\n1,same\n")
        space.write("inbox/b.csv", "id,text\n2,same\n")
        with held(lambda: space.ingest("s"), reached, released):
            hurried(space, lambda: space.ingest("b"))
    assert space.rows("select id, label from t order by id") == [("1", "SAME"), ("2", "SAME")]


def test_what_could_upset_a_load_waits_for_its_end(on_postgres, mapping):
    space = declare(on_postgres)
    drop(space, "a", 1, "1,1,P1,")
    with mapping(space, "a"):
        assert is_kept_waiting(space, lambda: space.ingest("a"))
        assert is_kept_waiting(space, space.ingest)
        assert is_kept_waiting(space, lambda: space.erase("t", "1"))
        assert is_kept_waiting(space, lambda: space.ingest("b", dry_run=True))
        space.dataset("t", {"id": "string", "v": "long"}, schema_version=2)
        assert is_kept_waiting(space, lambda: space.ingest("b"))
    assert space.ingest()["batches"] == []
    assert space.rows("select id, v from t") == [("1", 1)]


def test_new_loads_do_not_keep_an_erasure_waiting(on_postgres, mapping, caplog):
    caplog.set_level(logging.INFO, "rowcall")
    space = declare(on_postgres)
    drop(space, "a", 1, "1,1,P1,", "2,2,P2,")
    with ThreadPoolExecutor(1) as pool:
        with mapping(space, "a"):
            caplog.clear()
            erasure = pool.submit(space.erase, "t", "1")
            until(lambda: "Waiting for another run" in caplog.text)
            assert is_kept_waiting(space, lambda: space.ingest("b"))
        erasure.result()
    assert space.column("select id from t") == ["2"]


def test_nor_a_load_of_all_sources(on_postgres, mapping, caplog):
    caplog.set_level(logging.INFO, "rowcall")
    space = declare(on_postgres)
    drop(space, "b", 1, "1,1,P1,")
    with ThreadPoolExecutor(1) as pool, mapping(space, "b"):
        caplog.clear()
        everything = pool.submit(space.ingest)
        until(lambda: "Waiting for another run" in caplog.text)
        assert is_kept_waiting(space, lambda: space.ingest("a"))
    assert everything.result()["status"] == "completed"


def test_a_short_wait_does_not_end_a_run_that_has_begun(on_postgres, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "rowcall")
    space, finish = declare(on_postgres), ingest.finish
    drop(space, "a", 1, "1,1,P1,")
    space.settings(wait_for_run=0)
    with receiving() as receiver, psycopg.connect(space.warehouse) as other, ThreadPoolExecutor(1) as pool:
        space.dataset("t", {"id": "string", "v": "int"}, adapters=[{"type": "webhook", "url": receiver.url}])

        def take_the_next_turn():
            other.execute("select pg_advisory_lock(%s)", [int.from_bytes(b"rowcall")])
            until(lambda: "Waiting for another run" in caplog.text)
            other.close()

        def finish_and_let_another_in(run):
            finish(run)
            pool.submit(take_the_next_turn)
            until(lambda: query(space, "select 1 from pg_locks where locktype = 'advisory' and not granted"))

        monkeypatch.setattr(ingest, "finish", finish_and_let_another_in)
        assert space.ingest("a")["webhooks"]["t/webhook"]["delivered"] == 1


def test_children_do_not_overtake_their_parents(on_postgres, mapping):
    space = on_postgres
    space.dataset("parents", {"id": "int"})
    space.source("parents", name="a", path="inbox/a/*")
    space.write("inbox/a/first.csv", "id\n1\n")
    space.ingest()
    space.publish("parents")
    relations = [{"fields": ["parent"], "dataset": "parents", "version": 1}]
    space.dataset("children", {"id": "int", "parent": "int"}, relations=relations)
    space.source("children", name="b", path="inbox/b/*")
    space.write("inbox/a/second.csv", "id\n2\n")
    space.write("inbox/b/children.csv", "id,parent\n7,2\n")
    with mapping(space, "a", "second.csv"):
        assert is_kept_waiting(space, lambda: space.ingest("b"))
    assert space.ingest("b")["status"] == "completed"


def test_a_run_reports_its_own_batches_and_not_those_of_one_that_is_still_going(on_postgres, mapping):
    space = declare(on_postgres)
    drop(space, "a", 1, "1,x,P1,", "2,2,P2,")
    drop(space, "a", 2, "3,3,P3,")
    drop(space, "b", 1, "4,4,P4,")
    with mapping(space, "a", "2026-03-02.csv") as first:
        until(space.batches)
        second = space.ingest("b")
    assert (second["status"], len(second["batches"]), second.get("earlier")) == ("completed", 1, None)
    assert (len(first.result()["batches"]), first.result().get("earlier")) == (2, None)
    assert "earlier" not in space.ingest()


def interrupted(space, source, function, call, action):
    script = Path(__file__).parents[1] / "support/interrupted.py"
    command = [sys.executable, script, function, str(call), action, space.path, source]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_run_that_dies_after_another_has_ended_beside_it_is_still_reported(on_postgres):
    space = declare(on_postgres)
    drop(space, "a", 1, "1,x,P1,", "2,2,P2,")
    drop(space, "b", 1, "4,4,P4,")
    for day in (2, 3):
        drop(space, "a", day, "3,3,P3,")
    first = interrupted(space, "a", "rowcall.connectors.sources.files:content_digest", 3, "pause")
    assert first.stdout.readline() == "paused\n"
    assert "earlier" not in space.ingest("b")
    first.kill()
    first.communicate()
    assert [batch["file"] for batch in space.ingest("a")["earlier"]] == ["inbox/a/2026-03-01.csv"]
    assert "earlier" not in space.ingest()


STEADY = [f"{number},{number},P{number}," for number in range(1, 40)]


@pytest.mark.parametrize(
    "meanwhile",
    [
        pytest.param(["5,50,P5,", "6,60,P6,"], id="changes records"),
        pytest.param(["50,1,M,P5", "51,1,M,P6"], id="links entities"),
        pytest.param(["50,1,X,", "51,1,Y,"], id="adds entities"),
    ],
)
def test_lines_that_repeat_meet_what_another_load_did_meanwhile(
    on_postgres, tmp_path, mapping, noted_lines, caplog, meanwhile
):
    caplog.set_level(logging.DEBUG, "rowcall")
    spaces = [declare(on_postgres), declare(Space(tmp_path / "in turn"))]
    for space in spaces:
        drop(space, "a", 1, *STEADY)
        space.ingest()
        drop(space, "b", 2, *meanwhile)
        drop(space, "a", 3, *STEADY, "99,9,P99,")
    with mapping(on_postgres, "a", "2026-03-03.csv") as overtaken:
        on_postgres.ingest("b")
    assert "lines repeat the last file" in caplog.text
    spaces[1].ingest("b")
    assert overtaken.result()["batches"][0]["mappings"] == spaces[1].ingest("a")["batches"][0]["mappings"]
    assert state(spaces[0]) == state(spaces[1])


def test_a_line_that_repeats_is_rejected_if_its_identifier_became_shared_meanwhile(on_postgres, mapping, noted_lines):
    space, lines = declare(on_postgres), [f"{number},1,,Q{number}" for number in range(40)]
    space.mapping("by_q", "t", None, mdm_input_config=subject("q"))
    space.source("by_q", name="a", path="inbox/a/{date}.csv")
    drop(space, "a", 1, *lines)
    space.ingest()
    drop(space, "b", 2, "101,1,P1,Q9", "102,2,P2,Q9")
    drop(space, "a", 3, *lines)
    with mapping(space, "a", "2026-03-03.csv") as overtaken:
        space.ingest("b")
    counts = overtaken.result()["batches"][0]["mappings"]["by_q"]
    assert nonzero(counts) == {"read": 40, "rejected": 1, "unchanged": 39}
    assert space.rejected() == [(11, "identity_conflict")]


def test_runs_that_end_together_write_the_outputs_once(on_postgres, mapping, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "rowcall")
    monkeypatch.setattr("rowcall.connectors.warehouse.engines.postgres_turns._QUIET_SECONDS", 0)
    space, written, reached, released = declare(on_postgres), [], Event(), Event()
    drop(space, "a", 1, "1,1,P1,")
    drop(space, "b", 1, "2,2,P2,")
    commit, finish = load.commit, ingest.finish

    def slow_commit(batch, *arguments):
        if batch.source.id == "b":
            reached.set()
            released.wait(120)
        return commit(batch, *arguments)

    monkeypatch.setattr(load, "commit", slow_commit)
    monkeypatch.setattr(ingest, "finish", lambda run: (finish(run), written.extend(run.outputs)))
    with ThreadPoolExecutor(2) as pool:
        with mapping(space, "a"):
            second = pool.submit(space.ingest, "b")
            until(reached.is_set)
            # The second commits once the first waits for its own turn.
            caplog.clear()
            pool.submit(lambda: (until(lambda: "Waiting for another run" in caplog.text), released.set()))
        second.result()
    assert sorted(written) == ["analytics.duckdb", "t.csv"]
    assert len(state(space)[-1]) == 3


KILLS = [
    "rowcall.connectors.sources.files:content_digest",
    "rowcall.flows.block:validate",
    "rowcall.flows.load:resolve",
    "rowcall.flows.load:commit",
    "rowcall.flows.load:load_batch",
]


def test_four_workers_with_kills_leave_what_the_same_loads_do_in_turn(on_postgres, tmp_path):
    draw, sources = random.Random(23), "abcd"
    spaces = [declare(on_postgres, sources), declare(Space(tmp_path / "in turn"), sources)]
    # No two files share a date, as such a tie goes by arrival.
    for day, source in enumerate(sources * 3, 1):
        values = {key: draw.choice(["1", "2", "3", "x"]) for key in draw.sample(range(30), 15)}
        for space in spaces:
            drop(space, source, day, *(f"{key},{v},P{key // 2},Q{key}-{v}" for key, v in values.items()))
    spaces[1].ingest()
    kills = [(function, draw.randint(1, 3), "kill") for function in draw.sample(KILLS, 3)]
    workers = [interrupted(on_postgres, source, *kill) for source, kill in zip(sources, kills, strict=False)]
    workers.append(on_postgres.process("ingest", "d"))
    errors = [worker.communicate()[1] for worker in workers]
    assert [worker.returncode for worker in workers] == [-signal.SIGKILL] * 3 + [3], errors
    workers = [on_postgres.process("ingest", source) for source in sources]
    errors = [worker.communicate()[1] for worker in workers]
    assert {worker.returncode for worker in workers} <= {0, 3}, errors
    assert len(on_postgres.batches()) == 12
    assert state(spaces[0]) == state(spaces[1])
