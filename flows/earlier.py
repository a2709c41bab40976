"""Loads again, from the archive, the contents that a source no longer has."""

import logging
from collections.abc import Iterator
from datetime import date
from functools import partial

from rowcall.connectors.sources.arrival import Arrival
from rowcall.connectors.warehouse.stores.revisions import Revision
from rowcall.connectors.warehouse.stores.standing import stands
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.parsing.zones import zone_named
from rowcall.flows.fetch import LoadRequest, archived, fetch_again, refuse
from rowcall.flows.file import IncomingFile
from rowcall.flows.load import load_batches
from rowcall.flows.parts import closing_file
from rowcall.flows.run import Run
from rowcall.tasks.batch import Backfill

log = logging.getLogger("rowcall")


class EarlierContents:
    """The standing revisions within a backfill that are not among its `wanted` files. Other runs have none."""

    def __init__(self, run: Run, source: Source, wanted: list[Arrival], request: LoadRequest) -> None:
        self.run, self.source, self.wanted, self.request = run, source, wanted, request
        is_backfill = isinstance(request.mode, Backfill) and not request.names_file
        standing = standing_revisions(run, source, request.days) if is_backfill else []
        # A snapshot with a wanted part is closed after that part.
        dates = {
            arrival.date.instant(run.definitions.settings.timezone) for arrival in wanted if arrival.date and standing
        }
        self._waiting = [
            revision.revision
            for revision in standing
            if not revision.is_closing or (source.parts and revision.occurred_at not in dates)
        ]
        self._gone: list[int] = []

    def load_unlisted(self) -> None:
        """Loads those that are not the last content of a wanted file, oldest first, as they came."""
        if not self._waiting:
            return
        lasts = (self.run.revisions.last(self.source.id, arrival.name) for arrival in self.wanted)
        listed = {last.revision for last in lasts if last}
        unlisted = [number for number in self._waiting if number not in listed]
        self._waiting = [number for number in self._waiting if number in listed]
        load_batches(self.run, self._incoming_files(unlisted))

    def load_overwritten(self) -> None:
        """Loads those whose file turned out to have a new content, and warns of all that have no copy."""
        self.load_unlisted()
        revisions = (self.run.revisions.by_number[number] for number in self._gone)
        if gone := [revision for revision in revisions if not revision.is_set_aside]:
            log.warning(
                "%s: what %s said stands as it was loaded, since that content is gone (%d in all). An `archive` keeps"
                " a copy of each from now on",
                *(self.source.id, gone[0].file, len(gone)),
            )

    def _incoming_files(self, numbers: list[int]) -> Iterator[IncomingFile]:
        run, request = self.run, self.request
        for revision in (run.revisions.by_number[number] for number in numbers):
            if revision.is_set_aside:
                continue
            batch = run.batch(request.mode, self.source, revision, force=request.force)
            if revision.is_closing:
                # Without all its parts, it would remove their records from a dataset that is new.
                parts = run.revisions.parts_of(revision.source, revision.occurred_at)
                if not any(part.revision in self._gone for part in parts):
                    yield closing_file(batch)
                continue
            try:
                with run.warehouse.unlocked():
                    file = fetch_again(batch, copy) if (copy := archived(run, self.source, revision)) else None
                if file:
                    yield file
                else:
                    self._gone.append(revision.revision)
            except FileRefusedError as refusal:
                yield IncomingFile(batch, partial(refuse, refusal))


def standing_revisions(run: Run, source: Source, days: tuple[date, date] | None = None) -> list[Revision]:
    """A source's revisions that stand, in order of position. `days` picks among those with a date in their path."""
    zone = zone_named(run.definitions.settings.timezone)
    chosen = (
        revision
        for revision in run.revisions.of(source.id)
        if days is None
        or not revision.has_dated_path
        or days[0] <= revision.occurred_at.astimezone(zone).date() <= days[1]
    )
    standing = (revision for revision in chosen if stands(run.revisions, revision))
    return sorted(standing, key=lambda revision: (revision.occurred_at, revision.is_closing, revision.revision))
