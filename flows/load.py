"""One batch: read → filter → transform → validate → mdm → resolve → upsert → commit."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import Reading
from rowcall.contracts.errors import FileRefusedError
from rowcall.flows.run import Run
from rowcall.tasks import landing
from rowcall.tasks.batch import Batch
from rowcall.tasks.commit import commit, log_refusal
from rowcall.tasks.entities.resolve import Resolution, resolve, shared_identifiers
from rowcall.tasks.gather import Gathered, gather
from rowcall.tasks.roll import Exclusions

log = logging.getLogger("rowcall")

Opener = Callable[[], AbstractContextManager[Reading]]


def load_batch(run: Run, batch: Batch, open_rows: Opener) -> None:
    warehouse = run.warehouse
    with tempfile.TemporaryDirectory(prefix="rowcall-") as folder:
        try:
            gathered, resolution = _settle(run, batch, open_rows, Path(folder))
            planned = landing.plan(warehouse, gathered, run.revisions)
        except FileRefusedError as refusal:
            refuse(run, batch, refusal)
            return
        if batch.window and not any(tally.counts["read"] > tally.outside for tally in gathered.tallies.values()):
            return
        log.debug("%s: writing %s rows", batch.revision.file, f"{gathered.rows:,}")
        with warehouse.transaction():
            landed = landing.land(batch, warehouse, gathered, resolution, planned)
            report = commit(batch, warehouse, run.revisions, gathered, planned, landed)
        run.batches.append(report)


def refuse(run: Run, batch: Batch, refusal: FileRefusedError) -> None:
    run.batches.append(log_refusal(batch, run.warehouse, run.revisions, refusal))


def _settle(run: Run, batch: Batch, open_rows: Opener, folder: Path) -> tuple[Gathered, Resolution]:
    """Map the rows and resolve their subjects.

    A duplicate create or a newly shared first identifier shows only once the whole file is known. Rejected rows
    must link nothing and outrank nothing, so the file is then mapped again with those rows rejected.
    """
    has_subjects = any(mapping.has_subject for mapping in batch.mappings)
    exclusions = Exclusions(
        shared_identifiers(run.warehouse, batch.hash_seed) if has_subjects else pl.Series([], dtype=pl.UInt128)
    )
    while True:
        with open_rows() as reading:
            gathered = gather(batch, reading, exclusions, folder)
        if (
            exclusions.duplicates is None
            and (found := landing.duplicates(run.warehouse, gathered, run.revisions)) is not None
        ):
            exclusions = replace(exclusions, duplicates=found)
            continue
        resolution = resolve(batch, run.warehouse, gathered.claims.take(), exclusions.shared)
        if resolution.conflicts is None:
            return gathered, resolution
        exclusions = replace(exclusions, shared=pl.concat([exclusions.shared, resolution.conflicts]))
