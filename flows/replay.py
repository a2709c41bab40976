"""Replay: open rejections go through today's definitions, at their original positions."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import polars as pl

from rowcall.connectors.readers.block import ORIGINAL, Reading
from rowcall.connectors.warehouse.base import Condition
from rowcall.connectors.warehouse.stores import batch_log, deliveries, rejection_log
from rowcall.connectors.warehouse.stores.rejection_log import Selection
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import Problem
from rowcall.contracts.outcomes import ADAPTER_REMOVED, OPEN, REPLAYED, SUPERSEDED
from rowcall.contracts.reports import RunReport
from rowcall.flows.file import IncomingFile
from rowcall.flows.ingest import load_looked_up
from rowcall.flows.load import load_batches
from rowcall.flows.options import ReplayOptions
from rowcall.flows.run import Run, finish, open_run
from rowcall.tasks.batch import Replay
from rowcall.tasks.mapped.rejections import as_blocks, with_standing_faults
from rowcall.tasks.webhooks.outbox import declared_webhooks


def replay(root: Path, options: ReplayOptions) -> RunReport:
    selection = Selection(options.ids, options.source, options.mapping, options.batch, options.stage, options.code)
    with open_run(load_definitions(root), options.dry_run, maps_rows=True) as run:
        conditions = selection.conditions(run.warehouse)
        _replay_deliveries(run, conditions)
        by_revision = rejection_log.rejected_rows(run.warehouse, conditions)
        for revision in _parents_first(run, list(by_revision)):
            _replay_file(run, revision, by_revision[revision]())
        finish(run)
    return run.report()


def _replay_deliveries(run: Run, conditions: Sequence[Condition]) -> None:
    """Queue the selected webhook rejections again."""
    with run.warehouse.transaction():
        requeued = deliveries.requeue(run.warehouse, conditions, declared_webhooks(run.definitions))
    for name, counts in requeued.items():
        if counts[OPEN]:
            message = f"Changes for {name} stay open: no webhook has that name now. Restore it, or discard them."
            run.errors.append(Problem(ADAPTER_REMOVED, message))
        else:
            run.requeued[name] = {status: counts[status] for status in (REPLAYED, SUPERSEDED)}


def _parents_first(run: Run, numbers: list[int]) -> list[int]:
    """Order revisions so that those of a dataset come before those that refer to it or look it up."""
    revisions = [run.revisions.by_number[number] for number in numbers]
    sources = list({source.id: source for source in filter(None, map(run.source_of, revisions))}.values())
    run.check_relations(sources)
    mappings = [run.definitions.mapping(name) for source in sources for name in source.mappings]
    if not any(mapping.lookups or mapping.dataset.relations for mapping in mappings):
        return numbers
    order = {source.id: index for index, source in enumerate(run.parents_first(sources))}
    return [revision.revision for revision in sorted(revisions, key=lambda revision: order.get(revision.source, 0))]


def _replay_file(run: Run, number: int, rejections: pl.DataFrame) -> None:
    """Load one revision's rejected rows as a batch."""
    revision = run.revisions.by_number[number]
    source = run.source_of(revision)
    names = [name for name in (source.mappings if source else ()) if name in rejections["mapping"]]
    for name in sorted(set(rejections["mapping"]) - set(names)):
        message = f"Rows of {revision.file} stay open: `{revision.source}` has no mapping `{name}` now."
        run.errors.append(Problem("mapping_gone", f"{message} Restore it, or discard them."))
    if source is None or not names:
        return
    load_looked_up(run, source)
    rejections = rejections.filter(pl.col("mapping").is_in(names))
    layout = batch_log.layout_of(run.warehouse, number)
    if layout.format == "csv" and not layout.is_workbook:
        layout = replace(layout, quoting=source.quoting)
    batch = run.batch(Replay(rejections.drop(ORIGINAL)), source, revision, mappings=names)
    rows = with_standing_faults(rejections, source)
    load_batches(run, iter([IncomingFile(batch, lambda: nullcontext(Reading(layout, as_blocks(rows))))]))
