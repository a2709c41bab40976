"""S3, SFTP and HTTP servers on loopback."""

import asyncio
import threading
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import asyncssh
import boto3
from moto.server import ThreadedMotoServer

from tests.support.loopback import running
from tests.support.postgres import free_port

SECRET = "s3cr3t-Passw0rd"
PASSWORD_ONLY = {"look_for_keys": False, "allow_agent": False}


def set_environment(monkeypatch):
    monkeypatch.setenv("DROP_SECRET", SECRET)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@contextmanager
def s3_server():
    """Gives the URL of a bucket, the options that reach it, and a function that puts a file there."""
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    endpoint, bucket = f"http://127.0.0.1:{port}", f"drops{port}"
    client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="k", aws_secret_access_key=SECRET)
    client.create_bucket(Bucket=bucket)
    options = {"key": "k", "secret": "${DROP_SECRET}", "endpoint_url": endpoint}
    try:
        yield (
            f"s3://{bucket}",
            options,
            lambda name, text: client.put_object(Bucket=bucket, Key=name, Body=text.encode()),
        )
    finally:
        server.stop()


@contextmanager
def sftp_server(folder, port, files=asyncssh.SFTPServer, password=SECRET):
    """Fails if a client has left its connection open."""

    class Login(asyncssh.SSHServer):
        def connection_made(self, connection):
            connections.append(connection)

        def password_auth_supported(self):
            return True

        def validate_password(self, username, given):
            return given == password

    async def listen():
        key = asyncssh.generate_private_key("ssh-ed25519")
        sftp = partial(files, chroot=bytes(folder))
        return await asyncssh.listen(
            "127.0.0.1", port, server_host_keys=[key], server_factory=Login, sftp_factory=sftp, reuse_address=True
        )

    async def close():
        server.close()
        await asyncio.wait_for(asyncio.gather(*(each.wait_closed() for each in connections)), 10)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    loop, connections = asyncio.new_event_loop(), []
    server = loop.run_until_complete(listen())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"sftp://drop:${{DROP_SECRET}}@127.0.0.1:{port}"
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        with closing(loop):
            loop.run_until_complete(close())


@contextmanager
def web_server(answer):
    """Gives its URL. `answer` takes the request, and gives a status, a body, or a body's pieces and its headers.

    It gives None if it has written the response itself.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            given = answer(self)
            if given is None:
                return None
            if isinstance(given, int):
                return self.send_error(given)
            pieces, headers = ([given], {"Content-Length": len(given)}) if isinstance(given, str) else given
            self.send_response(200)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                for piece in pieces if self.command == "GET" else ():
                    self.wfile.write(piece.encode())
            return None

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}"
