"""Sends one page of changes to a webhook, and judges the answers. Nothing here touches the warehouse."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from uuid import NAMESPACE_OID, uuid5

import polars as pl

from rowcall.connectors.http.webhook import Answer, Endpoint
from rowcall.connectors.warehouse.stores.outbox import DeliveryFailure
from rowcall.contracts.definitions.adapters import LONGEST_WAIT, Webhook
from rowcall.contracts.outcomes import ENDPOINT_REFUSED, PAYLOAD_REFUSED, RETRY_EXHAUSTED

FAILED_CHANGE = pl.Schema(
    {
        "number": pl.Int64(),
        "attempt_count": pl.Int32(),
        "code": pl.String(),
        "message": pl.String(),
        "due_at": pl.Datetime("us", "UTC"),
    }
)
_BAD_PAYLOAD, _TRANSIENT, _GONE, _TOO_MANY = (400, 409, 413, 422), (404, 408, 425, 429), 410, 429
_BODY_BYTES = 2**20
_TURN_SECONDS = 5
_FAILURES_BEFORE_PAUSE = 3
_LONGEST_PAUSE = timedelta(minutes=5)
_BACKOFF_FACTOR = 3


@dataclass
class SendResult:
    """What became of a page's changes, by their numbers in the outbox."""

    adapter: str
    delivered: list[int] = field(default_factory=list)
    failed: list[tuple[int, int, str | None, str, datetime | None]] = field(default_factory=list)
    """Rows of `FAILED_CHANGE`: with a code for a change that is rejected, and with a time for one to try again."""
    failure: DeliveryFailure | None = None
    gone_address: str | None = None
    """The digest of the webhook's URL if that URL has answered HTTP 410 (Gone), and otherwise None."""


class Sender:
    """Posts one page of the outbox to its webhook. `is_stopped` says that the webhook must be left alone for now."""

    def __init__(self, adapter: str, webhook: Webhook, page: pl.DataFrame, salt: str, gone_address: str | None) -> None:
        self.webhook, self.salt, self.result = webhook, salt, SendResult(adapter, gone_address=gone_address)
        self.numbers, self.attempts = page["number"].to_list(), page["attempt_count"].to_list()
        self.envelopes = page["envelope"].to_list()
        self.ids = page["envelope"].str.extract(r'"recordId": ?"([^"]+)"').to_list()
        self.sizes = page["envelope"].str.len_bytes().to_list()
        self.failures_in_a_row, self.is_stopped = 0, False

    def send(self) -> SendResult:
        """Post the page, but only for a few seconds, so that a crash repeats little and other webhooks get a turn."""
        deadline = time.monotonic() + _TURN_SECONDS
        with closing(Endpoint(self.webhook)) as endpoint:
            if self.result.gone_address == endpoint.address_digest(self.salt):
                self._reject_rest(0)
                return self.result
            self.result.gone_address = None
            for rows in self._requests():
                self._post(endpoint, rows)
                if self.is_stopped or time.monotonic() > deadline:
                    break
        return self.result

    def _requests(self) -> Iterator[range]:
        """Splits the page into one range of rows for each request, within `batch_size` and the body size limit."""
        start = size = 0
        for row, row_size in enumerate(self.sizes):
            if row - start == (self.webhook.batch_size or 1) or (row > start and size + row_size + 2 > _BODY_BYTES):
                yield range(start, row)
                start, size = row, 0
            size += row_size + 1
        yield range(start, len(self.sizes))

    def _post(self, endpoint: Endpoint, rows: range) -> None:
        body, ids = ",".join(self.envelopes[rows.start : rows.stop]), self.ids[rows.start : rows.stop]
        message_id = ids[0] if len(ids) == 1 else str(uuid5(NAMESPACE_OID, "".join(ids)))
        answer = endpoint.post(message_id, (f"[{body}]" if self.webhook.batch_size else body).encode())
        if answer.status is None or answer.status >= 500 or answer.status in _TRANSIENT:
            self._postpone(rows, answer)
        elif 200 <= answer.status < 300:
            self.result.delivered += self.numbers[rows.start : rows.stop]
            self.failures_in_a_row = 0
        elif answer.status == _GONE:
            self.result.gone_address = endpoint.address_digest(self.salt)
            self._reject_rest(rows.start)
        elif answer.status in _BAD_PAYLOAD and len(rows) > 1:
            # Halving finds the changes at fault, and lets their neighbours through.
            for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                if not self.is_stopped:
                    self._post(endpoint, half)
        else:
            self._refuse(rows, answer)

    def _refuse(self, rows: range, answer: Answer) -> None:
        if answer.status in _BAD_PAYLOAD:
            code, message = PAYLOAD_REFUSED, f"The webhook refused this change: {answer.reason}. See its own log."
        else:
            advice = "Redirects are not followed: set `url` to the new address"
            advice = advice if (answer.status or 0) < 400 else "Check its `url`, `headers` and `secret`"
            code, message = ENDPOINT_REFUSED, f"The webhook refused the request: {answer.reason}. {advice}."
        self._reject(rows, code, message)

    def _reject_rest(self, start: int) -> None:
        """Reject every change from this row on, since an answer of 410 asks to be sent no more."""
        message = (
            "The webhook answered HTTP 410, so nothing more is sent to that address. Set a new `url` and replay, or"
            " set `enabled: false`. A replay also tries the same address again."
        )
        self._reject(range(start, len(self.numbers)), ENDPOINT_REFUSED, message)
        self.is_stopped = True

    def _reject(self, rows: range, code: str, message: str) -> None:
        self.result.failed += [(self.numbers[row], self.attempts[row] + 1, code, message, None) for row in rows]

    def _postpone(self, rows: range, answer: Answer) -> None:
        """After a transient failure, schedule each change again or reject it, and pause a webhook that seems down."""
        now, retry_after, jitter = datetime.now(UTC), timedelta(seconds=answer.retry_after), random.uniform(1, 1.25)
        exhausted = f"The webhook failed each of its attempts; the last time, {answer.reason}. Replay when it is well."
        for row in rows:
            number, attempt = self.numbers[row], self.attempts[row] + 1
            if attempt >= self.webhook.max_attempts:
                self.result.failed.append((number, attempt, RETRY_EXHAUSTED, exhausted, None))
            else:
                due_at = now + max(self._backoff(row) * jitter, retry_after)
                self.result.failed.append((number, attempt, None, answer.reason, due_at))
        # A change that fails again may be at fault itself, and must not hold up the other keys for long.
        if not self.attempts[rows.start]:
            self.failures_in_a_row += 1
        keeps_failing = self.failures_in_a_row >= _FAILURES_BEFORE_PAUSE
        self.is_stopped = answer.status in (None, _TOO_MANY) or bool(retry_after) or keeps_failing
        pause = max(min(self._backoff(rows.start), _LONGEST_PAUSE), retry_after) if self.is_stopped else timedelta()
        self.result.failure = DeliveryFailure(answer.reason, now + pause)

    def _backoff(self, row: int) -> timedelta:
        seconds = self.webhook.backoff.total_seconds() * _BACKOFF_FACTOR ** min(self.attempts[row], 30)
        return timedelta(seconds=min(seconds, LONGEST_WAIT.total_seconds()))
