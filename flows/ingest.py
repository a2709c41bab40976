"""Ingest: list each source's files, and load those that are new or changed. Backfill shares these steps."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NoReturn

from rowcall.connectors.readers import open_rows
from rowcall.connectors.readers.block import Reading, ReadOptions
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.sources import files
from rowcall.connectors.sources.archive import ArchivedFile, copy_name
from rowcall.connectors.sources.arrival import Arrival, Location, Stat
from rowcall.connectors.sources.companions import Companions
from rowcall.connectors.sources.near_misses import nearest_file
from rowcall.connectors.warehouse.stores.revisions import DISMISSED, LOADED, NEW, REVERTED, Revision
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.source import UPLOAD, Source
from rowcall.contracts.errors import FileRefusedError, Problem, UsageError
from rowcall.contracts.parsing.zones import zone_named
from rowcall.contracts.reports import RunReport
from rowcall.contracts.workspace.loading import Definitions
from rowcall.flows.file import IncomingFile
from rowcall.flows.load import load_batches
from rowcall.flows.manifest import read_manifest
from rowcall.flows.options import IngestOptions
from rowcall.flows.run import PROGRESS, Run, finish, open_run
from rowcall.tasks.batch import Backfill, Batch, Ingest, Mode
from rowcall.tasks.standing import corrected_by, stands

log = logging.getLogger("rowcall")

SMALL_BYTES = 4 * 2**20
LOOK_BACK = timedelta(days=7)


@dataclass(frozen=True)
class LoadRequest:
    """How a run wants its files loaded."""

    mode: Mode
    force: bool = False
    names_file: bool = False
    """A file that is asked for by name is tried even if it was dismissed or reverted."""
    days: tuple[date, date] | None = None
    """The first and last date of a backfill."""


def ingest(root: Path, options: IngestOptions) -> RunReport:
    definitions = load_definitions(root)
    sources = _chosen_sources(definitions, options)
    request = LoadRequest(Backfill() if options.again else Ingest(), options.force, names_file=options.file is not None)
    with open_run(definitions, options.dry_run, maps_rows=True) as run:
        run.check_relations(sources)
        for source in run.parents_first(sources):
            load_looked_up(run, source, options.settle)
            if options.file is not None:
                load_files(run, source, [files.given_file(root, source, root / options.file)], [], request)
            elif (listed := list_files(run, source, _days_to_ask_for(run, source))) is not None:
                wanted = files.settled(listed, source.settle) if options.settle else listed
                load_files(run, source, wanted, listed, request)
                _check_overdue(run, source)
        finish(run)
    return run.report()


def load_looked_up(run: Run, source: Source, settle: bool = False) -> None:
    """Loads the new files of the sources whose datasets this one looks up, unless the run has done so."""
    for other in run.definitions.load_order.looked_up_by(source):
        if other.id not in run.listed and (listed := list_files(run, other, _days_to_ask_for(run, other))):
            wanted = files.settled(listed, other.settle) if settle else listed
            load_files(run, other, wanted, listed, LoadRequest(Ingest()))


def _chosen_sources(definitions: Definitions, options: IngestOptions) -> list[Source]:
    file, dataset = options.file, options.dataset
    if dataset is not None and (file is None or options.sources):
        raise UsageError.of("invalid_usage", "`--dataset` goes with `--file`, and with no source.")
    names = [UPLOAD + dataset] if dataset else dict.fromkeys(options.sources) or definitions.sources
    sources = [definitions.source(name) for name in names]
    if file is not None and len(sources) != 1:
        message = "With `--file`, name the one source, or the `--dataset`, that it belongs to."
        raise UsageError.of("invalid_usage", message)
    if file is not None and not (definitions.root / file).is_file():
        raise UsageError.of("file_not_found", f"There is no file {file}.")
    return sources


def list_files(run: Run, source: Source, days: list[date]) -> list[Arrival] | None:
    """A source's files, or None if listing them failed, which is an error of the run."""
    root = run.definitions.root
    run.listed.add(source.id)
    try:
        arrivals, undated = files.arrivals(root, source, days)
    except FileRefusedError as error:
        run.errors += [replace(problem, message=f"{source.id}: {problem.message}") for problem in error.problems]
        return None
    if archive := run.archive(source):
        arrivals = [arrival for arrival in arrivals if not archive.holds(arrival.name)]
    for name in undated:
        log.warning("%s is not loaded: what stands in the place of {date} is not a date", name)
    if not (arrivals or undated) and (near := nearest_file(root, source, run.definitions.sources.values())):
        log.warning("%s: no file matches its `path`. The nearest is %s", source.id, near)
    elif not arrivals and not run.revisions.of(source.id):
        log.info("%s: no file matches its path yet", source.id)
    return arrivals


def _days_to_ask_for(run: Run, source: Source) -> list[date]:
    """The dates to try at a source that cannot be listed: the last week, and back to its newest or a refused file."""
    zone = zone_named(run.definitions.settings.timezone)
    latest = {revision.file: revision for revision in run.revisions.of(source.id)}.values()
    days = [(revision.occurred_at.astimezone(zone).date(), revision.state) for revision in latest]
    newest = max((day for day, _ in days), default=today(run))
    first = min(today(run) - LOOK_BACK, newest, *(day for day, state in days if state == NEW))
    return days_between(first, today(run))


def today(run: Run) -> date:
    return datetime.now(zone_named(run.definitions.settings.timezone)).date()


def days_between(first: date, last: date) -> list[date]:
    return [first + timedelta(days=number) for number in range((last - first).days + 1)]


def _check_overdue(run: Run, source: Source) -> None:
    """Fail the run if nothing has arrived from a source within its `expect_every`."""
    if source.expect_every is None:
        return
    last = max((revision.arrived_at for revision in run.revisions.of(source.id)), default=None)
    if last is None or datetime.now(UTC) - last > source.expect_every:
        since = f"since {last:%Y-%m-%d %H:%M} UTC" if last else "yet"
        message = f"Nothing has arrived for `{source.id}` {since}; `expect_every` is {source.expect_every}."
        run.errors.append(Problem("source_overdue", message))


def load_files(run: Run, source: Source, wanted: list[Arrival], listed: list[Arrival], request: LoadRequest) -> None:
    """Load the `wanted` files, a batch each. `listed` has all of the source's, to find snapshots that share a date."""
    manifests = Companions(run.definitions.root, source, source.manifest, wanted) if source.manifest else None

    def incoming_files() -> Iterator[IncomingFile]:
        for index, arrival in enumerate(wanted):
            if problem := run.capacity.file_name_error(arrival.name):
                run.errors.append(problem)
            elif file := _fetch(run, source, arrival, request):
                log.debug("%s: file %d of %d", source.id, index + 1, len(wanted), extra={PROGRESS: index / len(wanted)})
                file = replace(file, manifest=partial(read_manifest, file.batch, arrival, manifests))
                yield replace(file, check=partial(_check_snapshot_date, run, file.batch, arrival, listed))

    again = (
        standing_revisions(run, source, request.days)
        if isinstance(request.mode, Backfill) and not request.names_file
        else []
    )
    names = {arrival.name for arrival in wanted}
    listed_numbers = {last.revision for name in names if again and (last := run.revisions.last(source.id, name))}
    gone = _load_archived(run, source, [one for one in again if one.revision not in listed_numbers], request)
    load_batches(run, incoming_files())
    # Only now does it show which of the listed files were overwritten.
    newest = {last.revision for name in names if again and (last := run.revisions.last(source.id, name))}
    gone += _load_archived(run, source, [one for one in again if one.revision in listed_numbers - newest], request)
    if gone := [one for one in gone if not run.revisions.by_number[one.revision].is_set_aside]:
        log.warning(
            "%s: what %s said stands as it was loaded, since that content is gone (%d in all). An `archive` keeps a"
            " copy of each from now on",
            *(source.id, gone[0].file, len(gone)),
        )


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
    return sorted(standing, key=lambda revision: (revision.occurred_at, revision.revision))


def _load_archived(run: Run, source: Source, revisions: list[Revision], request: LoadRequest) -> list[Revision]:
    """Load those of these revisions that still stand from their copies in the archive. Returns those with none."""
    missing = []

    def incoming_files() -> Iterator[IncomingFile]:
        for revision in (run.revisions.by_number[one.revision] for one in revisions):
            batch = run.batch(request.mode, source, revision, force=request.force)
            try:
                if location := None if revision.is_set_aside else archived(run, source, revision):
                    yield fetch_again(batch, location)
                else:
                    missing.append(revision)
            except FileRefusedError as refusal:
                yield IncomingFile(batch, partial(_raise, refusal))

    if revisions:
        load_batches(run, incoming_files())
    return missing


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
        file = incoming(batch, Arrival(batch.revision.file, None, location), path, stat, scratch, files.size_of(path))
        cleanup.pop_all()
    return file


def _fetch(run: Run, source: Source, arrival: Arrival, request: LoadRequest) -> IncomingFile | None:
    """Fetch a file and start its batch. None means that it is skipped: it is as it was when it was last settled."""
    last = run.revisions.last(source.id, arrival.name)
    is_dismissed = last is not None and last.state in (DISMISSED, REVERTED) and not request.names_file
    skips_unchanged = is_dismissed or (last is not None and last.state == LOADED and isinstance(request.mode, Ingest))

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
            stat = arrival.location.stat()
            fingerprint = files.lasting_fingerprint(stat)
            # A file that was loaded before its source had an archive gets its copy now.
            archive = run.archive(source) if last and last.state == LOADED and not run.is_dry else None
            is_kept = not (last and archive) or archived(run, source, last) is not None
            if last and skips_unchanged and is_kept and last.fingerprint and last.fingerprint == stat.fingerprint:
                return None
            cleanup.enter_context(folder := Scratch())
            path = arrival.location.fetch(folder.path)
            batch, size = batch_of(files.content_digest(path), fingerprint), files.size_of(path)
            if archive and last and last.digest == batch.revision.digest:
                archive.keep(path, last.file, last.digest, folder.path)
        except FileRefusedError as refusal:
            if is_dismissed:
                return None
            # A file that could not even be fetched is not known to be a new revision.
            return IncomingFile(batch_of(last.digest if last else "", None), partial(_raise, refusal))
        if last and skips_unchanged and last.digest == batch.revision.digest:
            if fingerprint != last.fingerprint:
                with run.warehouse.transaction():
                    run.revisions.save(batch.revision)
            return None
        cleanup.pop_all()
    return incoming(batch, arrival, path, stat, folder, size)


def incoming(batch: Batch, arrival: Arrival, path: Path, stat: Stat, folder: Scratch, size: int) -> IncomingFile:
    """A fetched file, ready to be loaded."""
    return IncomingFile(
        batch,
        partial(_opened, batch, arrival, path, stat),
        folder,
        path=path,
        is_small=size < SMALL_BYTES,
        is_young=lambda: not files.settled([arrival], batch.source.settle),
    )


def _raise(refusal: FileRefusedError) -> NoReturn:
    raise refusal


@contextmanager
def _opened(batch: Batch, arrival: Arrival, path: Path, stat: Stat) -> Iterator[Reading]:
    """Open a fetched file's rows, and refuse it afterwards if it changed meanwhile."""
    with open_rows(path, arrival.name, ReadOptions(batch.source, batch.expected_columns.score)) as reading:
        yield reading
    if arrival.location.stat().differs_from(stat):
        raise FileRefusedError.of("file_changed", "The file changed while it was read. The next run loads it.")


def _check_snapshot_date(run: Run, batch: Batch, arrival: Arrival, listed: list[Arrival]) -> None:
    """Refuse a snapshot whose date another file has too, since it would delete the other's records."""
    if batch.source.mode != "snapshot" or arrival.date is None:
        return
    source, revision = batch.source.id, batch.revision
    rivals = {other.name for other in listed if other.date == arrival.date}
    rivals -= {
        name for name in rivals if (last := run.revisions.last(source, name)) and last.state in (DISMISSED, REVERTED)
    }
    loaded = (other for other in run.revisions.of(source) if other.state == LOADED)
    rivals |= {other.file for other in loaded if other.occurred_at == revision.occurred_at}
    if rivals := rivals - {revision.file}:
        message = f"This snapshot shares its date with {min(rivals)}, so it may be only a part."
        raise FileRefusedError.of("snapshot_date_shared", f"{message} Send a corrected snapshot under the same name.")
