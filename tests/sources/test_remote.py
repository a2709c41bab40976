"""Sources on S3, SFTP and HTTP, against real servers on loopback."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rowcall.connectors.sources.remote import RemoteFile
from tests.support.loopback import running
from tests.support.postgres import free_port
from tests.support.remote_servers import PASSWORD_ONLY, SECRET, s3_server, set_environment, sftp_server


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    set_environment(monkeypatch)
    monkeypatch.setattr("rowcall.connectors.sources.files.CLOCK_GRAIN_SECONDS", -1)


@pytest.fixture
def served(tmp_path):
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


@pytest.fixture
def s3():
    with s3_server() as bucket:
        yield bucket


@pytest.fixture
def sftp(served):
    with sftp_server(served, free_port()) as url:
        yield url, PASSWORD_ONLY, lambda name, text: (served / name).write_text(text)


@pytest.fixture
def faults():
    """Statuses for the web server to answer with before it behaves."""
    return []


@pytest.fixture
def http(served, faults):
    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["X-Key"] != SECRET and SECRET not in self.path:
                return self.send_error(403)
            return self.send_error(faults.pop()) if faults else super().send_head()

        def log_message(self, *_):
            pass

    with running(ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served))) as server:
        yield (
            f"http://127.0.0.1:{server.server_port}",
            {"headers": {"X-Key": "${DROP_SECRET}"}},
            lambda name, text: (served / name).write_text(text),
        )


def assert_no_secret(space, *texts):
    assert SECRET not in "".join(texts) + str(space.batches()) + space.catalog()
    assert SECRET.encode() not in space.output_bytes()


@pytest.mark.parametrize("kind", ["s3", "sftp", "http"])
def test_new_files_load_and_unchanged_ones_are_not_fetched(space, request, monkeypatch, kind):
    url, options, put = request.getfixturevalue(kind)
    fetched, fetch = [], RemoteFile.fetch
    monkeypatch.setattr(RemoteFile, "fetch", lambda file, folder: fetched.append(file.path[-6:]) or fetch(file, folder))
    space.table({"id": "string", "v": "string"}, path=f"{url}/d_{{date}}.csv", storage_options=options)
    assert space.ingest() == {"status": "completed", "batches": []}
    put("d_2026-03-02.csv", "id,v\n1,new\n")
    put("d_2026-03-01.csv", "id,v\n1,old\n")
    put("notes.csv", "id,v\n2,no\n")
    code, *printed = space.command("ingest")
    assert (code, space.rows("select v, day(occurred_at) from t")) == (0, [("new", 2)])
    assert space.ingest()["batches"] == []
    put("d_2026-03-02.csv", "id,v\n1,newer\n")
    space.ingest()
    assert (space.column("select v from t"), fetched) == (["newer"], ["01.csv", "02.csv", "02.csv"])
    assert_no_secret(space, *printed)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["f.csv", "*.csv"])
def test_passing_faults_are_retried_and_lasting_ones_fail_the_run(space, http, faults, name):
    url, options, put = http
    put("f.csv", "id\n1\n")
    space.table({"id": "string"}, path=f"{url}/{name}", storage_options=options)
    faults += [503] * 99
    assert [error["code"] for error in space.ingest()["errors"]] == ["source_unreachable"]
    faults[:] = [503] * 3
    assert space.ingest()["batches"][0]["mappings"]["t"]["created"] == 1


def test_a_token_in_the_url_stays_out_of_the_logs(space, http, monkeypatch):
    url, _, put = http
    put("f.csv", "id\n1\n")
    space.table({"id": "string"}, path=f"{url}/f.csv?token=${{DROP_SECRET}}")
    assert [batch["file"] for batch in space.ingest()["batches"]] == [f"{url}/f.csv"]
    monkeypatch.setenv("DROP_SECRET", SECRET[:-1])
    code, *printed = space.command("ingest")
    assert code == 1
    assert "403" in printed[0]
    assert SECRET[:-1] not in "".join(printed)
    assert_no_secret(space)


@pytest.mark.parametrize("path", ["f.csv?X-Amz-Signature=hush", "*?sig=hush/=", "f.csv?hush"])
def test_the_catalog_shows_no_credential_that_a_path_spells_out(space, path):
    space.table({"id": "string"}, path=[f"http://me:hush@127.0.0.1/{path}", "${BASE}/?a-b=hush", "inbox/d?.csv"])
    assert ("hush" in space.catalog(), "inbox/d?.csv" in space.catalog()) == (False, True)


def test_an_empty_token_leaves_a_files_name_whole(space, http, monkeypatch):
    url, options, put = http
    put("f.csv", "id\n1\n")
    monkeypatch.setenv("TOKEN", "")
    space.table({"id": "string"}, path=f"{url}/f.csv?token=${{TOKEN}}", storage_options=options)
    assert [batch["file"] for batch in space.ingest()["batches"]] == [f"{url}/f.csv"]


def test_a_changed_host_key_is_refused(space, served):
    port, statuses = free_port(), []
    for _ in range(2):
        with sftp_server(served, port) as url:
            space.table({"id": "string"}, path=f"{url}/*.csv", storage_options=PASSWORD_ONLY)
            statuses.append(space.ingest())
    assert statuses[0]["status"] == "completed"
    assert "BadHostKey" in statuses[1]["errors"][0]["message"]


def test_an_unset_variable_is_named(space):
    space.table({"id": "string"}, path="s3://bucket/*.csv", storage_options={"secret": "${NOT_SET_ANYWHERE}"})
    assert "NOT_SET_ANYWHERE" in space.command("ingest")[2]
