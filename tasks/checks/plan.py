"""Plans a mapped batch: finds every reason to refuse it, and the records that it removes. Nothing here writes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, registry
from rowcall.connectors.warehouse.stores.ledger import PARENTS, SPARED, datasets_of, ledger_of
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.batch import Batch, Ingest, Reload, Turn
from rowcall.tasks.checks import max_deleted, reversible
from rowcall.tasks.checks.last_file import Comparison
from rowcall.tasks.checks.warnings import counted
from rowcall.tasks.history.dataset import DatasetHistory
from rowcall.tasks.history.triage import Folded
from rowcall.tasks.mapped.block import OUTSIDE_DATES
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.records.duplicates import duplicate_creates
from rowcall.tasks.standing import mappings_changed_since


@dataclass
class Plan:
    positions: Positions
    """As they are before the batch."""
    new_states: dict[int, str] = field(default_factory=dict)
    """Those of the batch's that it may give."""
    notes: list[str] = field(default_factory=list)
    warnings: list[BatchWarning] = field(default_factory=list)
    histories: dict[str, DatasetHistory] = field(default_factory=dict)
    folded: dict[str, list[Folded]] = field(default_factory=dict)
    """By dataset: the changes to the keys that no mapped row has, such as those that are removed."""
    shape: batch_log.FileShape | None = None
    """None for a replay, which reads no file."""
    steady_keys: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)

    @property
    def positions_after(self) -> Positions:
        return self.positions.after(self.new_states)

    def removed_keys(self, dataset: str) -> pl.DataFrame:
        parts = self.folded.get(dataset, [])
        keys = (part.keys.gather(changes.removed["key"]) for part in parts for changes in part.changes)
        return pl.concat([pl.Series(KEY, [], pl.String), *keys]).to_frame()


def positions_for(batch: Batch, revisions: Revisions) -> Positions:
    return Positions.of([*revisions.by_number.values(), batch.revision])


def is_superseded(batch: Batch, revisions: Revisions) -> bool:
    """Whether the batch is a snapshot, and a newer one has been loaded."""
    return batch.source.mode == "snapshot" and revisions.has_later(batch.revision, bool(batch.source.parts))


def find_duplicates(warehouse: Warehouse, mapped: MappedFile, revisions: Revisions) -> pl.DataFrame | None:
    """The rows that create a record which exists with other values. None if there are none."""
    if not mapped.has_creates or is_superseded(mapped.batch, revisions):
        return None
    positions, found = positions_for(mapped.batch, revisions), list[pl.DataFrame]()
    for rows in (rows for rows in mapped.datasets.values() if rows.has_creates):
        store, ledger = store_of(warehouse, rows.dataset), ledger_of(warehouse, rows.dataset, positions)
        found += (duplicate_creates(store, ledger, part, mapped.batch.replaced) for part in rows.records.parts())
    duplicates = pl.concat(found)
    return duplicates if duplicates.height else None


def plan_batch(warehouse: Warehouse, mapped: MappedFile, revisions: Revisions, datasets: Mapping[str, Dataset]) -> Plan:
    """Checks the mapped file and finds the records to remove. Raises FileRefusedError if the file must not load."""
    batch = mapped.batch
    plan = Plan(positions_for(batch, revisions))
    if batch.reads_file:
        comparison = Comparison(mapped, batch_log.last_load(warehouse, batch.source.id, batch.revision.occurred_at))
        comparison.check()
        _check_rows(mapped)
        plan.steady_keys, plan.shape = comparison.steady_keys(), comparison.shape()
        plan.notes, plan.warnings = comparison.notes(), comparison.warnings()
        plan.warnings += _left_outside(warehouse, mapped)
    if is_superseded(batch, revisions) and batch.reads_file:
        plan.notes.append("A newer snapshot has been loaded, so this file's rows are stale, and change only history.")
    plan.new_states = _new_states(warehouse, mapped, plan)
    # What a file made through a mapping that its source has lost since goes too.
    replaced = [*plan.new_states]
    if batch.is_whole_file and batch.revision.revision in revisions.by_number and not isinstance(batch.mode, Reload):
        replaced.append(batch.revision.revision)
    if replaced:
        stored = registry.registered(warehouse) | dict(datasets)
        for name in stored.keys() & datasets_of(warehouse, replaced):
            mapped.add_dataset(stored[name])
    for name, rows in mapped.datasets.items():
        ledger = ledger_of(warehouse, rows.dataset, plan.positions_after)
        plan.histories[name] = history = DatasetHistory(store_of(warehouse, rows.dataset), ledger, mapped, rows)
        plan.folded[name] = history.fold_other_keys()
        _note_spared(history, mapped, plan)
        max_deleted.check_records(history, plan.folded[name])
    return plan


def _left_outside(warehouse: Warehouse, mapped: MappedFile) -> Iterator[BatchWarning]:
    """Warns if a backfill leaves some of the file's rows as a mapping made them that has changed since."""
    batch = mapped.batch
    outside = max(tally.filter_reasons[OUTSIDE_DATES] for tally in mapped.tallies.values())
    if outside and (changed := mappings_changed_since(warehouse, batch.source, batch.revision.revision)):
        message = (
            f"The backfill's dates leave out {counted(outside, 'row')} of the file, which `{changed[0]}` has not"
            f" mapped since it changed. To mend all, run `rowcall ingest {batch.source.id} --again`."
        )
        yield BatchWarning(code="partly_backfilled", message=message, count=outside)


def _new_states(warehouse: Warehouse, mapped: MappedFile, plan: Plan) -> dict[int, str]:
    """The batch's new states, or none and a warning, where its file cannot safely correct the earlier ones."""
    batch = mapped.batch
    if not batch.new_states or isinstance(batch.mode, Turn):
        return batch.new_states
    if mapped.may_be_cut_off:
        reason = "this one stops without a line end, so it may be cut off"
    elif isinstance(batch.mode, Ingest) and reversible.pruned_dataset(warehouse, batch.new_states):
        reason = "history has been pruned since. To withdraw it all the same, backfill this file"
    else:
        plan.notes.append("It corrects the file's earlier content, which is withdrawn.")
        return batch.new_states
    message = f"The file's earlier content still stands: {reason}."
    plan.warnings.append(BatchWarning(code="not_corrected", message=message, count=1))
    return {}


def _check_rows(mapped: MappedFile) -> None:
    """Refuses a snapshot with no rows, and a file with more rejected rows than its source allows."""
    batch, source = mapped.batch, mapped.batch.source
    if source.mode != "changes" and not (mapped.rows or source.parts):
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


def _note_spared(history: DatasetHistory, mapped: MappedFile, plan: Plan) -> None:
    """Says why, if a snapshot or a parent's row cannot remove the records that it lacks."""
    name, listings = history.store.dataset.id, history.listings
    unknown = listings.added[SPARED].filter(pl.col(CONTENT).is_null())
    if listings.lists_all and mapped.batch.is_whole_file:
        if mapped.may_be_cut_off:
            message = f"Nothing was removed from {name}: the file stops without a line end, so it may be cut off."
            advice = " If such files are whole, set `cut_off_row: load` on the source."
            plan.warnings.append(BatchWarning(code="maybe_cut_off", message=message + advice, count=1))
        elif unknown.height and listings.earlier.height:
            plan.notes.append(f"Nothing was removed from {name}: the key of a rejected row is unknown.")
    if unknown.join(listings.added[PARENTS], on="_order", how="semi").height:
        plan.notes.append(f"Some parents in {name} keep all their children: the key of a rejected one is unknown.")
