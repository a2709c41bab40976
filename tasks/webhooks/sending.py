"""One page of a webhook's changes goes out. Nothing here touches the warehouse."""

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

VERDICT = pl.Schema(
    {
        "number": pl.Int64(),
        "attempt_count": pl.Int32(),
        "code": pl.String(),
        "message": pl.String(),
        "due_at": pl.Datetime("us", "UTC"),
    }
)
_ABOUT_THE_BODY, _ABOUT_THE_MOMENT, _GONE, _TOO_MANY = (400, 409, 413, 422), (404, 408, 425, 429), 410, 429
_BODY_BYTES = 2**20
_TURN_SECONDS = 5
_FAILURES_BEFORE_PAUSE = 3
_LONGEST_PAUSE = timedelta(minutes=5)
_GROWTH = 3


@dataclass
class Sent:
    adapter: str
    delivered: list[int] = field(default_factory=list)
    failed: list[tuple[int, int, str | None, str, datetime | None]] = field(default_factory=list)
    """Rows of `VERDICT`: with a code for a change that is rejected, and with a time for one to try again."""
    trouble: DeliveryFailure | None = None
    gone_address: str | None = None
    """The digest of the URL, if it has answered 410."""


class Sender:
    def __init__(self, adapter: str, webhook: Webhook, page: pl.DataFrame, salt: str, gone_address: str | None) -> None:
        self.webhook, self.salt, self.sent = webhook, salt, Sent(adapter, gone_address=gone_address)
        self.numbers, self.attempts, self.envelopes = (
            page[name].to_list() for name in ("number", "attempt_count", "envelope")
        )
        self.ids = page["envelope"].str.extract(r'"recordId": ?"([^"]+)"').to_list()
        self.sizes = page["envelope"].str.len_bytes().to_list()
        self.failures, self.is_over = 0, False

    def send(self) -> Sent:
        """A turn is short, so that a crash repeats little and the other webhooks get theirs."""
        deadline = time.monotonic() + _TURN_SECONDS
        with closing(Endpoint(self.webhook)) as endpoint:
            if self.sent.gone_address == endpoint.address_digest(self.salt):
                self._reject_rest(0)
                return self.sent
            self.sent.gone_address = None
            for rows in self._requests():
                self._post(endpoint, rows)
                if self.is_over or time.monotonic() > deadline:
                    break
        return self.sent

    def _requests(self) -> Iterator[range]:
        start = size = 0
        for row, more in enumerate(self.sizes):
            if row - start == (self.webhook.batch_size or 1) or (row > start and size + more + 2 > _BODY_BYTES):
                yield range(start, row)
                start, size = row, 0
            size += more + 1
        yield range(start, len(self.sizes))

    def _post(self, endpoint: Endpoint, rows: range) -> None:
        body, ids = ",".join(self.envelopes[rows.start : rows.stop]), self.ids[rows.start : rows.stop]
        message_id = ids[0] if len(ids) == 1 else str(uuid5(NAMESPACE_OID, "".join(ids)))
        answer = endpoint.post(message_id, (f"[{body}]" if self.webhook.batch_size else body).encode())
        if answer.status is None or answer.status >= 500 or answer.status in _ABOUT_THE_MOMENT:
            self._postpone(rows, answer)
        elif 200 <= answer.status < 300:
            self.sent.delivered += self.numbers[rows.start : rows.stop]
            self.failures = 0
        elif answer.status == _GONE:
            self.sent.gone_address = endpoint.address_digest(self.salt)
            self._reject_rest(rows.start)
        elif answer.status in _ABOUT_THE_BODY and len(rows) > 1:
            # Halving finds the changes at fault, and lets their neighbours through.
            for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                if not self.is_over:
                    self._post(endpoint, half)
        else:
            self._refuse(rows, answer)

    def _refuse(self, rows: range, answer: Answer) -> None:
        if answer.status in _ABOUT_THE_BODY:
            code, message = PAYLOAD_REFUSED, f"The webhook refused this change: {answer.reason}. See its own log."
        else:
            advice = "Redirects are not followed: set `url` to the new address"
            advice = advice if (answer.status or 0) < 400 else "Check its `url`, `headers` and `secret`"
            code, message = ENDPOINT_REFUSED, f"The webhook refused the request: {answer.reason}. {advice}."
        self._reject(rows, code, message)

    def _reject_rest(self, start: int) -> None:
        """A 410 asks to be sent no more, so it also stands for the changes that follow."""
        message = (
            "The webhook answered HTTP 410, so nothing more is sent to that address. Set a new `url` and replay, or"
            " set `enabled: false`. A replay also tries the same address again."
        )
        self._reject(range(start, len(self.numbers)), ENDPOINT_REFUSED, message)
        self.is_over = True

    def _reject(self, rows: range, code: str, message: str) -> None:
        self.sent.failed += [(self.numbers[row], self.attempts[row] + 1, code, message, None) for row in rows]

    def _postpone(self, rows: range, answer: Answer) -> None:
        now, asked, jitter = datetime.now(UTC), timedelta(seconds=answer.retry_after), random.uniform(1, 1.25)
        exhausted = f"The webhook failed each of its attempts; the last time, {answer.reason}. Replay when it is well."
        for row in rows:
            number, attempt = self.numbers[row], self.attempts[row] + 1
            if attempt >= self.webhook.max_attempts:
                self.sent.failed.append((number, attempt, RETRY_EXHAUSTED, exhausted, None))
            else:
                due_at = now + max(self._backoff(row) * jitter, asked)
                self.sent.failed.append((number, attempt, None, answer.reason, due_at))
        # A change that fails again may be at fault itself, and must not hold up the other keys for long.
        self.failures += not self.attempts[rows.start]
        self.is_over = answer.status in (None, _TOO_MANY) or bool(asked) or self.failures >= _FAILURES_BEFORE_PAUSE
        pause = max(min(self._backoff(rows.start), _LONGEST_PAUSE), asked) if self.is_over else timedelta()
        self.sent.trouble = DeliveryFailure(answer.reason, now + pause)

    def _backoff(self, row: int) -> timedelta:
        seconds = self.webhook.backoff.total_seconds() * _GROWTH ** min(self.attempts[row], 30)
        return timedelta(seconds=min(seconds, LONGEST_WAIT.total_seconds()))
