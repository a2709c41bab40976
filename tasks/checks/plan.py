"""Before a gathered batch is written: every reason to refuse it, and the records that it removes."""

from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, rejection_log
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.outcomes import REPLAY
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.checks.last_file import Comparison
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.records import removal
from rowcall.tasks.records.versions import duplicate_creates


@dataclass
class Plan:
    is_superseded: bool
    notes: list[str] = field(default_factory=list)
    warnings: list[BatchWarning] = field(default_factory=list)
    families: dict[str, removal.Families] = field(default_factory=dict)
    absent: dict[str, pl.DataFrame] = field(default_factory=dict)
    shape: batch_log.FileShape | None = None
    """None for a replay, which reads no file."""
    steady_keys: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)


def duplicates(warehouse: Warehouse, gathered: MappedFile, revisions: Revisions) -> pl.DataFrame | None:
    creating = set() if removal.is_superseded(gathered.batch, revisions) else gathered.creating
    found = [
        duplicate_creates(store_of(warehouse, gathered.datasets[name]), part, gathered.batch.kind == REPLAY)
        for name in creating
        for part in gathered.records[name].parts()
    ]
    return pl.concat(found) if any(each.height for each in found) else None


def plan(warehouse: Warehouse, gathered: MappedFile, revisions: Revisions) -> Plan:
    """Writes nothing, and raises FileRefusedError for a file that must not land."""
    batch = gathered.batch
    planned = Plan(removal.is_superseded(batch, revisions))
    if batch.kind != REPLAY:
        _check_file(warehouse, gathered, planned)
        _check_rows(gathered)
    if planned.is_superseded:
        planned.notes.append("A newer snapshot has been loaded, so this file's rows are stale.")
        return planned
    for name, dataset in gathered.datasets.items():
        store = store_of(warehouse, dataset)
        if name in gathered.parents:
            planned.families[name] = _families(store, gathered)
        if absent := _absent(store, gathered, revisions, planned):
            planned.absent[name] = removal.as_tombstones(store, batch, pl.concat(absent, how="diagonal"))
    return planned


def _check_file(warehouse: Warehouse, gathered: MappedFile, planned: Plan) -> None:
    batch = gathered.batch
    comparison = Comparison(gathered, batch_log.last_load(warehouse, batch.source.id, batch.revision.occurred_at))
    comparison.check()
    planned.steady_keys, planned.shape = comparison.steady_keys(), comparison.shape()
    planned.notes, planned.warnings = comparison.notes(), comparison.warnings()


def _check_rows(gathered: MappedFile) -> None:
    batch, source = gathered.batch, gathered.batch.source
    if source.mode != "changes" and not gathered.rows:
        raise FileRefusedError.of(
            "empty_snapshot", f"The file has no rows; in `mode: {source.mode}` that would remove every record."
        )
    for name, tally in gathered.tallies.items():
        rejected, read = tally.counts["rejected"], tally.counts["read"]
        if source.max_rejected and not batch.force and source.max_rejected.is_passed(rejected, read):
            first = next(gathered.rejections.parts()).sort(pl.col("mapping") != name, "place").row(0, named=True)
            raise FileRefusedError.of(
                "max_rejected",
                f"`{name}` rejects {rejected:,} of {read:,} rows, more than `max_rejected` ({source.max_rejected})."
                f" Line {first['line']}, for one: {first['message']} To load the good rows all the same, use"
                " `--force`.",
            )


def _families(store: RecordStore, gathered: MappedFile) -> removal.Families:
    batch, name = gathered.batch, store.dataset.id
    parents = pl.concat(gathered.parents[name])
    if batch.entries is not None:
        # The rejected children that this replay leaves out still stand for their keys.
        others = rejection_log.unlanded(store.warehouse, batch.revision.revision, name)
        others = others.join(batch.entries, on="number", how="anti")
        gathered.rejected_keys[name].append(others[KEY])
        unknown = others.filter(pl.col(KEY).is_null()).select(batch.order(pl.col("place"))).to_series()
        parents = parents.with_columns(pl.col("_is_sure") & ~pl.col("_order").is_in(unknown.implode()))
    return removal.Families.of(store, parents)


def _absent(store: RecordStore, gathered: MappedFile, revisions: Revisions, planned: Plan) -> list[pl.DataFrame]:
    name, found = store.dataset.id, []
    # A row key names a line, not a thing, so a rejected line says nothing for the record that stood there before.
    spared = [] if store.dataset.has_row_key else gathered.rejected_keys[name]
    rejected = pl.concat([pl.Series(KEY, [], pl.String), *spared])
    families = planned.families.get(name)
    rows = [families.current(each) if families else each for each in gathered.present.get(name, [])]
    present = pl.concat([rejected.drop_nulls(), *(each[KEY] for each in rows)])
    if removal.replaces(gathered.batch, store.dataset):
        if not (rejected.has_nulls() or gathered.may_be_cut_off):
            repeated = gathered.repeated.left_behind(name) if gathered.repeated else None
            found.append(removal.absent_records(store, gathered.batch, revisions, present, repeated))
        elif gathered.may_be_cut_off:
            message = f"Nothing was removed from {name}: the file stops without a line end, so it may be cut off."
            advice = " If such files are whole, set `cut_off_row: load` on the source."
            planned.warnings.append(BatchWarning(code="maybe_cut_off", message=message + advice, count=1))
        elif len(revisions.of(gathered.batch.source.id)):
            planned.notes.append(f"Nothing was removed from {name}: the key of a rejected row is unknown.")
    if families:
        found.append(families.absent_children(present, gathered.batch.kind == REPLAY))
        if not families.rows["_is_sure"].all():
            planned.notes.append(
                f"Some parents in {name} keep all their children: the key of a rejected one is unknown."
            )
    return found
