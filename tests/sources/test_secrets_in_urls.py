"""A `${NAME}` in a URL's login or query arrives as it is, whatever it holds."""

import base64
from urllib.parse import parse_qs, urlsplit

import pytest

from rowcall.contracts.definitions.settings import from_environment
from tests.support import postgres
from tests.support.receiver import hooked, receiving
from tests.support.remote_servers import PASSWORD_ONLY, sftp_server, web_server
from tests.support.space import Space

PASSWORD = "p/w#1 @:?&=+%41[*]é"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("PASSWORD", PASSWORD)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def login(request):
    return base64.b64decode(request.headers["authorization"].removeprefix("Basic "))


def test_the_warehouse(has_postgres, tmp_path):
    with postgres.Cluster("fsync=off") as cluster:
        space = Space(tmp_path, cluster.url())
        postgres.query(space, f"alter role rowcall password '{PASSWORD}'")
        (cluster.folder / "data/pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
        cluster.stop()
        cluster.start()
        space.table({"id": "int"})
        assert space.json("ingest")[1]["errors"][0]["code"] == "warehouse_unreachable"
        for url in (cluster.url().replace("@", ":${PASSWORD}@"), cluster.url() + "?password=${PASSWORD}"):
            space.write("rowcall.yaml", {"warehouse": url})
            assert space.ingest()["status"] == "completed"


def test_an_sftp_source(space, tmp_path):
    (tmp_path / "f.csv").write_text("id\n1\n")
    with sftp_server(tmp_path, postgres.free_port(), password=PASSWORD) as url:
        space.table(
            {"id": "int"}, path=url.replace("DROP_SECRET", "PASSWORD") + "/f.csv", storage_options=PASSWORD_ONLY
        )
        assert space.ingest()["batches"][0]["mappings"]["t"]["created"] == 1


def test_an_http_source(space):
    def answer(request):
        is_known = login(request) == f"me:{PASSWORD}".encode("latin-1")
        return "id\n1\n" if is_known and parse_qs(urlsplit(request.path).query) == {"token": [PASSWORD]} else 401

    with web_server(answer) as url:
        space.table({"id": "int"}, path=url.replace("//", "//me:${PASSWORD}@") + "/f.csv?token=${PASSWORD}")
        assert space.ingest()["batches"][0]["mappings"]["t"]["created"] == 1


def test_a_signature_that_is_already_encoded(space, monkeypatch):
    monkeypatch.setenv("SIG", "ab%2Bc/d%3D")

    def answer(request):
        return "id\n1\n" if parse_qs(urlsplit(request.path).query) == {"sig": ["ab+c/d="]} else 403

    with web_server(answer) as url:
        space.table({"id": "int"}, path=url + "/f.csv?sig=${SIG}")
        assert space.ingest()["batches"][0]["mappings"]["t"]["created"] == 1


def test_a_webhook(space):
    with receiving() as receiver:
        hooked(space, receiver, url=receiver.url.replace("//", "//me:${PASSWORD}@") + "?token=${PASSWORD}&v=1")
        space.load("id,v\n1,1\n")
    (request,) = receiver.accepted
    assert login(request) == f"me:{PASSWORD}".encode()
    assert parse_qs(urlsplit(request.path).query) == {"token": [PASSWORD], "v": ["1"]}


def test_an_alert(space):
    with receiving() as receiver:
        space.settings(notify=f"json://me:${{PASSWORD}}@127.0.0.1:{receiver.server_port}/")
        space.table({"id": "int"})
        space.load("id\n1\nx\n")
    assert login(receiver.accepted[0]) == f"me:{PASSWORD}".encode("latin-1")


@pytest.mark.parametrize(
    ("declared", "value", "filled"),
    [
        ("${NAME}", "postgresql://me:p%40ss@db/shop?sslmode=require", "postgresql://me:p%40ss@db/shop?sslmode=require"),
        ("${NAME}/orders?v=1", "https://example.org/hooks", "https://example.org/hooks/orders?v=1"),
        ("postgresql://me@${NAME}/shop", "db:5433", "postgresql://me@db:5433/shop"),
        ("sftp://${NAME}@host/in", "me:p@ss", "sftp://me:p%40ss@host/in"),
        ("sftp://${NAME}:x@host/in", "a:b@c", "sftp://a%3Ab%40c:x@host/in"),
        ("s3://bucket/${NAME}/a@b.csv", "in/2026", "s3://bucket/in/2026/a@b.csv"),
        ("https://host/f.csv?${NAME}", "sv=1&sig=a%2B", "https://host/f.csv?sv=1&sig=a%2B"),
        ("https://host/f.csv?sig=${NAME}", "ab+c=", "https://host/f.csv?sig=ab%2Bc%3D"),
        ("https://host/f.csv?sig=${NAME}", "%41%", "https://host/f.csv?sig=%2541%25"),
        ("inbox/?day=${NAME}", "a b", "inbox/?day=a b"),
        ("Bearer ${NAME}", "a/b+c=", "Bearer a/b+c="),
    ],
)
def test_only_a_login_and_a_querys_value_are_encoded(monkeypatch, declared, value, filled):
    monkeypatch.setenv("NAME", value)
    assert from_environment(declared) == filled
