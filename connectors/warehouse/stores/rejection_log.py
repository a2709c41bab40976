"""Stores rejected rows, each with its original text. A closed one is kept for audit.

The table has a row for each *line* that was rejected, since each is replayed at its own position. A bad row that comes
again while it is open is still one rejection: its lines share `first_number`, which makes the id.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.readers.text import displayed
from rowcall.connectors.warehouse.base import Condition, Warehouse
from rowcall.connectors.warehouse.schema.views import is_last_line, last_seen_at, rejection_id
from rowcall.connectors.warehouse.stores import batch_log, changes, long_values, metadata
from rowcall.connectors.warehouse.stores.revisions import REVERTED, Revision
from rowcall.connectors.warehouse.tables import REJECTIONS, rejection_count
from rowcall.contracts import outcomes
from rowcall.contracts.errors import UsageError, suggestion
from rowcall.contracts.reports import BatchReport, Reason, RejectionSample

_COLUMNS = REJECTIONS.c
_LISTED = ("file", "line", "mapping", "stage", "code", "message", "source", "batch_id", "status")
_SAME_TEXT, _SAME_KEY = ("original", "mapping", "item"), ("natural_key", "mapping", "message")
_MOMENT = pl.Datetime("us", "UTC")
TOP_REASONS = 5
IS_DELIVERY = _COLUMNS.stage == outcomes.DELIVER
_DELIVERY_ERROR_TYPES = {outcomes.RETRY_EXHAUSTED: "RETRY_EXHAUSTED", outcomes.PAYLOAD_REFUSED: "UNMAPPABLE_DATA"}


@dataclass(frozen=True)
class Selection:
    """The rejections that a command's filters pick."""

    ids: Sequence[str] = ()
    source: str | None = None
    mapping: str | None = None
    batch: str | None = None
    stage: str | None = None
    code: str | None = None
    status: str | None = outcomes.OPEN

    def conditions(self, warehouse: Warehouse) -> list[Condition]:
        statuses = (*outcomes.REJECTION_STATES, "all")
        for name, given, known in (("stage", self.stage, outcomes.STAGES), ("status", self.status, statuses)):
            if given is not None and given not in known:
                raise UsageError.of(f"unknown_{name}", f"There is no {name} `{given}`. {suggestion(given, known)}")
        wanted = {name: getattr(self, name) for name in ("source", "mapping", "stage", "code")}
        wanted |= {
            "status": None if self.status == "all" else self.status or outcomes.OPEN,
            "batch_id": self.batch and batch_log.full_id(warehouse, self.batch),
        }
        conditions = [_COLUMNS[name] == value for name, value in wanted.items() if value is not None]
        return [*conditions, _COLUMNS.first_number.in_(self._numbers(warehouse))] if self.ids else conditions

    def _numbers(self, warehouse: Warehouse) -> list[int]:
        numbers = {
            each: int(match[1]) if (match := re.fullmatch("[Rr]?([0-9]{1,18})", each)) else -1
            for each in map(str, self.ids)
        }
        query = sa.select(_COLUMNS.first_number).where(_COLUMNS.first_number.in_(list(numbers.values())))
        found = warehouse.frame(query.distinct()).to_series()
        if unknown := [each for each, number in numbers.items() if number not in found]:
            message = f"There is no rejection `{unknown[0]}`. See `rowcall rejects list`."
            raise UsageError.of("unknown_rejection", message)
        return found.to_list()


def add(warehouse: Warehouse, rejections: pl.DataFrame, **shared: object) -> None:
    """Stores rejections as open, under numbers that are never given again, even once these are deleted."""
    first, now = metadata.LAST_REJECTION.read(warehouse) + 1, datetime.now(UTC)
    metadata.LAST_REJECTION.write(warehouse, first + rejections.height - 1)
    constants = {"status": outcomes.OPEN, "attempt_count": 1, "quarantined_at": now, **shared}
    constants = {name: value for name, value in constants.items() if name not in rejections}
    long_values.count(warehouse, rejections)
    rejections = rejections.with_columns(number=pl.int_range(pl.len()) + first).with_columns(
        first_number=pl.coalesce(pl.selectors.by_name("first_number", require_all=False), "number"),
        first_seen_at=pl.coalesce(pl.selectors.by_name("first_seen_at", require_all=False), pl.lit(now)),
    )
    if rejections.height:
        warehouse.append(REJECTIONS, rejections, **constants, _change=_note_change(warehouse))


def _note_change(warehouse: Warehouse, is_whole: bool = False) -> int:
    return changes.note(warehouse, changes.REJECTIONS, is_whole)


def add_lines(warehouse: Warehouse, lines: pl.DataFrame, batch_id: str, revision: Revision, by_key: bool) -> None:
    """Stores a file's rejected lines. One that repeats an open rejection of its source joins it.

    It repeats one that has its text or, if `by_key`, its key and its reasons.
    """
    is_own = _is_of_load(batch_id, revision)
    is_joinable = (_COLUMNS.status == outcomes.OPEN, _COLUMNS.source == revision.source, ~IS_DELIVERY, ~is_own)
    taken = warehouse.frame(sa.select(_COLUMNS.first_number).where(is_own))
    lines = lines.sort("place", "item", maintain_order=True).with_row_index()
    joined = pl.DataFrame(schema={"index": pl.UInt32, "first_number": pl.Int64, "first_seen_at": _MOMENT})
    for names in (_SAME_TEXT, _SAME_KEY) if by_key else (_SAME_TEXT,):
        left = lines.join(joined, on="index", how="anti", maintain_order="left").drop_nulls(names[0])
        query = sa.select(*(_COLUMNS[name] for name in (*names, "first_number", "first_seen_at")))
        earlier = warehouse.matching(query.where(*is_joinable).distinct(), _COLUMNS[names[0]], left[names[0]])
        earlier = earlier.join(pl.concat([taken, joined.select("first_number")]), on="first_number", how="anti")
        # Equal lines of one file are as many rejections, and each is joined by one line of the next file.
        twin = pl.int_range(pl.len()).over(names).alias("twin")
        left = left.select("index", *names).cast(earlier.select(names).schema).with_columns(twin)
        pairs = left.join(earlier.sort("first_number").with_columns(twin), on=[*names, "twin"], nulls_equal=True)
        joined = pl.concat([joined, pairs.select(joined.columns).unique("first_number", keep="first")])
    lines = lines.join(joined, on="index", how="left", maintain_order="left").drop("index")
    add(warehouse, lines, batch_id=batch_id, revision=revision.revision, source=revision.source, file=revision.file)


def _is_of_load(batch_id: str, revision: Revision) -> Condition:
    # A reload is one batch for many revisions.
    return (_COLUMNS.batch_id == batch_id) & (_COLUMNS.revision == revision.revision)


def _close(warehouse: Warehouse, status: str, *conditions: Condition, by: int | None = None) -> int:
    """Gives the open rejections that meet the conditions this status, and says how many there were."""
    open_ones = (_COLUMNS.status == outcomes.OPEN, *conditions)
    if found := count(warehouse, *open_ones):
        closing = {"status": status, "closed_at": datetime.now(UTC), "superseded_by": by}
        warehouse.execute(REJECTIONS.update().where(*open_ones).values(**closing, _change=_note_change(warehouse)))
    return found


def discard(warehouse: Warehouse, selection: Selection) -> int:
    """Closes the selected open rejections without loading them, and says how many there were."""
    return _close(warehouse, outcomes.DISCARDED, *selection.conditions(warehouse))


def supersede(
    warehouse: Warehouse,
    batch_id: str,
    revision: Revision,
    window: tuple[datetime, datetime] | None,
    dataset_ids: Sequence[str] = (),
) -> None:
    """Closes the lines that a revision had before this batch, and keeps closed those that a later one had closed."""
    own = [*_of_path(revision), *_within(window, dataset_ids), _COLUMNS.revision == revision.revision]
    own.append(~_is_of_load(batch_id, revision))
    is_open, is_closed_by_later = _COLUMNS.status == outcomes.OPEN, _COLUMNS.superseded_by > revision.revision
    if count(warehouse, *own, is_open | is_closed_by_later):
        _close(warehouse, outcomes.SUPERSEDED, *own, by=revision.revision)
        warehouse.execute(REJECTIONS.update().where(*own, is_closed_by_later).values(superseded_by=revision.revision))


def _within(window: tuple[datetime, datetime] | None, dataset_ids: Sequence[str]) -> list[Condition]:
    """A backfill bears only on the lines within its dates, and a reload only on those of its datasets."""
    at = _COLUMNS.occurred_at
    within: list[Condition] = [] if window is None else [at.is_(None) | ((at >= window[0]) & (at < window[1]))]
    return [*within, _COLUMNS.dataset.in_(dataset_ids)] if dataset_ids else within


def open_lines(
    warehouse: Warehouse, revision: Revision, window: tuple[datetime, datetime] | None, dataset_ids: Sequence[str]
) -> pl.DataFrame:
    """What tells apart the open lines of all the revisions of this one's path."""
    names = ("number", "first_number", "revision", "dataset", "natural_key", "occurred_at")
    query = sa.select(*(_COLUMNS[name] for name in names)).where(_COLUMNS.status == outcomes.OPEN)
    return warehouse.frame(query.where(*_of_path(revision), *_within(window, dataset_ids)))


def rejected_keys(warehouse: Warehouse, dataset: str, revisions: Sequence[int]) -> pl.DataFrame:
    """The key, time and revision of each row that these revisions rejected, whatever has become of it."""
    query = sa.select(_COLUMNS.natural_key, _COLUMNS.occurred_at, _COLUMNS.revision).where(~IS_DELIVERY)
    return warehouse.frame(query.where(_COLUMNS.dataset == dataset, _COLUMNS.revision.in_(revisions)))


def supersede_lines(warehouse: Warehouse, lines: pl.DataFrame) -> None:
    """Closes lines, each given with its `number` and the revision that it is `superseded_by`."""
    lines = lines.cast({"number": pl.Int64, "superseded_by": pl.Int32})
    update(warehouse, lines.with_columns(status=pl.lit(outcomes.SUPERSEDED), closed_at=pl.lit(datetime.now(UTC))))


def _of_path(revision: Revision) -> list[Condition]:
    # Nothing is sent for a record that stays as it is, so no other batch makes up for a failed delivery.
    return [~IS_DELIVERY, _COLUMNS.source == revision.source, _COLUMNS.file == revision.file]


def follow_states(warehouse: Warehouse, of_path: Sequence[Revision], newest_standing: int | None) -> None:
    """Closes the lines of a path's set-aside revisions, and opens those that only a set-aside one had closed."""
    path, revision = _of_path(of_path[0]), _COLUMNS.revision
    reverted = [each.revision for each in of_path if each.state == REVERTED]
    aside = [each.revision for each in of_path if each.is_set_aside]
    _close(warehouse, outcomes.REVERTED, *path, revision.in_(reverted))
    _close(warehouse, outcomes.SUPERSEDED, *path, revision.in_(aside), by=newest_standing)
    is_closed = (_COLUMNS.status == outcomes.REVERTED) | _COLUMNS.superseded_by.in_(aside)
    reopened = REJECTIONS.update().where(*path, revision.not_in(aside), is_closed)
    warehouse.execute(
        reopened.values(status=outcomes.OPEN, closed_at=None, superseded_by=None, _change=_note_change(warehouse))
    )


def update(warehouse: Warehouse, rows: pl.DataFrame) -> None:
    """Sets some columns of the rejections with these numbers."""
    if rows.height:
        warehouse.update(REJECTIONS, rows.with_columns(_change=_note_change(warehouse)), ["number"])


def delete(warehouse: Warehouse, *conditions: Condition, keys: pl.DataFrame | None = None) -> None:
    """Deletes the lines that meet the conditions and, if `keys` are given, have the values of one of its rows."""
    if keys is None:
        warehouse.execute(REJECTIONS.delete().where(*conditions))
    elif keys.is_empty():
        return
    else:
        warehouse.delete(REJECTIONS, keys, *conditions)
    _note_change(warehouse, is_whole=True)


def rejected_rows(warehouse: Warehouse, conditions: Sequence[Condition]) -> dict[int, Callable[[], pl.DataFrame]]:
    """By revision, a way to fetch its rejected rows. Webhooks' changes are not among them."""
    revisions = sa.select(_COLUMNS.revision).where(*conditions, ~IS_DELIVERY).distinct().order_by(_COLUMNS.revision)
    return {
        revision: partial(entries, warehouse, *conditions, ~IS_DELIVERY, _COLUMNS.revision == revision)
        for revision in warehouse.frame(revisions)["revision"]
    }


def reasons_of_batch(warehouse: Warehouse, batch_id: str, started_at: datetime) -> list[Reason]:
    """The commonest reasons among a batch's rejections, with those that it replayed in vain."""
    return reasons(warehouse, _open_in({batch_id: started_at}))


def _open_in(batches: dict[str, datetime]) -> list[Condition]:
    """Picks the open rejections of these batches, each given with its start."""
    is_theirs = _COLUMNS.batch_id.in_(list(batches)) | _COLUMNS.replayed_at.in_(list(batches.values()))
    return [_COLUMNS.status == outcomes.OPEN, is_theirs]


def sample(warehouse: Warehouse, batches: Sequence[BatchReport], limit: int) -> RejectionSample:
    """Up to `limit` of the batches' open rejections, each with its `field`. Every reason has one before any has two."""
    rejecting = (batch for batch in batches if batch["rejected_by_stage"])
    if not (starts := {batch["batch_id"]: datetime.fromisoformat(batch["started_at"]) for batch in rejecting}):
        return RejectionSample(rows=[], total=0)
    conditions = [*_open_in(starts), ~IS_DELIVERY]
    reason = [_COLUMNS[name] for name in ("mapping", "stage", "code", "message")]
    turn = sa.func.row_number().over(partition_by=reason, order_by=_COLUMNS.number)
    chosen = sa.select(_COLUMNS.number).where(is_last_line(*conditions)).order_by(turn, _COLUMNS.number).limit(limit)
    query = sa.select(rejection_id(), _COLUMNS.errors, *(_COLUMNS[name] for name in _LISTED))
    rows = warehouse.rows(query.where(_COLUMNS.number.in_(chosen.correlate(None))).order_by(_COLUMNS.number))
    for row in rows:
        fields = dict.fromkeys(error["field"] for error in json.loads(row.pop("errors")) if error["field"])
        row["field"] = ", ".join(fields)
    return RejectionSample(rows=rows, total=count(warehouse, *conditions))


def count(warehouse: Warehouse, *conditions: Condition) -> int:
    """How many rejections have a line that meets the conditions."""
    return int(warehouse.value(sa.select(rejection_count().label("found")).where(*conditions)))


def listed(warehouse: Warehouse, conditions: Sequence[Condition], limit: int | None = None) -> list[dict[str, Any]]:
    query = sa.select(rejection_id(), *(_COLUMNS[name] for name in (*_LISTED, "first_seen_at")))
    query = query.add_columns(last_seen_at())
    rows = warehouse.rows(query.where(is_last_line(*conditions)).order_by(_COLUMNS.first_number).limit(limit))
    return [row | {name: row[name].isoformat() for name in ("first_seen_at", "last_seen_at")} for row in rows]


def entries(warehouse: Warehouse, *conditions: Condition) -> pl.DataFrame:
    """Each line that meets the conditions, with all that is stored of it."""
    found = warehouse.frame(sa.select(rejection_id(), REJECTIONS).where(*conditions).order_by(_COLUMNS.number))
    return found.with_columns(pl.col("original").cast(pl.String))


def last_entries(warehouse: Warehouse, conditions: Sequence[Condition]) -> pl.DataFrame:
    """Like `entries`, with one line for each rejection."""
    return entries(warehouse, is_last_line(*conditions)).sort("first_number")


def whole(warehouse: Warehouse, rejection: str) -> dict[str, Any]:
    """One rejection as `rejects show` gives it, with each line that it was seen in."""
    conditions = Selection([rejection], status="all").conditions(warehouse)
    lines = sa.select(*(_COLUMNS[name] for name in ("file", "line", "batch_id", "status"))).where(*conditions)
    last = last_entries(warehouse, conditions).row(0, named=True)
    return _described(last) | {"lines": warehouse.rows(lines.order_by(_COLUMNS.number))}


def unlanded(warehouse: Warehouse, revision: int, dataset: str) -> pl.DataFrame:
    """The number, place and key of a revision's rejected rows that are open or discarded."""
    is_own = (_COLUMNS.revision == revision, _COLUMNS.dataset == dataset)
    query = sa.select(_COLUMNS.number, _COLUMNS.place, _COLUMNS.natural_key).where(*is_own)
    return warehouse.frame(query.where(_COLUMNS.status.in_([outcomes.OPEN, outcomes.DISCARDED]), ~IS_DELIVERY))


def reasons(warehouse: Warehouse, conditions: Sequence[Condition], limit: int | None = TOP_REASONS) -> list[Reason]:
    """The commonest messages, each with its first row."""
    shared = [_COLUMNS[name] for name in ("mapping", "stage", "code", "message")]
    groups = sa.select(sa.func.count().label("count"), sa.func.min(_COLUMNS.number).label("first"))
    top = (
        groups.where(is_last_line(*conditions))
        .group_by(*shared)
        .order_by(sa.desc("count"), "first")
        .limit(limit)
        .subquery()
    )
    query = sa.select(*shared, top.c["count"], _COLUMNS.file, _COLUMNS.line)
    query = query.join_from(top, REJECTIONS, _COLUMNS.number == top.c.first)
    return [Reason(**row) for row in warehouse.rows(query.order_by(top.c["count"].desc(), top.c.first))]  # type: ignore[typeddict-item]


def _error_type(stage: str, code: str) -> str:
    if stage == outcomes.DELIVER:
        return _DELIVERY_ERROR_TYPES.get(code, "UNCLASSIFIED_FAILURE")
    return "SCHEMA_VIOLATION" if stage in ("validate", "upsert") else "UNMAPPABLE_DATA"


def _described(entry: dict[str, Any]) -> dict[str, Any]:
    """A rejection's line. As in a dead-letter queue, source is topic and revision partition."""
    moments = ("occurred_at", "first_seen_at", "quarantined_at", "replayed_at", "closed_at")
    return {
        **{name: entry[name] for name in ("id", *_LISTED, "item")},
        "original": displayed(entry["original"]),
        "errors": json.loads(entry["errors"]),
        "contract_id": entry["dataset"],
        "original_topic": entry["source"],
        "original_partition": entry["revision"],
        "original_offset": entry["line"],
        "original_key": entry["natural_key"],
        "original_payload": displayed(entry["original"]),
        "error_type": _error_type(entry["stage"], entry["code"]),
        "error_message": entry["message"],
        "failed_adapter": entry["mapping"],
        "attempt_count": entry["attempt_count"],
        "last_seen_at": entry["quarantined_at"].isoformat(),
        "replayed": entry["status"] == "replayed",
        **{name: entry[name] and entry[name].isoformat() for name in moments},
    }


def rejections_of_key(warehouse: Warehouse, dataset: str, key: str) -> list[dict[str, Any]]:
    return listed(warehouse, [REJECTIONS.c.dataset == dataset, REJECTIONS.c.natural_key == key])
