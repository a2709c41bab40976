"""Groups identifiers into entities afresh, and holds the result beside what was stored before."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import identifier_graph
from rowcall.contracts.definitions.settings import Identity
from rowcall.contracts.mappings.identifiers import COMPACT_PARTS
from rowcall.tasks.entities import graph

_NODE = identifier_graph.IDENTIFIER | {
    **COMPACT_PARTS,
    "is_new": pl.Boolean(),
    "was_primary_id": pl.Int64(),
    "was_entity": pl.Int64(),
    "was_shared": pl.Boolean(),
}
_LINK = identifier_graph.LINK | {"is_new": pl.Boolean()}


@dataclass
class Resolution:
    """Which entity each identifier belongs to after a batch or a rule. None of it is stored yet."""

    primary_ids: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"hash": pl.UInt128, "primary_id": pl.Int64, "entity": pl.Int64})
    )
    """The identifiers that come first in the batch's rows, with their primary ids and entities."""
    nodes: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_NODE))
    """The identifiers that were regrouped, as they are and, in the `was_` columns, as they were."""
    links: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_LINK))
    """The links between the identifiers in `nodes`, except links that were refused earlier."""
    conflicts: pl.Series | None = None
    """First identifiers that turned out to be shared. Their rows must be rejected, and the rest resolved again."""

    @property
    def new_entities(self) -> pl.Series:
        entities = self.nodes["entity"].drop_nulls().unique()
        return entities.filter(~entities.is_in(self.nodes["was_entity"].drop_nulls().implode()))

    @property
    def moves(self) -> pl.DataFrame:
        """The stored primary identifiers that a merge or a split has put in another entity."""
        return self.nodes.filter(pl.col("was_primary_id").is_not_null(), pl.col("entity") != pl.col("was_entity"))

    @property
    def only_adds(self) -> bool:
        """Whether every stored identifier keeps its entity."""
        return self.nodes.filter(~pl.col("is_new"), pl.col("entity").ne_missing(pl.col("was_entity"))).is_empty()

    @property
    def shares_a_primary_identifier(self) -> bool:
        """Whether a stored primary identifier has become shared, so that rows which start with it are now rejected."""
        return self.nodes.filter("is_shared", ~pl.col("was_shared"), pl.col("was_primary_id").is_not_null()).height > 0

    def keep_only_primary_ids(self) -> None:
        """Frees the memory of the nodes and links, once they are stored."""
        self.nodes, self.links = self.nodes.clear(), self.links.clear()

    def counts(self, cached: pl.DataFrame | None) -> Counter[str]:
        """The batch's entity counts. `cached` has the `_subject` and stored `entity` of the lines that were skipped."""
        named = self.primary_ids["entity"]
        if cached is not None:
            regrouped = self.nodes.select("entity", _subject="primary_id").drop_nulls()
            named = pl.concat([named, cached.update(regrouped, on="_subject")["entity"]])
        before, created = self.nodes["was_entity"].drop_nulls().unique(), self.new_entities
        return Counter(
            entities_created=created.len(),
            entities_matched=named.filter(~named.is_in(created.implode())).n_unique(),
            entities_merged=int((~before.is_in(self.nodes["entity"].drop_nulls().implode())).sum()),
            identifiers_shared=int((self.nodes["is_shared"] & ~self.nodes["was_shared"]).sum()),
            links_refused=int(self.links["is_refused"].sum()),
        )


def as_nodes(stored: pl.DataFrame) -> pl.DataFrame:
    """Stored identifiers, with their present state copied to the `was_` columns."""
    return stored.cast(COMPACT_PARTS).with_columns(
        is_new=False, was_primary_id="primary_id", was_entity="entity", was_shared="is_shared"
    )


def regroup(
    warehouse: Warehouse, touched: pl.DataFrame, identity: Identity, new_links: pl.DataFrame | None = None
) -> Resolution:
    """Recomputes, from links and rules, the entities of the `touched` identifiers and of the rest of their entities."""
    if touched.is_empty():
        return Resolution()
    members = as_nodes(identifier_graph.members(warehouse, touched["was_entity"].drop_nulls().unique()))
    nodes = pl.concat([touched.select(*_NODE), members.join(touched, on="number", how="anti").select(*_NODE)])
    old_links = (
        identifier_graph.links_from(warehouse, nodes.filter(pl.col("was_primary_id").is_not_null())["number"])
        .filter(~pl.col("is_refused"), pl.col("other").is_in(nodes["number"].implode()))
        .sort("revision", "line", "first", "other")
        .with_columns(is_new=False)
    )
    links = pl.concat([part.select(*_LINK).cast(_LINK) for part in (old_links, new_links) if part is not None])
    rules = list(identifier_graph.active_rules(warehouse).values())
    entities, is_shared, is_refused = graph.partition(nodes, links, identity.limits, rules)
    nodes = nodes.with_columns(entity=entities, is_shared=is_shared)
    return Resolution(nodes=nodes, links=links.with_columns(is_refused=is_refused))


def save_identifiers(warehouse: Warehouse, resolution: Resolution) -> None:
    """Stores the identifiers and links that are new or have changed."""
    nodes, links, is_old = resolution.nodes, resolution.links, ~pl.col("is_new")
    states = {"primary_id": "was_primary_id", "entity": "was_entity", "is_shared": "was_shared"}
    has_changed = pl.any_horizontal(pl.col(now).ne_missing(pl.col(was)) for now, was in states.items())
    if nodes.height:
        identifier_graph.save_identifiers(warehouse, nodes.filter("is_new"), nodes.filter(is_old, has_changed))
        identifier_graph.save_links(warehouse, links.filter("is_new"), links.filter(is_old, "is_refused"))
