"""Decides which of a revision's earlier entries in the ledger a batch replaces."""

from dataclasses import dataclass

import polars as pl

from rowcall.connectors.warehouse.stores.ledger import SPARED, Ledger
from rowcall.connectors.warehouse.stores.positions import item_of
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.tasks.batch import Batch, Reload, Replay, Turn


@dataclass
class Coverage:
    """The rows that a batch has a new result for. The others keep what they said before."""

    batch: Batch
    unread: pl.Series
    """The `_order` of each line outside a backfill's dates."""
    undecided: pl.DataFrame
    """The `mapping`, `place` and `item` of each row that was rejected, is erased, or still waits for an answer."""

    def replaced(self, ledger: Ledger, kind: str) -> pl.DataFrame:
        """The entries that the batch takes back."""
        batch = self.batch
        if isinstance(batch.mode, Turn):
            return ledger.read(ledger.headers.clear())
        entries = ledger.of_revision(kind, batch.revision.revision)
        if isinstance(batch.mode, Reload):
            return entries.filter(~pl.col("_mapping").is_in(self._other_mappings(ledger)).fill_null(False))
        if entries.is_empty():
            return entries
        if isinstance(batch.mode, Replay):
            entries = entries.filter(self._is_among(entries, batch.mode.rejections))
        elif batch.window:
            # A removal that format 1 stored stands on no line, and only the whole file can replace it.
            entries = entries.filter(~pl.col("_order").is_in(self.unread.implode()), pl.col("_line").is_not_null())
        return entries if kind == SPARED else entries.filter(~self._is_among(entries, self.undecided))

    def _other_mappings(self, ledger: Ledger) -> list[str]:
        """The mappings whose entries a reload leaves alone. Only the ledger of the entities has any."""
        own = {mapping.id for mapping in self.batch.mappings}
        return [name for name in self.batch.source.mappings if name not in own and ledger.dataset == LEGAL_ENTITY]

    def _is_among(self, entries: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
        """Whether each entry came from one of the rows. One whose mapping the source has lost goes by its line."""
        rows = rows.select("mapping", "item", _order=self.batch.order(pl.col("place")))
        pairs = (
            entries.select("_order", "_step", "is_partial", pl.col("_mapping").cast(pl.String))
            .with_row_index()
            .join(rows, on="_order")
        )
        is_current = pl.col("_mapping").is_in(self.batch.source.mappings).fill_null(False)
        is_same_item = pl.col("item").is_null() | (pl.col("item") == item_of(pl.col("_step")))
        if not isinstance(self.batch.mode, Replay):
            # Format 1 did not note which element made a record.
            is_same_item |= pl.col("is_partial")
        is_same = (pl.col("_mapping") == pl.col("mapping")) & is_same_item
        # A replay has no new result for such an entry, and any other batch has none for a rejected line.
        is_among = pl.when(is_current).then(is_same).otherwise(not isinstance(self.batch.mode, Replay))
        return pl.int_range(entries.height, eager=True).is_in(pairs.filter(is_among)["index"].implode())
