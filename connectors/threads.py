"""Work that waits on different things, done at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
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


def mapped_meanwhile(work: Callable[[One], Other], items: Iterable[One]) -> Iterator[Other]:
    """Yields `work` of each item, in order. It runs on other threads, while this one makes the next items."""
    with ThreadPoolExecutor(2) as pool:
        for started in running_ahead((pool.submit(work, item) for item in items), 1):
            yield started.result()


def running_ahead(started: Iterator[One], count: int) -> Iterator[One]:
    """Gives each item once up to `count` more have been started behind it."""
    waiting: deque[One] = deque()
    for item in started:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def stop_if_abandoned() -> None:
    """A second interrupt ends the wait for the other thread, which must not then write outside the transaction."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError
