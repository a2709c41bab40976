"""The output folder in other people's hands: connections that write, edits, and permissions."""

import os
import stat
import struct
import subprocess
import sys
from contextlib import contextmanager

import duckdb
import pytest

from rowcall.connectors.outputs.projection import CsvProjection

ANALYST = """
import sys, duckdb
connection = duckdb.connect(sys.argv[1])
print(flush=True)
for statement in sys.stdin:
    connection.execute(statement)
    print(flush=True)
"""
FIELDS = {"id": "string", "name": "string", "ssn": {"type": "string", "sensitivity": "restricted"}}


@pytest.fixture
def loaded(space):
    declare(space)
    space.load("id,name,ssn\n1,Marguerite,11\n2,Bo,22\n")
    return space


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def declare(space, **adapter):
    space.table(FIELDS, dataset={"adapters": [{"type": "csv", **adapter}]})


@contextmanager
def analyst(space):
    """Another process, with the analytics file open as DuckDB opens it by default. It is killed at the end."""
    command = [sys.executable, "-c", ANALYST, space.path / "out/analytics.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def execute(statement):
            print(statement, file=process.stdin, flush=True)
            assert process.stdout.readline()

        try:
            assert process.stdout.readline()
            yield execute
        finally:
            process.kill()


def ids_for_readers(space):
    with duckdb.connect(space.path / "out/analytics.duckdb", read_only=True) as reader:
        return [row[0] for row in reader.sql("select id from t order by id").fetchall()]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("run", ["ingest", "rebuild"])
def test_a_killed_analysts_edit_is_gone_after_any_run(loaded, run):
    with analyst(loaded) as execute:
        execute("delete from t_history where id = '1'")
    getattr(loaded, run)()
    assert ids_for_readers(loaded) == ["1", "2"]


@pytest.mark.parametrize("is_patched", [False, True])
def test_an_open_connections_edit_does_not_reach_the_next_file(loaded, request, is_patched):
    if is_patched:
        request.getfixturevalue("patched_outputs")
    with analyst(loaded) as execute:
        execute("delete from t_history where id = '1'")
        loaded.load("id,name,ssn\n3,Cy,33\n", "g.csv")
        assert ids_for_readers(loaded) == ["1", "2", "3"]
        execute("delete from t_history where id = '2'")
        assert ids_for_readers(loaded) == ["1", "2", "3"]


def test_an_edit_through_a_connection_to_a_replaced_file_is_ignored_and_then_removed(loaded):
    with analyst(loaded) as execute:
        loaded.rebuild()
        execute("delete from t_history where id = '1'")
        assert loaded.column("select id from t order by id") == ["1", "2"]
        loaded.ingest()
        assert ids_for_readers(loaded) == ["1", "2"]


def test_a_table_that_an_analyst_copied_does_not_outlive_an_erasure(loaded):
    with analyst(loaded) as execute:
        execute("create table mine as from t")
        assert b"Marguerite" in (loaded.path / "out/analytics.duckdb.wal").read_bytes()
        loaded.erase("t", "1")
        assert b"Marguerite" not in loaded.output_bytes()


def test_sql_answers_while_an_analyst_locks_the_file(loaded):
    with analyst(loaded):
        assert loaded.column("select id from t order by id") == ["1", "2"]


def test_sql_says_how_to_mend_a_damaged_file(loaded):
    loaded.write("out/analytics.duckdb", "")
    code, _, printed = loaded.command("sql", "from t")
    assert code == 1
    assert "`rowcall rebuild`" in printed


def test_outputs_that_were_emptied_or_edited_are_written_again(loaded):
    written = (loaded.path / "out/t.csv").read_text()
    loaded.edit("out/t.csv", "Bo", "Al")
    loaded.write("out/analytics.duckdb", "")
    loaded.ingest()
    assert (loaded.path / "out/t.csv").read_text() == written
    assert ids_for_readers(loaded) == ["1", "2"]


@pytest.mark.parametrize("name", ["t.csv", "analytics.duckdb"])
@pytest.mark.parametrize("chosen", [0o600, 0o440, 0o664])
def test_an_output_keeps_its_permissions(loaded, name, chosen):
    path = loaded.path / "out" / name
    path.chmod(chosen)
    before = path.stat()
    loaded.load("id,name,ssn\n3,Cy,33\n", "g.csv")
    assert path.stat().st_mtime_ns > before.st_mtime_ns
    assert mode(path) == chosen


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_an_output_keeps_its_owner_and_group(loaded):
    path = loaded.path / "out/t.csv"
    os.chown(path, 4321, 8765)
    loaded.rebuild()
    assert (path.stat().st_uid, path.stat().st_gid) == (4321, 8765)


def test_an_output_is_private_from_when_it_gains_a_restricted_column_until_it_is_shared(loaded):
    path = loaded.path / "out/t.csv"
    assert mode(path) == 0o644
    declare(loaded, columns=["id", {"number": "ssn"}])
    loaded.ingest()
    assert mode(path) == 0o600
    path.chmod(0o640)
    loaded.load("id,name,ssn\n3,Cy,33\n", "g.csv")
    assert mode(path) == 0o640
    path.unlink()
    loaded.ingest()
    assert mode(path) == 0o600


@pytest.mark.skipif(sys.platform != "linux", reason="sets an access list in Linux's own form")
def test_a_replaced_output_gains_no_reader_from_its_folders_default_access_list(loaded):
    path, nobody = loaded.path / "out/t.csv", 2**32 - 1
    path.chmod(0o640)
    # The owner, user 4321, the group, the mask and others.
    entries = [(1, 7, nobody), (2, 5, 4321), (4, 5, nobody), (16, 5, nobody), (32, 0, nobody)]
    access_list = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(path.parent, "system.posix_acl_default", access_list)
    loaded.rebuild()
    assert (mode(path), "system.posix_acl_access" in os.listxattr(path)) == (0o640, False)
    os.setxattr(path, "system.posix_acl_access", access_list)
    loaded.rebuild()
    assert os.getxattr(path, "system.posix_acl_access") == access_list


def test_a_key_with_a_restricted_part_makes_an_output_private(space):
    space.table(FIELDS, key=["ssn"], dataset={"adapters": [{"type": "csv", "columns": ["natural_key"]}]})
    space.load("id,name,ssn\n1,Al,11\n")
    assert mode(space.path / "out/t.csv") == 0o600


def test_nobody_else_can_open_an_output_while_it_is_written(loaded, monkeypatch):
    folder_modes, write = [], CsvProjection.write

    def watched(projection, draft, earlier):
        folder_modes.append(mode(draft.parent))
        return write(projection, draft, earlier)

    monkeypatch.setattr(CsvProjection, "write", watched)
    loaded.rebuild()
    assert folder_modes == [0o700]


def test_exported_rejections_start_private(loaded):
    loaded.load("id,name,ssn\n,Cy,33\n4,Di,44\n", "g.csv")
    loaded.export_rejections(path := loaded.path / "back.csv")
    assert mode(path) == 0o600
