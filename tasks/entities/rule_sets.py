"""Makes many rules at once from pairs of entities, lists rules, and undoes them.

A pair is two entities' numbers, `one` and `other`.
"""

import re
from typing import Any

import numpy as np
import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_listing, entity_records, entity_rules, identifier_graph
from rowcall.connectors.warehouse.stores.entity_rules import MERGE, SIDES, SPLIT, Rules
from rowcall.connectors.warehouse.stores.ledger import ledger_of
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.settings import Identity
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.entities.rules import judge_afresh

ENDS = ["one", "other"]
IN_FORCE, OVERRULED, UNDONE = "in_force", "overruled", "undone"
_SET = "set-"


def group_of(column: str, pairs: pl.DataFrame) -> pl.Expr:
    """For each number in a column, the lowest that a chain of these pairs joins it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if pairs.is_empty():
        return pl.col(column)
    numbers, places = np.unique(pairs.select(ENDS).to_numpy(), return_inverse=True)
    edges = coo_array((np.ones(pairs.height, np.bool_), tuple(places.reshape(-1, 2).T)), shape=(numbers.size,) * 2)
    labels = connected_components(edges, directed=False)[1]
    lowest = numbers[np.unique(labels, return_index=True)[1]][labels]
    return pl.col(column).replace_strict(pl.Series(numbers), pl.Series(lowest), default=pl.col(column))


def in_order(pairs: pl.DataFrame) -> pl.DataFrame:
    """The pairs, each with its lower number as `one`."""
    return pairs.with_columns(one=pl.min_horizontal(ENDS), other=pl.max_horizontal(ENDS))


def kept_apart(warehouse: Warehouse) -> pl.DataFrame:
    """The pairs of entities that a `rule` keeps apart."""
    splits = entity_rules.in_force(warehouse).splits
    sides = splits.join(identifier_graph.with_numbers(warehouse, splits["number"].unique()), on="number")
    sides = sides.select("rule", "side", "entity").drop_nulls().unique()
    left, stayed = (sides.filter(side=side).select("rule", pl.col("entity").alias(ENDS[side])) for side in (0, 1))
    return in_order(left.join(stayed, on="rule")).filter(pl.col("one") != pl.col("other")).sort("rule")


def apply_set(
    warehouse: Warehouse, same: pl.DataFrame, different: pl.DataFrame, reason: str | None, identity: Identity, salt: str
) -> dict[str, Any]:
    """Stores a rule for each pair, as one set, and regroups. The pairs must not contradict each other or a rule.

    Those that are the `same` have a `probability`, which may be null.
    """
    if same.is_empty() and different.is_empty():
        return {"set": None, "rules": 0, "entities_merged": 0}
    named = pl.concat(pairs[end] for pairs in (same, different) for end in ENDS).unique()
    members = identifier_graph.members(warehouse, named)
    primaries = members.filter("is_primary").sort("primary_id").select("entity", "number", "uri", "id_type")
    rules = pl.concat([_merges(same, primaries), _splits(different, primaries)], how="diagonal")
    added = entity_rules.add(warehouse, rules, reason, is_set=True)
    resolution = judge_afresh(ledger_of(warehouse, built_in(LEGAL_ENTITY)), members, identity, salt)
    name = f"{_SET}{added['set_number'][0]}"
    return {"set": name, "rules": added.height, "entities_merged": resolution.lost_entities.len()}


def _merges(pairs: pl.DataFrame, primaries: pl.DataFrame) -> pl.DataFrame:
    """A rule for each pair. It pairs off their primary identifiers of each type, to count as one against its limit."""
    pairs, kind = pairs.with_row_index("pair"), ["uri", "id_type", "place"]
    primaries = primaries.with_columns(place=pl.int_range(pl.len()).over("entity", "uri", "id_type"))
    one, other = (primaries.rename({"entity": end, "number": side}) for end, side in zip(ENDS, SIDES, strict=True))
    alike = pairs.join(one, on="one").join(other, on=["other", *kind]).select("pair", *SIDES)
    unlike = pairs.join(alike, on="pair", how="anti").join(one.unique("one", keep="first"), on="one")
    unlike = unlike.join(other.unique("other", keep="first"), on="other").select("pair", *SIDES)
    # Two identifiers of one type may also come together only through a third entity, which lacks that type.
    joined = group_of("number", pl.concat([alike, unlike]).select(one="one_side", other="other_side"))
    first_pairs = pairs.unpivot(ENDS, index="pair", value_name="entity").group_by("entity").agg(pl.col("pair").min())
    loose = primaries.with_columns(group=group_of("entity", pairs), joined=joined)
    loose = loose.unique(["group", *kind, "joined"], keep="first", maintain_order=True)
    loose = loose.with_columns(one_side=pl.col("number").first().over("group", *kind), other_side="number")
    loose = loose.filter(pl.col("one_side") != pl.col("other_side")).join(first_pairs, on="entity")
    sides = pl.concat([alike.sort(SIDES), unlike, loose.select("pair", *SIDES).sort(SIDES)]).group_by("pair").agg(SIDES)
    return pairs.join(sides, on="pair").sort("pair").select(*SIDES, "probability", kind=pl.lit(MERGE))


def _splits(pairs: pl.DataFrame, primaries: pl.DataFrame) -> pl.DataFrame:
    for end, side in zip(ENDS, SIDES, strict=True):
        numbers = primaries.group_by(pl.col("entity").alias(end)).agg(pl.col("number").alias(side))
        pairs = pairs.join(numbers, on=end, maintain_order="left")
    return pairs.select(*SIDES).with_columns(kind=pl.lit(SPLIT))


def _named(rules: pl.DataFrame, reference: str) -> pl.DataFrame:
    """The rule with this number, or the rules of a set such as `set-2`. Raises if there is none."""
    if not (match := re.fullmatch(f"({_SET})?([0-9]{{1,9}})", reference.strip().lower())):
        message = "Name a rule by its number, or a set as in `set-2`. See `rowcall entity rules`."
        raise UsageError.of("invalid_usage", message)
    if (named := rules.filter(pl.col("set_number" if match[1] else "number") == int(match[2]))).is_empty():
        raise RowcallError.of("rule_not_found", "There is no such rule or set. See `rowcall entity rules`.")
    return named


def listed(
    warehouse: Warehouse, definitions: Definitions, salt: str, reference: str | None, limit: int | None
) -> dict[str, Any]:
    """The `sets`, and the `rules` with each side's first identifier and today's entity. Both come newest first."""
    rules = entity_rules.all_rules(warehouse)
    rules = (rules if reference is None else _named(rules, reference)).reverse()
    lifted = pl.when(pl.col("undone_at").is_null()).then(pl.lit(OVERRULED)).otherwise(pl.lit(UNDONE))
    rules = rules.with_columns(
        set=_SET + pl.col("set_number").cast(pl.String),
        status=pl.when("is_active").then(pl.lit(IN_FORCE)).otherwise(lifted),
    )
    audit = ["made_by", "made_at", "reason"]
    counts = {f"{kind}s": (pl.col("kind") == kind).sum() for kind in (MERGE, SPLIT)}
    sets = rules.drop_nulls("set").group_by("set", maintain_order=True)
    shown = rules.head(rules.height if limit is None else limit)
    shown = shown.with_columns(pl.col(SIDES).list.first())
    ends = identifier_graph.with_numbers(warehouse, pl.concat(shown[SIDES].get_columns()).unique()).drop_nulls("entity")
    ids = ends.select(entity_records.entity_id(pl.col("entity"), salt)).to_series()
    public = entity_listing.public_identifiers(warehouse, definitions, ends["number"])
    texts_by_name = {"identifier": (public["number"], public["text"]), "entity": (ends["number"], ids)}
    sides = {
        f"{name}_{place}": pl.col(side).replace_strict(numbers, texts, default=None, return_dtype=pl.String)
        for name, (numbers, texts) in texts_by_name.items()
        for place, side in enumerate(SIDES, 1)
    }
    details = ["number", "kind", "set", "status", *sides, "probability", *audit, "undone_by", "undone_at"]
    return {
        "sets": sets.agg(pl.col(audit).first(), **counts, in_force=pl.col("is_active").sum()).to_dicts(),
        "rule_count": rules.height,
        "rules": shown.with_columns(**sides).select(details).to_dicts(),
    }


def undo(warehouse: Warehouse, reference: str, identity: Identity, salt: str) -> dict[str, Any]:
    """Lifts a rule or a set, puts back the rules that it overruled, and regroups."""
    rules = entity_rules.all_rules(warehouse)
    if (lifted := _named(rules, reference).filter(pl.col("undone_at").is_null())).is_empty():
        raise UsageError.of("already_undone", "That was undone already.")
    overruled = rules.filter(pl.col("overruled_by").is_in(lifted["number"].implode()))
    entity_rules.undo(warehouse, lifted["number"])
    restored = _consistent(overruled, entity_rules.in_force(warehouse))
    entity_rules.reinstate(warehouse, restored["number"])
    changed = pl.concat([lifted, restored])
    numbers = pl.concat(changed[side].explode() for side in SIDES).unique()
    named = identifier_graph.with_numbers(warehouse, numbers)
    resolution = judge_afresh(ledger_of(warehouse, built_in(LEGAL_ENTITY)), named, identity, salt)
    return {
        "rules_undone": lifted.height,
        "rules_restored": restored.height,
        "entities_restored": resolution.new_entities.len(),
        "entities_merged": resolution.lost_entities.len(),
    }


def _consistent(overruled: pl.DataFrame, standing: Rules) -> pl.DataFrame:
    """Those of some overruled rules that can hold again, since no chain of merges would then cross a split."""
    if overruled.is_empty():
        return overruled
    merges, splits = (pl.concat(parts) for parts in zip(standing, Rules.of(overruled), strict=True))
    splits = splits.with_columns(group=group_of("number", merges))
    crossed = splits.filter(pl.col("side").n_unique().over("rule", "group") > 1)
    crossing = merges.filter(group_of("one", merges).is_in(crossed["group"].implode()))
    return overruled.filter(~pl.col("number").is_in(pl.concat([crossed["rule"], crossing["rule"]]).implode()))
