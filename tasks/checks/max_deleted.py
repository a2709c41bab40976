"""Refuses a file that would remove or take back more than its source's `max_deleted` allows."""

from collections.abc import Callable

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records
from rowcall.connectors.warehouse.stores.ledger import ROWS, ledger_of
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.connectors.warehouse.stores.versions import live_contents
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.errors import FileRefusedError
from rowcall.tasks.batch import Backfill, Batch, Replay
from rowcall.tasks.history.dataset import DatasetHistory
from rowcall.tasks.history.triage import Folded
from rowcall.tasks.mapped.file import MappedFile

ALWAYS_ALLOWED = 10


def check_records(history: DatasetHistory, folded: list[Folded]) -> None:
    """Checks the keys that a backfill's file no longer has, and the records that a snapshot lacks."""
    batch, what = history.batch, f"records from {history.store.dataset.id}"
    if batch.force:
        return
    if history.withdrawn.height > ALWAYS_ALLOWED and not isinstance(batch.mode, Replay):
        had = history.withdrawn_keys
        gone = had.to_frame().join(history.present.to_frame(), on=KEY, how="anti").height
        _check(batch, gone, had.len, f"take back {{}} {what}", "If that is meant, as after a fix of the key")
    if batch.source.mode != "changes":
        added = (changes.added for part in folded for changes in part.changes)
        removed = sum(versions.filter("is_removal", _order=batch.first_order).height for versions in added)
        _check(batch, removed, lambda: max(removed, _held(history)), f"remove {{}} {what}", "If it is whole")


def _held(history: DatasetHistory) -> int:
    """How many records the snapshot's source had before it."""
    earlier = history.listings.earlier_contents()
    if history.listings.is_superseded:
        return earlier.len()
    return int(live_contents(history.store).is_in(earlier.implode()).sum())


def check_subjects(warehouse: Warehouse, mapped: MappedFile, primary_ids: pl.Series, positions: Positions) -> None:
    """Checks the subjects that a backfill's file no longer has. `primary_ids` are those that it has now."""
    if isinstance(mapped.batch.mode, Backfill) and not mapped.batch.force:
        withdrawn = mapped.coverage.replaced(ledger_of(warehouse, built_in(LEGAL_ENTITY), positions), ROWS)
        had = entity_records.descriptions(warehouse, withdrawn[CONTENT].unique(), ["_subject"]).to_series().unique()
        gone = int((~had.is_in(primary_ids.implode())).sum())
        _check(
            mapped.batch, gone, had.len, "take back {} entities", "If that is meant, as after a fix of the identifier"
        )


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
