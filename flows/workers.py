"""Runs a file's blocks side by side: on this machine's threads, or on a Dask cluster."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, TypeVar

from rowcall.connectors.machine import usable_threads
from rowcall.connectors.readers.block import Blocks, Layout
from rowcall.connectors.second_process import SecondProcess
from rowcall.connectors.threads import running_ahead
from rowcall.contracts.definitions.settings import Settings, from_environment
from rowcall.contracts.definitions.source import READING_OPTIONS
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.flows.block import map_block
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.exclusions import Exclusions
from rowcall.tasks.mapped.block import MappedBlock
from rowcall.tasks.stage import Sealed, as_task, flow_run_id, muted

log = logging.getLogger("rowcall")

Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_FOR_MAPPING = (
    *("id", "declared_uri", "mappings", "mode", "occurred_at", "checks", "aliases", "optional_columns", "trailer"),
    *("totals_row", "cut_off_row", "doubtful_quotes", *READING_OPTIONS),
)
"""The keys of a source that workers get. Any other may hold an address, and so a secret."""
# Starting a process takes as long as loading two small files, which a run with few would not win back.
_STARTS_AT_FILE, _TAKES_OVER_AT_FILE = 8, 10


class Beside:
    """Maps the later of many small files in a second process. Their many short steps would hold up the writer's."""

    def __init__(self) -> None:
        self._files = count(1)
        self._process: SecondProcess | None = None

    def call(self, work: Callable[[], Result]) -> Result | None:
        """None means that the file is to be mapped here."""
        number = next(self._files)
        if number == _STARTS_AT_FILE:
            self._process = SecondProcess("rowcall.flows.worker_files")
        return self._process.call(work) if self._process and number >= _TAKES_OVER_AT_FILE else None

    def close(self) -> None:
        if self._process:
            self._process.close()


@dataclass(frozen=True)
class Workers:
    submit: Callable[..., Any]
    """Starts a function, and returns something with a `result()`. On Dask, that may be another's argument."""
    blocks_ahead: int
    files_ahead: int = 1
    is_remote: bool = False
    beside: Beside | None = None

    def map_blocks(self, batch: Batch, layout: Layout, exclusions: Exclusions, blocks: Blocks) -> Iterator[MappedBlock]:
        """Maps several blocks at once, and gives the results in order."""
        for future in running_ahead(self._started(batch, layout, exclusions, blocks), self.blocks_ahead):
            mapped = future.result()
            yield mapped.take() if isinstance(mapped, Sealed) else mapped

    def _started(self, batch: Batch, layout: Layout, exclusions: Exclusions, blocks: Blocks) -> Iterator[Any]:
        batch, rows = without_secrets(batch), 0
        for block in blocks:
            work: Callable[[], Any] = partial(map_block, batch, layout, exclusions, block)
            # Only the first block's stages show in Prefect.
            work, rows = partial(muted, work) if rows else work, rows + block.height
            # As a task, work on another machine stays part of its flow run.
            is_task = self.is_remote and flow_run_id()
            yield self.submit(as_task("block", f"block {batch.label}", work) if is_task else work)


def without_secrets(batch: Batch) -> Batch:
    """The batch as workers get it, without the source's credentials or the warehouse's."""
    source = batch.source.model_copy()
    # Taken out rather than set to its default, so that reading a key that is not listed fails at once.
    for name in vars(source).keys() - _FOR_MAPPING:
        del vars(source)[name]
    settings = Settings(timezone=batch.settings.timezone, identity=batch.settings.identity)
    return replace(batch, source=source, settings=settings, witness=batch.witness and without_secrets(batch.witness))


@contextmanager
def open_workers(settings: Settings | None) -> Iterator[Workers]:
    """The Dask cluster that the settings name, or else threads. A run that maps no rows gives no settings."""
    scheduler = settings and from_environment(os.environ.get("ROWCALL_DASK") or settings.dask)
    if scheduler is None:
        threads = usable_threads()
        log.debug("Blocks mapped at once: %d", threads)
        with ThreadPoolExecutor(threads) as pool, closing(Beside()) as beside:
            yield Workers(
                lambda work: pool.submit(copy_context().run, work), threads, beside=beside if threads > 1 else None
            )
        return
    try:
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        message = "`dask` is set, so Rowcall must be installed with its `dask` extra."
        raise UsageError.of("dask_missing", message) from None
    try:
        connect: Any = PrefectDaskClient
        client = connect(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        message = "No Dask scheduler with a worker answers at the address in `dask`."
        raise RowcallError.of("dask_unreachable", message) from None
    # Blocks travel inside their tasks rather than scattered, so the scheduler can rerun those of a lost worker.
    warnings.filterwarnings("ignore", "Sending large graph")
    with client:
        threads = sum(client.nthreads().values())
        yield Workers(partial(client.submit, pure=False), threads, threads, is_remote=True)
