"""Work that waits on different things, done at once."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TypeVar

One = TypeVar("One")
Other = TypeVar("Other")
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


def side_by_side(one: Callable[[], One], other: Callable[[], Other]) -> tuple[One, Other]:
    context, abandoned = copy_context(), Event()
    context.run(_abandoned.set, abandoned)
    with ThreadPoolExecutor(1) as pool:
        try:
            second = pool.submit(context.run, other)
            return one(), second.result()
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """A second interrupt ends the wait for the other thread, which must not then write outside the transaction."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError
