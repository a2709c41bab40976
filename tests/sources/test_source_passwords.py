"""Any password from the environment works in a source's URL, and no log shows it."""

import base64
import logging
import socketserver
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.loopback import running
from tests.support.postgres import free_port
from tests.support.remote_servers import PASSWORD_ONLY, set_environment, sftp_server, web_server

PASSWORDS = {"slash": "hush/w#1", "at": "hush@ss:x", "percent and wildcards": "hush%41 ?*[a]&+é{date}"}
pytestmark = pytest.mark.parametrize("password", PASSWORDS.values(), ids=PASSWORDS)


@pytest.fixture
def check(space, monkeypatch, caplog, password):
    """Loads a source's one file with the password, and then fails with a wrong one."""
    set_environment(monkeypatch)
    caplog.set_level(logging.DEBUG, "rowcall")

    def load(path, **options):
        space.table({"id": "string"}, path=path, **options)
        monkeypatch.setenv("DROP_SECRET", password)
        code, *printed = space.command("ingest")
        assert (code, space.column("select id from t")) == (0, ["1"])
        monkeypatch.setenv("DROP_SECRET", password + "!")
        code, *refusal = space.command("ingest")
        assert code == 1
        assert "hush" not in "".join([*printed, *refusal, caplog.text, str(space.batches()), space.catalog()])
        assert b"hush" not in space.output_bytes()

    return load


def test_in_an_sftp_login(space, check, password):
    with sftp_server(space.write("served/f.csv", "id\n1\n").parent, free_port(), password=password) as url:
        check(f"{url}/*.csv", storage_options=PASSWORD_ONLY)


@pytest.mark.parametrize("name", ["f.csv", "*.csv"])
def test_in_an_http_login(check, password, name):
    def answer(request):
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if login not in (f"drop:{password}".encode(encoding) for encoding in ("utf-8", "latin-1")):
            return 401
        return '<a href="f.csv">f</a>' if request.path == "/" else "id\n1\n"

    with web_server(answer) as url:
        check(url.replace("://", "://drop:${DROP_SECRET}@") + f"/{name}")


def test_in_a_query(check, password):
    def answer(request):
        return "id\n1\n" if parse_qs(urlsplit(request.path).query) == {"key": [password]} else 403

    with web_server(answer) as url:
        check(url + "/f.csv?key=${DROP_SECRET}")


def test_in_the_login_of_another_protocol(space, monkeypatch, password):
    commands = []

    class FtpLogin(socketserver.StreamRequestHandler):
        def handle(self):
            for reply in (b"220 Ready\r\n", b"331 Password\r\n"):
                self.wfile.write(reply)
                commands.append(self.rfile.readline().decode().strip())
            self.wfile.write(b"530 Closed\r\n")

    monkeypatch.setenv("DROP_SECRET", password)
    with running(socketserver.TCPServer(("127.0.0.1", 0), FtpLogin)) as server:
        space.table({"id": "string"}, path=f"ftp://drop:${{DROP_SECRET}}@127.0.0.1:{server.server_address[1]}/*.csv")
        space.ingest()
    assert commands == ["USER drop", f"PASS {password}"]
