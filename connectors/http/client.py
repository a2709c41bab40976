"""The HTTP client that webhooks and agents use, and parsers for the times in HTTP headers."""

import logging
import re
import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx

from rowcall.contracts.errors import UsageError

QUIET_THREAD = "rowcall-http"
"""The name prefix of threads that make requests. httpx's logs from them are dropped, as a URL may hold a key."""

for _name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy", "httpcore.socks"):
    logging.getLogger(_name).addFilter(lambda record: not (record.threadName or "").startswith(QUIET_THREAD))

# Loading the certificates anew for each client is slow.
_ssl_context = cache(httpx.create_ssl_context)


def new_client(**options: Any) -> httpx.Client:
    """An HTTP client that follows no redirect, which would take the body and its credentials elsewhere."""
    try:
        return httpx.Client(verify=_ssl_context(), follow_redirects=False, **options)
    except (httpx.InvalidURL, ValueError, ImportError, OSError) as error:
        message = f"The proxy or the certificates that the environment names cannot be used ({type(error).__name__})."
        raise UsageError.of("invalid_value", message) from None


def retry_after(response: httpx.Response) -> float:
    """The seconds to wait that a response's `Retry-After` gives, as a number or as a date; 0 without one."""
    header = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return float(header)
    return max((timestamp_of(header) or 0) - time.time(), 0)


def timestamp_of(date: str) -> float | None:
    """Parse an HTTP date to Unix time, or None. Such dates are in UTC, even in the form that names no zone."""
    try:
        moment = parsedate_to_datetime(date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
