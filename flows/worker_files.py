"""Has Dask workers fetch, split and map whole files, where they can reach the source themselves.

Whatever a worker cannot do, it answers with None, and the flow's machine does it as it would without one.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rowcall.connectors.readers import block, open_rows
from rowcall.connectors.readers.block import Reading
from rowcall.connectors.scratch import Scratch, remove_abandoned
from rowcall.connectors.sources import files
from rowcall.connectors.sources.addresses import Address, address_of
from rowcall.connectors.sources.arrival import Arrival, Stat
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import RowcallError
from rowcall.flows.block import blocks_to_map, map_block
from rowcall.flows.workers import Workers, without_secrets
from rowcall.tasks.batch import Batch
from rowcall.tasks.checks.exclusions import Exclusions
from rowcall.tasks.mapped.block import MappedBlock

log = logging.getLogger("rowcall")

MOST_BLOCKS = 4
"""A larger file is better spread over the workers, block by block."""
_PROBE_SECONDS = 10

Mapped = tuple[Reading, list[MappedBlock]]


@dataclass(frozen=True)
class _Fetched:
    fingerprint: str
    digest: str
    content: bytes = field(repr=False)

    def __sizeof__(self) -> int:
        """Dask keeps work near what is large."""
        return len(self.content)


@dataclass(frozen=True)
class WorkerFile:
    """A file whose content is in a worker's memory."""

    workers: Workers
    fetched: Any
    """Dask's future for the content."""
    digest: str

    def mapped(self, batch: Batch, exclusions: Exclusions) -> Mapped | None:
        task = self.workers.submit(_Mapper(without_secrets(batch), exclusions), self.fetched)
        mapped: Mapped | None = task.result()
        if mapped:
            log.debug("%s: fetched and mapped by a worker", batch.revision.file)
        return mapped


class WorkerFiles:
    """Keeps the workers fetching a few files ahead of the one that is asked for."""

    def __init__(self, workers: Workers, source: Source, arrivals: Sequence[Arrival]) -> None:
        self.workers, self.source = workers, source
        # An archive needs each content on this machine.
        self._arrivals = arrivals if workers.is_remote and not source.archive else []
        self._indexes = {arrival.name: index for index, arrival in enumerate(self._arrivals)}
        self._started: dict[int, tuple[Any, Any]] = {}

    def take(self, arrival: Arrival, stat: Stat) -> WorkerFile | None:
        """The file, if a worker has fetched it as it is now."""
        if (index := self._indexes.get(arrival.name)) is None or not self._can_reach:
            return None
        coming = range(len(self._arrivals))[index : index + self.workers.files_ahead + 1]
        self._started = {number: self._started.get(number) or self._start(number) for number in coming}
        fetched, marks = self._started.pop(index)
        fingerprint, digest = marks.result() or (None, None)
        return WorkerFile(self.workers, fetched, digest) if digest and fingerprint == stat.fingerprint else None

    def _start(self, index: int) -> tuple[Any, Any]:
        fetched = self.workers.submit(_fetch, address_of(self._arrivals[index], self.source))
        return fetched, self.workers.submit(_marks, fetched)

    @cached_property
    def _can_reach(self) -> bool:
        """Whether a worker soon sees the first file as this machine does. If not, none is asked for the others."""
        if address := address_of(first := self._arrivals[0], self.source):
            with suppress(RowcallError):
                seen = self.workers.submit(_probe, address).result()
                return bool(seen and seen == first.location.stat().fingerprint)
        return False


def _probe(address: Address) -> str | None:
    remove_abandoned()
    # On a thread that can be left behind, since a server that is walled off may be silent for minutes.
    asked = (pool := ThreadPoolExecutor(1)).submit(lambda: address.location().stat())
    pool.shutdown(wait=False)
    with suppress(RowcallError, TimeoutError):
        return asked.result(_PROBE_SECONDS).fingerprint
    return None


def _fetch(address: Address | None) -> _Fetched | None:
    if address is None:
        return None
    with suppress(RowcallError, OSError), Scratch() as folder:
        location = address.location()
        stat = location.stat()
        if stat.size and stat.size <= MOST_BLOCKS * block.BLOCK_BYTES and (mark := files.lasting_fingerprint(stat)):
            path = location.fetch(Path(folder))
            fetched = _Fetched(mark, files.content_digest(path), path.read_bytes())
            return fetched if location.stat().fingerprint == mark else None
    return None


def _marks(fetched: _Fetched | None) -> tuple[str, str] | None:
    return (fetched.fingerprint, fetched.digest) if fetched else None


@dataclass(frozen=True, repr=False)
class _Mapper:
    batch: Batch
    exclusions: Exclusions

    def __call__(self, fetched: _Fetched | None) -> Mapped | None:
        # After the loss of a worker, another fetches the file again.
        if fetched is None or fetched.digest != self.batch.revision.digest:
            return None
        with suppress(RowcallError, OSError), Scratch() as folder:
            (path := Path(folder) / "content").write_bytes(fetched.content)
            return map_whole(path, self.batch, self.exclusions)
        return None


def map_whole(path: Path, batch: Batch, exclusions: Exclusions) -> Mapped | None:
    """Maps a file of a few blocks. One to be refused gives None, since an error would go into a worker's log."""
    mapped = list[MappedBlock]()
    with suppress(RowcallError, OSError):
        with open_rows(path, batch.revision.file, batch.read_options) as reading:
            for rows in blocks_to_map(batch, reading, exclusions):
                if len(mapped) > MOST_BLOCKS:
                    # It was compressed.
                    return None
                mapped.append(map_block(batch, reading.layout, exclusions, rows))
        return replace(reading, blocks=iter(())), mapped
    return None
