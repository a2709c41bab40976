"""Names the outcomes of a batch's `legal_entity` rows. Their key is their first identifier."""

import polars as pl

from rowcall.connectors.warehouse.stores.ledger import OWNER, ROWS, Ledger
from rowcall.connectors.warehouse.stores.positions import IN_ORDER, POSITION, Span
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.serials import are_repeated
from rowcall.contracts.columns.series import places_in
from rowcall.tasks.records.order import Outcomes, count_outcomes, outcome, outcome_of_repeat


class EntityOutcomes:
    """Counts rows as they come. Only those of a subject with several descriptions need be put in order."""

    def __init__(self, ledger: Ledger, stored: pl.DataFrame, new: pl.DataFrame) -> None:
        """`stored` and `new` have the descriptions of the batch's subjects that came from `legal_entity` rows."""
        self.ledger, self.stored = ledger, stored.select(CONTENT, "_subject")
        known = pl.concat([self.stored, new.select(CONTENT, "_subject")])
        is_varied = are_repeated(known["_subject"])
        self.varied, self._waiting = known.filter(is_varied), list[pl.DataFrame]()
        self._counts = Outcomes()
        for mapping, count in new.filter(~is_varied.tail(new.height))["_mapping"].value_counts().iter_rows():
            self._counts.update({(mapping, "created"): count, (mapping, "unchanged"): -count})

    def add(self, entries: pl.DataFrame) -> None:
        rows, position = (
            entries.select(CONTENT, "occurred_at", "_order", "_step", "_mapping"),
            self.ledger.positions.of_rows(),
        )
        if self.varied.height:
            self._waiting.append(rows.join(self.varied, on=CONTENT).with_columns(position))
            rows = rows.join(self.varied, on=CONTENT, how="anti")
        is_stale = pl.lit(False)
        if self.ledger.reaches_any(rows):
            last = self._last(self.stored, self.ledger.positions.first_of(rows))
            is_stale = position < last[POSITION].gather(places_in(last[CONTENT], rows[CONTENT]))
        self._counts.update(count_outcomes(rows.with_columns(outcome_of_repeat(is_stale))))

    def _last(self, descriptions: pl.DataFrame, since: int | None) -> pl.DataFrame:
        return self.ledger.latest(ROWS, descriptions.select(CONTENT, pl.col(CONTENT).alias(OWNER)), since)

    def counts(self) -> Outcomes:
        if not self._waiting or (span := Span.of(rows := pl.concat(self._waiting))) is None:
            return +self._counts
        stored = self.stored.join(rows, on="_subject", how="semi")
        # Which of a subject's descriptions is the last needs the ledger only if it has several.
        has_rivals = stored["_subject"].is_duplicated()
        lasts = pl.concat(
            [self._last(stored.filter(has_rivals), None), self._last(stored.filter(~has_rivals), span.first)]
        )
        stored = stored.join(lasts.select(CONTENT, last=POSITION), on=CONTENT, how="left")
        # Two mappings may describe a subject in one line, and then both descriptions are its last.
        current = stored.filter(pl.col("last").eq_missing(pl.col("last").max().over("_subject")))
        rows = rows.join(
            current.select("_subject", "last", is_known=True).unique("_subject"), on="_subject", how="left"
        )
        is_stale = (pl.col(POSITION) < pl.col("last")).fill_null(False)
        stale, rows = rows.filter(is_stale), rows.filter(~is_stale).sort("_subject", *IN_ORDER)
        is_first = pl.col("_subject").ne_missing(pl.col("_subject").shift())
        in_first_line = pl.col(POSITION) == pl.when(is_first).then(POSITION).forward_fill()
        is_same = (pl.col(CONTENT) == pl.col(CONTENT).shift()) | (
            in_first_line & pl.col(CONTENT).is_in(current[CONTENT].implode())
        )
        is_live = ~is_first | pl.col("is_known").is_not_null()
        rows = rows.with_columns(outcome(is_live, is_same.fill_null(False), pl.lit(False)))
        return +self._counts + count_outcomes(rows) + count_outcomes(stale.with_columns(_outcome=pl.lit("stale")))
