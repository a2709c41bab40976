"""Plans a mapped batch: finds every reason to refuse it, and the records that it removes. Nothing here writes."""

from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, rejection_log
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.batch import Replay
from rowcall.tasks.checks.last_file import Comparison
from rowcall.tasks.mapped.file import DatasetRows, MappedFile
from rowcall.tasks.records import removal
from rowcall.tasks.records.versions import duplicate_creates


@dataclass
class Plan:
    is_superseded: bool
    """A newer snapshot has been loaded, so every row is stale."""
    notes: list[str] = field(default_factory=list)
    warnings: list[BatchWarning] = field(default_factory=list)
    families: dict[str, removal.Families] = field(default_factory=dict)
    absent: dict[str, pl.DataFrame] = field(default_factory=dict)
    """By dataset: the records to remove."""
    shape: batch_log.FileShape | None = None
    """None for a replay, which reads no file."""
    steady_keys: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)


def find_duplicates(warehouse: Warehouse, mapped: MappedFile, revisions: Revisions) -> pl.DataFrame | None:
    """The rows that create a record which exists with other values. None if there are none."""
    if not mapped.has_creates or removal.is_superseded(mapped.batch, revisions):
        return None
    duplicates = pl.concat(
        duplicate_creates(store_of(warehouse, rows.dataset), part, isinstance(mapped.batch.mode, Replay))
        for rows in mapped.datasets.values()
        if rows.has_creates
        for part in rows.records.parts()
    )
    return duplicates if duplicates.height else None


def plan_batch(warehouse: Warehouse, mapped: MappedFile, revisions: Revisions) -> Plan:
    """Checks the mapped file and finds the records to remove. Raises FileRefusedError if the file must not load."""
    batch = mapped.batch
    plan = Plan(removal.is_superseded(batch, revisions))
    if not isinstance(batch.mode, Replay):
        comparison = Comparison(mapped, batch_log.last_load(warehouse, batch.source.id, batch.revision.occurred_at))
        comparison.check()
        _check_rows(mapped)
        plan.steady_keys, plan.shape = comparison.steady_keys(), comparison.shape()
        plan.notes, plan.warnings = comparison.notes(), comparison.warnings()
    if plan.is_superseded:
        plan.notes.append("A newer snapshot has been loaded, so this file's rows are stale.")
        return plan
    for name, rows in mapped.datasets.items():
        store = store_of(warehouse, rows.dataset)
        if absent := _plan_removals(store, mapped, rows, revisions, plan):
            plan.absent[name] = removal.as_tombstones(store, batch, pl.concat(absent, how="diagonal"))
    return plan


def _check_rows(mapped: MappedFile) -> None:
    """Refuses a snapshot with no rows, and a file with more rejected rows than its source allows."""
    batch, source = mapped.batch, mapped.batch.source
    if source.mode != "changes" and not mapped.rows:
        message = f"The file has no rows; in `mode: {source.mode}` that would remove every record."
        raise FileRefusedError.of("empty_snapshot", message)
    for name, tally in mapped.tallies.items():
        rejected = tally.rejected_by_stage.total()
        if source.max_rejected and not batch.force and source.max_rejected.is_passed(rejected, tally.read):
            first = next(mapped.rejections.parts()).sort(pl.col("mapping") != name, "place").row(0, named=True)
            raise FileRefusedError.of(
                "max_rejected",
                f"`{name}` rejects {rejected:,} of {tally.read:,} rows, more than `max_rejected`"
                f" ({source.max_rejected}). Line {first['line']}, for one: {first['message']} To load the good rows"
                " all the same, use `--force`.",
            )


def _plan_removals(
    store: RecordStore, mapped: MappedFile, rows: DatasetRows, revisions: Revisions, plan: Plan
) -> list[pl.DataFrame]:
    """Finds the dataset's records that a snapshot or parent no longer lists. If any must stay, notes why in `plan`."""
    batch, name, absent = mapped.batch, rows.dataset.id, []
    families, left_out_keys = _families(store, mapped, rows) if rows.parents else (None, [])
    # A row key names a line, not a thing, so a rejected line says nothing for the record that stood there before.
    spared_keys = [] if rows.dataset.has_row_key else rows.spared_keys + left_out_keys
    spared = pl.concat([pl.Series(KEY, [], pl.String), *spared_keys])
    landing = (families.current(part) if families else part for part in rows.present)
    present = pl.concat([spared.drop_nulls(), *(part[KEY] for part in landing)])
    if batch.replaces(rows.dataset):
        if mapped.may_be_cut_off:
            message = f"Nothing was removed from {name}: the file stops without a line end, so it may be cut off."
            advice = " If such files are whole, set `cut_off_row: load` on the source."
            plan.warnings.append(BatchWarning(code="maybe_cut_off", message=message + advice, count=1))
        elif not spared.has_nulls():
            repeated = mapped.repeated.left_behind(name) if mapped.repeated else None
            absent.append(removal.absent_records(store, batch, revisions, present, repeated))
        elif revisions.of(batch.source.id):
            plan.notes.append(f"Nothing was removed from {name}: the key of a rejected row is unknown.")
    if families:
        plan.families[name] = families
        absent.append(families.absent_children(present, isinstance(batch.mode, Replay)))
        if not families.rows["_is_sure"].all():
            plan.notes.append(f"Some parents in {name} keep all their children: the key of a rejected one is unknown.")
    return absent


def _families(store: RecordStore, mapped: MappedFile, rows: DatasetRows) -> tuple[removal.Families, list[pl.Series]]:
    """Returns the file's parents and, in a replay, the keys of rejected children not replayed, whose records stay."""
    batch, parents = mapped.batch, pl.concat(rows.parents)
    if not isinstance(batch.mode, Replay):
        return removal.Families.of(store, parents), []
    others = rejection_log.unlanded(store.warehouse, batch.revision.revision, rows.dataset.id)
    others = others.join(batch.mode.rejections, on="number", how="anti")
    unknown = others.filter(pl.col(KEY).is_null()).select(batch.order(pl.col("place"))).to_series()
    parents = parents.with_columns(pl.col("_is_sure") & ~pl.col("_order").is_in(unknown.implode()))
    return removal.Families.of(store, parents), [others[KEY]]
