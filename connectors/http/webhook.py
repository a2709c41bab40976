"""Posts to a webhook, with Standard Webhooks signatures. No error from here quotes a URL, header or response."""

import base64
import hmac
import threading
import time
from dataclasses import dataclass

import httpx

from rowcall.connectors.http import client
from rowcall.contracts.checks.webhooks import check_webhook, signing_key
from rowcall.contracts.definitions.adapters import LONGEST_WAIT, Webhook
from rowcall.contracts.definitions.settings import from_environment
from rowcall.contracts.errors import UsageError

_CONNECT_SECONDS = 3
_DRAINED_BYTES = 2**16


@dataclass(frozen=True)
class Answer:
    """How a webhook answered one request."""

    status: int | None
    """The HTTP status, or None if there was no response."""
    reason: str
    retry_after: float = 0


class Endpoint:
    """A connection to one webhook, with its URL, headers and secrets filled in from the environment."""

    def __init__(self, declared: Webhook) -> None:
        secrets = {name: from_environment(getattr(declared, name)) for name in ("url", "headers", "secret")}
        webhook = declared.model_copy(update=secrets)
        if mistakes := list(check_webhook(webhook, is_filled_in=True)):
            raise UsageError.of(mistakes[0].code, mistakes[0].message)
        self._keys, self._seconds = list(map(signing_key, webhook.secret)), webhook.timeout.total_seconds()
        headers = httpx.Headers({"content-type": "application/json", "user-agent": "rowcall"})
        headers.update({name: value.strip() for name, value in webhook.headers.items()})
        timeout = httpx.Timeout(self._seconds, connect=min(self._seconds, _CONNECT_SECONDS))
        try:
            self._url = httpx.URL(webhook.url)
        except (httpx.InvalidURL, ValueError) as error:
            raise UsageError.of("invalid_value", f"Its `url` cannot be used ({type(error).__name__}).") from None
        self._client = client.new_client(headers=headers, timeout=timeout)

    def address_digest(self, salt: str) -> str:
        """A salted digest of the URL, to tell later whether it has changed without storing it."""
        return hmac.new(salt.encode(), str(self._url).encode(), "sha256").hexdigest()

    def close(self) -> None:
        self._client.close()

    def post(self, message_id: str, body: bytes) -> Answer:
        """Sign and post one body within the timeout.

        It runs on a thread, since httpx limits each read but not the whole: an answer that trickles would never end.
        """
        answers: list[Answer] = []
        request = (self._signed(message_id, body), body, answers)
        thread = threading.Thread(target=self._exchange, args=request, name=client.QUIET_THREAD, daemon=True)
        thread.start()
        thread.join(self._seconds)
        return answers[0] if answers else Answer(None, "it did not answer in time")

    def _signed(self, message_id: str, body: bytes) -> dict[str, str]:
        """The Standard Webhooks headers for a body, with a signature for each secret."""
        now = str(int(time.time()))
        content = f"{message_id}.{now}.".encode() + body
        signatures = [f"v1,{base64.b64encode(hmac.digest(key, content, 'sha256')).decode()}" for key in self._keys]
        headers = {"webhook-id": message_id, "webhook-timestamp": now}
        return headers | ({"webhook-signature": " ".join(signatures)} if signatures else {})

    def _exchange(self, headers: dict[str, str], body: bytes, answers: list[Answer]) -> None:
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                status, wait = response.status_code, min(client.retry_after(response), LONGEST_WAIT.total_seconds())
                answers.append(Answer(status, f"it answered HTTP {status}", wait))
                # A short body is read only so that the connection can be used again.
                length = response.headers.get("content-length", "0" if status == 204 else "")
                if length.isdecimal() and int(length) <= _DRAINED_BYTES:
                    list(response.iter_raw())
        except httpx.TimeoutException:
            pass
        except Exception as error:
            is_tls = "CERTIFICATE_VERIFY_FAILED" in str(error)
            reason = "its certificate is not trusted" if is_tls else f"it could not be reached ({type(error).__name__})"
            answers.append(Answer(None, reason))
