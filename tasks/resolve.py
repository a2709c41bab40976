"""Resolve: gives each first identifier its entity. Only the entities that a new identifier or link reaches are read."""

import json
from collections import Counter
from dataclasses import dataclass, field

import polars as pl
import polars_hash
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.sqltypes import schema_of
from rowcall.connectors.warehouse.schema.tables import ENTITY_RULES, IDENTIFIERS, LINKS
from rowcall.connectors.warehouse.stores import metadata
from rowcall.contracts.definitions.settings import Identity
from rowcall.contracts.identifiers import COMPACT_PARTS, PARTS, identifier_hash
from rowcall.tasks.batch import Batch
from rowcall.tasks.entities import graph
from rowcall.tasks.stage import stage

# Past this many, the identifiers still in doubt count as shared, which errs on the side of no merge.
_MOST_ROUNDS = 8
STORED = list(IDENTIFIERS.c.keys())
_NODE = schema_of(IDENTIFIERS.c) | {
    **COMPACT_PARTS,
    "is_new": pl.Boolean(),
    "was_lead": pl.Int64(),
    "was_entity": pl.Int64(),
    "was_shared": pl.Boolean(),
}
_LINK = schema_of(LINKS.c) | {"is_new": pl.Boolean(), "was_refused": pl.Boolean()}


@dataclass
class Resolution:
    leads: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"hash": pl.UInt128, "lead": pl.Int64, "entity": pl.Int64})
    )
    """The batch's first identifiers."""
    nodes: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_NODE))
    """The identifiers that were looked at again, as they are and as they were."""
    links: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_LINK))
    conflicts: pl.Series | None = None
    """First identifiers that turned out to be shared. Their rows must be rejected, and the rest resolved again."""

    def entities(self, column: str) -> pl.Series:
        """The entities among the nodes, by `entity` or `was_entity`."""
        return self.nodes[column].drop_nulls().unique().alias("entity")

    def keep_only_leads(self) -> None:
        """Frees the rest, once it is stored."""
        self.nodes, self.links = self.nodes.clear(), self.links.clear()

    @property
    def only_adds(self) -> bool:
        """Whether every stored identifier keeps its entity."""
        return self.nodes.filter(~pl.col("is_new"), pl.col("entity").ne_missing(pl.col("was_entity"))).is_empty()

    @property
    def shares_a_lead(self) -> bool:
        return self.nodes.filter("is_shared", ~pl.col("was_shared"), pl.col("was_lead").is_not_null()).height > 0

    def counts(self, others: pl.DataFrame | None) -> Counter[str]:
        """`others` has the `_subject` and stored `entity` of the batch's leads that it made no claim on."""
        named = self.leads["entity"]
        if others is not None:
            today = self.nodes.select("entity", _subject="lead").drop_nulls()
            named = pl.concat([named, others.update(today, on="_subject")["entity"]])
        before, after = self.entities("was_entity"), self.entities("entity")
        created = after.filter(~after.is_in(before.implode()))
        return Counter(
            entities_created=created.len(),
            entities_matched=named.filter(~named.is_in(created.implode())).n_unique(),
            entities_merged=int((~before.is_in(after.implode())).sum()),
            identifiers_shared=int((self.nodes["is_shared"] & ~self.nodes["was_shared"]).sum()),
            links_refused=int((self.links["is_refused"] & ~self.links["was_refused"]).sum()),
        )


def entity_id(entity: pl.Expr, salt: str) -> pl.Expr:
    return polars_hash.concat_str(pl.lit(f"{salt}:"), entity.cast(pl.String)).uuidhash.uuid5()


def shared_identifiers(warehouse: Warehouse, seed: int) -> pl.Series:
    shared = warehouse.frame(sa.select(*(IDENTIFIERS.c[name] for name in PARTS)).where(IDENTIFIERS.c.is_shared))
    return shared.select(identifier_hash(seed)).to_series()


@stage("resolve")
def resolve(batch: Batch, warehouse: Warehouse, claims: pl.DataFrame | None, shared: pl.Series) -> Resolution:
    """Decides, and writes nothing. `shared` holds the hashes that are known to be shared."""
    if claims is None:
        return Resolution()
    resolution = _resolved(batch, warehouse, claims, shared)
    if resolution.conflicts is not None:
        resolution.conflicts = _true_conflicts(batch, warehouse, claims, shared, resolution.conflicts)
    return resolution


def _true_conflicts(
    batch: Batch, warehouse: Warehouse, claims: pl.DataFrame, shared: pl.Series, suspects: pl.Series
) -> pl.Series:
    """A rejected row links nothing, so an identifier that only such rows made shared is cleared."""
    found = suspects.clear()
    for _ in range(_MOST_ROUNDS):
        known = pl.concat([shared, found])
        nodes = _resolved(batch, warehouse, _without_rows_of(claims, pl.concat([found, suspects])), known).nodes
        still = nodes.filter("is_shared").select(identifier_hash(batch.hash_seed)).to_series()
        certain = suspects.filter(suspects.is_in(still.implode()))
        if certain.len() in (0, suspects.len()):
            break
        found = pl.concat([found, certain])
        again = _resolved(batch, warehouse, _without_rows_of(claims, found), pl.concat([shared, found])).conflicts
        if again is None:
            return found
        suspects = again
    return pl.concat([found, suspects])


def _without_rows_of(claims: pl.DataFrame, firsts: pl.Series) -> pl.DataFrame:
    return claims.filter(~pl.col("first").is_in(firsts.implode()))


def _resolved(batch: Batch, warehouse: Warehouse, claims: pl.DataFrame, shared: pl.Series) -> Resolution:
    nodes = _numbered(warehouse, claims, batch, shared)
    numbers = nodes.select("hash", "number")
    named = claims.filter(pl.col("hash") != pl.col("first")).select("line", other="hash", first="first")
    for end in ("first", "other"):
        named = (
            named.join(numbers, left_on=end, right_on="hash", maintain_order="left").drop(end).rename({"number": end})
        )
    old_leads = nodes.filter(pl.col("was_lead").is_not_null())["number"]
    old_links = warehouse.matching(sa.select(LINKS.c.first, LINKS.c.other), LINKS.c.first, old_leads)
    links = named.join(old_links, on=["first", "other"], how="anti", maintain_order="left")
    links = links.with_columns(is_refused=False, revision=batch.revision.revision, is_new=True, was_refused=False)
    ends = pl.concat([links["first"], links["other"]]).implode()
    is_touched = (
        pl.col("is_new") | pl.col("lead").ne_missing(pl.col("was_lead")) | (pl.col("is_shared") != pl.col("was_shared"))
    )
    touched = nodes if nodes["is_new"].all() else nodes.filter(is_touched | pl.col("number").is_in(ends))
    resolution = regroup(warehouse, touched, batch.settings.identity, links)
    leads = nodes.filter("is_first").select("hash", "number", "lead", "entity")
    leads = leads.update(resolution.nodes.select("number", "entity"), on="number")
    is_conflict = pl.col("number").is_in(resolution.nodes.filter("is_shared")["number"].implode())
    if (conflicts := leads.filter(is_conflict)).height:
        resolution.conflicts = conflicts["hash"]
    resolution.leads = leads.drop("number")
    return resolution


def _numbered(warehouse: Warehouse, claims: pl.DataFrame, batch: Batch, shared: pl.Series) -> pl.DataFrame:
    """The batch's identifiers with their stored state, the new ones and the new leads numbered in order of sight."""
    own = claims.filter(pl.col("hash") == pl.col("first")).with_columns(is_first=True)
    others = claims.filter(pl.col("hash") != pl.col("first")).with_columns(is_first=False)
    seen = pl.concat([own, others]).filter(pl.col("hash").is_first_distinct()).drop("first")
    stored = warehouse.matching(sa.select(IDENTIFIERS), IDENTIFIERS.c.id_number, seen["id_number"])
    stored = (
        with_past(stored)
        .with_columns(hash=identifier_hash(batch.hash_seed))
        .drop(*PARTS, "is_new")
        .rename({"line": "first_line"})
    )
    counters = metadata.read_all(warehouse)
    is_new, is_new_lead = pl.col("number").is_null(), pl.col("is_first") & pl.col("lead").is_null()
    return seen.join(stored, on="hash", how="left", maintain_order="left").with_columns(
        pl.col("number").fill_null(is_new.cum_sum().cast(pl.Int64) + int(counters.get(metadata.LAST_NUMBER, 0))),
        pl.col("revision").fill_null(batch.revision.revision),
        pl.col("was_shared").fill_null(False),
        is_new=is_new,
        line=pl.coalesce("first_line", "line"),
        is_shared=pl.col("hash").is_in(shared.implode()),
        lead=pl.when(is_new_lead)
        .then(is_new_lead.cum_sum().cast(pl.Int64) + int(counters.get(metadata.LAST_LEAD, 0)))
        .otherwise("lead"),
    )


def with_past(stored: pl.DataFrame) -> pl.DataFrame:
    return stored.cast(COMPACT_PARTS).with_columns(
        is_new=False, was_lead="lead", was_entity="entity", was_shared="is_shared"
    )


def regroup(
    warehouse: Warehouse, touched: pl.DataFrame, identity: Identity, new_links: pl.DataFrame | None = None
) -> Resolution:
    """Work out afresh, from their links, the entities that some identifiers belong to."""
    if touched.is_empty():
        return Resolution()
    members = warehouse.matching(
        sa.select(IDENTIFIERS), IDENTIFIERS.c.entity, touched["was_entity"].drop_nulls().unique()
    )
    nodes = pl.concat(
        [touched.select(*_NODE), with_past(members).join(touched, on="number", how="anti").select(*_NODE)]
    )
    old_leads = nodes.filter(pl.col("was_lead").is_not_null())["number"]
    old_links = warehouse.matching(sa.select(LINKS).where(~LINKS.c.is_refused), LINKS.c.first, old_leads)
    old_links = old_links.filter(pl.col("other").is_in(nodes["number"].implode())).sort(
        "revision", "line", "first", "other"
    )
    old_links = old_links.with_columns(is_new=False, was_refused=False)
    links = pl.concat([each.select(*_LINK).cast(_LINK) for each in (old_links, new_links) if each is not None])
    entities, is_shared, is_refused = graph.partition(nodes, links, identity.limits, rules(warehouse))
    return Resolution(
        nodes=nodes.with_columns(entity=entities, is_shared=is_shared), links=links.with_columns(is_refused=is_refused)
    )


def rules(warehouse: Warehouse) -> list[graph.Rule]:
    stored = warehouse.rows(sa.select(ENTITY_RULES).where(ENTITY_RULES.c.is_active).order_by(ENTITY_RULES.c.number))
    return [graph.Rule(rule["kind"], json.loads(rule["one_side"]), json.loads(rule["other_side"])) for rule in stored]
