"""Stores what a batch's rows say of entities, takes back what its file said before, and has the entities follow."""

from collections import Counter

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, identifier_graph
from rowcall.connectors.warehouse.stores.entity_records import RECORD, SUMMARY
from rowcall.connectors.warehouse.stores.ledger import PARTIAL, ROWS, Ledger, ledger_of
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.columns.serials import are_among, each_once, one_of_each
from rowcall.contracts.columns.series import places_in
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.tasks.batch import Reload
from rowcall.tasks.entities import fields
from rowcall.tasks.entities.described import first_of_each
from rowcall.tasks.entities.outcomes import EntityOutcomes
from rowcall.tasks.entities.ranking import Ranking
from rowcall.tasks.entities.regrouping import Regrouping
from rowcall.tasks.entities.resolution import Resolution, save_identifiers
from rowcall.tasks.entities.withdrawal import Withdrawal
from rowcall.tasks.mapped.file import MappedFile
from rowcall.tasks.records.order import Outcomes

_OF_SUBJECT = [CONTENT, "_subject", "_is_record"]
# A description of the batch, at its first row there. `first_at` and `first_order` place its first stored row, and
# `is_written` says that its entity's fields are stored already.
_SAID = pl.Schema(
    {name: RECORD[name] for name in (*SUMMARY, "_line")}
    | {"_mapping": pl.Categorical(), "entity": pl.Int64(), "is_new": pl.Boolean(), "is_written": pl.Boolean()}
    | {"first_at": RECORD["occurred_at"], "first_order": pl.Int64()}
)


class EntityWriter:
    """Writes a batch's share of the entities: `write`, and once its records are written too, `regroup`."""

    def __init__(self, warehouse: Warehouse, mapped: MappedFile, resolution: Resolution, positions: Positions) -> None:
        self.warehouse, self.mapped, self.batch, self.resolution = warehouse, mapped, mapped.batch, resolution
        self.ledger = ledger_of(warehouse, built_in(LEGAL_ENTITY), positions)
        self.repeated = mapped.repeated_entries(LEGAL_ENTITY)
        self.counts, self._resolved = Counter[str](), Regrouping.of_stored(resolution)
        self._withdrawal = Withdrawal(self.ledger, self.batch.settings.identity, self.batch.salt)

    def write(self) -> Outcomes:
        """Writes everything but the regrouping that may follow. Returns the outcomes of the `legal_entity` rows."""
        resolution, withdrawn = self.resolution, self.mapped.coverage.replaced(self.ledger, ROWS)
        if not (resolution.primary_ids.height or self.repeated.height or withdrawn.height):
            return Outcomes()
        self.counts, created, regrouped = resolution.counts(), resolution.new_entities, resolution.regrouped
        merged = resolution.nodes.filter(pl.col("primary_id") != pl.col("entity"))["entity"]
        refused = resolution.links.filter("is_refused").select("first", "other", "is_refused")
        save_identifiers(self.warehouse, resolution)
        resolution.keep_only_primary_ids()

        said, stored = self._add_descriptions(created.filter(~created.is_in(merged.implode())))
        self._add_links(said, refused)
        resolution.row_links = resolution.stored_links = None
        if self.mapped.repeated and self.repeated.height:
            stored = self.mapped.repeated.descriptions
        outcomes = self._add_entries(said, stored.select(_OF_SUBJECT))
        taken_back = self._withdrawal.take_back(withdrawn, said_again=said)
        self._withdrawal.find_first_rows(self._said_earlier(said))
        if self.batch.is_whole_file and not isinstance(self.batch.mode, Reload):
            self.ledger.withdraw(self.ledger.of_revision(PARTIAL, self.batch.revision.revision))

        subjects = self._subjects(said, stored)
        named = each_once(subjects["entity"])
        self.counts["entities_matched"] = int((~are_among(named, created)).sum())
        ledger = self.ledger.again()
        doubted = self._in_doubt(ledger, subjects, said, stored)
        self._withdrawal.doubt_types(
            pl.concat([doubted.filter("is_varied")["_subject"], self._resolved.moves["primary_id"]])
        )
        outdated = pl.concat([regrouped, taken_back, doubted["entity"]])
        fields.refresh(ledger, outdated, self.batch.salt)
        if withdrawn.is_empty():
            self.ledger.summarise(ledger)
        return outcomes

    def _add_descriptions(self, sole: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Stores the new descriptions. Returns those of the mapped rows, and all that their subjects had before.

        `sole` has the new entities with one primary id. Those whose descriptions agree are written at once.
        """
        primary_ids = self.resolution.primary_ids
        said, stored = [_SAID.to_frame()], [_SAID.to_frame().select(SUMMARY)]
        for part in map(first_of_each, self.mapped.entities.descriptions.parts()):
            subjects = primary_ids.gather(places_in(primary_ids["hash"], part["_subject"]))
            part = part.with_columns(subjects["entity"], _subject=subjects["primary_id"])
            stored.append(entity_records.descriptions(self.warehouse, part["_subject"].unique()))
            part = self._numbered(part, stored[-1])
            entity_records.add_descriptions(self.warehouse, part if part["is_new"].all() else part.filter("is_new"))
            is_disputed = are_among(part["entity"], fields.disputes(part))
            part = part.with_columns(is_written=are_among(part["entity"], sole) & ~is_disputed)
            entities = part["entity"].filter(part["is_written"]).unique(maintain_order=True)
            entity_records.add_entities(self.warehouse, fields.best_values(entities, part), self.batch.salt)
            said.append(part.select(_SAID.names()))
        return pl.concat(said), pl.concat(stored)

    def _numbered(self, descriptions: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
        """Gives each description its stored content id, or a new one."""
        was = stored.gather(places_in(stored["_digest"], descriptions["_digest"]))
        is_new = was["_subject"].ne_missing(descriptions["_subject"])
        new_id = is_new.cum_sum().cast(pl.Int64) + self.ledger.new_contents(int(is_new.sum()))
        contents = new_id.zip_with(is_new, was[CONTENT]).alias(CONTENT)
        return descriptions.with_columns(
            contents, is_new=is_new, first_at=was["occurred_at"], first_order=was["_order"]
        )

    def _add_links(self, said: pl.DataFrame, refused: pl.DataFrame) -> None:
        row_links, stored = self.resolution.row_links, self.resolution.stored_links
        if row_links is not None and stored is not None and row_links.height:
            descriptions = said.select(CONTENT, "occurred_at", "_order", "_line")
            links = row_links.hstack(descriptions.gather(places_in(said["_digest"], row_links["_digest"])))
            links = links.join(stored, on=[CONTENT, "other"], how="anti", maintain_order="left")
            links = links.join(refused, on=["first", "other"], how="left", maintain_order="left")
            identifier_graph.add_links(self.warehouse, links.with_columns(pl.col("is_refused").fill_null(False)))

    def _add_entries(self, said: pl.DataFrame, stored: pl.DataFrame) -> Outcomes:
        """Enters every row in the ledger, and counts the outcomes."""
        outcomes = EntityOutcomes(self.ledger, stored.filter("_is_record"), said.filter("is_new", "_is_record"))
        counted = [mapping.id for mapping in self.batch.mappings if mapping.writes_entities]

        def enter(entries: pl.DataFrame) -> None:
            self.ledger.add(ROWS, entries)
            if counted and entries.height:
                outcomes.add(entries.filter(pl.col("_mapping").is_in(counted)))

        for rows in self.mapped.entities.rows.pieces():
            contents = said[CONTENT].gather(places_in(said["_digest"], rows["_digest"]))
            enter(rows.with_columns(contents, _record_type=None))
        for entries in self.repeated.pieces():
            enter(entries)
        return outcomes.counts()

    def _said_earlier(self, said: pl.DataFrame) -> pl.Series:
        """The stored descriptions that a row of the batch has before their first row."""
        positions = self.ledger.positions
        again = said.filter(~pl.col("is_new"))
        contents = again.filter(positions.of_rows() < positions.of_rows("first_at", "first_order"))[CONTENT]
        if not self.ledger.reaches_any(firsts := self.repeated.firsts):
            return contents
        recent = entity_records.first_said_since(self.warehouse, firsts.select(pl.col("occurred_at").min()).item())
        recent = recent.select(CONTENT, first=positions.of_rows())
        repeated = (entries.join(recent, on=CONTENT) for entries in self.repeated.pieces())
        earlier = (entries.filter(positions.of_rows() < pl.col("first"))[CONTENT] for entries in repeated)
        return pl.concat([contents, *earlier])

    def _subjects(self, said: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
        """The primary ids that the batch's rows are about, each with its `entity` and whether that `is_merged`."""
        subjects = said.select("_subject", "entity", "is_written").gather(one_of_each(said["_subject"]))
        asked = None if self.repeated.height else subjects.filter(~pl.col("is_written"))["entity"].unique()
        merged = identifier_graph.merged_primary_ids(self.warehouse, asked)
        if self.repeated.height:
            others = each_once(stored["_subject"].filter(are_among(stored[CONTENT], self.repeated.contents)))
            repeated = others.filter(~are_among(others, subjects["_subject"])).to_frame()
            repeated = repeated.with_columns(entity="_subject", is_written=False)
            subjects = pl.concat([subjects, repeated.update(merged, on="_subject")])
        return subjects.with_columns(is_merged=pl.col("entity").is_in(merged["entity"].implode()))

    def _in_doubt(
        self, ledger: Ledger, subjects: pl.DataFrame, said: pl.DataFrame, stored: pl.DataFrame
    ) -> pl.DataFrame:
        """The `subjects` whose entities' fields may have changed. One with new or rival descriptions `is_varied`."""
        varied = pl.concat([said.filter("is_new")["_subject"], fields.with_rivals(stored)])
        if stored.height and Ranking.of(ledger):
            # A mapped row may be its source's first for a description. A repeated line never is.
            again = stored.join(said, on="_subject", how="semi")
            varied = pl.concat([varied, fields.with_rivals(again, is_ranked=True)])
        unwritten = subjects.filter(~pl.col("is_written"))
        unwritten = unwritten.with_columns(is_varied=are_among(unwritten["_subject"], varied))
        return unwritten.filter(pl.col("is_merged") | pl.col("is_varied"))

    def regroup(self) -> Regrouping:
        """Judges the entities afresh where links fell or conflict. Returns what the batch did, but for plain merges."""
        afresh = self._withdrawal.regroup(self.resolution.meets_conflicts)
        self.counts += afresh.entity_counts()
        is_plain = not afresh.counts() and self._resolved.counts().keys() <= {"merged"}
        return Regrouping() if is_plain else self._resolved.then(afresh)
