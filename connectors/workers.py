"""Where a file's blocks are worked on: this machine's threads, or a Dask cluster."""

import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from rowcall.contracts.errors import RowcallError, UsageError

_MOST_THREADS = 4
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Any], Any]
    """Starts a function of no arguments, and returns something with a `result()`."""
    blocks_ahead: int
    files_ahead: int = 1
    is_remote: bool = False


@contextmanager
def open_workers(scheduler: str | None) -> Iterator[Workers]:
    if scheduler is None:
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            yield Workers(lambda work: pool.submit(copy_context().run, work), threads)
        return
    try:
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise UsageError.of(
            "dask_missing", "`dask` is set, so Rowcall must be installed with its `dask` extra."
        ) from None
    try:
        connect: Any = PrefectDaskClient
        client = connect(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        raise RowcallError.of(
            "dask_unreachable", "No Dask scheduler with a worker answers at the address in `dask`."
        ) from None
    # Blocks travel inside their tasks rather than scattered, so the scheduler can rerun those of a lost worker.
    warnings.filterwarnings("ignore", "Sending large graph")
    with client:
        threads = sum(client.nthreads().values())
        yield Workers(lambda work: client.submit(work, pure=False), threads, threads, is_remote=True)
