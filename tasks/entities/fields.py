"""Each entity field takes the newest non-blank value among its records; MDM input only fills blanks."""

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.sqltypes import schema_of
from rowcall.connectors.warehouse.schema.tables import ENTITIES, ENTITY_FIELDS, ENTITY_RECORDS, IDENTIFIERS
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.contracts.columns.series import places_in
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.row_digests import json_columns
from rowcall.tasks.batch import position
from rowcall.tasks.entities.saving import moved_leads
from rowcall.tasks.records.order import POSITION, Outcomes, count_outcomes, newest_by, outcome, outranked_in_file
from rowcall.tasks.resolve import Resolution, entity_id

_FIELDS = list(ENTITY_FIELDS)
_JSON_FIELDS = json_columns(built_in(LEGAL_ENTITY).fields)
_RECORD = schema_of(ENTITY_RECORDS.c)
_IDENTITY = ["_subject", "_digest"]
RANKING = ["_is_record", *POSITION, "_mapping", "_digest"]


class EntityWriter:
    def __init__(self, warehouse: Warehouse, resolution: Resolution, salt: str, batch_id: str | None = None) -> None:
        self.warehouse, self.salt, self.batch_id = warehouse, salt, batch_id
        self.leads = resolution.leads.select("hash", "entity", _subject="lead")
        before, after = resolution.entities("was_entity"), resolution.entities("entity")
        self.unwritten = after.filter(~after.is_in(before.implode()))
        moved = moved_leads(resolution)
        regrouped = pl.concat([moved["entity"], moved["was_entity"]])
        self.outdated = regrouped.filter(regrouped.is_in(after.implode()))
        self.outranked: list[pl.DataFrame] = []

    def add(self, part: pl.DataFrame, is_superseded: bool, is_backfill: bool) -> Outcomes:
        """Take in rows that describe subjects. Returns the outcomes of the winning `legal_entity` rows."""
        part = part.with_columns(pl.lit(None, _RECORD[name]).alias(name) for name in _FIELDS if name not in part)
        part = part.with_columns(pl.col("_mapping").cast(pl.String))
        latest = self._with_leads(newest_by(part, "_digest"))
        stored = self._records(latest["_subject"].unique())
        if stored.height:
            # A record that comes again with its keys in another order keeps the order that is stored.
            latest = latest.update(stored.select(*_IDENTITY, *_JSON_FIELDS).unique(_IDENTITY), on=_IDENTITY)
        winners = _with_outcomes(latest, stored, is_superseded)
        self.outranked.append(outranked_in_file(winners, "_order_stored", "_subject"))
        # At an equal position the newer evaluation wins, and the older must not live on to fill its blanks.
        standing = stored
        if stored.height:
            evaluated = self._with_leads(part.select("_mapping", "_order", "_subject"))
            standing = stored.join(evaluated, on=["_subject", "_mapping", "_order"], how="anti")
        if is_backfill and stored.height:
            kept = _useful_so_far(standing, latest.select(*_RECORD))
            self._replace(stored, kept, [*_IDENTITY, "_order"])
        else:
            kept = _useful(pl.concat([standing, latest.select(*_RECORD)]), has_twins=bool(stored.height))
            self._replace(stored, kept, _IDENTITY)
        owners = latest.select("_subject", "entity").unique("_subject")
        self._refresh(owners["entity"].unique(), kept.join(owners, on="_subject", maintain_order="left"))
        return count_outcomes(winners)

    def finish(self) -> None:
        """Write the entities that no row described, and those that a merge or split changed."""
        entities = pl.concat([self.unwritten, self.outdated.alias("entity")]).unique()
        if entities.len():
            self._refresh(entities, pl.DataFrame(schema=_RECORD | {"entity": pl.Int64()}))

    def _with_leads(self, rows: pl.DataFrame) -> pl.DataFrame:
        found = self.leads.drop("hash").gather(places_in(self.leads["hash"], rows["_subject"]))
        return rows.with_columns(found)

    def _records(self, subjects: pl.Series) -> pl.DataFrame:
        stored = self.warehouse.matching(sa.select(ENTITY_RECORDS), ENTITY_RECORDS.c["_subject"], subjects)
        return Repeats(self.warehouse, LEGAL_ENTITY).advanced(stored)

    def _replace(self, stored: pl.DataFrame, kept: pl.DataFrame, identity: list[str]) -> None:
        self.warehouse.delete(ENTITY_RECORDS, stored.join(kept, on=identity, how="anti").select(identity))
        again = kept.join(stored, on=identity, how="semi").join(stored, on=[*_IDENTITY, *POSITION], how="anti")
        self.warehouse.update(ENTITY_RECORDS, again.select(*_IDENTITY, *POSITION, "_line", "_mapping"), identity)
        self.warehouse.append(ENTITY_RECORDS, kept.join(stored, on=identity, how="anti", maintain_order="left"))

    def _refresh(self, entities: pl.Series, at_hand: pl.DataFrame) -> None:
        """`at_hand` holds all the records of some of these entities' leads."""
        later_leads = sa.select(IDENTIFIERS.c.entity, IDENTIFIERS.c.lead.label("_subject")).where(
            IDENTIFIERS.c.lead != IDENTIFIERS.c.entity
        )
        founders = entities.to_frame("entity").with_columns(_subject="entity")
        leads = pl.concat([founders, self.warehouse.matching(later_leads, IDENTIFIERS.c.entity, entities)])
        leads = leads.join(at_hand, on="_subject", how="anti")
        records = pl.concat([at_hand, self._records(leads["_subject"]).join(leads, on="_subject")])
        values = founders.select("entity").join(_surviving(records), on="entity", how="left").sort("entity")
        is_unwritten = pl.col("entity").is_in(self.unwritten.implode())
        old = values.filter(~is_unwritten)
        stored = self.warehouse.matching(
            sa.select(*(ENTITIES.c[name] for name in values.columns)), ENTITIES.c.entity, old["entity"]
        )
        differing = old.join(stored, on=values.columns, how="anti", nulls_equal=True)
        self.warehouse.delete(ENTITIES, differing.select("entity"))
        rows = pl.concat([values.filter(is_unwritten), differing])
        self.warehouse.append(
            ENTITIES, rows.with_columns(legal_entity_id=entity_id(pl.col("entity"), self.salt)), batch_id=self.batch_id
        )
        self.unwritten, self.outdated = (
            each.filter(~each.is_in(entities.implode())) for each in (self.unwritten, self.outdated)
        )


def _with_outcomes(latest: pl.DataFrame, stored: pl.DataFrame, is_superseded: bool) -> pl.DataFrame:
    columns = ["_subject", "_digest", "_mapping", *POSITION]
    winners = newest_by(latest.select(*columns, "_is_record").filter("_is_record"), "_subject")
    current = stored.filter("_is_record").filter(position() == position().max().over("_subject"))
    state = current.group_by("_subject").agg(pl.col(POSITION).first().name.suffix("_stored"), digests="_digest")
    is_same = pl.col("digests").list.contains(pl.col("_digest"))
    compared = winners.join(state, on="_subject", how="left")
    is_stale = (position() < position("_stored")) | is_superseded
    return compared.with_columns(outcome(is_stale, pl.col("digests").is_not_null(), is_same, pl.lit(False)))


def ranked(records: pl.DataFrame, owner: str) -> pl.DataFrame:
    return records.sort(owner, *RANKING, descending=[False, *[True] * len(RANKING)])


def _useful(records: pl.DataFrame, has_twins: bool) -> pl.DataFrame:
    """Each subject's best record, and those that give a field which all better ones leave blank."""
    records = ranked(newest_by(records, "_digest") if has_twins else records, "_subject")
    subject = pl.col("_subject")
    givers = [subject, *(pl.when(pl.col(name).is_not_null()).then(subject) for name in _FIELDS)]
    return records.filter(
        pl.any_horizontal(each.is_not_null() & each.ne_missing(each.forward_fill().shift()) for each in givers)
    )


def _useful_so_far(standing: pl.DataFrame, latest: pl.DataFrame) -> pl.DataFrame:
    """A backfill may yet blank a later record, so what that one outranks today is kept."""
    reach = latest.group_by("_subject").agg(_reach=position().max())
    is_later = standing.join(reach, on="_subject", maintain_order="left").select(position() > pl.col("_reach"))
    later, earlier = standing.filter(is_later.to_series()), standing.filter(~is_later.to_series())
    return pl.concat([_useful(pl.concat([earlier, latest]), has_twins=True), later])


def _surviving(records: pl.DataFrame) -> pl.DataFrame:
    is_contested = records["entity"].is_duplicated()
    contested = (
        ranked(records.filter(is_contested), "entity").group_by("entity").agg(pl.col(_FIELDS).first(ignore_nulls=True))
    )
    return pl.concat([records.filter(~is_contested).select("entity", *_FIELDS), contested])
