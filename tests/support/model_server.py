"""A chat completions endpoint on loopback, which answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.loopback import running


def completion(content, finish_reason="stop"):
    text = json.dumps(content) if isinstance(content, dict) else content
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return 200, {}, json.dumps({"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 2}})


def shouted(given):
    return completion({"label": given["text"].upper()})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        given = json.loads(body["messages"][-1]["content"])
        self.server.heard.append({"path": self.path, "headers": self.headers, "body": body, "input": given})
        status, headers, text = self.server.answer(given)
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.heard, self.answer = f"http://127.0.0.1:{self.server_port}/v1", [], shouted
        self.released = threading.Event()

    def asked(self):
        """The texts that came since the last look."""
        heard, self.heard = self.heard, []
        return sorted(each["input"]["text"] for each in heard)


@contextmanager
def model_server():
    with running(ModelServer()) as server:
        yield server
        server.released.set()
