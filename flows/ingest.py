"""Ingest: list each source's files, and load those that are new or changed. Backfill shares these steps."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path

from rowcall.connectors.sources import files
from rowcall.connectors.sources.arrival import Arrival
from rowcall.connectors.sources.companions import Companions
from rowcall.connectors.sources.near_misses import nearest_file
from rowcall.connectors.warehouse.stores.revisions import DISMISSED, LOADED, NEW, REVERTED
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.source import UPLOAD, Source
from rowcall.contracts.errors import FileRefusedError, Problem, UsageError
from rowcall.contracts.parsing.zones import zone_named
from rowcall.contracts.reports import RunReport
from rowcall.contracts.workspace.loading import Definitions
from rowcall.flows.earlier import EarlierContents
from rowcall.flows.fetch import LoadRequest, fetch, unchanged_files
from rowcall.flows.file import IncomingFile
from rowcall.flows.load import load_batches
from rowcall.flows.manifest import read_manifest
from rowcall.flows.options import IngestOptions
from rowcall.flows.parts import Snapshots
from rowcall.flows.run import PROGRESS, Run, finish, open_run
from rowcall.flows.settling import settled, wait_to_settle
from rowcall.flows.worker_files import WorkerFiles
from rowcall.tasks.batch import Backfill, Batch, Ingest

log = logging.getLogger("rowcall")

LOOK_BACK = timedelta(days=7)


def ingest(root: Path, options: IngestOptions) -> RunReport:
    definitions = load_definitions(root)
    sources = _chosen_sources(definitions, options)
    request = LoadRequest(Backfill() if options.again else Ingest(), options.force, names_file=options.file is not None)
    changing = wait_to_settle(definitions, sources) if options.settle and options.file is None else None
    with open_run(definitions, options.dry_run, maps_rows=True, loads=sources) as run:
        run.check_relations(sources)
        for source in run.parents_first(sources):
            load_looked_up(run, source, changing)
            if options.file is not None:
                load_files(run, source, [files.given_file(root, source, root / options.file)], [], request)
            elif (listed := list_files(run, source, _days_to_ask_for(run, source))) is not None:
                wanted = listed if changing is None else settled(run, source, listed, changing)
                load_files(run, source, wanted, listed, request)
                if len(wanted) == len(listed) and not run.has_waiting_files(source):
                    _check_overdue(run, source)
            run.warehouse.free_source(source.id)
        finish(run)
    return run.report()


def load_looked_up(run: Run, source: Source, changing: set[str] | None = None) -> None:
    """Loads the new files of the sources whose datasets this one looks up, unless the run has done so.

    A run that waited for files to settle gives those that go on `changing`.
    """
    for other in run.definitions.load_order.looked_up_by(source):
        if other.id in run.listed:
            continue
        if listed := list_files(run, other, _days_to_ask_for(run, other)):
            wanted = listed if changing is None else settled(run, other, listed, changing)
            load_files(run, other, wanted, listed, LoadRequest(Ingest()))
        run.warehouse.free_source(other.id)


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
        with run.warehouse.unlocked():
            arrivals, undated = files.arrivals(root, source, days)
            if archive := run.archive(source):
                arrivals = archive.without_copies(arrivals)
    except FileRefusedError as error:
        run.errors += [replace(problem, message=f"{source.id}: {problem.message}") for problem in error.problems]
        return None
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
    last = max((revision.arrived_at for revision in run.revisions.of(source.id)), default=None)
    if source.is_overdue(last):
        since = f"since {last:%Y-%m-%d %H:%M} UTC" if last else "yet"
        message = f"Nothing has arrived for `{source.id}` {since}; `expect_every` is {source.expect_every}."
        run.errors.append(Problem("source_overdue", message))


def load_files(run: Run, source: Source, wanted: list[Arrival], listed: list[Arrival], request: LoadRequest) -> None:
    """Load the `wanted` files, a batch each. `listed` has all of the source's, to find snapshots that share a date."""
    manifests = Companions(run.definitions.root, source, source.manifest, wanted) if source.manifest else None

    def incoming_files(arrivals: list[Arrival]) -> Iterator[IncomingFile]:
        for arrival in arrivals:
            index = next(indexes)
            if problem := run.capacity.file_name_error(arrival.name):
                run.errors.append(problem)
            elif arrival.name not in unchanged and (file := fetch(run, source, arrival, request, ahead)):
                log.debug("%s: file %d of %d", source.id, index + 1, len(wanted), extra={PROGRESS: index / len(wanted)})
                file = replace(file, manifest=partial(read_manifest, file.batch, arrival, manifests))
                yield replace(file, check=partial(_check_snapshot_date, run, file.batch, arrival, listed))

    unchanged = unchanged_files(run, source, wanted, request)
    ahead = WorkerFiles(run.workers, source, [arrival for arrival in wanted if arrival.name not in unchanged])
    indexes, earlier = count(), EarlierContents(run, source, wanted, request)
    earlier.load_unlisted()
    if source.parts and not request.names_file:
        snapshots = Snapshots(run, source, wanted, request)
        for parts in snapshots.by_date():
            load_batches(run, incoming_files(parts))
            snapshots.close(parts[0])
    else:
        load_batches(run, incoming_files(wanted))
    earlier.load_overwritten()


def _check_snapshot_date(run: Run, batch: Batch, arrival: Arrival, listed: list[Arrival]) -> None:
    """Refuse a snapshot whose date another file has too, since it would delete the other's records."""
    if batch.source.mode != "snapshot" or batch.source.parts or arrival.date is None:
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
        advice = "If so, set `parts: true` on the source. Send a corrected snapshot under the same name."
        raise FileRefusedError.of("snapshot_date_shared", f"{message} {advice}")
