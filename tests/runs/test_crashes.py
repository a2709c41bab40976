"""A run that dies anywhere, or meets another, leaves what an undisturbed one would."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from rowcall import WarehouseError
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.warehouse.schema import formats
from tests.support import postgres
from tests.support.space import Space, subject

FILES = {
    "2026-03-01.csv": "id,v,p,q\n1,1,P1,\n2,2,P2,\n3,3,P3,\n",
    "2026-03-02.csv": "id,v,p,q\n1,10,P1,M\n2,x,P2,\n4,4,P4,\n",
    "2026-03-03.csv": "id,v,p,q\n1,10,P1,M\n5,5,P5,\n",
}
IN_THE_WRITES = "rowcall.tasks.history.saving:HistoryWriter.finish"
POINTS = [
    ("rowcall.tasks.read:read", 1),
    ("rowcall.tasks.filter:apply_filter", 1),
    ("rowcall.flows.block:transform", 1),
    ("rowcall.flows.block:validate", 2),
    ("rowcall.flows.block:find_subjects", 1),
    ("rowcall.flows.load:resolve", 1),
    (IN_THE_WRITES, 1),
    ("rowcall.flows.load:commit", 2),
    ("rowcall.flows.load:load_batch", 2),
    ("rowcall.tasks.outputs:CsvProjection.write", 1),
    ("rowcall.tasks.outputs:write_analytics", 1),
]


@pytest.mark.slow
def test_the_working_files_of_a_killed_run_are_removed_by_the_next(space, tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    interrupted(prepare(space), IN_THE_WRITES, 1, "kill").communicate()
    assert list(folder.iterdir())
    with Scratch() as in_use:
        space.ingest()
        assert list(folder.iterdir()) == [Path(in_use)]


def prepare(space):
    space.dataset("t", {"id": "string", "v": "int"}, adapters=[{"type": "csv"}])
    space.mapping("m", "t", None, mdm_input_config=subject("p", "q"))
    space.source("m", path="inbox/{date}.csv", mode="snapshot")
    for index, (name, text) in enumerate(FILES.items()):
        space.write(f"inbox/{name}", text)
        if not index:
            space.ingest()
    return space


def twin(space, path, cluster=None):
    """A copy with the same salt, so that even derived ids must agree."""
    shutil.copytree(space.path, path)
    return Space(path, space.warehouse and cluster.new_database(space.warehouse.rpartition("/")[2]))


def state(space):
    tables = ("t_history", "legal_entities", "legal_entity_identifications")
    return (
        [space.rows(f"select columns(lambda c: c != 'batch_id') from {name} order by all") for name in tables],
        [(batch["file"], batch["mappings"]) for batch in space.batches()],
        space.rejected("file", "line", "status", status="all"),
        (space.path / "out/t.csv").read_text(),
        sorted(path.name for path in (space.path / "out").iterdir()),
    )


def interrupted(space, function, call, action):
    command = [
        sys.executable,
        Path(__file__).parents[1] / "support/interrupted.py",
        function,
        str(call),
        action,
        space.path,
    ]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def undisturbed(space, tmp_path, cluster):
    other = twin(space, tmp_path / "undisturbed", cluster)
    other.ingest()
    return state(other)


@pytest.mark.slow
def test_a_kill_at_each_stage(either, tmp_path, request):
    cluster = either.warehouse and request.getfixturevalue("cluster")
    expected = undisturbed(prepare(either), tmp_path, cluster)
    # Until the writes begin, the two warehouses do not differ.
    for index, (function, call) in enumerate(POINTS[5 if cluster else 0 :]):
        victim = twin(either, tmp_path / str(index), cluster)
        assert interrupted(victim, function, call, "kill").wait() == -signal.SIGKILL, function
        victim.ingest()
        assert state(victim) == expected, function


@pytest.mark.slow
def test_postgres_stops_mid_batch(has_postgres, tmp_path):
    with postgres.Cluster() as cluster:
        space = prepare(Space(tmp_path / "space", cluster.new_database()))
        expected = undisturbed(space, tmp_path, cluster)
        run = interrupted(space, IN_THE_WRITES, 1, "pause")
        assert run.stdout.readline() == "paused\n"
        cluster.stop()
        _, errors = run.communicate("\n")
        assert (run.returncode, errors.count("error: "), "Traceback" in errors) == (1, 1, False)
        assert space.json("ingest")[1]["errors"][0]["code"] == "warehouse_unreachable"
        cluster.start()
        space.ingest()
        assert state(space) == expected


@pytest.mark.slow
def test_readers_answer_and_writers_wait_during_a_load(either):
    first = interrupted(prepare(either), IN_THE_WRITES, 2, "pause")
    assert first.stdout.readline() == "paused\n"
    second = either.process("ingest", "--json")
    assert "Waiting" in second.stderr.readline()
    assert len(either.batches()) == 2
    assert either.rejection("R1")["original"] == "2,x,P2,"
    assert either.why("t", "4")["status"] == "live"
    assert either.column("select count(*) from t") == [3]
    first.communicate("\n")
    assert json.loads(second.communicate()[0]) == {"status": "completed", "batches": []}


@pytest.mark.slow
def test_simultaneous_first_runs_load_each_file_once(either):
    either.table({"id": "string"})
    for name in "abc":
        either.write(f"inbox/{name}.csv", f"id\n{name}\n")
    runs = [either.process("ingest", "--json") for _ in range(2)]
    assert sorted(len(json.loads(run.communicate()[0])["batches"]) for run in runs) == [0, 3]
    assert len(either.batches()) == 3


@pytest.mark.slow
def test_a_warehouse_that_another_program_holds(space):
    prepare(space)
    with duckdb.connect(space.path / ".rowcall/warehouse.duckdb", read_only=True):
        _, errors = space.process("ingest").communicate()
    assert errors.startswith("error: Another program has the warehouse file open")
    assert len(space.ingest()["batches"]) == 2


@pytest.mark.slow
def test_a_full_disk_leaves_nothing_half_done(space):
    space.table({"id": "int", "v": "string"})
    space.load("id,v\n0,a\n", "a.csv")
    space.write("inbox/b.csv", "id,v\n" + "".join(f"{n},{n**4}\n" for n in range(1, 150_000)))
    size = (space.path / ".rowcall/warehouse.duckdb").stat().st_size
    run = space.process("ingest", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
    errors = [line for line in run.communicate()[1].splitlines() if not line.endswith(("rows read", " rows"))]
    assert (run.returncode, len(errors)) == (1, 1)
    assert "too large" in errors[0]
    assert space.ingest()["batches"][0]["mappings"]["t"]["created"] == 149_999


def test_formats_migrate_forward_and_never_back(either, monkeypatch):
    prepare(either)
    with monkeypatch.context() as newer:
        newer.setattr(
            formats,
            "MIGRATIONS",
            [*formats.MIGRATIONS, lambda warehouse: warehouse.execute("ALTER TABLE rowcall.links ADD note text")],
        )
        with pytest.raises(WarehouseError, match="rowcall rebuild"):
            either.batches()
        for _ in range(2):
            either.rebuild()
        assert len(either.batches()) == 1
    assert [either.json(command)[1]["errors"][0]["code"] for command in ("ingest", "batches")] == [
        "warehouse_too_new"
    ] * 2
