"""Downloads from servers that are slow, silent, behind a proxy, or that make each file on request."""

import asyncio
import threading
import time
from datetime import datetime
from email.utils import formatdate
from itertools import count

import asyncssh
import pytest

from tests.support.postgres import free_port
from tests.support.remote_servers import PASSWORD_ONLY, set_environment, sftp_server, web_server

ROWS = ["id\n", *(f"{number}\n" for number in range(8))]
LENGTH = {"Content-Length": len("".join(ROWS))}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    set_environment(monkeypatch)


def created(report):
    assert report["status"] == "completed", report
    return [batch["mappings"]["t"]["created"] for batch in report["batches"]]


def stalling(operation, times):
    """An SFTP server that falls silent at an operation, for that many connections."""
    stalls = count()

    async def stall(server, *arguments):
        if next(stalls) < times:
            await server.connection.wait_closed()
        answer = getattr(asyncssh.SFTPServer, operation)(server, *arguments)
        return await answer if asyncio.iscoroutine(answer) else answer

    return type("Stalling", (asyncssh.SFTPServer,), {operation: stall})


def ingest_from_sftp(space, files):
    space.write("served/f.csv", "".join(ROWS))
    with sftp_server(space.path / "served", free_port(), files) as url:
        space.table({"id": "string"}, path=f"{url}/*.csv", storage_options=PASSWORD_ONLY | {"timeout": 1})
        return space.ingest()


@pytest.mark.slow
def test_a_stalled_sftp_transfer_is_tried_again(space):
    assert created(ingest_from_sftp(space, stalling("read", times=1))) == [8]


def test_an_sftp_transfer_that_always_stalls_is_given_up(space, monkeypatch):
    monkeypatch.setattr("rowcall.connectors.sources.remote.ATTEMPTS", 1)
    (batch,) = ingest_from_sftp(space, stalling("read", times=99))["batches"]
    assert "silent for too long" in batch["errors"][0]["message"]


def test_an_sftp_server_that_stalls_after_the_login_is_tried_again(space):
    starts = count()

    def files(channel, chroot):
        if next(starts) == 0:
            channel.pause_reading()
        return asyncssh.SFTPServer(channel, chroot)

    assert created(ingest_from_sftp(space, files)) == [8]


def test_a_steady_download_may_outlast_the_timeout(space):
    with web_server(lambda _: ((time.sleep(0.2) or row for row in ROWS), LENGTH)) as url:
        space.table({"id": "string"}, path=f"{url}/f.csv", storage_options={"timeout": 1})
        assert created(space.ingest()) == [8]


@pytest.mark.slow
def test_a_download_that_falls_silent_is_given_up(space):
    is_over = threading.Event()

    def pieces():
        yield ROWS[0]
        is_over.wait(60)

    with web_server(lambda _: (pieces(), LENGTH)) as url:
        space.table({"id": "string"}, path=f"{url}/f.csv", storage_options={"timeout": 0.5})
        (batch,) = space.ingest()["batches"]
        is_over.set()
    assert "silent for too long" in batch["errors"][0]["message"]


@pytest.mark.parametrize("settle", [False, True])
@pytest.mark.slow
def test_a_file_that_is_made_on_request_loads_once(space, settle):
    requests = count()

    def made_now(_):
        return ROWS, LENGTH | {"Last-Modified": formatdate(usegmt=True), "ETag": next(requests)}

    with web_server(made_now) as url:
        space.table({"id": "string"}, path=f"{url}/f.csv")
        assert created(space.ingest(settle=settle)) == [8]
        assert created(space.ingest(settle=settle)) == []


@pytest.mark.slow
def test_a_file_that_was_just_uploaded_is_waited_for(space):
    uploaded = int(time.time())
    headers = LENGTH | {"Last-Modified": formatdate(uploaded, usegmt=True)}
    with web_server(lambda _: (ROWS, headers)) as url:
        space.table({"id": "string"}, path=f"{url}/f.csv", settle="4s")
        assert created(space.ingest(settle=True)) == [8]
    assert datetime.fromisoformat(space.batches()[0]["started_at"]).timestamp() >= uploaded + 4


def test_a_file_that_grows_while_it_is_read_is_refused(space):
    lines = count(2)
    with web_server(lambda _: "".join(ROWS[: next(lines)])) as url:
        space.table({"id": "string"}, path=f"{url}/f.csv")
        assert space.ingest()["batches"][0]["errors"][0]["code"] == "file_changed"


def test_the_proxy_of_the_environment_is_used_unless_the_host_is_exempt(space, monkeypatch):
    with web_server(lambda _: "id\ndirect\n") as url, web_server(lambda _: "id\nproxied\n") as proxy:
        space.table({"id": "string"}, path=f"{url}/f.csv")
        monkeypatch.delenv("http_proxy", raising=False)
        monkeypatch.setenv("HTTP_PROXY", proxy)
        space.ingest()
        assert space.column("select id from t") == ["direct"]
        monkeypatch.setenv("no_proxy", "")
        space.ingest()
        assert "proxied" in space.column("select id from t")


@pytest.mark.slow
def test_many_small_sftp_files_share_one_connection_without_a_stall(space, monkeypatch):
    monkeypatch.setattr("rowcall.connectors.sources.remote.ATTEMPTS", 1)
    for number in range(20):
        space.write(f"served/{number}.csv", f"id\n{number}\n")

    class Distant(asyncssh.SFTPServer):
        async def stat(self, path):
            await asyncio.sleep(0.01)
            return super().stat(path)

    with sftp_server(space.path / "served", free_port(), Distant) as url:
        space.table({"id": "string"}, path=f"{url}/*.csv", storage_options=PASSWORD_ONLY | {"timeout": 5})
        assert created(space.ingest()) == [1] * 20
