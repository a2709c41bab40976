"""Snapshots in parts. Each part loads as it comes, and removes nothing.

Once all are there, a batch of its own *closes* the snapshot, and removes the records that none of them has.
"""

import logging
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime
from functools import cached_property, partial

from rowcall.connectors.readers.block import Layout, Reading
from rowcall.connectors.sources import files
from rowcall.connectors.sources.arrival import Arrival
from rowcall.connectors.sources.companions import Companions
from rowcall.connectors.warehouse.stores import batch_log, ledger
from rowcall.connectors.warehouse.stores.revisions import CLOSING, CORRECTED, DISMISSED, LOADED, NEW, REVERTED, Revision
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.flows.fetch import LoadRequest, refuse
from rowcall.flows.file import IncomingFile
from rowcall.flows.load import load_batches
from rowcall.flows.run import Run
from rowcall.tasks.batch import Batch, Ingest

log = logging.getLogger("rowcall")


class Snapshots:
    """The snapshots that some files of a source are parts of."""

    def __init__(self, run: Run, source: Source, wanted: list[Arrival], request: LoadRequest) -> None:
        self.run, self.source, self.wanted, self.request = run, source, wanted, request
        self._markers = Companions(run.definitions.root, source, source.marker, wanted) if source.marker else None

    def by_date(self) -> Iterator[list[Arrival]]:
        """Each snapshot's files, oldest first."""
        groups: dict[datetime, list[Arrival]] = {}
        for arrival in self.wanted:
            groups.setdefault(self._time_of(arrival), []).append(arrival)
        return (groups[time] for time in sorted(groups))

    def close(self, part: Arrival) -> None:
        """Closes this part's snapshot if it is complete. A backfill does so again, for datasets that are new."""
        run, request, time = self.run, self.request, self._time_of(part)
        closing, loaded = run.revisions.closing_of(self.source.id, time), run.revisions.parts_of(self.source.id, time)
        state = closing.state if closing else NEW
        if state in (DISMISSED, REVERTED) or (state == LOADED and isinstance(request.mode, Ingest)):
            return
        if not loaded or (state != LOADED and len(loaded) == 1 and loaded[0].revision in self._whole_snapshots):
            return
        if closing is None or state == CORRECTED:
            zone = run.definitions.settings.timezone
            closing = run.revisions.arrive(self.source.id, f"all parts of {part.date}", CLOSING, part.date, zone)
        batch = run.batch(request.mode, self.source, closing, force=request.force)
        file = closing_file(batch)
        try:
            with run.warehouse.unlocked():
                lack = self._lack(part, time) if state != LOADED else None
            if lack:
                log.info("%s: the snapshot of %s removes nothing yet, since %s", self.source.id, part.date, lack)
                return
            _check_rows(run, loaded)
        except FileRefusedError as refusal:
            file = IncomingFile(batch, partial(refuse, refusal))
        load_batches(run, iter([file]))

    def _lack(self, part: Arrival, time: datetime) -> str | None:
        """Why a snapshot is not complete."""
        if self._markers and not self._markers.of(part):
            return "no file at `complete_when` says that it is complete"
        revisions = self.run.revisions
        names = {arrival.name for arrival in self._listed if self._time_of(arrival) == time}
        names |= {
            other.file for other in revisions.of(self.source.id) if other.occurred_at == time and not other.is_closing
        }
        lasts = {name: revisions.last(self.source.id, name) for name in names}
        unloaded = [name for name, last in lasts.items() if last is None or last.state in (NEW, DISMISSED)]
        return f"{min(unloaded)} is not loaded" if unloaded else None

    @cached_property
    def _listed(self) -> list[Arrival]:
        """The source's files once more. A part may have come between the first listing and its marker."""
        days = sorted({arrival.date.start.date() for arrival in self.wanted if arrival.date})
        return files.arrivals(self.run.definitions.root, self.source, days)[0]

    @cached_property
    def _whole_snapshots(self) -> set[int]:
        """The revisions that were loaded as snapshots by themselves, before the source had parts."""
        return ledger.revisions_with(self.run.warehouse, ledger.SNAPSHOT, ledger.PARTIAL)

    def _time_of(self, arrival: Arrival) -> datetime:
        assert arrival.date is not None
        return arrival.date.instant(self.run.definitions.settings.timezone)


def closing_file(batch: Batch) -> IncomingFile:
    """What closes a snapshot is loaded as a file with no rows."""
    return IncomingFile(batch, lambda: nullcontext(Reading(Layout("csv"), iter(()))), is_small=True)


def _check_rows(run: Run, parts: list[Revision]) -> None:
    loads = [load for part in parts for load in batch_log.loads_of(run.warehouse, part.revision)]
    if loads and not any(counts["read"] for load in loads for counts in load["mappings"].values()):
        raise FileRefusedError.of("empty_snapshot", "No part has any row, so the snapshot would remove every record.")
