"""Decides which rejections of a path's earlier contents a later one makes up for. The others stay open.

Under a name that is overwritten each night, the next content may be a correction, or just the next night's rows.
"""

from collections.abc import Collection
from itertools import pairwise

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, entity_records, registry, rejection_log
from rowcall.connectors.warehouse.stores.ledger import ROWS, datasets_of, ledger_of
from rowcall.connectors.warehouse.stores.positions import Positions, revision_of
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.connectors.warehouse.stores.standing import standing_of_path
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.tasks.batch import Batch, Ingest, Reload

_BY = "superseded_by"


def supersede_earlier(batch: Batch, revisions: Revisions, new_states: Collection[int]) -> None:
    """Closes the lines of earlier contents that a later one makes up for."""
    warehouse, own = revisions.warehouse, batch.revision
    standing = standing_of_path(revisions, own, [own.revision, *new_states])
    # A turn or a backfill may open lines that any later content had closed. A reload comes to each in its order.
    later = [own.revision] if isinstance(batch.mode, Ingest | Reload) else standing
    if len(standing) < 2:
        return
    reloaded = [dataset.id for dataset in batch.datasets if isinstance(batch.mode, Reload)]
    lines = rejection_log.open_lines(warehouse, own, batch.window, reloaded)
    if not (lines["revision"] < max(later)).any():
        return
    contents = _Contents(warehouse, Positions.of(revisions.by_number.values()), bool(batch.source.occurred_at))
    by_row = [name for name, dataset in contents.datasets.items() if name != LEGAL_ENTITY and dataset.has_row_key]
    is_replaced = pl.col("dataset").is_in(by_row) | (batch.source.mode != "changes")
    replaced, lines = lines.filter(is_replaced, pl.col("revision") < max(later)), lines.filter(~is_replaced)
    rejection_log.supersede_lines(warehouse, replaced.select("number", pl.lit(max(later)).alias(_BY)))
    made_up = lines.join(_made_up_for(contents, lines, later, standing), on="first_number")
    rejection_log.supersede_lines(warehouse, made_up.select("number", _BY))


def _made_up_for(contents: "_Contents", lines: pl.DataFrame, later: list[int], standing: list[int]) -> pl.DataFrame:
    """The rejections whose key a later content has, or whose content the next one sends again."""
    # A bad row that has come again is judged from its last line.
    last = lines.sort("revision").unique("first_number", keep="last").filter(pl.col("revision") < max(later))
    found = [last.clear().select("first_number", pl.col("revision").alias(_BY))]
    for (name,), of_dataset in last.drop_nulls(contents.identity).group_by("dataset"):
        rows = contents.with_keys(name, later, of_dataset[KEY])
        pairs = of_dataset.join(rows.select(*contents.identity, pl.col("revision").alias(_BY)), on=contents.identity)
        found.append(pairs.filter(pl.col(_BY) > pl.col("revision")).group_by("first_number").agg(pl.col(_BY).min()))
    left = last.join(pl.concat(found, how="vertical_relaxed"), on="first_number", how="anti")
    for before, after in pairwise(standing):
        if after in later and before in left["revision"] and contents.repeats(before, after):
            found.append(left.filter(revision=before).select("first_number", pl.lit(after).alias(_BY)))
    return pl.concat(found, how="vertical_relaxed")


class _Contents:
    """What the ledger has of a path's contents. A row is known by its key and, if the source is timed, its time."""

    def __init__(self, warehouse: Warehouse, positions: Positions, is_timed: bool) -> None:
        self.warehouse, self.positions = warehouse, positions
        self.datasets: dict[str, Dataset] = registry.registered(warehouse) | {LEGAL_ENTITY: built_in(LEGAL_ENTITY)}
        self._time = ["occurred_at"] if is_timed else []
        self.identity = [KEY, *self._time]

    def with_keys(self, name: str, revisions: list[int], keys: pl.Series) -> pl.DataFrame:
        """The rows of these revisions that have these keys, and those that were rejected."""
        rejected = rejection_log.rejected_keys(self.warehouse, name, revisions)
        if name == LEGAL_ENTITY or name not in self.datasets:
            return rejected
        stored = store_of(self.warehouse, self.datasets[name]).in_both([KEY, CONTENT], keys.unique()).unique()
        landed = self._entries(name, revisions, stored[CONTENT]).join(stored, on=CONTENT)
        return pl.concat([landed, rejected], how="diagonal_relaxed")

    def repeats(self, before: int, after: int) -> bool:
        """Whether one revision landed rows that are all still known, and the other has every one of them too."""
        names = self.datasets.keys() & datasets_of(self.warehouse, [before])
        # Records have keys. Subjects stand in for them only where a file is about nothing else.
        had = {name: self._entries(name, [before]) for name in names - {LEGAL_ENTITY} or names}
        has_landed = any(map(len, had.values()))
        return has_landed and self._is_whole(before, had) and all(self._has(after, *pair) for pair in had.items())

    def _is_whole(self, revision: int, entries: dict[str, pl.DataFrame]) -> bool:
        """Whether no prune or erasure has taken entries, so that each mapping has as many as it landed rows."""
        known = pl.concat(entries.values())["_mapping"].value_counts()
        loads = batch_log.loads_of(self.warehouse, revision)
        logged = loads[-1]["mappings"] if loads else {}
        landed = {name: counts["read"] - counts["filtered"] - counts["rejected"] for name, counts in logged.items()}
        return all(count >= landed.get(name, 0) for name, count in known.iter_rows())

    def _has(self, revision: int, name: str, rows: pl.DataFrame) -> bool:
        own = self._entries(name, [revision])
        # Most rows come again as they were, and need no looking up.
        others = self._keyed(name, rows.join(own, on=[CONTENT, *self._time], how="anti"))
        if others.is_empty():
            return True
        is_records = name != LEGAL_ENTITY
        found = self.with_keys(name, [revision], others[KEY]) if is_records else self._keyed(name, own)
        return others.join(found, on=self.identity, how="anti").is_empty()

    def _entries(self, name: str, revisions: list[int], contents: pl.Series | None = None) -> pl.DataFrame:
        ledger = ledger_of(self.warehouse, self.datasets[name], self.positions)
        entries = ledger.read(ledger.pages(ROWS).filter(pl.col("revision").is_in(revisions)), contents)
        return entries.select(CONTENT, "occurred_at", "_mapping", revision=revision_of(pl.col("_order")))

    def _keyed(self, name: str, entries: pl.DataFrame) -> pl.DataFrame:
        """Adds each entry's key. That of a description is its subject."""
        contents = entries[CONTENT].unique()
        if name == LEGAL_ENTITY:
            described = entity_records.descriptions(self.warehouse, contents, [CONTENT, "_subject"])
            keys = described.select(CONTENT, pl.col("_subject").cast(pl.String).alias(KEY))
        else:
            keys = store_of(self.warehouse, self.datasets[name]).in_both([KEY, CONTENT], contents)
        return entries.join(keys.unique(), on=CONTENT)
