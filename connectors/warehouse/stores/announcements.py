"""Stores how far the log of batches has been reported, so that a run can report for one that died."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.stores import batch_log, metadata, rejection_log
from rowcall.connectors.warehouse.tables import BATCHES
from rowcall.contracts.outcomes import COPY, REGROUP
from rowcall.contracts.reports import BatchReport


def unannounced(warehouse: Warehouse, run_id: str, after: int) -> list[BatchReport]:
    """The committed batches that no run has reported or is still to report, but for those that `of_run` gives."""
    batches = _unmarked(warehouse, ~_is_of(run_id, after))
    running = warehouse.running({batch["run_id"] for batch in batches}) if batches else set()
    if not (numbers := [batch["number"] for batch in batches if batch["run_id"] not in running]):
        return []
    return _with_reasons(warehouse, batch_log.read_batches(warehouse, BATCHES.c.number.in_(numbers)))


def has_unannounced(warehouse: Warehouse, run_id: str, after: int) -> bool:
    return bool(_unmarked(warehouse, _is_of(run_id, after)))


def _unmarked(warehouse: Warehouse, condition: Condition) -> list[dict[str, Any]]:
    """The number and the run of each committed batch that is not yet reported."""
    number = BATCHES.c.number
    is_unmarked = number > metadata.LAST_ANNOUNCED_BATCH.read(warehouse)
    if left := metadata.UNANNOUNCED_BATCHES.read(warehouse):
        is_unmarked |= number.in_(left)
    is_due = (is_unmarked, condition, BATCHES.c.is_committed, BATCHES.c.kind.not_in([COPY, REGROUP]))
    return warehouse.rows(sa.select(number, BATCHES.c.run_id).where(*is_due).order_by(number))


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


def mark_all(warehouse: Warehouse, run_id: str, after: int, earlier: list[BatchReport]) -> None:
    """Stores that a run's batches and these `earlier` ones have been reported. Other runs' are left to them."""
    is_reported = _is_of(run_id, after) | BATCHES.c.batch_id.in_([batch["batch_id"] for batch in earlier])
    left = [batch["number"] for batch in _unmarked(warehouse, ~is_reported)]
    marks = metadata.LAST_ANNOUNCED_BATCH.read(warehouse), metadata.UNANNOUNCED_BATCHES.read(warehouse)
    if ((last := batch_log.last_number(warehouse)), left) != marks:
        with warehouse.transaction():
            metadata.LAST_ANNOUNCED_BATCH.write(warehouse, last)
            if left != marks[1]:
                metadata.UNANNOUNCED_BATCHES.write(warehouse, left)
