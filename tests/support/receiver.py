"""A receiver of webhooks and alerts on loopback, which answers as a test tells it to."""

import base64
import json
from contextlib import suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.loopback import running

SECRET = "whsec_" + base64.b64encode(b"a key that only the tests use").decode()


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def envelopes(self):
        sent = json.loads(self.body, parse_float=Decimal)
        return sent if isinstance(sent, list) else [sent]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(length := int(self.headers["Content-Length"]))
        request, answer = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body), None
        if len(body) == length:
            self.server.requests.append(request)
            answer = self.server.answer(request)
        if answer is None or callable(answer):
            self.close_connection = True
            return answer and answer(self.wfile)
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status == 200:
            self.server.accepted.append(request)
        self.send_response(status)
        for name, value in ({"Content-Length": "0"} | headers).items():
            self.send_header(name, value)
        return self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """`answer` gives a status, a status and headers, None to hang up, or a function that writes the bytes itself."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.accepted, self.answer = [], [], lambda _: 200
        self.url = f"http://127.0.0.1:{self.server_port}/hook"

    @property
    def heard(self):
        return [json.loads(request.body) for request in self.requests]

    def taken(self):
        """The envelopes accepted since the last call."""
        requests, self.accepted = self.accepted, []
        return [envelope for request in requests for envelope in request.envelopes]

    def payloads(self):
        return [envelope["payload"] for envelope in self.taken()]


def receiving():
    return running(Receiver())


def hooked(space, receiver, fields=None, key=("id",), source=None, dataset=None, **options):
    """The dataset `t`, with one webhook."""
    adapters = [{"type": "webhook", "url": receiver.url, "secret": SECRET, **options}]
    space.table(fields or {"id": "string", "v": "int"}, key, {"adapters": adapters, **(dataset or {})}, **source or {})


def tally(report, name="t/webhook"):
    return tuple(report["webhooks"][name][count] for count in ("delivered", "rejected", "waiting"))
