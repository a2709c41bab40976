"""Compares each key's winning row with the stored record, and writes the new versions."""

import polars as pl
import polars_hash

from rowcall.connectors.warehouse.stores.entity_records import entity_id
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.contracts.columns.series import places_in
from rowcall.contracts.datasets.row_digests import record_digests
from rowcall.contracts.definitions.dataset import CREATE, DELETE, Dataset
from rowcall.tasks.batch import Batch, position
from rowcall.tasks.records.order import POSITION, Outcomes, count_outcomes, newest_by, outcome, outranked_in_file
from rowcall.tasks.webhooks.outbox import queue_versions

# No field's column can hold a colon.
STORED = ":stored"
_IS_TOMBSTONE = pl.col("_lifecycle") == DELETE
_IS_LIVE = pl.col("_digest" + STORED).is_not_null()


def rank(dataset: Dataset, suffix: str = "") -> pl.Expr:
    """What decides between two rows of one key: their position, or with `strategy: row` their revision and line."""
    return pl.col(f"_order{suffix}") if dataset.has_row_key else position(suffix)


def winners(rows: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    return newest_by(rows, KEY, ["_order"] if dataset.has_row_key else POSITION)


def with_state(store: RecordStore, rows: pl.DataFrame) -> pl.DataFrame:
    """Add each key's stored position, and its live version's digest and primary ids."""
    columns = [KEY, "occurred_at", "_order", "_digest", "_schema_version", *store.entity_columns]
    live = store.matching(columns, rows[KEY])
    state = Positions(store.warehouse, store.dataset.id).of_live(live, rows[KEY])
    state = state.rename(lambda name: name if name == KEY else name + STORED)
    if state.is_empty():
        return rows.hstack(state.drop(KEY).clear(rows.height))
    rows = rows.join(state, on=KEY, how="left", maintain_order="left")
    # A digest made under an older schema says nothing: it may differ for equal values, or match for others.
    is_older = pl.col("_schema_version" + STORED) < store.dataset.schema_version
    if (doubtful := rows.filter(is_older)).is_empty():
        return rows
    values = store.matching([KEY, *(field.column for field in store.dataset.fields)], doubtful[KEY])
    return rows.update(values.select(KEY, record_digests(values, store.dataset).alias("_digest" + STORED)), on=KEY)


def duplicate_creates(store: RecordStore, rows: pl.DataFrame, is_replay: bool) -> pl.DataFrame:
    """Finds the creates whose key is already live with different values, in the warehouse or from an earlier row."""
    is_create, digest = pl.col("_lifecycle") == CREATE, pl.col("_digest")
    rows = rows.select(KEY, "occurred_at", "_order", "_digest", "_lifecycle", "_mapping", "_item")
    rows = with_state(store, rows.filter(is_create.any().over(KEY)))
    rows = rows.filter((position() >= position(STORED)).fill_null(True)).sort(KEY, position(), maintain_order=True)
    # A row at the stored position is that same row evaluated again, and replaces it. A replayed one never landed,
    # so what is stored there is another item of its line.
    resets = ~is_create | (position() == position(STORED)).fill_null(False).and_(not is_replay)
    rows = rows.with_columns(_resets=resets, _run=(resets | pl.col(KEY).ne_missing(pl.col(KEY).shift())).cum_sum())
    own_digest = pl.when(~_IS_TOMBSTONE).then(digest)
    before = pl.when("_resets").then(own_digest).otherwise("_digest" + STORED).first().over("_run")
    live = pl.coalesce(before, pl.when(is_create).then(digest).first(ignore_nulls=True).over("_run"))
    return rows.filter(is_create & (digest != live)).select(pl.col("_mapping").cast(pl.String), "_order", "_item")


class Upserter:
    """Writes one dataset's rows of a batch, a part at a time."""

    def __init__(self, store: RecordStore, batch: Batch, primary_ids: pl.DataFrame) -> None:
        self.store, self.batch, self.dataset = store, batch, store.dataset
        self.primary_ids = primary_ids.select("hash", "primary_id", entity=entity_id(pl.col("entity"), batch.salt))
        self.outranked: list[pl.DataFrame] = []

    def upsert(self, rows: pl.DataFrame) -> Outcomes:
        """Writes the row that wins for each key, and gives those rows' outcomes. The others are stale."""
        rows = with_state(self.store, self._stamped(winners(rows, self.dataset)))
        compared = ("_digest", *self.store.entity_columns)
        is_same = pl.all_horizontal(pl.col(name).eq_missing(pl.col(name + STORED)) for name in compared)
        is_stale = rank(self.dataset) < rank(self.dataset, STORED)
        rows = rows.with_columns(outcome(is_stale, _IS_LIVE, is_same, _IS_TOMBSTONE))
        self.outranked.append(outranked_in_file(rows, "_order" + STORED))
        self.write(rows)
        return count_outcomes(rows)

    def _stamped(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Swap each subject's hash for its primary id, and add the entity's id."""
        for id_column, entity_column in self.store.entity_columns.items():
            matches = self.primary_ids.gather(places_in(self.primary_ids["hash"], rows[id_column]))
            rows = rows.with_columns(matches["primary_id"].alias(id_column), matches["entity"].alias(entity_column))
        return rows

    def write(self, rows: pl.DataFrame) -> None:
        """Stores what each row's `_outcome` calls for: a version, a tombstone, or only a later position."""
        result, store = pl.col("_outcome"), self.store
        ended = rows.filter(result.is_in(["updated", "deleted"]))
        if "_ended_at" in ended:
            ended = ended.with_columns(occurred_at=pl.coalesce("_ended_at", "occurred_at"))
        endings = ended.select(KEY, _valid_to="occurred_at", _ended_by=pl.lit(self.batch.id))
        store.retire(endings.filter(ended["_outcome"] == "deleted"))
        key_columns = [field.column for field in self.dataset.key_fields]
        tombstones = self._versions(ended.filter(result == "deleted"), key_columns)
        queue_versions(store, self.batch, tombstones)
        tombstones = tombstones.with_columns(_valid_to="occurred_at")
        store.append(tombstones, store.past, batch_id=self.batch.id, _ended_by=self.batch.id)
        if (is_written := rows["_outcome"].is_in(["created", "updated"])).any():
            columns = [field.column for field in self.dataset.fields]
            columns += (name for pair in store.entity_columns.items() for name in pair)
            versions = self._versions(rows if is_written.all() else rows.filter(is_written), [*columns, "_parent"])
            queue_versions(store, self.batch, versions)
            store.write(versions, endings.filter(ended["_outcome"] == "updated"), self.batch.id)
        moves = (result != "unchanged") | rank(self.dataset).ne_missing(rank(self.dataset, STORED))
        moved = rows.select(KEY, "occurred_at", "_order", "_outcome", "_has_position" + STORED, _moves=moves)
        moved = moved.filter("_moves", result != "stale")
        positions = Positions(store.warehouse, self.dataset.id)
        positions.replace(moved.filter("_has_position" + STORED), moved.filter(result.is_in(["unchanged", "deleted"])))

    def _versions(self, rows: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
        primary_ids = [name for name in self.store.entity_columns if name in rows]
        parts = (pl.lit(self.batch.salt + self.dataset.id), pl.col("occurred_at").dt.epoch("us"), "_order", "_digest")
        record_id = polars_hash.concat_str(*parts, *primary_ids, KEY, separator=":", ignore_nulls=True).uuidhash.uuid5()
        envelope = [KEY, "occurred_at", "_record_type", "_mapping", "_line", "_order", "_digest"]
        return rows.select(*columns, *envelope).with_columns(rows.lazy().select(record_id=record_id).collect())
