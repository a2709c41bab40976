"""Divides linked identifiers into entities, leaving out the links that would make a false merge.

An entity may hold only so many primary identifiers of one *tag*, which is their uri and type: one, unless
`identity.limits` says more. A split rule gives its two sides a tag of its own, with a limit of one. So has the
`legal_entity_type`, whose two values no link may join.
"""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

import numpy as np
import polars as pl

from rowcall.connectors.warehouse.stores.entity_rules import Rules
from rowcall.connectors.warehouse.stores.identifier_graph import ENTITY_TYPE
from rowcall.contracts.columns.series import counting, looked_up
from rowcall.contracts.mappings.identifiers import identifier_text


class Partition(NamedTuple):
    entities: pl.Series
    """Each identifier's entity, which is the lowest primary id among the identifiers that it is joined to."""
    is_shared: np.ndarray
    """For each identifier, whether several entities share it. A shared identifier links nothing."""
    is_refused: np.ndarray
    """For each link, whether it is refused because it would exceed a limit, or join two types or a split's sides."""
    was_crowded: bool
    """Whether the links' ages or the types decided anything."""


def partition(nodes: pl.DataFrame, links: pl.DataFrame, limits: Mapping[str, int], rules: Rules) -> Partition:
    """Groups identifiers into entities. `links` join the `number`s of `nodes`."""

    def index_of(numbers: pl.Series) -> np.ndarray:
        indexes = looked_up(numbers, nodes["number"], counting(nodes.height), pl.UInt32)
        return indexes.drop_nulls().to_numpy().astype(np.int64)

    pairs = _merged_pairs(nodes, links, rules.merges)
    merges = np.stack([index_of(pairs["one"]), index_of(pairs["other"])], axis=1)
    graph = _Graph(nodes, links, index_of(links["first"]), index_of(links["other"]), merges)
    splits = rules.splits
    if splits.height:
        splits = splits.join(nodes.select("number", node=pl.int_range(pl.len())), on="number")
        graph.refuse_across(splits)
    components, was_crowded = graph.components(), False
    if np.bincount(components[graph.is_primary], minlength=1).max() > 1 or splits.height:
        was_crowded = _guard(graph, components, graph.tags(limits, splits), pairs["rule"])
        components = graph.components() if was_crowded or graph.is_shared.any() else components
    has_primary = np.bincount(components[graph.is_primary], minlength=nodes.height)[components] > 0
    oldest = pl.col("primary_id").min().over("component")
    entities = nodes.with_columns(component=components).select(pl.when(pl.Series(has_primary)).then(oldest))
    return Partition(entities.to_series(), graph.is_shared, graph.is_refused, was_crowded)


def _guard(graph: "_Graph", components: np.ndarray, tags: pl.DataFrame, rule_of_merge: pl.Series) -> bool:
    """Leaves out the links that would make a false merge. True if ages or types decided anything."""
    types = graph.type_tags()
    if types["value"].n_unique() < 2 or not _crowded(types, components).size:
        components = graph.components() if graph.share_common_identifiers(tags) else components
        return graph.keep_within_limits(tags, components)
    # First, so that a business is not taken for an identifier that its customers share.
    left_out = graph.refuse_mixed_links()
    graph.share_common_identifiers(tags)
    was_refused, was_shared = graph.is_refused & ~left_out, graph.is_shared.copy()
    by_links = graph.with_merges(graph.merges[~graph.is_mixed_by_hand(rule_of_merge)])
    by_links.share_common_identifiers(types, spares_primaries=True)
    by_links.keep_within_limits(types, by_links.components())
    graph.allow_within_entities(was_refused, was_shared)
    graph.keep_within_limits(tags, graph.components())
    return True


def _merged_pairs(nodes: pl.DataFrame, links: pl.DataFrame, merges: pl.DataFrame) -> pl.DataFrame:
    """The pairs of numbers that rules merge. A pair rests while no row has one of its identifiers."""
    if merges.is_empty():
        return merges
    standing = pl.concat([nodes.filter("is_primary")["number"], links["other"]]).implode()
    return merges.filter(pl.col("one").is_in(standing), pl.col("other").is_in(standing))


def _crowded(tags: pl.DataFrame, components: np.ndarray) -> np.ndarray:
    """The components that exceed a limit."""
    return _over_limit(tags.with_columns(group=components[tags["node"].to_numpy()]))


def _over_limit(tags: pl.DataFrame) -> np.ndarray:
    """The groups that hold more distinct values of some tag than its limit."""
    counts = tags.group_by("group", "tag").agg(pl.col("value").n_unique(), pl.col("limit").first())
    return counts.filter(pl.col("value") > pl.col("limit"))["group"].to_numpy()


def _connected(size: int, first: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Labels each node with its connected component. Most nodes are leaves, which skip the graph search."""
    is_leaf = np.bincount(np.concatenate([first, other]), minlength=size)[other] == 1
    labels = np.arange(size)
    if not is_leaf.all():
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        core = coo_array((np.ones((~is_leaf).sum(), np.bool_), (first[~is_leaf], other[~is_leaf])), shape=(size, size))
        labels = connected_components(core, directed=False)[1].astype(np.int64)
    labels[other[is_leaf]] = labels[first[is_leaf]]
    return labels


class _Graph:
    """Identifiers and their links, by index. A link runs from `first` to `other`; `merges` has the rules' pairs."""

    def __init__(
        self, nodes: pl.DataFrame, links: pl.DataFrame, first: np.ndarray, other: np.ndarray, merges: np.ndarray
    ) -> None:
        self.nodes, self.links, self.first, self.other, self.merges = nodes, links, first, other, merges
        self.is_primary = nodes["is_primary"].to_numpy()
        self.is_shared = nodes["is_shared"].to_numpy().copy()
        self.is_refused = np.zeros(first.size, np.bool_)

    def with_merges(self, merges: np.ndarray) -> "_Graph":
        """A view with other merges. What is shared or refused there is so here too."""
        view = copy(self)
        view.merges = merges
        return view

    def _is_active(self) -> np.ndarray:
        active: np.ndarray = ~(self.is_refused | self.is_shared[self.first] | self.is_shared[self.other])
        return active

    def components(self) -> np.ndarray:
        active = self._is_active()
        first = np.concatenate([self.first[active], self.merges[:, 0]])
        other = np.concatenate([self.other[active], self.merges[:, 1]])
        return _connected(self.nodes.height, first, other)

    def refuse_across(self, splits: pl.DataFrame) -> None:
        """Refuses the links that cross a split. Each `rule` has nodes on `side` 0, which leave, and 1, which stay."""
        links = pl.DataFrame({"node": self.first, "other": self.other}).with_row_index("link").join(splits, on="node")
        ends = splits.select("rule", other="node", other_side="side")
        links = links.join(ends, on=["rule", "other"], how="left")
        # What several of those who stay have in common is theirs, or the split would part them too.
        is_theirs = (pl.col("side").sum().over("rule", "other") > 1) & pl.col("other_side").is_null()
        crosses = (pl.col("side") != pl.col("other_side")) | ((pl.col("side") == 0) & is_theirs)
        self.is_refused[links.filter(crosses)["link"].to_numpy()] = True

    def tags(self, limits: Mapping[str, int], splits: pl.DataFrame) -> pl.DataFrame:
        """One row for each tag of each node, with its `limit`. Nodes that a rule merges have one `value`."""
        values = _connected(self.nodes.height, self.merges[:, 0], self.merges[:, 1])
        primaries = self.nodes.with_columns(node=pl.int_range(pl.len()), value=values).filter(self.is_primary)
        limit = pl.lit(1, pl.Int64)
        if limits:
            limit = pl.col("id_type").cast(pl.String).replace_strict(limits, default=1, return_dtype=pl.Int64)
        frames = [primaries.select("node", "value", tag=pl.concat_str("uri", "id_type", separator="\0"), limit=limit)]
        if splits.height:
            frames.append(splits.select("node", value="side", tag=pl.col("rule").cast(pl.String), limit=1))
        return pl.concat(frames, how="vertical_relaxed")

    def _types(self) -> np.ndarray:
        """A number for each node's `legal_entity_type`, from 1, or 0 if it has none."""
        return (self.nodes[ENTITY_TYPE].to_physical() + 1).fill_null(0).to_numpy()

    def type_tags(self) -> pl.DataFrame:
        """Like `tags`, for the nodes that have a type."""
        types = pl.DataFrame({"node": np.arange(self.nodes.height), "value": self._types()})
        return types.filter(pl.col("value") > 0).with_columns(tag=pl.lit(ENTITY_TYPE), limit=1)

    def refuse_mixed_links(self) -> np.ndarray:
        """Refuses the links that lead straight from an individual to a business, or back. Says which those are."""
        types = self._types()
        first, other = types[self.first], types[self.other]
        is_mixed: np.ndarray = self._is_active() & (first > 0) & (other > 0) & (first != other)
        self.is_refused |= is_mixed
        return is_mixed

    def is_mixed_by_hand(self, rule_of_merge: pl.Series) -> np.ndarray:
        """For each of the `merges`, whether its rule names both an individual and a business."""
        types = self._types()[self.merges]
        pairs = pl.DataFrame({"rule": rule_of_merge, "has_one": (types == 1).any(1), "has_other": (types == 2).any(1)})
        return pairs.select((pl.col("has_one").any() & pl.col("has_other").any()).over("rule")).to_series().to_numpy()

    def allow_within_entities(self, was_refused: np.ndarray, was_shared: np.ndarray) -> None:
        """Takes back the later refusals and marks of shared that keep nothing apart, as a rule has joined the sides."""
        components = self.components()
        self.is_refused &= was_refused | (components[self.first] != components[self.other])
        is_newly_shared = (self.is_shared & ~was_shared)[self.other] & ~self.is_refused
        named = pl.DataFrame({"node": self.other[is_newly_shared], "by": components[self.first[is_newly_shared]]})
        self.is_shared[named.filter(pl.col("by").n_unique().over("node") == 1)["node"].to_numpy()] = False

    def share_common_identifiers(self, tags: pl.DataFrame, spares_primaries: bool = False) -> bool:
        """Marks as shared each node that too many of one tag link to, such as a household's id. True if any was."""
        active = self._is_active() & ~(self.is_primary[self.other] & spares_primaries)
        is_common = active & (np.bincount(self.other[active], minlength=self.nodes.height)[self.other] > 1)
        links = pl.DataFrame({"node": self.first[is_common], "group": self.other[is_common]})
        shared = _over_limit(links.join(tags, on="node"))
        self.is_shared[shared] = True
        return bool(shared.size)

    def keep_within_limits(self, tags: pl.DataFrame, components: np.ndarray) -> bool:
        """Drops the newest links of the components that exceed a limit. True if there were any such."""
        if (crowded := _crowded(tags, components)).size:
            self._join_one_by_one(np.isin(components, crowded), tags, self._by_age())
        return bool(crowded.size)

    def _by_age(self) -> np.ndarray:
        """The links' indexes, oldest first. Those of one line go by their identifiers' text, whichever came first."""
        names = self.nodes.select(identifier_text()).to_series()
        keys = self.links.select(
            "occurred_at", "_order", first=names.gather(self.first), other=names.gather(self.other)
        )
        return keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy()

    def _join_one_by_one(self, is_crowded: np.ndarray, tags: pl.DataFrame, by_age: np.ndarray) -> None:
        """Rebuilds the components that exceed a limit, oldest link first, dropping each link that would exceed it."""
        sets = _TaggedSets(tags.filter(is_crowded[tags["node"].to_numpy()]))
        for one, other in self.merges.tolist():
            sets.join([one, other], is_forced=True)
        steps: dict[tuple[int, int], list[int]] = {}
        for link in by_age[(self._is_active() & is_crowded[self.first])[by_age]].tolist():
            step = (other := int(self.other[link]), link if self.is_primary[other] else -1)
            # The links to one identifier are one step, taken at the age of the last.
            links = steps.pop(step, [])
            links.append(link)
            steps[step] = links
        for (other, link_to_primary), links in steps.items():
            if sets.join([other, *self.first[links].tolist()]):
                continue
            # A primary identifier that was marked shared would lose all its rows, so only the link is refused.
            if link_to_primary >= 0:
                self.is_refused[link_to_primary] = True
            else:
                self.is_shared[other] = True


class _TaggedSets:
    """A union-find of nodes, which keeps the values of each tag in each set."""

    def __init__(self, tags: pl.DataFrame) -> None:
        self.parents: dict[int, int] = {}
        self.limits = dict(tags.select("tag", "limit").unique().iter_rows())
        self.values: dict[int, dict[str, set[int]]] = defaultdict(dict)
        for node, value, tag in tags.select("node", "value", "tag").iter_rows():
            self.values[node].setdefault(tag, set()).add(value)

    def root(self, node: int) -> int:
        while (parent := self.parents.get(node, node)) != node:
            self.parents[node] = self.parents.get(parent, parent)
            node = parent
        return node

    def join(self, nodes: list[int], is_forced: bool = False) -> bool:
        """Unites the nodes' sets and returns True. Returns False if that would exceed a limit, unless `is_forced`."""
        roots = set(map(self.root, nodes))
        largest, *others = sorted(roots, key=lambda root: -sum(map(len, self.values[root].values())))
        kept, added = self.values[largest], defaultdict[str, set[int]](set)
        for root in others:
            for tag, values in self.values[root].items():
                added[tag] |= values - kept.get(tag, set())
        sizes = {tag: len(kept.get(tag, ())) + len(values) for tag, values in added.items() if values}
        if not is_forced and any(size > self.limits[tag] for tag, size in sizes.items()):
            return False
        for tag, values in added.items():
            kept.setdefault(tag, set()).update(values)
        self.parents.update(dict.fromkeys(others, largest))
        return True
