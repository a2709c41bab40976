"""Ingest and backfill: which files are loaded, and as which revisions."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NoReturn

from rowcall.connectors.readers import open_rows
from rowcall.connectors.readers.block import Hints, Reading
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.sources import files
from rowcall.connectors.sources.files import Arrival, Stat
from rowcall.connectors.warehouse.stores.revisions import DISMISSED, LOADED, NEW, midnight
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.definitions.source import UPLOAD, Source
from rowcall.contracts.errors import FileRefusedError, Problem, UsageError
from rowcall.contracts.parsing.zones import zone_named
from rowcall.contracts.reports import RunReport
from rowcall.flows.file import IncomingFile
from rowcall.flows.load import load_batches
from rowcall.flows.run import PROGRESS, Run, writing
from rowcall.tasks.batch import Backfill, Batch, Ingest, Mode

log = logging.getLogger("rowcall")

SMALL_BYTES = 4 * 2**20
LOOK_BACK = timedelta(days=7)


@dataclass(frozen=True)
class Request:
    mode: Mode
    force: bool = False
    names_file: bool = False
    """A file that is asked for by name is tried even if it was dismissed."""


def ingest(
    workspace: str,
    sources: Sequence[str] = (),
    file: str | None = None,
    dataset: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    again: bool = False,
    settle: bool = False,
) -> RunReport:
    definitions = load_definitions(Path(workspace).resolve())
    chosen = _chosen_sources(definitions, sources, file, dataset)
    request = Request(Backfill() if again else Ingest(), force, names_file=file is not None)
    with writing(definitions, dry_run, maps_rows=True) as run:
        run.check_relations(chosen)
        for source in run.parents_first(chosen):
            if file is not None:
                _load_files(
                    run, source, [files.given_file(definitions.root, source, definitions.root / file)], [], request
                )
            elif (found := _listing(run, source, _days_to_ask_for(run, source))) is not None:
                _load_files(run, source, files.settled(found, source.settle) if settle else found, found, request)
                _check_overdue(run, source)
    return run.report()


def backfill(
    workspace: str, source: str, start: date, end: date, dry_run: bool = False, force: bool = False
) -> RunReport:
    definitions = load_definitions(Path(workspace).resolve())
    chosen, zone = definitions.source(source), definitions.settings.timezone
    if not (chosen.has_dated_paths or chosen.occurred_at):
        message = (
            f"`{source}` has no {{date}} in its path and no `occurred_at` column. To load its files again, use"
            " `ingest --again`."
        )
        raise UsageError.of("source_not_dated", message)
    if not date(1, 1, 2) < start <= end < date(9999, 12, 30):
        raise UsageError.of("invalid_dates", "The first date must not be after the last.")
    window = None if chosen.has_dated_paths else (midnight(start, zone), midnight(end + timedelta(days=1), zone))
    with writing(definitions, dry_run, maps_rows=True) as run:
        run.check_relations([chosen])
        found = _listing(run, chosen, _days(start, min(end, _today(run)))) or []
        wanted = [arrival for arrival in found if arrival.date is None or start <= arrival.date <= end]
        _load_files(run, chosen, wanted, found, Request(Backfill(window), force))
        if not run.batches:
            log.warning("%s has nothing from %s to %s", source, start, end)
    return run.report()


def _chosen_sources(
    definitions: Definitions, names: Sequence[str], file: str | None, dataset: str | None
) -> list[Source]:
    if dataset is not None and (file is None or names):
        raise UsageError.of("invalid_usage", "`--dataset` goes with `--file`, and with no source.")
    chosen = [
        definitions.source(name)
        for name in ([UPLOAD + dataset] if dataset else dict.fromkeys(names) or definitions.sources)
    ]
    if file is not None and len(chosen) != 1:
        raise UsageError.of(
            "invalid_usage", "With `--file`, name the one source, or the `--dataset`, that it belongs to."
        )
    if file is not None and not (definitions.root / file).is_file():
        raise UsageError.of("file_not_found", f"There is no file {file}.")
    return chosen


def _listing(run: Run, source: Source, days: list[date]) -> list[Arrival] | None:
    try:
        found, undated = files.arrivals(run.definitions.root, source, days)
    except FileRefusedError as error:
        run.errors += [replace(problem, message=f"{source.id}: {problem.message}") for problem in error.problems]
        return None
    for name in undated:
        log.warning("%s is not loaded: what stands in the place of {date} is not a date", name)
    if not found and not run.revisions.of(source.id):
        log.info("%s: no file matches its path yet", source.id)
    return found


def _days_to_ask_for(run: Run, source: Source) -> list[date]:
    """For a source that cannot be listed: the last week, and back to its newest file or to one that was refused."""
    zone = zone_named(run.definitions.settings.timezone)
    latest = {revision.file: revision for revision in run.revisions.of(source.id)}.values()
    days = [(revision.occurred_at.astimezone(zone).date(), revision.state) for revision in latest]
    today = _today(run)
    newest = max((day for day, _ in days), default=today)
    return _days(min(today - LOOK_BACK, newest, *(day for day, state in days if state == NEW)), today)


def _today(run: Run) -> date:
    return datetime.now(zone_named(run.definitions.settings.timezone)).date()


def _days(first: date, last: date) -> list[date]:
    return [first + timedelta(days=number) for number in range((last - first).days + 1)]


def _check_overdue(run: Run, source: Source) -> None:
    if source.expect_every is None:
        return
    last = max((revision.arrived_at for revision in run.revisions.of(source.id)), default=None)
    if last is None or datetime.now(UTC) - last > source.expect_every:
        since = f"since {last:%Y-%m-%d %H:%M} UTC" if last else "yet"
        run.errors.append(
            Problem(
                "source_overdue",
                f"Nothing has arrived for `{source.id}` {since}; `expect_every` is {source.expect_every}.",
            )
        )


def _load_files(run: Run, source: Source, wanted: list[Arrival], listed: list[Arrival], request: Request) -> None:
    def deliveries() -> Iterator[IncomingFile]:
        for done, arrival in enumerate(wanted):
            if problem := run.capacity.file_name_error(arrival.name):
                run.errors.append(problem)
            elif delivery := _delivery(run, source, arrival, request):
                log.debug("%s: file %d of %d", source.id, done + 1, len(wanted), extra={PROGRESS: done / len(wanted)})
                yield replace(delivery, check=partial(_check_own_date, run, delivery.batch, arrival, listed))

    load_batches(run, deliveries())


def _delivery(run: Run, source: Source, arrival: Arrival, request: Request) -> IncomingFile | None:
    """None for a file that is to be skipped."""
    last = run.revisions.last(source.id, arrival.name)
    is_dismissed = last is not None and last.state == DISMISSED and not request.names_file
    is_done = is_dismissed or (last is not None and last.state == LOADED and isinstance(request.mode, Ingest))

    def batch_of(digest: str, fingerprint: str | None) -> Batch:
        zone = run.definitions.settings.timezone
        revision = (
            last
            if last and last.digest == digest
            else run.revisions.arrive(source.id, arrival.name, digest, arrival.date, zone)
        )
        return run.batch(request.mode, source, replace(revision, fingerprint=fingerprint), force=request.force)

    with ExitStack() as unused:
        try:
            stat = arrival.location.stat()
            fingerprint = files.lasting_fingerprint(stat)
            if last and is_done and last.fingerprint and last.fingerprint == stat.fingerprint:
                return None
            unused.enter_context(folder := Scratch())
            path = arrival.location.fetch(folder.path)
            batch, size = batch_of(files.content_digest(path), fingerprint), files.size_of(path)
        except FileRefusedError as refusal:
            # A file that could not even be fetched is not known to be a new revision.
            return (
                None
                if is_dismissed
                else IncomingFile(batch_of(last.digest if last else "", None), partial(_raise, refusal))
            )
        if last and is_done and last.digest == batch.revision.digest:
            if fingerprint != last.fingerprint:
                with run.warehouse.transaction():
                    run.revisions.save(batch.revision)
            return None
        unused.pop_all()
    opener = partial(_opened, batch, arrival, path, stat)
    return IncomingFile(
        batch, opener, folder, is_small=size < SMALL_BYTES, is_young=lambda: not files.settled([arrival], source.settle)
    )


def _raise(refusal: FileRefusedError) -> NoReturn:
    raise refusal


@contextmanager
def _opened(batch: Batch, arrival: Arrival, path: Path, stat: Stat) -> Iterator[Reading]:
    with open_rows(path, arrival.name, Hints(batch.source, batch.expected_columns.score)) as reading:
        yield reading
    if arrival.location.stat().differs_from(stat):
        raise FileRefusedError.of("file_changed", "The file changed while it was read. The next run loads it.")


def _check_own_date(run: Run, batch: Batch, arrival: Arrival, listed: list[Arrival]) -> None:
    if batch.source.mode != "snapshot" or arrival.date is None:
        return
    source, own = batch.source.id, batch.revision
    rivals = {each.name for each in listed if each.date == arrival.date}
    rivals -= {name for name in rivals if (last := run.revisions.last(source, name)) and last.state == DISMISSED}
    rivals |= {
        each.file for each in run.revisions.of(source) if each.state == LOADED and each.occurred_at == own.occurred_at
    }
    if rivals := rivals - {own.file}:
        message = (
            f"This snapshot shares its date with {min(rivals)}, so it may be only a part. Send a corrected snapshot"
            " under the same name."
        )
        raise FileRefusedError.of("snapshot_date_shared", message)
