"""Fetches a file, from its source or its archive, and starts its batch."""

from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import NoReturn

from rowcall.connectors.readers import open_rows
from rowcall.connectors.readers.block import Reading
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.sources import files
from rowcall.connectors.sources.archive import Archive, ArchivedFile, copy_name
from rowcall.connectors.sources.arrival import Arrival, Location, Stat
from rowcall.connectors.warehouse.stores.revisions import DISMISSED, LOADED, REVERTED, Revision
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.flows.file import IncomingFile
from rowcall.flows.run import Run
from rowcall.flows.worker_files import WorkerFiles
from rowcall.tasks.batch import Batch, Ingest, Mode
from rowcall.tasks.standing import corrected_by

SMALL_BYTES = 4 * 2**20


@dataclass(frozen=True)
class LoadRequest:
    """How a run wants its files loaded."""

    mode: Mode
    force: bool = False
    names_file: bool = False
    """A file that is asked for by name is tried even if it was dismissed or reverted."""
    days: tuple[date, date] | None = None
    """The first and last date of a backfill."""

    def is_dismissed(self, last: Revision | None) -> bool:
        return last is not None and last.state in (DISMISSED, REVERTED) and not self.names_file

    def skips_if_unchanged(self, last: Revision) -> bool:
        return self.is_dismissed(last) or (last.state == LOADED and isinstance(self.mode, Ingest))


def unchanged_files(run: Run, source: Source, arrivals: list[Arrival], request: LoadRequest) -> set[str]:
    """The names of the files to skip without fetching them, since their size and time, or ETag, are as they were."""
    lasts = [(arrival, run.revisions.last(source.id, arrival.name)) for arrival in arrivals]
    known = [
        (arrival, last) for arrival, last in lasts if last and last.fingerprint and request.skips_if_unchanged(last)
    ]
    unchanged = set()
    with run.warehouse.unlocked():
        for arrival, last in known:
            # Fetching it will meet the same error, and log it.
            with suppress(FileRefusedError):
                is_kept = not _archive_for(run, source, last) or archived(run, source, last)
                if is_kept and arrival.location.stat().fingerprint == last.fingerprint:
                    unchanged.add(arrival.name)
    return unchanged


def _archive_for(run: Run, source: Source, last: Revision | None) -> Archive | None:
    """The archive that should have a copy of a file's last content, which may have been loaded before there was one."""
    return run.archive(source) if last and last.state == LOADED and not run.is_dry else None


def fetch(run: Run, source: Source, arrival: Arrival, request: LoadRequest, ahead: WorkerFiles) -> IncomingFile | None:
    """Fetch a file and start its batch. None means that it is skipped: it is as it was when it was last settled."""
    last = run.revisions.last(source.id, arrival.name)
    is_dismissed = request.is_dismissed(last)

    def batch_of(digest: str, fingerprint: str | None) -> Batch:
        zone = run.definitions.settings.timezone
        if last and last.digest == digest and (is_dismissed or not last.is_set_aside):
            revision = last
        else:
            revision = run.revisions.arrive(source.id, arrival.name, digest, arrival.date, zone)
        batch = run.batch(request.mode, source, replace(revision, fingerprint=fingerprint), force=request.force)
        corrected = corrected_by(run.revisions, source, revision) if batch.is_whole_file else {}
        return replace(batch, new_states=corrected)

    with ExitStack() as cleanup:
        try:
            with run.warehouse.unlocked():
                stat = arrival.location.stat()
                fingerprint = files.lasting_fingerprint(stat)
                cleanup.enter_context(folder := Scratch())
                if on_worker := ahead.take(arrival, stat):
                    path, digest, size = None, on_worker.digest, None
                else:
                    path = arrival.location.fetch(folder.path)
                    digest, size = files.content_digest(path), files.size_of(path)
                    if last and last.digest == digest and (archive := _archive_for(run, source, last)):
                        archive.keep(path, last.file, last.digest, folder.path)
            batch = batch_of(digest, fingerprint)
        except FileRefusedError as refusal:
            if is_dismissed:
                return None
            # A file that could not even be fetched is not known to be a new revision.
            return IncomingFile(batch_of(last.digest if last else "", None), partial(refuse, refusal))
        if last and request.skips_if_unchanged(last) and last.digest == batch.revision.digest:
            if fingerprint != last.fingerprint:
                with run.warehouse.transaction():
                    run.revisions.save(batch.revision)
            return None
        cleanup.pop_all()
    file = _incoming(batch, arrival.location, stat, folder, path, size)
    return replace(file, on_worker=on_worker, is_young=lambda: bool(files.unsettled([arrival], source.settle)))


def archived(run: Run, source: Source, revision: Revision) -> ArchivedFile | None:
    archive, name = run.archive(source), copy_name(revision.file, revision.digest)
    return ArchivedFile(archive, name) if archive and name in archive.names else None


def fetch_again(batch: Batch, location: Location) -> IncomingFile:
    """Fetch the content of a revision that was loaded before. A copy in the archive may have had rows taken out."""
    with ExitStack() as cleanup:
        stat = location.stat()
        cleanup.enter_context(scratch := Scratch())
        path = location.fetch(scratch.path)
        if not isinstance(location, ArchivedFile) and files.content_digest(path) != batch.revision.digest:
            raise FileRefusedError.of("file_missing", "It has changed since it was loaded.")
        file = _incoming(batch, location, stat, scratch, path, files.size_of(path))
        cleanup.pop_all()
    return file


def _incoming(
    batch: Batch, location: Location, stat: Stat, folder: Scratch, path: Path | None, size: int | None
) -> IncomingFile:
    """A fetched file, ready to be loaded. One that a worker fetched has no `path`, and is fetched here if need be."""

    def check_unchanged() -> None:
        if location.stat().differs_from(stat):
            raise _changed()

    def opened() -> AbstractContextManager[Reading]:
        here = path or location.fetch(folder.path)
        if path is None and files.content_digest(here) != batch.revision.digest:
            raise _changed()
        return open_rows(here, batch.revision.file, batch.read_options)

    is_small = size is not None and size < SMALL_BYTES
    return IncomingFile(batch, opened, folder, check_unchanged=check_unchanged, path=path, is_small=is_small)


def refuse(refusal: FileRefusedError) -> NoReturn:
    raise refusal


def _changed() -> FileRefusedError:
    return FileRefusedError.of("file_changed", "The file changed while it was read. The next run loads it.")
