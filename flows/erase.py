"""`erase`: finds all that is stored of a subject, purges it, and keeps its later rows out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.readers.block import PLACE
from rowcall.connectors.sources.archive import copy_name
from rowcall.connectors.warehouse.stores import batch_log, holds, ledger
from rowcall.connectors.warehouse.stores.revisions import LOADED, Revision
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.connectors.workspace_files.line_cache import LineCache
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.errors import FileRefusedError, RowcallError, UsageError
from rowcall.contracts.outcomes import COMPLETED, FAILED
from rowcall.flows.block import erased_places
from rowcall.flows.follow_up import deliver_queued
from rowcall.flows.run import Run, finish, open_run
from rowcall.tasks.batch import Backfill
from rowcall.tasks.erasure import find
from rowcall.tasks.erasure.find import Subject
from rowcall.tasks.erasure.later_rows import ErasedPlaces
from rowcall.tasks.erasure.purge import purge
from rowcall.tasks.inspect import why


def erase(root: Path, dataset: str | None, key: Sequence[str], entity: str | None, dry_run: bool) -> dict[str, Any]:
    """Erases one record, or an entity with its records, in one transaction. Reports what went."""
    if (entity is None) == (dataset is None) or bool(dataset) != bool(key):
        raise UsageError.of("invalid_usage", "Name either a dataset and a key, or an entity with `--entity`.")
    with open_run(load_definitions(root), dry_run) as run:
        with run.warehouse.transaction():
            subject = _find_subject(run, dataset, key, entity)
            searched = set(subject.datasets)
            rejected_lines = find.add_rejections(subject, partial(_map_rejected_rows, run, subject))
            find.add_records_of_same_lines(subject, run.definitions, rejected_lines)
            _check_erasable(subject)
            report = _report(run, subject, searched)
            if not dry_run:
                LineCache(root).forget()
            report["answers"] = purge(subject, run.definitions, run.id)
        finish(run)
    if run.owed_scrub:
        report |= {"status": FAILED, "errors": [run.owed_scrub.as_dict()]}
    return dict(deliver_queued(root, report | {"webhooks": run.webhooks}))


def _find_subject(run: Run, dataset: str | None, key: Sequence[str], entity: str | None) -> Subject:
    if dataset is None:
        return find.by_entity(run.warehouse, str(entity), run.definitions, run.salt)
    store = why.registered_store(run.warehouse, dataset)
    stored_key = why.stored_key(store.dataset, key, run.definitions.settings.timezone)
    return find.by_key(store, stored_key, run.definitions, run.revisions, run.salt)


def _map_rejected_rows(run: Run, subject: Subject, number: int, block: pl.DataFrame) -> ErasedPlaces:
    """Puts rejected rows of the file revision `number` through their mappings, to see which are about the subject."""
    revision = run.revisions.by_number[number]
    if (source := run.source_of(revision)) is None:
        return ErasedPlaces(block[PLACE].clear(), block[PLACE].clear())
    batch = replace(run.batch(Backfill(), source, revision), erased=subject.erased, answers=None)
    return erased_places(batch, batch_log.layout_of(run.warehouse, number), block)


def _check_erasable(subject: Subject) -> None:
    """Raises if nothing was found, or if any of it is in a dataset under a hold."""
    if not (
        subject.revisions()
        or subject.rejections.height
        or any(records.versions.height for records in subject.datasets.values())
    ):
        raise RowcallError.of("key_not_found", "Nothing is stored of that subject. It may have been erased already.")
    datasets = {*subject.datasets, *subject.rejections["dataset"]}
    if subject.entities:
        datasets.add(LEGAL_ENTITY)
    if held := datasets & holds.held(subject.warehouse):
        message = f"{min(held)} is under a hold, so nothing was erased. See `rowcall hold list`, and release it first."
        raise RowcallError.of("retention_hold", message)


def _not_wholly_known(run: Run, source: str) -> list[Revision]:
    """The source's revisions with lines that the ledger lacks: refused, filtered, pruned, or loaded in format 1."""
    unsure = ledger.partial_revisions(run.warehouse) | batch_log.revisions_with_filtered_rows(run.warehouse, source)
    return [
        revision for revision in run.revisions.of(source) if revision.state != LOADED or revision.revision in unsure
    ]


def _with_copies(run: Run, revisions: list[Revision]) -> set[str]:
    """The revisions' files, and their copies in their sources' archives."""
    files = {revision.file for revision in revisions if not revision.is_closing}
    for revision in revisions:
        if (source := run.source_of(revision)) and (archive := run.archive(source)):
            name = copy_name(revision.file, revision.digest)
            try:
                files |= {f"{archive.shown}/{name}"} if name in archive.names else set()
            except FileRefusedError:
                # An archive that cannot be reached must not hold an erasure up.
                files.add(f"{archive.shown}/{name}")
    return files


def _report(run: Run, subject: Subject, searched: set[str]) -> dict[str, Any]:
    """Counts what will go, and lists the source files and datasets that the user must see to."""
    numbers = subject.revisions() | set(subject.rejections["revision"])
    revisions = [run.revisions.by_number[number] for number in numbers]
    files, sources = _with_copies(run, revisions), {revision.source for revision in revisions}
    unsure = [revision for source in sources for revision in _not_wholly_known(run, source)]
    fed = (run.definitions.written_by(source) for revision in unsure if (source := run.source_of(revision)))
    linked = {mapping.dataset.id for mapping in run.definitions.mappings.values() if mapping.has_subject}
    is_live = {name: records.versions.filter("is_version")["is_live"] for name, records in subject.datasets.items()}
    return {
        "status": COMPLETED,
        "datasets": {
            name: {"records": int(live.sum()), "past_versions": int((~live).sum())} for name, live in is_live.items()
        },
        "entities": len(subject.entities),
        "identifiers": subject.identifiers().height,
        "rejections": subject.rejections.height,
        "unsearched_datasets": sorted(set().union(*fed) - linked - searched),
        "files": sorted(files),
        "other_files": sorted(_with_copies(run, unsure) - files),
        "dry_run": run.is_dry,
    }
