"""Fills in entities' fields. Each takes its newest non-blank value; MDM input only fills what records leave blank."""

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, identifier_graph
from rowcall.connectors.warehouse.stores.entity_records import FIELDS, RECORD, RECORD_KEY
from rowcall.contracts.columns.series import places_in
from rowcall.contracts.datasets.row_digests import json_columns
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.tasks.batch import position
from rowcall.tasks.entities.resolution import Resolution
from rowcall.tasks.records.order import POSITION, Outcomes, count_outcomes, newest_by, outcome, outranked_in_file

_JSON_FIELDS = json_columns(built_in(LEGAL_ENTITY).fields)
RANKING = ["_is_record", *POSITION, "_mapping", "_digest"]
"""The columns that rank entity records, highest first. `_is_record` is false for what came as MDM input."""


class EntityWriter:
    """Stores what a batch's rows say of entities, part by part, and works those entities' fields out again."""

    def __init__(self, warehouse: Warehouse, resolution: Resolution, salt: str, batch_id: str | None = None) -> None:
        self.warehouse, self.salt, self.batch_id = warehouse, salt, batch_id
        self.primary_ids = resolution.primary_ids.select("hash", "entity", _subject="primary_id")
        self.unwritten = resolution.new_entities
        moves = resolution.moves
        regrouped = pl.concat([moves["entity"], moves["was_entity"]])
        self.outdated = regrouped.filter(regrouped.is_in(resolution.nodes["entity"].implode()))
        self.outranked: list[pl.DataFrame] = []

    def add(self, part: pl.DataFrame, is_superseded: bool, is_backfill: bool) -> Outcomes:
        """Stores rows as entity records. Returns the outcomes of each primary id's newest `legal_entity` row."""
        part = part.with_columns(pl.lit(None, RECORD[name]).alias(name) for name in FIELDS if name not in part)
        part = part.with_columns(pl.col("_mapping").cast(pl.String))
        latest = self._with_primary_ids(newest_by(part, "_digest"))
        standing = stored = entity_records.records(self.warehouse, latest["_subject"].unique())
        if stored.height:
            # A record that comes again with its keys in another order keeps the order that is stored.
            latest = latest.update(stored.select(*RECORD_KEY, *_JSON_FIELDS).unique(RECORD_KEY), on=RECORD_KEY)
            # A line that is mapped again replaces its older record, which must not live on to fill its blanks.
            mapped_again = self._with_primary_ids(part.select("_mapping", "_order", "_subject"))
            standing = stored.join(mapped_again, on=["_subject", "_mapping", "_order"], how="anti")
        winners = _winners_with_outcomes(latest, stored, is_superseded)
        self.outranked.append(outranked_in_file(winners, "_order_stored", "_subject"))
        if is_backfill and stored.height:
            kept = _useful_in_backfill(standing, latest.select(*RECORD))
            entity_records.replace_records(self.warehouse, stored, kept, [*RECORD_KEY, "_order"])
        else:
            kept = _useful(pl.concat([standing, latest.select(*RECORD)]), has_duplicates=bool(stored.height))
            entity_records.replace_records(self.warehouse, stored, kept, RECORD_KEY)
        owners = latest.select("_subject", "entity").unique("_subject")
        self._refresh(owners["entity"].unique(), kept.join(owners, on="_subject", maintain_order="left"))
        return count_outcomes(winners)

    def finish(self) -> None:
        """Writes the new entities that no row described, and those that a merge or split changed."""
        entities = pl.concat([self.unwritten, self.outdated]).unique()
        if entities.len():
            self._refresh(entities, pl.DataFrame(schema=RECORD | {"entity": pl.Int64()}))

    def _with_primary_ids(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Turns `_subject` from an identifier's hash into its primary id, and adds its `entity`."""
        places = places_in(self.primary_ids["hash"], rows["_subject"])
        return rows.with_columns(self.primary_ids.drop("hash").gather(places))

    def _refresh(self, entities: pl.Series, at_hand: pl.DataFrame) -> None:
        """Recomputes and stores these entities' fields. Reads descriptions only for primary ids not in `at_hand`."""
        root_ids = entities.to_frame("entity").with_columns(_subject="entity")
        primary_ids = pl.concat([root_ids, identifier_graph.merged_primary_ids(self.warehouse, entities)])
        unread = primary_ids.join(at_hand, on="_subject", how="anti")
        stored = entity_records.records(self.warehouse, unread["_subject"]).join(unread, on="_subject")
        fields = _best_values(pl.concat([at_hand, stored]))
        rows = root_ids.select("entity").join(fields, on="entity", how="left").sort("entity")
        is_new = pl.col("entity").is_in(self.unwritten.implode())
        new, old = rows.filter(is_new), rows.filter(~is_new)
        entity_records.save_entities(self.warehouse, new, old, self.salt, self.batch_id)
        self.unwritten = self.unwritten.filter(~self.unwritten.is_in(entities.implode()))
        self.outdated = self.outdated.filter(~self.outdated.is_in(entities.implode()))


def _winners_with_outcomes(latest: pl.DataFrame, stored: pl.DataFrame, is_superseded: bool) -> pl.DataFrame:
    """Returns each primary id's newest `legal_entity` row, with its outcome compared with the newest stored row."""
    columns = ["_subject", "_digest", "_mapping", *POSITION]
    winners = newest_by(latest.select(*columns, "_is_record").filter("_is_record"), "_subject")
    current = stored.filter("_is_record").filter(position() == position().max().over("_subject"))
    state = current.group_by("_subject").agg(pl.col(POSITION).first().name.suffix("_stored"), digests="_digest")
    is_same = pl.col("digests").list.contains(pl.col("_digest"))
    compared = winners.join(state, on="_subject", how="left")
    is_stale = (position() < position("_stored")) | is_superseded
    return compared.with_columns(outcome(is_stale, pl.col("digests").is_not_null(), is_same, pl.lit(False)))


def ranked(records: pl.DataFrame, owner: str) -> pl.DataFrame:
    """Sorts entity records by the column `owner`, and then with the best first."""
    return records.sort(owner, *RANKING, descending=[False, *(True for _ in RANKING)])


def _useful(records: pl.DataFrame, has_duplicates: bool) -> pl.DataFrame:
    """Keeps each primary id's top-ranked description, and any other that fills a field which all higher ones lack."""
    records = ranked(newest_by(records, "_digest") if has_duplicates else records, "_subject")
    subject = pl.col("_subject")
    givers = [subject, *(pl.when(pl.col(name).is_not_null()).then(subject) for name in FIELDS)]
    is_first_giver = (giver.is_not_null() & giver.ne_missing(giver.forward_fill().shift()) for giver in givers)
    return records.filter(pl.any_horizontal(is_first_giver))


def _useful_in_backfill(standing: pl.DataFrame, latest: pl.DataFrame) -> pl.DataFrame:
    """Like `_useful`, but descriptions newer than the batch's evict no older one: the backfill may yet blank them."""
    reach = latest.group_by("_subject").agg(_reach=position().max())
    is_later = standing.join(reach, on="_subject", maintain_order="left").select(position() > pl.col("_reach"))
    later, earlier = standing.filter(is_later.to_series()), standing.filter(~is_later.to_series())
    return pl.concat([_useful(pl.concat([earlier, latest]), has_duplicates=True), later])


def _best_values(records: pl.DataFrame) -> pl.DataFrame:
    """One row for each entity, with each field from the best record that has a value for it."""
    is_contested = records["entity"].is_duplicated()
    contested = ranked(records.filter(is_contested), "entity").group_by("entity")
    best = contested.agg(pl.col(FIELDS).first(ignore_nulls=True))
    return pl.concat([records.filter(~is_contested).select("entity", *FIELDS), best])
