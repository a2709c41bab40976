"""Work that waits on different things, done at once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

One = TypeVar("One")
Other = TypeVar("Other")


def side_by_side(one: Callable[[], One], other: Callable[[], Other]) -> tuple[One, Other]:
    """Both have ended when this does, even if one has failed."""
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(copy_context().run, other)
        return one(), second.result()
