"""Stores how far the log of batches has been reported, so that a run can report for one that died."""

from datetime import datetime

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.stores import batch_log, metadata, rejection_log
from rowcall.connectors.warehouse.tables import BATCHES
from rowcall.contracts.outcomes import COPY, REGROUP
from rowcall.contracts.reports import BatchReport


def unannounced(warehouse: Warehouse, run_id: str, after: int) -> list[BatchReport]:
    """The committed batches that no run has reported, but for those that `of_run` gives."""
    is_unmarked = BATCHES.c.number > metadata.LAST_ANNOUNCED_BATCH.read(warehouse)
    is_due = (is_unmarked, ~_is_of(run_id, after), BATCHES.c.is_committed, BATCHES.c.kind.not_in([COPY, REGROUP]))
    if not warehouse.rows(sa.select(BATCHES.c.number).where(*is_due).limit(1)):
        return []
    return _with_reasons(warehouse, batch_log.read_batches(warehouse, *is_due))


def of_run(warehouse: Warehouse, run_id: str, after: int) -> list[BatchReport]:
    """A run's batches. Only those numbered above `after`, since a flow run that is tried again keeps its id."""
    return _with_reasons(warehouse, batch_log.read_batches(warehouse, _is_of(run_id, after)))


def _is_of(run_id: str, after: int) -> Condition:
    return (BATCHES.c.run_id == run_id) & (BATCHES.c.number > after) & (BATCHES.c.kind != REGROUP)


def _with_reasons(warehouse: Warehouse, batches: list[BatchReport]) -> list[BatchReport]:
    for batch in (batch for batch in batches if batch["rejected_by_stage"]):
        started_at = datetime.fromisoformat(batch["started_at"])
        batch["rejection_reasons"] = rejection_log.reasons_of_batch(warehouse, batch["batch_id"], started_at)
    return batches


def mark_all(warehouse: Warehouse) -> None:
    """Stores that every batch so far has been reported."""
    if (last := batch_log.last_number(warehouse)) != metadata.LAST_ANNOUNCED_BATCH.read(warehouse):
        with warehouse.transaction():
            metadata.LAST_ANNOUNCED_BATCH.write(warehouse, last)
