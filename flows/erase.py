"""`erase`: find all that is held of a subject, show it, purge it, and see that it stays away."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.readers.block import ORIGINAL, PLACE
from rowcall.connectors.warehouse.schema.tables import REJECTIONS
from rowcall.connectors.warehouse.stores import batch_log, rejection_log, restrictions
from rowcall.connectors.warehouse.stores.erasures import Erased
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.connectors.workspace_files.line_cache import LineCache
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.contracts.outcomes import COMPLETED, FAILED
from rowcall.flows.block import erased_places
from rowcall.flows.run import Run, writing
from rowcall.flows.untracked import then_deliver
from rowcall.tasks.batch import PLACES, Backfill
from rowcall.tasks.erasure import same_line, subjects
from rowcall.tasks.erasure.later_rows import ErasedPlaces, mentions
from rowcall.tasks.erasure.purge import purge
from rowcall.tasks.erasure.subjects import Subject
from rowcall.tasks.inspect import why
from rowcall.tasks.mapped.rejections import as_blocks
from rowcall.tasks.read_contracts import retention


def erase(root: Path, dataset: str | None, key: Sequence[str], entity: str | None, dry_run: bool) -> dict[str, Any]:
    if (entity is None) == (dataset is None) or bool(dataset) != bool(key):
        raise UsageError.of("invalid_usage", "Name either a dataset and a key, or an entity with `--entity`.")
    with writing(definitions := load_definitions(root), dry_run) as run, run.warehouse.transaction():
        subject = Subject(run.warehouse, run.salt)
        if dataset is not None:
            store = why.registered_store(run.warehouse, dataset)
            stored = why.stored_key(store.dataset, key, definitions.settings.timezone)
            subjects.of_record(subject, store, stored, definitions, run.revisions)
        else:
            subjects.of_entity(subject, str(entity), definitions)
        (rejections, lines), searched = _rejections(run, subject), set(subject.datasets)
        lines += same_line.stored_lines(subject, definitions, is_entity=dataset is None)
        same_line.add_records(subject, pl.concat(each.alias("_order") for each in lines))
        _check(run, subject, rejections)
        report = _described(run, subject, rejections, searched) | {"dry_run": dry_run}
        restrictions.remember(run.warehouse, definitions)
        if not dry_run:
            LineCache(root).forget()
        report["answers"] = purge(subject, rejections, definitions.datasets, run.id)
    if run.owed_scrub:
        report |= {"status": FAILED, "errors": [run.owed_scrub.as_dict()]}
    return dict(then_deliver(str(root), report | {"webhooks": run.webhooks}))


def _check(run: Run, subject: Subject, rejections: pl.DataFrame) -> None:
    if not (subject.revisions() or rejections.height):
        raise RowcallError.of("key_not_found", "Nothing is stored of that subject. It may have been erased already.")
    touched = {*subject.datasets, *rejections["dataset"], *[LEGAL_ENTITY] * bool(subject.entities)}
    for name in sorted(touched & retention.held(run.warehouse)):
        message = f"{name} is under a hold, so nothing was erased. See `rowcall hold list`, and release it first."
        raise RowcallError.of("retention_hold", message)


def _rejections(run: Run, subject: Subject) -> tuple[pl.DataFrame, list[pl.Series]]:
    """Each, open or closed, that keeps the text of one of the subject's rows; and the lines that are wholly its."""
    erased, is_row = subject.erased, ~rejection_log.IS_DELIVERY
    keys = [records.keys.to_frame().with_columns(dataset=pl.lit(name)) for name, records in subject.datasets.items()]
    found, lines = [rejection_log.entries(run.warehouse, sa.false())], []
    for revision in run.warehouse.frame(sa.select(REJECTIONS.c.revision).where(is_row).distinct())["revision"]:
        entries = rejection_log.entries(run.warehouse, is_row, REJECTIONS.c.revision == revision)
        places = [entries.join(each, on=[KEY, "dataset"], how="semi")[PLACE] for each in keys]
        for rows in as_blocks(entries):
            mapped = _erased_places(run, revision, rows, erased)
            places += [rows[PLACE].filter(mentions(rows[ORIGINAL], erased.marks, run.salt)), mapped.mentioning]
            lines.append(mapped.wholly_about + revision * PLACES)
        found.append(entries.filter(pl.col(PLACE).is_in(pl.concat(places).implode())))
    return pl.concat(found), lines


def _erased_places(run: Run, number: int, rows: pl.DataFrame, erased: Erased) -> ErasedPlaces:
    """Maps rejected rows to learn whom they are about, since they are linked to nobody."""
    revision = run.revisions.by_number[number]
    if (source := run.source_of(revision)) is None:
        return ErasedPlaces(rows[PLACE].clear(), rows[PLACE].clear())
    batch = replace(run.batch(Backfill(), source, revision), erased=erased, answers=None)
    return erased_places(batch, batch_log.layout_of(run.warehouse, number), rows)


def _described(run: Run, subject: Subject, rejections: pl.DataFrame, searched: set[str]) -> dict[str, Any]:
    holding = [run.revisions.by_number[number] for number in subject.revisions() | set(rejections["revision"])]
    files = {each.file for each in holding}
    others = {other.file for source in {each.source for each in holding} for other in run.revisions.of(source)}
    fed = (run.definitions.written_by(source) for each in holding if (source := run.source_of(each)))
    linked = {each.dataset.id for each in run.definitions.mappings.values() if each.has_subject}
    return {
        "status": COMPLETED,
        "datasets": {
            name: {
                "records": int(each.versions["is_live"].sum()),
                "past_versions": int((~each.versions["is_live"]).sum()),
            }
            for name, each in subject.datasets.items()
        },
        "entities": len(subject.entities),
        "identifiers": subject.identifiers().height,
        "rejections": rejections.height,
        "unsearched_datasets": sorted(set().union(*fed) - linked - searched),
        "files": sorted(files),
        "other_files": sorted(others - files),
    }
