"""Waits for a lock that another process holds, logs who holds it, and gives up after a time limit."""

import logging
import os
import socket
import time
from collections.abc import Callable
from datetime import timedelta

from rowcall.connectors.warehouse.base import LOCKED
from rowcall.contracts.errors import WarehouseError

log = logging.getLogger("rowcall")


def run_name() -> str:
    """This process's name, as shown to those who wait for it."""
    return f"rowcall {os.getpid()} on {socket.gethostname()}"


def wait_for(
    attempt: Callable[[], str | None],
    limit: timedelta | None,
    setting: str,
    longest_pause: float,
    quiet_seconds: float = 0,
) -> None:
    """Call `attempt` until it returns None, or fail after `limit`. A failed attempt returns what it is waiting for."""
    started, announced = time.monotonic(), None
    while (holder := attempt()) is not None:
        waited = time.monotonic() - started
        if limit is not None and waited >= limit.total_seconds():
            message = f"Gave up waiting for {holder}. Run again later, or raise `{setting}` in rowcall.yaml."
            raise WarehouseError.of(LOCKED, message)
        if holder != announced and waited >= quiet_seconds:
            log.info("Waiting for %s", announced := holder)
        time.sleep(min(0.1 + waited, longest_pause))


def wait_for_run(take_lock: Callable[[], bool], holder: Callable[[], str], limit: timedelta | None) -> None:
    wait_for(lambda: None if take_lock() else for_another_run(holder()), limit, "wait_for_run", longest_pause=0.2)


def for_another_run(holder: str) -> str:
    return f"another run to finish ({holder or 'it is just starting or ending'})"
