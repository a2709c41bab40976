"""`erase`: finds all that is stored of a subject, purges it, and keeps its later rows out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.readers.block import PLACE, Layout, Reading
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.sources.archive import copy_name
from rowcall.connectors.warehouse.stores import batch_log, holds, ledger, versions
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.warehouse.stores.revisions import LOADED, Revision
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.connectors.workspace_files.line_cache import LineCache
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError, RowcallError, UsageError
from rowcall.contracts.outcomes import COMPLETED, FAILED, REVERT
from rowcall.flows.block import erased_places
from rowcall.flows.follow_up import deliver_queued
from rowcall.flows.run import Run, finish, open_run
from rowcall.tasks.batch import Backfill, Turn
from rowcall.tasks.erasure import find
from rowcall.tasks.erasure.find import Mentions, Subject
from rowcall.tasks.erasure.later_rows import ErasedPlaces
from rowcall.tasks.erasure.purge import purge
from rowcall.tasks.history.dataset import DatasetHistory
from rowcall.tasks.history.saving import HistoryWriter
from rowcall.tasks.inspect import why
from rowcall.tasks.mapped.file import MappedFile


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
            for mentions in subject.blanked():
                _join_equal_versions(run, mentions)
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


def _join_equal_versions(run: Run, mentions: Mentions) -> None:
    """Makes one version of neighbours that differed only in the erased party, as loading the files again would."""
    store = mentions.store
    if (keys := versions.keys_with_equal_versions(store, mentions.versions[KEY].unique())).is_empty():
        return
    revision = run.revisions.by_number[max(run.revisions.by_number)]
    source = Source.model_construct(id=revision.source, path=[], mappings=[])
    with (folder := Scratch()):
        no_rows = MappedFile(run.batch(Turn(REVERT), source, revision), Reading(Layout("csv"), iter(())), folder.path)
        no_rows.add_dataset(store.dataset)
        history = DatasetHistory(
            store, ledger.ledger_of(run.warehouse, store.dataset), no_rows, no_rows.datasets[store.dataset.id]
        )
        HistoryWriter(history).save(history.fold_again(keys), None)


def _check_erasable(subject: Subject) -> None:
    """Raises if nothing was found, or if any of it is in a dataset under a hold."""
    if not (
        subject.revisions()
        or subject.rejections.height
        or subject.mentions
        or any(records.versions.height for records in subject.datasets.values())
    ):
        raise RowcallError.of("key_not_found", "Nothing is stored of that subject. It may have been erased already.")
    datasets = {*subject.datasets, *subject.rejections["dataset"]}
    datasets |= {mentions.store.dataset.id for mentions in subject.mentions}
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


def _counts(stored: pl.DataFrame) -> dict[str, int]:
    is_live = stored.filter("is_version")["is_live"]
    return {"records": int(is_live.sum()), "past_versions": int((~is_live).sum())}


def _report(run: Run, subject: Subject, searched: set[str]) -> dict[str, Any]:
    """Counts what will go, and lists the source files and datasets that the user must see to."""
    numbers = subject.revisions() | set(subject.rejections["revision"])
    revisions = [run.revisions.by_number[number] for number in numbers]
    files, sources = _with_copies(run, revisions), {revision.source for revision in revisions}
    unsure = [revision for source in sources for revision in _not_wholly_known(run, source)]
    fed = (run.definitions.written_by(source) for revision in unsure if (source := run.source_of(revision)))
    linked = {mapping.dataset.id for mapping in run.definitions.mappings.values() if mapping.has_subject}
    return {
        "status": COMPLETED,
        "datasets": {name: _counts(records.versions) for name, records in subject.datasets.items()},
        "blanked": {mentions.store.dataset.id: _counts(mentions.versions) for mentions in subject.blanked()},
        "entities": len(subject.entities),
        "identifiers": subject.identifiers().height,
        "rejections": subject.rejections.height,
        "unsearched_datasets": sorted(set().union(*fed) - linked - searched),
        "files": sorted(files),
        "other_files": sorted(_with_copies(run, unsure) - files),
        "dry_run": run.is_dry,
    }
