"""Reload: make datasets afresh from the files that stand, with today's definitions, in one transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from rowcall.connectors.sources import files
from rowcall.connectors.sources.arrival import Location
from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import holds, ledger, registry
from rowcall.connectors.warehouse.stores.revisions import Revision
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError, RowcallError, UsageError, suggestion
from rowcall.contracts.parsing.zones import zone_named
from rowcall.contracts.reports import RunReport
from rowcall.contracts.workspace.children import children_elsewhere
from rowcall.contracts.workspace.loading import Definitions
from rowcall.flows.earlier import standing_revisions
from rowcall.flows.fetch import archived, fetch_again
from rowcall.flows.file import IncomingFile
from rowcall.flows.load import load_batches
from rowcall.flows.options import ReloadOptions
from rowcall.flows.parts import closing_file
from rowcall.flows.run import Run, finish, open_run
from rowcall.tasks.batch import Batch, Reload
from rowcall.tasks.reloaded import LiveRecords, commit_reload

_MOST_NAMED = 5

Locations = dict[Revision, Location | None]
"""Where the content of each standing revision is. One that closes a snapshot has none."""


def reload(root: Path, options: ReloadOptions) -> RunReport:
    definitions = load_definitions(root)
    names = _with_parents(definitions, options.datasets)
    with open_run(definitions, options.dry_run, maps_rows=True, applies=False) as run:
        _check_holds(run, names)
        found = _find_files(run, names)
        with run.warehouse.transaction():
            before = [LiveRecords.of(run.warehouse, definitions.tables[name]) for name in names]
            steps = migration.apply(run.warehouse, definitions, reloaded=names)
            run.references(names)
            whole, done = _whole_batch(run, names, options.force), len(run.batches)
            for source, locations in found:
                load_batches(run, _incoming_files(run, whole, source, locations))
            remade = [step.entry.id for step in steps if step.change and step.change.refusals]
            count = sum(not revision.is_closing for _, locations in found for revision in locations)
            note = f"Made afresh from {count:,} file{'' if count == 1 else 's'}."
            run.batches[done:] = [commit_reload(whole, run.warehouse, run.batches[done:], before, remade, note)]
        finish(run)
    return run.report()


def _with_parents(definitions: Definitions, wanted: Sequence[str]) -> list[str]:
    """The named datasets, and those whose tombstones, from other sources, remove their records."""
    if not wanted:
        raise UsageError.of("invalid_usage", "Name the datasets to reload.")
    for name in wanted:
        if name not in definitions.tables:
            raise UsageError.of(
                "unknown_dataset", f"There is no dataset `{name}`. {suggestion(name, definitions.tables)}"
            )
    parents = (
        parent
        for source in definitions.sources.values()
        for parent, children in children_elsewhere(definitions, source).items()
        if any(child.id in wanted for child in children)
    )
    return list(dict.fromkeys([*wanted, *parents]))


def _check_holds(run: Run, names: list[str]) -> None:
    if held := holds.held(run.warehouse).intersection(names):
        message = f"{min(held)} is under a hold, so nothing was changed. See `rowcall hold list`, and release it first."
        raise RowcallError.of("retention_hold", message)


def _find_files(run: Run, names: list[str]) -> list[tuple[Source, Locations]]:
    """Each source that feeds the datasets, with where its contents are. Raises if some are nowhere."""
    one_each = {revision.source: revision for revision in run.revisions.by_number.values()}
    sources = [source for source in map(run.source_of, one_each.values()) if source and _mappings(run, source, names)]
    _check_sources_are_there(run, names, {source.id for source in sources})
    found = [(source, dict(_locations(run, source))) for source in run.parents_first(sources)]
    nowhere = (revision for _, locations in found for revision, location in locations.items() if not location)
    if missing := [revision for revision in nowhere if not revision.is_closing]:
        raise _missing(missing)
    return found


def _mappings(run: Run, source: Source, names: Sequence[str]) -> list[str]:
    return [name for name in source.mappings if run.definitions.mapping(name).dataset.id in names]


def _check_sources_are_there(run: Run, names: list[str], sources: set[str]) -> None:
    """Raises if a dataset holds rows from a source that no longer feeds it, which a reload could not read again."""
    registered = registry.registered(run.warehouse)
    for name in registered.keys() & names:
        numbers = ledger.ledger_of(run.warehouse, registered[name]).pages(ledger.ROWS)["revision"].unique()
        for revision in (run.revisions.by_number[number] for number in numbers):
            if revision.source not in sources:
                raise RowcallError.of(
                    "source_gone",
                    f"Nothing was changed: {name} holds rows of {revision.file}, but `{revision.source}` no longer"
                    " feeds it. Put that source or its mapping back, or take its files back with"
                    " `rowcall batches revert`.",
                )


def _locations(run: Run, source: Source) -> Iterator[tuple[Revision, Location | None]]:
    root, revisions = run.definitions.root, standing_revisions(run, source)
    copies = {revision: archived(run, source, revision) for revision in revisions}
    remote: dict[str, Location] = {}
    if elsewhere := [revision for revision, copy in copies.items() if not copy and "://" in revision.file]:
        zone = zone_named(run.definitions.settings.timezone)
        days = sorted({revision.occurred_at.astimezone(zone).date() for revision in elsewhere})
        remote = {arrival.name: arrival.location for arrival in files.arrivals(root, source, days)[0]}
    for revision, copy in copies.items():
        local = files.LocalFile(root / revision.file) if (root / revision.file).is_file() else None
        newest = run.revisions.last(source.id, revision.file)
        is_overwritten = newest is not None and newest.digest != revision.digest
        location = remote.get(revision.file) or local
        yield revision, copy or (None if is_overwritten and not _holds(local, revision) else location)


def _holds(file: files.LocalFile | None, revision: Revision) -> bool:
    return file is not None and files.content_digest(file.path) == revision.digest


def _missing(revisions: list[Revision]) -> RowcallError:
    named = [f"{one.file} as it came on {one.arrived_at:%Y-%m-%d %H:%M} UTC" for one in revisions[:_MOST_NAMED]]
    more = f", and {len(revisions) - _MOST_NAMED:,} more" if len(revisions) > _MOST_NAMED else ""
    return RowcallError.of(
        "file_missing",
        "Nothing was changed, since a reload needs every file that stands."
        f" Gone or overwritten: {'; '.join(named)}{more}."
        " Put them back; or undo your change of the dataset, take them back with `rowcall batches revert`, and try"
        " again. An `archive` on the source keeps a copy of each from now on.",
    )


def _whole_batch(run: Run, names: list[str], force: bool) -> Batch:
    """The batch that stands for the whole reload. Each file's share has its id."""
    now, source = datetime.now(UTC), Source.model_construct(id="", path=[], mappings=[])
    batch = run.batch(Reload(datasets=names), source, Revision(0, "", " ".join(names), "", None, now, now), force)
    feeding = (mapping for mapping in run.definitions.mappings.values() if mapping.dataset.id in names)
    return replace(batch, mappings=list(feeding))


def _incoming_files(run: Run, whole: Batch, source: Source, locations: Locations) -> Iterator[IncomingFile]:
    assert isinstance(whole.mode, Reload)
    own = _mappings(run, source, whole.mode.datasets)
    for revision, location in locations.items():
        batch = run.batch(whole.mode, source, revision, whole.force, own)
        batch = replace(batch, id=whole.id, started_at=whole.started_at)
        if (others := [name for name in source.mappings if name not in own]) and run.erased.fingerprints.len():
            batch = replace(
                batch, witness=replace(run.batch(whole.mode, source, revision, mappings=others), answers=None)
            )
        try:
            yield fetch_again(batch, location) if location else closing_file(batch)
        except FileRefusedError as refusal:
            raise (_missing([revision]) if refusal.problems[0].code == "file_missing" else refusal) from None
