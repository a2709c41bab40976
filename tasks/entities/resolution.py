"""Groups identifiers into entities afresh, and holds the result beside what was stored before."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_rules, identifier_graph
from rowcall.connectors.warehouse.stores.identifier_graph import ENTITY_TYPE, ENTITY_TYPES
from rowcall.contracts.definitions.settings import Identity
from rowcall.contracts.mappings.identifiers import COMPACT_PARTS
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.entities import graph

_COMPACT = pl.Schema({**COMPACT_PARTS, ENTITY_TYPE: ENTITY_TYPES})
_NODE = identifier_graph.IDENTIFIER | {
    **_COMPACT,
    "is_new": pl.Boolean(),
    "was_primary_id": pl.Int64(),
    "was_entity": pl.Int64(),
    "was_shared": pl.Boolean(),
    "was_primary": pl.Boolean(),
    "was_type": ENTITY_TYPES,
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
    row_links: pl.DataFrame | None = None
    """Each link of the batch's rows, with the `_digest` of the description that has it."""
    stored_links: pl.DataFrame | None = None
    """The stored links from the batch's first identifiers, each with its description's content id."""
    meets_conflicts: bool = False
    """Whether the result may depend on the order in which links came, and so must be judged afresh once stored."""
    conflicts: pl.Series | None = None
    """First identifiers that turned out to be shared. Their rows must be rejected, and the rest resolved again."""
    countries: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The `number` and `country` of the stored identifiers whose country the batch is the first to tell."""
    warnings: list[BatchWarning] = field(default_factory=list)

    @property
    def new_entities(self) -> pl.Series:
        entities = self.nodes["entity"].drop_nulls().unique()
        return entities.filter(~entities.is_in(self.nodes["was_entity"].drop_nulls().implode()))

    @property
    def moves(self) -> pl.DataFrame:
        """The stored primary identifiers that a merge or a split has put in another entity."""
        return self.nodes.filter(
            pl.col("was_primary_id").is_not_null(), pl.col("entity").ne_missing(pl.col("was_entity"))
        )

    @property
    def regrouped(self) -> pl.Series:
        """The entities that gained or lost a primary id by those moves, and are still there."""
        entities = pl.concat(self.moves["entity", "was_entity"].get_columns()).drop_nulls()
        return entities.filter(entities.is_in(self.nodes["entity"].implode()))

    @property
    def shares_a_primary_identifier(self) -> bool:
        """Whether a stored primary identifier has become shared, so that rows which start with it are now rejected."""
        return self.nodes.filter("is_shared", ~pl.col("was_shared"), pl.col("was_primary_id").is_not_null()).height > 0

    def keep_only_primary_ids(self) -> None:
        """Frees the memory of the nodes and links, once they are stored."""
        self.nodes, self.links = self.nodes.clear(), self.links.clear()

    @property
    def lost_entities(self) -> pl.Series:
        before = self.nodes["was_entity"].drop_nulls().unique()
        return before.filter(~before.is_in(self.nodes["entity"].drop_nulls().implode()))

    def counts(self) -> Counter[str]:
        """A batch's entity counts, but for those matched."""
        return Counter(
            entities_created=self.new_entities.len(),
            entities_merged=self.lost_entities.len(),
            identifiers_shared=int((self.nodes["is_shared"] & ~self.nodes["was_shared"]).sum()),
            links_refused=int(self.links["is_refused"].sum()),
        )


def as_nodes(stored: pl.DataFrame) -> pl.DataFrame:
    """Stored identifiers, with their present state copied to the `was_` columns."""
    return stored.cast(_COMPACT).with_columns(
        is_new=False,
        was_primary_id="primary_id",
        was_entity="entity",
        was_shared="is_shared",
        was_primary="is_primary",
        was_type=ENTITY_TYPE,
    )


def regroup(
    warehouse: Warehouse, touched: pl.DataFrame, identity: Identity, new_links: pl.DataFrame | None = None
) -> Resolution:
    """Recomputes, from links and rules, the entities of the `touched` identifiers and of the rest of their entities."""
    if touched.is_empty():
        return Resolution()
    rules = entity_rules.in_force(warehouse)
    entities = (
        pl.concat([touched["was_entity"], _merged_by_hand(warehouse, touched, rules.merges)]).drop_nulls().unique()
    )
    members = as_nodes(identifier_graph.members(warehouse, entities))
    nodes = pl.concat([touched.select(*_NODE), members.join(touched, on="number", how="anti").select(*_NODE)])
    stored = identifier_graph.links_from(warehouse, nodes.filter(pl.col("was_primary_id").is_not_null())["number"])
    old_links = stored.filter(~pl.col("is_refused"), pl.col("other").is_in(nodes["number"].implode()))
    parts = (old_links.with_columns(is_new=False), new_links)
    links = pl.concat([part.select(*_LINK).cast(_LINK) for part in parts if part is not None])
    groups = graph.partition(nodes, links, identity.limits, rules)
    return Resolution(
        nodes=nodes.with_columns(entity=groups.entities, is_shared=groups.is_shared),
        links=links.with_columns(is_refused=groups.is_refused),
        meets_conflicts=groups.was_crowded or old_links.height < stored.height or nodes["was_shared"].any(),
    )


def _merged_by_hand(warehouse: Warehouse, touched: pl.DataFrame, merges: pl.DataFrame) -> pl.Series:
    """The entities that a rule merges with identifiers which come back after no row had them."""
    returning = touched.filter(~pl.col("is_new"), pl.col("was_entity").is_null())["number"].implode()
    pairs = merges.filter(pl.any_horizontal(pl.col("one", "other").is_in(returning)).any().over("rule"))
    return identifier_graph.with_numbers(warehouse, pl.concat([pairs["one"], pairs["other"]]))["entity"]


def save_identifiers(warehouse: Warehouse, resolution: Resolution) -> None:
    """Stores the identifiers that are new or have changed, and marks the stored links that are now refused."""
    nodes, links, is_old = resolution.nodes, resolution.links, ~pl.col("is_new")
    states = {
        "primary_id": "was_primary_id",
        "entity": "was_entity",
        "is_shared": "was_shared",
        "is_primary": "was_primary",
        ENTITY_TYPE: "was_type",
    }
    has_changed = pl.any_horizontal(pl.col(now).ne_missing(pl.col(was)) for now, was in states.items())
    identifier_graph.save_countries(warehouse, resolution.countries)
    if nodes.height:
        identifier_graph.save_identifiers(warehouse, nodes.filter("is_new"), nodes.filter(is_old, has_changed))
        identifier_graph.refuse_links(warehouse, links.filter(is_old, "is_refused"))
