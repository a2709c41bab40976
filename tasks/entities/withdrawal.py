"""Takes back what rows said of entities. A description, with its links, lasts only while some row has it."""

import polars as pl

from rowcall.connectors.warehouse.stores import entity_records, identifier_graph, shelf
from rowcall.connectors.warehouse.stores.ledger import OWNER, ROWS, Ledger
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.definitions.settings import Identity
from rowcall.tasks.entities import entity_types
from rowcall.tasks.entities.regrouping import Regrouping
from rowcall.tasks.entities.rules import judge_afresh

_PLACING = [CONTENT, "occurred_at", "_order"]


class Withdrawal:
    """Takes entries back from the entities' ledger, and remembers which identifiers `regroup` must then judge."""

    def __init__(self, ledger: Ledger, identity: Identity, salt: str) -> None:
        self.ledger, self.warehouse, self.identity, self.salt = ledger, ledger.warehouse, identity, salt
        self.loosened = pl.Series([], dtype=pl.Int64)
        """The numbers of the identifiers that have lost or regained a description or a link."""
        self._subjects = self.loosened
        """The primary ids that have lost or regained a description."""
        self._retold = self.loosened
        """The primary ids whose rows may now give them another type."""
        self._has_moved_links = False

    def take_back(self, entries: pl.DataFrame, said_again: pl.DataFrame | None = None) -> pl.Series:
        """Withdraws entries, and deletes the descriptions that then have none. Returns the entities that lost a row.

        `said_again` has descriptions with the rows that have just been entered for them.
        """
        if entries.is_empty():
            return self.loosened.clear()
        self.ledger.withdraw(entries)
        descriptions = entity_records.descriptions(self.warehouse, entries[CONTENT].unique())
        primaries = identifier_graph.with_primary_ids(self.warehouse, descriptions["_subject"].unique())
        self.doubt_types(primaries["primary_id"])
        # Only one that has lost its first row can have lost all.
        doubtful = descriptions.join(entries, on=_PLACING, how="semi")
        doubtful = doubtful if said_again is None else doubtful.join(said_again, on=_PLACING, how="anti")
        self.drop_unsaid(doubtful)
        return primaries["entity"].drop_nulls()

    def drop_unsaid(self, descriptions: pl.DataFrame, since: int | None = None) -> pl.Series:
        """Of descriptions that have lost their first row, deletes those with no other. Returns their primary ids."""
        if descriptions.is_empty():
            return self._subjects.clear()
        fallen = descriptions.join(self.find_first_rows(descriptions[CONTENT], since), on=CONTENT, how="anti")
        shelf.keep(self.ledger.again(), fallen[CONTENT])
        linked, subjects = (
            entity_records.delete_descriptions(self.warehouse, fallen[CONTENT]),
            fallen["_subject"].unique(),
        )
        left = entity_records.descriptions(self.warehouse, subjects, ["_subject"]).to_series()
        self.loosen(subjects if linked.len() else subjects.filter(~subjects.is_in(left.implode())), linked)
        return subjects

    def loosen(self, subjects: pl.Series, linked: pl.Series) -> None:
        """Has `regroup` judge these primary ids, and the identifiers with these numbers."""
        primaries = identifier_graph.with_primary_ids(self.warehouse, subjects)
        self._subjects = pl.concat([self._subjects, subjects]).unique()
        self.doubt_types(subjects)
        self.loosened = pl.concat([self.loosened, linked, primaries["number"]]).unique()

    def doubt_types(self, subjects: pl.Series) -> None:
        """Has `regroup` work out these primary ids' types afresh."""
        self._retold = pl.concat([self._retold, subjects])

    def find_first_rows(self, contents: pl.Series, since: int | None = None) -> pl.DataFrame:
        """Stores where these descriptions first stand now, and returns those entries."""
        if contents.is_empty():
            return contents.to_frame()
        firsts = self.ledger.again().earliest(
            ROWS, contents.unique().to_frame().with_columns(pl.col(CONTENT).alias(OWNER)), since
        )
        entity_records.move_descriptions(self.warehouse, firsts)
        self._has_moved_links |= firsts.height > 0
        return firsts

    def regroup(self, meets_conflicts: bool) -> Regrouping:
        """Judges the entities afresh, if links fell, types changed or the links' ages may matter."""
        retyped = entity_types.refresh(self.ledger.again(), self._retold) if self._retold.len() else self._retold
        if not (meets_conflicts or self.loosened.len() or retyped.len() or self._has_moved_links):
            return Regrouping()
        identifiers = identifier_graph.with_numbers(self.warehouse, pl.concat([self.loosened, retyped]).unique())
        refused = identifier_graph.refused_ends(self.warehouse)
        judged = judge_afresh(self.ledger.again(), identifiers, self.identity, self.salt, self._subjects)
        return Regrouping.of(judged, refused)
