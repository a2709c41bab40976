"""Stores what a fold found: versions, the ledger's entries, and the changes for webhooks."""

from collections import Counter

import polars as pl
import polars_hash

from rowcall.connectors.warehouse.stores.ledger import ROWS
from rowcall.connectors.warehouse.stores.ledger_pages import ENTRY
from rowcall.connectors.warehouse.stores.positions import revision_of
from rowcall.connectors.warehouse.stores.records import KEY, VERSION_ID
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.series import counting, places_in
from rowcall.tasks.history.dataset import DatasetHistory
from rowcall.tasks.history.timeline import IS_TOMBSTONE, Changes
from rowcall.tasks.history.triage import Folded
from rowcall.tasks.records.order import Outcomes, count_outcomes, outcome_of_repeat
from rowcall.tasks.webhooks.outbox import queue_removals, queue_versions

_PLACING = ["occurred_at", "_record_type", "_mapping", "_line", "_order", "_step"]
_WORKING = ["_is_live", "_is_announced", "_turn"]


class HistoryWriter:
    """Writes one dataset's share of a batch, and counts the outcomes."""

    def __init__(self, history: DatasetHistory) -> None:
        self.history, self.store, self.batch = history, history.store, history.batch
        self.outcomes = Outcomes()
        self.mappings = [mapping.id for mapping in self.batch.mappings if mapping.dataset.id == self.store.dataset.id]
        self.removed, self._has_left_out_rows = 0, False
        self.live_changes = Counter[str]()
        """How many live records it `added`, `changed` and `removed`."""
        self.rewritten = 0
        """How many keys' histories changed. Like `changed`, it is counted only where revisions are turned."""

    def save(self, folded: Folded, records: pl.DataFrame | None) -> None:
        """`records` are the mapped rows that were folded."""
        rows = [folded.unfolded]
        for changes in folded.changes:
            last = self.history.ledger.new_contents(-int(changes.added[CONTENT].to_numpy().min(initial=0)))
            real_id = pl.when(pl.col(CONTENT) < 0).then(last - pl.col(CONTENT)).otherwise(CONTENT).alias(CONTENT)
            self._save_versions(changes, changes.added.with_columns(real_id), folded.keys, records)
            rows.append(changes.rows.with_columns(real_id))
            if self.batch.new_states:
                self.rewritten += pl.concat(
                    part["key"] for part in (changes.added, changes.changed, changes.moved)
                ).n_unique()
            for mapping, count in changes.removed["_mapping"].value_counts().iter_rows():
                self.removed += count
                if self.mappings:
                    self.outcomes[mapping if mapping in self.mappings else self.mappings[0], "removed"] += count
        entries = pl.concat(frame.select(*ENTRY, "_outcome") for frame in rows)
        self.outcomes += count_outcomes(entries)
        self.history.ledger.add(ROWS, entries.drop_nulls(CONTENT))
        self._has_left_out_rows |= entries[CONTENT].has_nulls()

    def finish(self) -> None:
        """Enters the repeated lines that needed no fold, and takes back what the batch replaces."""
        history = self.history
        for repeated in history.repeated.pieces():
            self.outcomes += count_outcomes(repeated.with_columns(outcome_of_repeat(pl.col("is_stale"))))
            history.ledger.add(ROWS, repeated)
        history.ledger.withdraw(history.withdrawn)
        history.listings.save()
        if self._has_left_out_rows:
            history.ledger.mark_partial(pl.Series([self.batch.revision.revision], dtype=pl.Int32))
        history.ledger.summarise()

    def _save_versions(
        self, changes: Changes, added: pl.DataFrame, keys: pl.Series, records: pl.DataFrame | None
    ) -> None:
        store, batch_id = self.store, self.batch.id
        # These stand beside the fields, whose names cannot start with an underscore.
        added = added.with_columns(
            keys.gather(added["key"]), _is_live="is_live", _is_announced="is_announced", _turn=self._turns()
        )
        versions = self._with_values(_where(added, added["_digest"].is_not_null()), records, is_whole=True)
        tombstones = self._with_values(added.filter(IS_TOMBSTONE), records, is_whole=False)
        queue_versions(store, self.batch, versions, tombstones)
        queue_removals(store, self.batch, keys.gather(changes.vanished["key"]))

        changed = changes.changed.with_columns(
            keys.gather(changes.changed["key"]), _withdrawn_by=pl.when("is_withdrawn").then(pl.lit(batch_id))
        )
        ending = [KEY, "_valid_to", "_withdrawn_by"]
        store.update(changed.filter(~pl.col("is_live")).select(*ending, *VERSION_ID), [KEY, *VERSION_ID], store.past)
        moved = changes.moved.select(keys.gather(changes.moved["key"]), *_PLACING)
        store.update(store.with_stored_names(moved), [KEY])
        endings = changed.filter("is_live").select(*ending, _ended_by=pl.lit(batch_id))
        live = _where(versions, versions["_is_live"])
        replaced = int(endings[KEY].is_in(live[KEY].implode()).sum()) if self.batch.new_states else 0
        self.live_changes.update(added=live.height - replaced, changed=replaced, removed=endings.height - replaced)
        store.write(live.drop(*_WORKING, "_valid_to"), endings, batch_id)
        for rows in (versions.filter(~pl.col("_is_live")), tombstones):
            store.append(rows.drop(_WORKING), store.past, batch_id=batch_id, _ended_by=batch_id)

    def _turns(self) -> pl.Expr:
        """The order for webhooks: that of the file's lines, as far as each key's own order allows."""
        if not self.store.dataset.webhooks:
            return pl.lit(0)
        return pl.struct(pl.col("_order").cum_max().over("key"), pl.int_range(pl.len())).rank("ordinal")

    def _with_values(self, versions: pl.DataFrame, records: pl.DataFrame | None, is_whole: bool) -> pl.DataFrame:
        """The versions as they are stored, with an id and all their fields, or else only their key's."""
        store, dataset = self.store, self.store.dataset
        names = [field.column for field in (dataset.fields if is_whole else dataset.key_fields)]
        if is_whole:
            names += [*store.entity_columns, "legal_entity_id", "_parent"]
        own = [KEY, *_PLACING, "_digest", CONTENT, "_valid_to", *_WORKING]
        if versions.is_empty():
            return versions.select(*own, record_id=pl.lit(None, pl.String))
        copied, mapped = versions.filter(pl.col("row").is_null()), _where(versions, versions["row"].is_not_null())
        stored = store.in_both([CONTENT, *names], copied[KEY].unique()).unique(CONTENT)
        rows = copied.select(own).with_columns(
            stored.gather(places_in(stored[CONTENT], copied["source"])).drop(CONTENT).get_columns()
        )
        if records is not None and mapped.height:
            is_each = mapped.height == records.height and (mapped["row"] == counting(mapped.height)).all()
            values = records.select(KEY, *names)
            new = mapped.select(own).with_columns(values if is_each else values.gather(mapped["row"]))
            rows = pl.concat([new, rows], how="vertical_relaxed") if rows.height else new
        return rows.with_columns(rows.lazy().select(record_id=self._record_id(rows, is_whole)).collect())

    def _record_id(self, rows: pl.DataFrame, is_whole: bool) -> pl.Expr:
        """A version's id, which is the same if the same file is loaded again into a backup of the warehouse."""
        parts = [
            pl.lit(self.batch.salt + self.store.dataset.id),
            pl.col("occurred_at").dt.epoch("us"),
            pl.col("_order"),
        ]
        parts += [pl.col("_digest"), *(map(pl.col, self.store.entity_columns) if is_whole else ()), pl.col(KEY)]
        # A row may begin a version a second time, and the elements of one line may have the same key and values.
        is_first_time = revision_of(pl.col("_order")) == self.batch.revision.revision
        if self.history.listings.is_reloaded or not rows.select(is_first_time.all()).item():
            parts.append(pl.lit(f"{self.batch.id}:{self.batch.revision.revision}"))
        if rows["_step"].n_unique() > 1 and rows.select(KEY, "_order").is_duplicated().any():
            parts.append(pl.col("_step"))
        return polars_hash.concat_str(*parts, separator=":", ignore_nulls=True).uuidhash.uuid5()


def _where(rows: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    return rows if mask.all() else rows.filter(mask)
