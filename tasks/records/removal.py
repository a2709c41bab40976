"""Finds the records to remove: those that a snapshot, a replaced file or a parent's newer row leaves out."""

from dataclasses import dataclass

import polars as pl

from rowcall.connectors.warehouse.stores.positions import COLUMNS, Positions
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.connectors.warehouse.stores.revisions import LOADED, Revisions
from rowcall.contracts.definitions.dataset import DELETE
from rowcall.contracts.errors import FileRefusedError
from rowcall.tasks.batch import Batch, position, revision_of
from rowcall.tasks.records.order import OUTCOME, newest_by
from rowcall.tasks.records.versions import STORED

REMOVALS_ALWAYS_ALLOWED = 10
_LIVE = [*COLUMNS, "_mapping"]


def is_superseded(batch: Batch, revisions: Revisions) -> bool:
    """Whether a newer snapshot has been loaded, which makes every row of this one stale."""
    revision = batch.revision
    others = (other for other in revisions.of(revision.source) if other.state == LOADED)
    return batch.source.mode == "snapshot" and any(
        (other.occurred_at, other.revision) > (revision.occurred_at, revision.revision) for other in others
    )


def absent_records(
    store: RecordStore, batch: Batch, revisions: Revisions, present: pl.Series, repeated: pl.Series | None
) -> pl.DataFrame:
    """Finds the records that this source (or path) last wrote and the file lacks. Refuses the file past `max_deleted`.

    A record is in the file if its key is in `present`, or its `_order` is in `repeated` (the line cache's lines).
    """
    source, revision = batch.source, batch.revision
    file = None if source.mode == "snapshot" else revision.file
    earlier = [other.revision for other in revisions.of(source.id, file)]
    live = store.read(_LIVE, limit=None if earlier else 0)
    owned = Positions(store.warehouse, store.dataset.id).of_live(live)
    owned = owned.filter(revision_of(pl.col("_order")).is_in(earlier))
    absent = owned if repeated is None else owned.filter(~pl.col("_order").is_in(repeated.implode()))
    absent = absent.join(present.to_frame(KEY), on=KEY, how="anti")
    is_guarded = source.mode != "changes" and not batch.force and absent.height > REMOVALS_ALWAYS_ALLOWED
    if is_guarded and source.max_deleted.is_passed(absent.height, owned.height):
        raise FileRefusedError.of(
            "max_deleted",
            f"The file would remove {absent.height:,} of {owned.height:,} records from {store.dataset.id}, more than"
            f" `max_deleted` ({source.max_deleted}). If it is whole, load it with `--force`.",
        )
    # Where rows carry their own time, a key that comes back with its old time must still outrank its removal.
    removed_at = pl.col("occurred_at") if source.occurred_at else pl.lit(revision.occurred_at)
    ended_at = pl.max_horizontal(removed_at, pl.lit(revision.occurred_at))
    return absent.with_columns(occurred_at=removed_at, _order=batch.order(pl.lit(0)), _ended_at=ended_at)


def as_tombstones(store: RecordStore, batch: Batch, absent: pl.DataFrame) -> pl.DataFrame:
    """Makes deletions for `Upserter.write`. Each counts under its record's mapping, or else the dataset's first one."""
    dataset = store.dataset
    mappings = [mapping.id for mapping in batch.mappings if mapping.dataset.id == dataset.id]
    keys = store.matching([KEY, *(field.column for field in dataset.key_fields)], absent[KEY])
    return (
        absent.unique(KEY)
        .join(keys, on=KEY)
        .with_columns(
            pl.col("_has_position").alias("_has_position" + STORED),
            *(pl.col(name).alias(name + STORED) for name in ("occurred_at", "_order")),
            _mapping=pl.when(pl.col("_mapping").is_in(mappings)).then("_mapping").otherwise(pl.lit(mappings[0])),
            _outcome=pl.lit("deleted", OUTCOME),
            _record_type=pl.lit(dataset.record_type(DELETE) or DELETE),
            _line=pl.lit(None, pl.Int64),
            _digest=pl.lit(None, pl.Int64),
        )
    )


@dataclass
class Families:
    """Compares a batch's `for_each` parents with their stored positions, to find stale and removed children."""

    store: RecordStore
    rows: pl.DataFrame
    """The batch's newest row of each parent, with the stored position beside it."""

    @classmethod
    def of(cls, store: RecordStore, parents: pl.DataFrame) -> "Families":
        # Several mappings may fill one parent, and each must be sure of its share of the children.
        newest = newest_by(parents.with_columns(pl.col("_is_sure").all().over("_parent", "_order")), "_parent")
        stored = Positions.of_parents(store.warehouse, store.dataset.id).of(newest["_parent"])
        return cls(store, newest.join(stored, left_on="_parent", right_on=KEY, how="left", suffix=STORED))

    def current(self, children: pl.DataFrame) -> pl.DataFrame:
        """Keeps the children that come from their parent's newest row. Children from an older row are stale."""
        newest = self.rows.select("_parent", _newest=pl.max_horizontal(position(), position(STORED)))
        joined = children.join(newest, on="_parent", how="left", maintain_order="left")
        return joined.filter((position() >= pl.col("_newest")).fill_null(True)).drop("_newest")

    def _winners(self) -> pl.DataFrame:
        return self.rows.filter((position() >= position(STORED)).fill_null(True))

    def absent_children(self, present: pl.Series, is_replay: bool) -> pl.DataFrame:
        parents = self._winners().filter("_is_sure")
        live = self.store.matching([*_LIVE, "_parent"], parents["_parent"])
        live = live.join(present.to_frame(KEY), on=KEY, how="anti")
        live = Positions(self.store.warehouse, self.store.dataset.id).of_live(live)
        joined = live.join(parents.select("_parent", "occurred_at", "_order"), on="_parent", suffix=":parent")
        # A replay brings only some of a row's children; the others landed before, at the parent's own position.
        absent = joined.filter(position() < position(":parent") if is_replay else position() <= position(":parent"))
        return absent.select(KEY, "_mapping", "_has_position", occurred_at="occurred_at:parent", _order="_order:parent")

    def save(self) -> None:
        winners = self._winners().rename({"_parent": KEY})
        positions = Positions.of_parents(self.store.warehouse, self.store.dataset.id)
        positions.replace(winners.filter(pl.col("_order" + STORED).is_not_null()), winners)
