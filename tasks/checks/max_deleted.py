"""Refuses a file that would remove or take back more than its source's `max_deleted` allows, or undo its removals."""

from collections.abc import Callable

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records
from rowcall.connectors.warehouse.stores.ledger import ROWS, ledger_of
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.warehouse.stores.versions import keys_with, live_contents
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.errors import FileRefusedError
from rowcall.tasks.batch import Backfill, Batch, Reload, Replay
from rowcall.tasks.checks.warnings import counted
from rowcall.tasks.history.dataset import DatasetHistory
from rowcall.tasks.history.removals import SCOPES
from rowcall.tasks.history.triage import Folded
from rowcall.tasks.mapped.file import MappedFile

ALWAYS_ALLOWED = 10


def check_records(history: DatasetHistory, folded: list[Folded]) -> None:
    """Checks the keys that a backfill's file no longer has, and the records that a snapshot lacks."""
    batch, what = history.batch, f"records from {history.store.dataset.id}"
    if batch.force or isinstance(batch.mode, Reload):
        return
    if (corrected := history.ledger.turned.filter(kind=ROWS)).height:
        # Format 1 has entries for a file's removals too, with no line.
        said = history.ledger.read(corrected.filter("is_partial")).drop_nulls("_line")[CONTENT]
        said = pl.concat([said, history.ledger.contents(corrected.filter(~pl.col("is_partial")))])
        _check_corrected(history, keys_with(history.store, said.unique()))
    if history.withdrawn.height > ALWAYS_ALLOWED and not isinstance(batch.mode, Replay):
        had = history.withdrawn_keys
        gone = had.to_frame().join(history.present.to_frame(), on=KEY, how="anti").height
        _check(batch, gone, had.len, f"take back {{}} {what}", "If that is meant, as after a fix of the key")
    if isinstance(batch.mode, Backfill) and batch.is_whole_file:
        _check_removals_stand(history, folded)
    if batch.source.mode != "changes":
        added = (changes.added for part in folded for changes in part.changes)
        removed = sum(versions.filter("is_removal", _order=batch.first_order).height for versions in added)
        _check(batch, removed, lambda: max(removed, _held(history)), f"remove {{}} {what}", "If it is whole")


def _check_removals_stand(history: DatasetHistory, folded: list[Folded]) -> None:
    """Refuses to bring back, unasked, what a file removed when its source had another mode."""
    batch, listings, dataset = history.batch, history.listings, history.store.dataset
    was_of_other_kind = any(listings.withdrawn[kind].height for kind in SCOPES if kind != listings.kind)
    if (listings.lists_all and not was_of_other_kind) or dataset not in batch.datasets:
        return
    # A whole file's removals stand before its first row.
    changed = (changes.changed for part in folded for changes in part.changes)
    if count := sum(versions.filter("is_withdrawn", _order=batch.first_order).height for versions in changed):
        raise FileRefusedError.of(
            "removals_undone",
            f"The file removed {counted(count, 'record')} from {dataset.id} by lacking them, which it would not do with"
            " today's `mode`. To undo those removals, load it with `--force`. To keep them, backfill only later dates.",
        )


def _check_corrected(history: DatasetHistory, had: pl.Series) -> None:
    """Checks the keys that a file's earlier content had, and that the one which corrects it does not land."""
    batch, dataset = history.batch, history.store.dataset
    gone = had.to_frame().join(history.present.to_frame(), on=KEY, how="anti")
    if batch.source.mode == "changes" and not dataset.has_row_key:
        unlanded = pl.concat([gone.clear(), *(rows.select(KEY) for rows in history.rows.unlanded)])
        lacking = gone.join(unlanded, on=KEY, how="anti").height - unlanded[KEY].null_count()
        _check_lacking(batch, lacking, had.len(), f"keys in {dataset.id}")
    _check(batch, gone.height, had.len, f"take back {{}} records from {dataset.id}", "If that is meant")


def _check_lacking(batch: Batch, count: int, total: int, what: str) -> None:
    """Refuses a correction however few keys it lacks, since it may be a further delivery under the same name."""
    if (limit := batch.source.max_deleted).is_passed(count, total):
        raise FileRefusedError.of(
            "max_deleted",
            f"The file lacks {count:,} of the {total:,} {what} that its earlier content had, more than `max_deleted`"
            f" ({limit}). If it corrects that content, load it with `--force`. If it adds to it, set `resent: adds` on"
            " the source.",
        )


def _held(history: DatasetHistory) -> int:
    """How many records the snapshot's source had before it."""
    earlier = history.listings.earlier_contents()
    if history.listings.is_closed:
        # Its parts have updated some of them since.
        return keys_with(history.store, earlier).len()
    if history.listings.is_superseded:
        return earlier.len()
    return int(live_contents(history.store).is_in(earlier.implode()).sum())


def check_subjects(warehouse: Warehouse, mapped: MappedFile, primary_ids: pl.Series, positions: Positions) -> None:
    """Checks the subjects that a backfilled or corrected file no longer has. `primary_ids` are those that it has."""
    batch, ledger = mapped.batch, ledger_of(warehouse, built_in(LEGAL_ENTITY), positions)
    if batch.force or isinstance(batch.mode, Reload):
        return

    def lacking(contents: pl.Series) -> tuple[int, int]:
        had = entity_records.descriptions(warehouse, contents, ["_subject"]).to_series().unique()
        return int((~had.is_in(primary_ids.implode())).sum()), had.len()

    if isinstance(batch.mode, Backfill):
        gone, had = lacking(mapped.coverage.replaced(ledger, ROWS)[CONTENT].unique())
        _check(batch, gone, lambda: had, "take back {} entities", "If that is meant, as after a fix of the identifier")
    if positions.turned:
        names = [mapping.id for mapping in batch.mappings if mapping.writes_entities]
        gone, had = lacking(ledger.contents(ledger.turned.filter(pl.col("mapping").is_in(names), kind=ROWS)))
        if batch.source.mode == "changes":
            rejected = sum(mapped.tallies[name].rejected_by_stage.total() for name in names)
            _check_lacking(batch, gone - rejected, had, "entities")
        _check(batch, gone, lambda: had, "take back {} entities", "If that is meant")


def _check(batch: Batch, count: int, total: Callable[[], int], action: str, proviso: str) -> None:
    """`action` has braces where the count goes."""
    limit = batch.source.max_deleted
    if count > ALWAYS_ALLOWED and limit.is_passed(count, held := total()):
        remedy = "backfill it" if isinstance(batch.mode, Replay) else "load it"
        raise FileRefusedError.of(
            "max_deleted",
            f"The file would {action.format(f'{count:,} of {held:,}')}, more than `max_deleted` ({limit}). {proviso},"
            f" {remedy} with `--force`.",
        )
