"""Calls an agent's language model: a few inputs at a time, with retries, until the endpoint seems down."""

import random
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import httpx

from rowcall.connectors.http import completions
from rowcall.connectors.http.client import QUIET_THREAD, new_client, retry_after
from rowcall.connectors.http.completions import INVALID_ANSWER, NO_ANSWER, Reply
from rowcall.contracts import limits
from rowcall.contracts.definitions.agent import ENDPOINT_ADVICE, Agent, is_endpoint
from rowcall.contracts.definitions.settings import from_environment
from rowcall.contracts.errors import UsageError

FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30
_BAD_INPUT = (400, 413, 422)
_OVERLOADED = (429, 502, 503, 529)
_ADVICE = {401: "check `api_key`", 402: "check the account's credit", 403: "check `api_key` and `model`"}


class _Retryable(NamedTuple):
    """A failed call that may succeed if it is tried again."""

    reason: str
    is_general: bool = False
    """Whether the endpoint is at fault rather than this input, so that any other input would have failed too."""
    retry_after: float = 0


class Endpoint:
    """One agent's chat completions API."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.outage: str | None = None
        """Why calls to this endpoint have stopped. None while they go on."""
        self.retried: list[str] = []
        self._stopped = threading.Event()
        self._quiet_until = 0.0
        self._unanswered = 0

    def give_up(self, reason: str) -> None:
        self.outage = self.outage or reason
        self._stopped.set()

    def replies(self, documents: Iterator[tuple[str, str]]) -> Iterator[dict[str, Reply]]:
        """Send each (name, document) pair, and yield replies by name. After `give_up`, running calls still finish."""
        try:
            url, client = self._connect()
        except UsageError as error:
            self.give_up(str(error))
            return
        with client, ThreadPoolExecutor(self.agent.concurrency, QUIET_THREAD) as pool:
            running: dict[Future[Reply | None], str] = {}
            # The first request is sent alone, so that a wrong key or address costs only one request.
            concurrency = 1
            try:
                while True:
                    for name, document in islice(documents, 0 if self.outage else concurrency - len(running)):
                        running[pool.submit(self._ask, client, url, document)] = name
                    if not running:
                        return
                    finished = wait(running, None, FIRST_COMPLETED).done
                    replies = {running.pop(future): future.result() for future in finished}
                    yield {name: reply for name, reply in replies.items() if reply}
                    concurrency = self.agent.concurrency
            finally:
                self._stopped.set()

    def _connect(self) -> tuple[httpx.URL, httpx.Client]:
        address, key = (from_environment(text or "").strip() for text in (self.agent.endpoint, self.agent.api_key))
        url = _completions_url(address)
        if self.agent.api_key and not re.fullmatch("[!-~]+", key):
            message = f"{self.agent.api_key} is empty, or holds a character that no key has."
            raise UsageError.of("invalid_value", message)
        # Uncompressed, so that the limit on a response's size also bounds the memory that it takes.
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        pool_limits = httpx.Limits(max_connections=None, max_keepalive_connections=self.agent.concurrency)
        return url, new_client(headers=headers, timeout=self.agent.timeout.total_seconds(), limits=pool_limits)

    def _ask(self, client: httpx.Client, url: httpx.URL, document: str) -> Reply | None:
        """Send one document, with retries. None means that the calls were stopped first."""
        body, due, failure = completions.request(self.agent, document), 0.0, _Retryable("")
        for attempt in range(self.agent.retries + 1):
            if not self._wait_until(due):
                return None
            if attempt:
                self.retried.append(failure.reason)
            outcome = self._post(client, url, body)
            if not isinstance(outcome, _Retryable):
                self._unanswered = 0
                return outcome
            failure, due = outcome, self._next_try(outcome, attempt)
        self._unanswered += 1
        if failure.is_general or self._unanswered >= limits.FAILED_CALLS:
            self.give_up(f"After {self.agent.retries} retries, {failure.reason}.")
        return Reply(None, NO_ANSWER, failure.reason)

    def _wait_until(self, due: float) -> bool:
        """Sleep until `due` and past any pause that the endpoint asked for. False means that the calls were stopped."""
        while (pause := max(due, self._quiet_until) - time.monotonic()) > 0 and not self._stopped.wait(pause):
            pass
        return not self._stopped.is_set()

    def _next_try(self, failure: _Retryable, attempt: int) -> float:
        """When to try a failed call again. A `Retry-After` holds back every call, not only the one that got it."""
        if failure.retry_after > limits.RETRY_AFTER_SECONDS:
            self.give_up(f"Its endpoint asks for a pause of over {limits.RETRY_AFTER_SECONDS} seconds.")
        self._quiet_until = max(self._quiet_until, time.monotonic() + failure.retry_after)
        pause = min(FIRST_PAUSE_SECONDS * 2.0**attempt, _LONGEST_PAUSE_SECONDS)
        return time.monotonic() + pause * random.uniform(0.5, 1)

    def _post(self, client: httpx.Client, url: httpx.URL, body: bytes) -> Reply | _Retryable | None:
        deadline = time.monotonic() + self.agent.timeout.total_seconds()
        try:
            with client.stream("POST", url, content=body) as response:
                return _read(response, deadline) if response.is_success else self._refused(response)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, UnicodeError):
            return _Retryable("no connection could be made; check `endpoint` and its certificate", is_general=True)
        except httpx.TimeoutException:
            return _Retryable("no answer came within `timeout`")
        except httpx.HTTPError:
            return _Retryable("the connection broke")

    def _refused(self, response: httpx.Response) -> Reply | _Retryable | None:
        """Handle an HTTP error status: return a failed `Reply`, a `_Retryable`, or None after stopping all calls."""
        status = response.status_code
        reason = f"the endpoint answered HTTP {status}"
        if status in _BAD_INPUT:
            advice = "check the input's size, `model`, `parameters` and `response_format`"
            return Reply(None, NO_ANSWER, f"{reason}; {advice}")
        if status in (408, 409, 429) or status >= 500:
            return _Retryable(reason, status in _OVERLOADED, retry_after(response))
        usual = "no redirect is followed, so correct `endpoint`" if status < 400 else "check `endpoint` and `model`"
        self.give_up(f"Its endpoint answered HTTP {status}; {_ADVICE.get(status, usual)}.")
        return None


def _completions_url(address: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if is_endpoint(address):
            base = httpx.URL(address)
            return base.copy_with(path=base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")
    raise UsageError.of("invalid_value", f"Its `endpoint` is not a URL. {ENDPOINT_ADVICE}")


def _read(response: httpx.Response, deadline: float) -> Reply | _Retryable:
    body = bytearray()
    for piece in response.iter_raw():
        body += piece
        if len(body) > limits.RESPONSE_BYTES:
            return Reply(None, INVALID_ANSWER, f"its response has more than {limits.RESPONSE_BYTES:,} bytes")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
    return completions.reply(bytes(body)) or _Retryable("the response was not a chat completion")
